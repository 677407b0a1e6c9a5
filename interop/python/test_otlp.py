"""Spans from stock exporters come back whole, by their trace and to consumers of the topic."""

import base64
import json
import os
import random
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import grpc
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter

from broker import ARCHIVES_AT_ONCE, PATIENCE_SECONDS
from kafka_clients import as_event, poll
from scripted_agent import SESSION, run_agent
from spans import (
    Request,
    by_trace,
    expect_traces,
    from_json,
    only_span,
    request_of,
    send,
    span,
    to_json,
    trace_id,
)
from test_kafka_and_commands import run
from test_logins import keys  # noqa: F401
from traffic import MESSAGE_BYTES_MAX, receive, subscribe
from web import JSON, Web


@pytest.fixture(autouse=True)
def _nothing_leaves_the_machine(monkeypatch):
    for name in [*os.environ]:
        if name.startswith(("OTEL_", "LANGSMITH_", "LANGCHAIN_")) or name.lower().endswith("proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def http_exporter(url, topic, **options):
    headers = {"swarmlog-topic": topic}
    return HttpExporter(f"{url}/v1/traces", headers=headers, timeout=PATIENCE_SECONDS, **options)


def grpc_exporter(url, topic, **options):
    if not url:
        pytest.skip("the broker's gRPC port is not known")
    return GrpcExporter(url, headers={"swarmlog-topic": topic}, timeout=PATIENCE_SECONDS, **options)


def expect_run(web, exporter):
    sent = run_agent(exporter)
    expect_traces(web, sent)
    [(key, spans)] = by_trace(sent).items()
    [outline] = web.traces(session=SESSION).json()
    assert (outline["traceId"], outline["spans"], outline["hasRoot"]) == (key, len(spans), True)
    assert (outline["inputTokens"], outline["outputTokens"]) == (60, 14)
    kinds = [line["properties"]["kind"] for line in web.read(key=key)]
    assert (kinds.count("LLM"), kinds.count("TOOL"), len(kinds)) == (2, 1, len(spans))


@pytest.mark.parametrize("compression", ["NoCompression", "Gzip", "Deflate"])
def test_a_run_by_http(broker, web, topic, compression):
    url = broker.otlp_http or broker.http
    expect_run(web, http_exporter(url, topic, compression=Compression[compression]))


@pytest.mark.parametrize("compression", ["NoCompression", "Gzip", "Deflate"])
def test_a_run_by_grpc(broker, web, topic, compression):
    compression = grpc.Compression[compression]
    expect_run(web, grpc_exporter(broker.otlp_grpc, topic, compression=compression))


def test_a_run_by_grpc_over_tls(start_broker, keys, topic):  # noqa: F811
    files = [f"tlsCertificateFilePath={keys}/broker.pem", f"tlsKeyFilePath={keys}/broker.key"]
    process = start_broker("otlpGrpcPortTls=0", *files)
    trust = grpc.ssl_channel_credentials((keys / "authority.pem").read_bytes())
    exporter = grpc_exporter(process.tls_addresses.otlp_grpc, topic, credentials=trust)
    expect_run(Web(process.addresses.http, topic), exporter)


def dumps() -> list[bytes]:
    """Arrays of requests with base64 ids and enum names: the recorded ones, or else a stand-in."""
    recorded = sorted(Path(os.environ["SWARMLOG_CORPUS"], "otlp").glob("*.json"))
    made = [request_of(span(1, n, n - 1, kind="SPAN_KIND_CLIENT")) for n in range(1, 14)]
    stand_in = json.dumps([*map(MessageToDict, made)]).encode()
    return [*map(Path.read_bytes, recorded)] or [stand_in]


def send_dumps(web) -> list[Request]:
    assert [web.export(dump, JSON).json() for dump in dumps()] == [{} for _ in dumps()]
    return [ParseDict(one, Request()) for dump in dumps() for one in json.loads(dump)]


@pytest.mark.parametrize("partitions", [0, 3])
def test_the_recorded_traces(web, partitions):
    web.create(partitions)
    expect_traces(web, *send_dumps(web))


def large_spans() -> Request:
    """One fits a message, one does once it is compressed, and one needs chunks."""
    noise = random.Random(1).randbytes(MESSAGE_BYTES_MAX + (1 << 19))
    sizes = [noise[: 2 << 20], "word " * (MESSAGE_BYTES_MAX // 4), noise, "small"]
    return request_of(*(span(2, n, 0, {"input.value": it}) for n, it in enumerate(sizes, 1)))


def test_traces_outlast_a_crash_and_the_hot_copy(start_broker, topic):
    process = start_broker(ARCHIVES_AT_ONCE, "maxMessageSize=100000")
    plain, parted = (Web(process.addresses.http, name) for name in (topic, f"{topic}-parted"))
    parted.create(3)
    chunked = request_of(span(2, 1, 0, {"input.value": random.Random(1).randbytes(300_000)}))
    sent = {}
    for web in plain, parted:
        send(web, chunked)
        agent = run_agent(grpc_exporter(process.addresses.otlp_grpc, web.topic))
        sent[web.topic] = [chunked, agent, *send_dumps(web)]
    for number, upset in enumerate([process.crash_and_restart, process.empty_hot_tier], 2):
        upset()
        for web in plain, parted:
            sent[web.topic].append(request_of(span(2, number, 1)))
            send(web, sent[web.topic][-1])
            expect_traces(web, *sent[web.topic])


def test_consumers_get_spans_with_key_and_properties(web, client, kafka, topic):
    inference = {"session.id": "s", "agent.name": "a", "llm.model_name": "m"}
    gen_ai = {"gen_ai.conversation.id": "s", "gen_ai.agent.name": "a", "gen_ai.request.model": "m"}
    spans = [
        span(1, 1, 0, inference | {"openinference.span.kind": "LLM"}),
        span(2, 2, 0, gen_ai | {"gen_ai.operation.name": "chat"}),
    ]
    send(web, request_of(*spans))
    properties = {"session.id": "s", "agent": "a", "kind": "LLM", "model": "m"}
    expected = [
        (request_of(one), one.trace_id.hex(), properties, one.start_time_unix_nano // 10**6)
        for one in spans
    ]
    assert expected == [
        (from_json(it.data()), it.partition_key(), it.properties(), it.event_timestamp())
        for it in receive(subscribe(client, topic), 2)
    ]
    events = [as_event(record).values() for record in poll([kafka.reader(0)], 2)]
    assert [(from_json(value), *rest) for value, *rest in events] == expected


def test_spans_of_several_megabytes(web, client, kafka, topic):
    sent = large_spans()
    send(web, sent)
    expect_traces(web, sent)
    by_pulsar = [(it.partition_key(), it.data()) for it in receive(subscribe(client, topic), 4)]
    by_kafka = [(it.key().decode(), it.value()) for it in poll([kafka.reader(0)], 4)]
    for found in by_pulsar, by_kafka:
        assert [key for key, _ in found] == [trace_id(2)] * 4
        is_equal = [from_json(value) for _, value in found] == by_trace(sent)[trace_id(2)]
        assert is_equal


def test_every_field_and_spelling_of_json(web):
    rng = random.Random(1)
    values = {"low": -(2**63), "zero": 0, "empty": "", "bytes": b"\xff\0", "text": '"\n\0😀'}
    values |= {f"real {n}": rng.random() * 10.0 ** rng.randint(-300, 300) for n in range(50)}
    full = span(1, 1, 0, values | {"endless": float("-inf")}, kind=3, flags=257, trace_state="a=b")
    full.status.code, full.status.message, full.dropped_links_count = 2, "no", 4
    full.events.add(name="event", time_unix_nano=2**64 - 1, attributes=full.attributes[:2])
    full.links.add(trace_id=full.trace_id, span_id=full.span_id, flags=1)
    nested = full.attributes.add(key="nested").value.kvlist_value.values.add(key="list")
    nested.value.array_value.values.add(bool_value=False)
    sent = request_of(full)
    sent.resource_spans[0].schema_url = "https://example.org/1"
    spellings = [
        to_json(sent),
        to_json(sent, lambda raw: raw.hex().upper()),
        json.dumps(MessageToDict(sent) | {"unknown": [{}]}).encode(),
        json.dumps(MessageToDict(sent, preserving_proto_field_name=True)).encode(),
    ]
    for number, body in enumerate(spellings):
        own = replace(web, topic=f"{web.topic}-{number}")
        assert own.export(body, JSON).json() == {}
        expect_traces(own, sent)
    for spelled in trace_id(1).upper(), quote(base64.b64encode(full.trace_id), safe=""):
        assert from_json(own.traces(spelled).body) == sent
    assert [own.traces(key).status for key in (trace_id(2), "nonsense!")] == [404, 400]


def test_many_requests_in_one_body(web):
    sent = [request_of(span(1, number)) for number in (1, 2)]
    body = (b"\n{}" * 300_000).join(map(to_json, sent))
    assert web.export(body + b"\n", JSON).json() == {}
    expect_traces(web, *sent)
    assert {web.export(b"{}" + rest, JSON).status for rest in (b"{", b'{"a":{}', b"t")} == {400}


def test_children_first_repeated_and_without_their_root(web, topic):
    first, second = span(1, 3, 2), span(1, 2, 1)
    for one in first, second, first, first:
        send(web, request_of(one))
    expect_traces(web, request_of(first, second))
    story = web.traces(trace_id(1), view="steps").json()
    assert [(it["name"], it["depth"]) for it in story["steps"]] == [("step 2", 0), ("step 3", 1)]
    printed = run("trace", trace_id(1), "--topic", topic, "--admin-url", web.url)
    assert "its root span has not arrived" in printed
    send(web, request_of(span(1, 1)))
    story = web.traces(trace_id(1), view="steps").json()
    assert (story["hasRoot"], [it["depth"] for it in story["steps"]]) == (True, [0, 1, 2])


def test_a_session_lists_all_its_traces(web):
    send(web, request_of(*(span(trace, 1, 0, {"session.id": "long"}) for trace in range(1, 151))))
    assert [len(web.traces(**it).json()) for it in ({}, {"session": "long"})] == [100, 150]


def test_the_trace_command(web, topic):
    def trace(*arguments):
        return run("trace", *arguments, "--topic", topic, "--admin-url", web.url)

    call = {"openinference.span.kind": "LLM", "llm.model_name": "m\x1b[2J"}
    call |= {"llm.token_count.prompt": 10, "llm.token_count.completion": 3}
    agent = {"openinference.span.kind": "AGENT", "session.id": "a+b c", "llm.token_count.prompt": 9}
    failed = span(1, 4, 1, name="a\nb\x07", status={"code": 2, "message": "\x9bno"})
    sent = request_of(span(1, 3, 2, call), failed, span(1, 2, 1), span(1, 1, 0, agent, name="ana"))
    send(web, sent)
    send(web, request_of(span(2, 1)))
    head, *rest = (" ".join(line.split()) for line in trace(trace_id(1)).splitlines())
    assert head.startswith(f"trace {trace_id(1)}: 4 spans, from 2023-11-14T22:15:01")
    assert rest == [
        "session a+b c",
        "",
        "SPAN KIND START TOOK TOKENS",
        "ana AGENT +0.0 ms 250 ms",
        "├─ step 2 +1.00 s 250 ms",
        r"│ └─ step 3 LLM +2.00 s 250 ms 10 in, 3 out m\u001b[2J",
        r"└─ a\u000ab\u0007 +3.00 s 250 ms FAILED \u009bno",
        "",
        "AGENT MODEL CALLS TOKENS",
        r"ana m\u001b[2J 1 10 in, 3 out",
    ]
    assert by_trace(from_json(trace(trace_id(1), "--json"))) == by_trace(sent)
    listed = [line.split()[0] for line in trace().splitlines()]
    assert listed == ["TRACE", trace_id(2), trace_id(1)]
    assert [it["traceId"] for it in json.loads(trace("--session", "a+b c", "--json"))] == listed[2:]

    # Anybody may publish to the topic.
    odd = json.loads(to_json(request_of(span(3, 1))))
    odd["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] = "ab" * 40_000
    web.publish([{"key": trace_id(2), "value": "no span"}, {"value": odd}])
    assert len(trace().splitlines()) == 4
    assert only_span(from_json(trace(trace_id(2), "--json"))) == span(2, 1)
