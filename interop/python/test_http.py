"""Publishing and reading over HTTP, and finding a key or a session in either tier."""

import base64
import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pulsar
import pytest

from broker import ARCHIVES_AT_ONCE
from bucket import free_address
from kafka_clients import Kafka
from test_kafka_and_commands import run
from traffic import MESSAGE_BYTES_MAX, next_millisecond, receive, send_all, subscribe
from web import Web


def numbered(numbers, size=0):
    return [
        {"key": f"k{n % 5}", "value": str(n).ljust(size), "properties": {"session.id": f"s{n % 3}"}}
        for n in numbers
    ]


def without(lines, *names):
    return [{name: it for name, it in line.items() if name not in names} for line in lines]


def test_what_is_published_is_read_and_consumed(web, client, topic):
    sent = [
        {"key": "a b+&", "value": "Zürich\n", "properties": {"p": "q"}, "event_time": 7},
        {"key_base64": "/+8=", "value_base64": "/wA="},
        {"key": None, "value": None},
    ]
    body = gzip.compress("\r\n\n".join(map(json.dumps, sent)).encode())
    assert web.call("POST", web.path(), body, {"Content-Encoding": "gzip"}).json() == {"stored": 3}
    lines = web.read()
    assert without(lines, "id", "offset", "publish_time", "cursor") == sent
    assert web.read(key="a b+&") + web.read(key_base64="/+8=") == lines[:2]
    consumed = receive(subscribe(client, topic), 3)
    assert [message.data() for message in consumed] == ["Zürich\n".encode(), b"\xff\0", b""]


@pytest.mark.parametrize(
    ("status", "line"),
    [
        (400, b"{"),
        (400, b'{"key": "no value"}'),
        (400, b'{"value": "\xff"}'),
        (413, b'{"value": "%s"}' % (b"x" * (MESSAGE_BYTES_MAX + 1))),
    ],
    ids=["cut", "valueless", "binary", "large"],
)
def test_a_bad_line_is_named_and_nothing_is_stored(web, status, line):
    web.create()
    reply = web.call("POST", web.path(), b'{"value": 1}\n' * 1500 + b"\n" + line)
    assert (reply.status, json.loads(reply.body)["reason"][:10]) == (status, "line 1502:")
    assert web.read() == []


def test_selections(web):
    times = []
    for first in 0, 10, 20:
        times.append(next_millisecond())
        web.publish(numbered(range(first, first + 10)))
    lines = web.read()
    assert web.numbers(key="k2") == [*range(2, 30, 5)]
    assert web.numbers(session="s1", limit=4) == [1, 4, 7, 10]
    assert web.numbers(key="s1") == web.numbers(limit=0) == []
    assert web.numbers(since=times[1], until=times[2]) == [*range(10, 20)]
    assert web.numbers(since=times[2], key="k0") == [20, 25]
    assert web.numbers(last=3) == [27, 28, 29]
    for name in "cursor", "id", "offset":
        assert web.numbers(after=lines[13][name], through=lines[16][name]) == [14, 15, 16]
    for wrong in {"limit": -1}, {"since": "soon"}, {"after": "x"}, {"key": "a", "session": "b"}:
        assert web.get(**wrong).status == 400
    assert web.get(after=30).status == 416


def test_pages_of_a_partitioned_topic_end_where_the_first_did(web):
    web.create(4)
    for first in range(0, 100, 20):
        web.publish(numbered(range(first, first + 20)))
    whole, first_page = web.read(), web.get(limit=7)
    for key in range(5):
        own = [int(line["value"]) for line in whole if line["key"] == f"k{key}"]
        assert own == web.numbers(key=f"k{key}") == [*range(key, 100, 5)]
    web.publish(numbered(range(100, 110)))
    paged, end = first_page.lines(), first_page.headers["swarmlog-end"]
    while page := web.read(after=paged[-1]["cursor"], through=end, limit=7):
        paged += page
    assert paged == whole
    assert sorted(web.numbers(after=end)) == [*range(100, 110)]


def test_a_topic_that_is_made_again_is_another(web):
    assert web.get().status == 404
    web.publish(numbered(range(10)))
    old = web.read(key="k1")[0]
    web.operate("DELETE", "?force=true")
    web.publish(numbered(range(12, 22)))
    assert [web.get(after=old[name]).status for name in ("cursor", "id")] == [410, 410]
    assert web.numbers(key="k1") == [16, 21]


def test_readers_that_hold_all_the_room_get_to_their_ends(web):
    """The first messages of all partitions together are more than the broker keeps for readers."""
    web.create(12)
    web.publish({"key": str(n), "value": str(n).ljust(1 << 20)} for n in range(12))
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        replies = [stack.enter_context(web.open("GET", web.path())) for _ in range(9)]
        for reply in pool.map(lambda reply: [json.loads(line) for line in reply], replies[:2]):
            assert sorted(int(line["value"].rstrip()) for line in reply) == [*range(12)]


def test_slow_readers_of_large_messages_give_way(start_broker, topic):
    """As JSON each message takes 24 MB, so three fill the room for readers."""
    web = Web(start_broker().addresses.http, topic)
    value = base64.b64encode(b"\x01" * 4_000_000).decode()
    web.publish([{"key": "large", "value_base64": value}, {"key": "small", "value": "7"}])
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        slow = [stack.enter_context(web.open("GET", web.path(key="large"))) for _ in range(3)]
        small = pool.submit(web.numbers, key="small")
        while not wait([small], timeout=0.25).done:
            assert all(reply.read(100_000) for reply in slow)
        assert small.result() == [7]


def produce_in_every_way(addresses, topic, rng):
    def events(count, size=20):
        return [
            {
                "content": rng.randbytes(size).hex().encode(),
                "partition_key": f"k{number % 4}",
                "properties": {"session.id": f"s{number % 3}"},
            }
            for number in range(count)
        ]

    logger = pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn)
    with closing(pulsar.Client(addresses.pulsar, logger=logger)) as client:
        for codec in "NONE", "LZ4", "ZSTD":
            compression = getattr(pulsar.CompressionType, codec)
            options = {"batching_enabled": True, "batching_max_messages": 7}
            send_all(
                client.create_producer(topic, compression_type=compression, **options), events(40)
            )
        send_all(client.create_producer(topic, chunking_enabled=True), events(4, 25_000))
    with closing(Kafka(addresses.kafka, topic)) as kafka:
        for codec in "none", "gzip":
            records = [
                {"value": it["content"], "key": it["partition_key"], "headers": it["properties"]}
                for it in events(40)
            ]
            kafka.produce(records, {"compression.type": codec, "batch.num.messages": 7})
    return 204


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_key_or_a_session_agrees_with_a_full_read(start_broker, topic, partitions, capfd):
    process, rng = start_broker(ARCHIVES_AT_ONCE, "maxMessageSize=20000"), random.Random(1)
    web = Web(process.addresses.http, topic)
    web.create(partitions)
    by_index = ["--url", process.addresses.pulsar, "--admin-url", web.url]
    by_scan = ["--url", process.addresses.pulsar, "--admin-url", f"http://{free_address()}"]
    from_archive = ["--from-archive", "--data-dir", process.directory]

    def replay(*arguments):
        return [*map(json.loads, run("replay", topic, "--jsonl", *arguments).splitlines())]

    def by_partition(lines):
        """Partitions may be merged in any order."""
        return sorted(without(lines, "cursor"), key=lambda line: line["id"].split(":")[2])

    def expect_agreement(count, *sources):
        whole = by_partition(replay(*by_scan))
        assert (len(whole), by_partition(web.read())) == (count, whole)
        for name, text in ("key", "k1"), ("session", "s2"):
            own = [it for it in whole if text in (it["key"], it["properties"]["session.id"])]
            assert max(len(line["value"]) for line in own) == 50_000
            assert by_partition(web.read(**{name: text})) == own
            for source in sources:
                capfd.readouterr()
                assert by_partition(replay(f"--{name}", text, *source)) == own
                assert ("without the index" in capfd.readouterr().err) == (source is by_scan)

    count = produce_in_every_way(process.addresses, topic, rng)
    expect_agreement(count, by_index, by_scan)
    process.empty_hot_tier()
    expect_agreement(count, by_index, from_archive)
    since = next_millisecond()
    count += produce_in_every_way(process.addresses, topic, rng)
    expect_agreement(count, by_index)
    recent = ["--key", "k1", "--since", since]
    assert by_partition(replay(*recent, *by_index)) == by_partition(replay(*recent, *by_scan)) != []
