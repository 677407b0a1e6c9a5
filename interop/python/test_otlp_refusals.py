"""What OTLP's doors refuse, in words that exporters act on, and the settings of those doors."""

import gzip
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import grpc
import pytest
from grpc import StatusCode

from broker import PATIENCE_SECONDS, wait_for
from spans import expect_traces, request_of, send, span, to_json, trace_id
from test_logins import SECRET, token
from web import EVENTS, JSON, PROTOBUF, Web

SENT = request_of(span(1, 1))
BODY = SENT.SerializeToString()
GZIP = PROTOBUF | {"Content-Encoding": "gzip"}
MIB = 1 << 20


def grpc_code(url, body=BODY, service="trace.v1.TraceService", compression=None, **headers):
    with grpc.insecure_channel(urlsplit(url).netloc, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
        metadata = [(name.replace("_", "-"), value) for name, value in headers.items()]
        return export.future(body, PATIENCE_SECONDS, metadata, compression=compression).code()


def test_a_wrong_path_type_encoding_or_body_stores_nothing(broker, web):
    web.create()
    door = replace(web, url=broker.otlp_http or web.url)
    assert door.export(b"").status == 200
    for status, body, headers in [
        (415, BODY, {"Content-Type": "text/plain"}),
        (415, BODY, PROTOBUF | {"Content-Encoding": "br"}),
        (400, BODY, GZIP),
        (400, gzip.compress(BODY)[:-9], GZIP),
        (400, BODY + BODY[:-1], PROTOBUF),
        (400, to_json(SENT, lambda _: "no id!"), JSON),
        (400, b"[" * 100_000, JSON),
        (400, BODY, PROTOBUF | {"swarmlog-topic": "a/b"}),
        (404, BODY, PROTOBUF | {"swarmlog-topic": "no/such/topic"}),
    ]:
        reply = door.export(body, headers)
        kind = headers["Content-Type"].replace("text/plain", JSON["Content-Type"])
        assert (reply.status, reply.headers["Content-Type"]) == (status, kind), reply.body
    assert door.call("GET", "/v1/traces").status == 405
    if broker.otlp_http:
        for path in "/", "/v1/metrics":
            reply = door.export(BODY, path=path)
            assert (reply.status, b"/v1/traces" in reply.body) == (404, True)
        url = broker.otlp_grpc
        assert grpc_code(url, service="logs.v1.LogsService") == StatusCode.UNIMPLEMENTED
        assert grpc_code(url, BODY[:-1], swarmlog_topic=web.topic) == StatusCode.INVALID_ARGUMENT
    assert web.read() == []


def padded(size: int) -> bytes:
    """A request of exactly this size, which an unknown field fills."""
    length = size - len(BODY) - 5
    prefix = bytes(length >> 7 * index & 0x7F | (index < 3) << 7 for index in range(4))
    return BODY + bytes([15 << 3 | 2]) + prefix + bytes(length)


def test_the_limit_is_64_mib_after_decompression(broker, web):
    over = padded(64 * MIB + 1)
    assert web.export(over).status == 413
    assert web.export(gzip.compress(over, 1), GZIP).status == 413
    if broker.otlp_grpc:
        code = grpc_code(broker.otlp_grpc, over, swarmlog_topic=web.topic)
        assert code == StatusCode.RESOURCE_EXHAUSTED
    assert web.export(gzip.compress(padded(64 * MIB), 1), GZIP).status == 200
    assert len(web.read()) == 1


def expect_push_back(addresses, web):
    for reply in web.export(BODY), web.call("POST", web.path(), '{"value": 1}'):
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    if addresses.otlp_grpc:
        assert grpc_code(addresses.otlp_grpc, swarmlog_topic=web.topic) == StatusCode.UNAVAILABLE


def test_overload_pushes_back_until_it_is_over(start_broker, topic):
    addresses = start_broker().addresses
    web, url = Web(addresses.http, topic), urlsplit(addresses.otlp_http)
    head = "POST /v1/traces HTTP/1.1\r\nHost: test\r\nContent-Type: application/x-protobuf\r\n"
    with ExitStack() as uploads:
        # Together they take all the room for bodies, and each lacks its last byte.
        for _ in range(4):
            link = socket.create_connection((url.hostname, url.port), PATIENCE_SECONDS)
            uploads.enter_context(link)
            link.sendall(f"{head}Content-Length: {48 * MIB + 1}\r\n\r\n".encode())
            link.sendall(bytes(48 * MIB))
            # A probe that raced with the last bytes could have the upload refused in its place.
            wait_for("the broker to read", lambda link=link: unread_bytes(link) == 0)
        wait_for("overload", lambda: web.export(b"\x78\0").status == 503)
        expect_push_back(addresses, web)
    wait_for("room", lambda: web.export(BODY).status == 200)
    assert len(web.read()) == 1


def unread_bytes(link: socket.socket) -> int:
    """In the kernel's queues at both ends of a loopback connection."""
    ports = {f"{address[1]:04X}" for address in (link.getsockname(), link.getpeername())}
    with open("/proc/net/tcp") as table:
        rows = [row for row in map(str.split, table) if {row[1][-4:], row[2][-4:]} == ports]
    return sum(int(queue, 16) for row in rows for queue in row[4].split(":"))


def test_a_publish_rate_pushes_back(broker, web):
    web.create()
    rate = {"publishThrottlingRateInMsg": 1, "publishThrottlingRateInByte": -1}
    web.operate("POST", "/publishRate", rate)
    sent = request_of(*(span(1, number) for number in range(1, 500)))
    send(web, sent)
    expect_push_back(broker, web)
    assert len(web.read()) == 499


def test_logins_and_rights(start_broker, tmp_path, topic):
    (tmp_path / "secret").write_bytes(SECRET)
    guards = ["authenticationEnabled=true", "authorizationEnabled=true", "superUserRoles=root"]
    addresses = start_broker(*guards, f"tokenSecretKey={tmp_path}/secret").addresses
    logins = {role: f"Bearer {token(role)}" for role in ("root", "writer", "reader")}
    logins["forger"] = f"Bearer {token(secret=b'x' * 32)}"
    root, writer, reader, forger = (
        Web(addresses.http, topic, {"Authorization": login}) for login in logins.values()
    )
    nobody = Web(addresses.http, topic)
    root.create()
    root.operate("POST", "/permissions/writer", ["produce"])
    root.operate("POST", "/permissions/reader", ["consume"])

    callers = [nobody, forger, reader, writer]
    assert [web.export(BODY).status for web in callers] == [401, 401, 403, 200]
    assert [web.traces(trace_id(1)).status for web in callers] == [401, 401, 200, 403]
    codes = [
        grpc_code(addresses.otlp_grpc, swarmlog_topic=topic, authorization=logins[role])
        for role in ("forger", "reader", "writer")
    ]
    assert codes == [StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED, StatusCode.OK]
    assert replace(writer, topic="traces").export(BODY).status == 403
    assert replace(reader, topic="traces").traces().status == 403
    # The refusal arrives although the client is still writing.
    assert reader.call("POST", reader.path(), bytes(16 * MIB)).status == 403

    # Only reading takes a token from the query, as a browser's EventSource needs.
    assert nobody.call("POST", nobody.path(access_token=token()), "").status == 401
    path = nobody.path(access_token=token("reader"), key="k")
    with nobody.open("GET", path, headers=EVENTS) as stream:
        root.publish([{"key": "k", "value": "before"}])
        assert b"before" in next(line for line in stream if line.startswith(b"data"))
        root.operate("DELETE", "/permissions/reader")
        root.publish([{"key": "k", "value": "after"}])
        assert b"data" not in stream.read()
    assert nobody.call("GET", path, headers=EVENTS).status == 403


def test_the_default_topic_the_attributes_and_the_origins(start_broker):
    named = [f"otlp{it}Attributes=x.none,x.{it}" for it in ("Session", "Agent", "Kind")]
    friend = "https://app.example"
    process = start_broker(*named, "otlpModelAttributes=", f"corsAllowedOrigins={friend}")
    web, door = (
        Web(url, "traces") for url in (process.addresses.http, process.addresses.otlp_http)
    )
    attributes = {"session.id": "no", "llm.model_name": "no"}
    sent = request_of(span(1, 1, 0, attributes | {"x.Session": 7, "x.Agent": "a", "x.Kind": "k"}))
    for origin, status in [("https://other.example", 403), ("null", 403), (friend, 200)]:
        headers = JSON | {"Origin": origin}
        replies = [
            door.call("OPTIONS", "/v1/traces", headers=headers),
            door.call("POST", "/v1/traces", to_json(sent), headers),
            web.get(headers),
        ]
        assert [reply.status // 100 for reply in replies] == [status // 100] * 3
        allowed = {reply.headers["Access-Control-Allow-Origin"] for reply in replies}
        assert allowed == {friend if status == 200 else None}
    assert "swarmlog-end" in replies[-1].headers["Access-Control-Expose-Headers"]
    [line] = web.get({"Origin": web.url}).lines()
    assert line["properties"] == {"session.id": "7", "agent": "a", "kind": "K"}
    expect_traces(web, sent)


# It has a network of its own, where the usual ports are nobody else's.
WITH_A_TAKEN_PORT = """
import fcntl, os, socket, struct, sys
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
taken = socket.create_server(("127.0.0.1", 4317))
taken.set_inheritable(True)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("is_configured", [False, True])
def test_a_taken_port_stops_the_start_only_if_it_was_asked_for(tmp_path, is_configured):
    if subprocess.run("unshare -rn true", shell=True, timeout=PATIENCE_SECONDS).returncode:
        pytest.skip("cannot make a network namespace")
    command = ["unshare", "-rn", sys.executable, "-c", WITH_A_TAKEN_PORT]
    command += [os.environ["SWARMLOG_BIN"], "serve", "--data-dir", tmp_path]
    command += ["--set", "otlpGrpcPort=4317"] * is_configured
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        doors = [process.stdout.readline().split(b":")[0] for _ in range(4)]
        process.kill()
        assert b"otlpGrpcPort" in process.stderr.read()
    assert doors == ([b""] * 4 if is_configured else [b"pulsar", b"http", b"kafka", b"otlp-http"])
