"""Server-sent events, read as the HTML standard tells a browser to."""

import asyncio
import json
import random
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from broker import PATIENCE_SECONDS
from web import EVENTS, Web

STREAMS = 200
ROUND_MESSAGES = 4


class EventSource:
    """It connects again after any cut, and gives up at any status but 200."""

    def __init__(self, web: Web, key: str, rng: random.Random):
        self.web, self.key, self.rng = web, key, rng
        self.last_id, self.numbers = "", []

    async def read_until(self, count: int) -> None:
        url = urlsplit(self.web.url)
        while len(self.numbers) < count:
            with suppress(ConnectionError):
                reader, writer = await asyncio.open_connection(url.hostname, url.port)
                try:
                    await self._read_once(reader, writer, count)
                finally:
                    writer.transport.abort()
            await asyncio.sleep(0.1)

    async def _read_once(self, reader, writer, count):
        head = f"GET {self.web.path(key=self.key)} HTTP/1.0\r\nAccept: text/event-stream\r\n"
        writer.write(f"{head}Last-Event-ID: {self.last_id}\r\n\r\n".encode())
        if status := await reader.readline():
            assert status.split()[1] == b"200", await reader.read()
        while (await reader.readline()).strip():
            pass
        fields = {}
        while (line := (await reader.readline()).decode()).endswith("\n"):
            if line != "\n":
                name, _, fields[name] = line[:-1].partition(": ")
                if name == "data" and self.rng.random() < 0.05:
                    return
                continue
            self.last_id = fields.get("id", "")
            if data := fields.pop("data", None):
                message = json.loads(data)
                assert (message["key"], int(message["value"])) == (self.key, len(self.numbers))
                self.numbers.append(int(message["value"]))
                if len(self.numbers) == count or self.rng.random() < 0.05:
                    return


async def follow_through(web: Web, upsets: list) -> None:
    rng, count = random.Random(1), ROUND_MESSAGES * len(upsets)
    sources = [EventSource(web, f"run {n}", random.Random(n)) for n in range(STREAMS)]
    async with asyncio.timeout(PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
        for source in sources:
            tasks.create_task(source.read_until(count))
        for index, upset in enumerate(upsets):
            await asyncio.to_thread(upset)
            for number in range(index * ROUND_MESSAGES, (index + 1) * ROUND_MESSAGES):
                shuffled = rng.sample(sources, STREAMS)
                batch = [{"key": source.key, "value": number} for source in shuffled]
                await asyncio.to_thread(web.publish, batch)
            # So that the next upset meets streams that are live, and some that are behind.
            while sum(len(source.numbers) > number for source in sources) < STREAMS // 2:
                await asyncio.sleep(0.02)


@pytest.mark.parametrize("partitions", [0, 3])
def test_cuts_and_unloads_lose_and_repeat_nothing(web, partitions):
    web.create(partitions)
    asyncio.run(follow_through(web, [lambda: None, lambda: web.operate("PUT", "/unload")]))


def test_restarts_lose_and_repeat_nothing(own_broker, web):
    web.create(2)
    upsets = [lambda: None, own_broker.restart, own_broker.crash_and_restart]
    asyncio.run(follow_through(web, upsets))


def values(stream):
    return (json.loads(line[5:])["value"] for line in stream if line.startswith(b"data:"))


def test_a_slow_reader_misses_nothing_and_holds_nobody_up(web):
    web.create()
    sent = [{"key": "k", "value": str(number).ljust(50_000)} for number in range(240)]
    with (
        web.open("GET", web.path(key="k", limit=len(sent)), headers=EVENTS) as slow,
        web.open("GET", web.path(key="other"), headers=EVENTS) as quick,
    ):
        for first in range(0, len(sent), 60):
            web.publish([*sent[first : first + 60], {"key": "other", "value": "now"}])
            assert next(values(quick)) == "now"
        assert [int(value.rstrip()) for value in values(slow)] == [*range(len(sent))]


def test_a_stream_of_new_messages_resumes_before_its_first(web):
    web.publish([{"value": "old"}])
    with web.open("GET", web.path(last=0), headers=EVENTS) as stream:
        last_id = next(line for line in stream if line.startswith(b"id:")).split()[1]
    web.publish([{"value": "missed"}])
    resuming = EVENTS | {"Last-Event-ID": last_id}
    with web.open("GET", web.path(last=0), headers=resuming) as stream:
        assert next(values(stream)) == "missed"
        web.operate("DELETE", "?force=true")
        assert [*values(stream)] == []
    assert web.get(resuming).status == 404


def test_a_stream_ends_when_its_topic_grows_and_resumes_in_all_partitions(web):
    web.create(1)
    with web.open("GET", web.path(), headers=EVENTS) as stream:
        last_id = next(line for line in stream if line.startswith(b"id:")).split()[1]
        web.operate("POST", "/partitions", 4)
        web.publish({"key": str(number), "value": number} for number in range(8))
        stream.read()
    with web.open("GET", web.path(limit=8), headers=EVENTS | {"Last-Event-ID": last_id}) as stream:
        assert sorted(map(int, values(stream))) == [*range(8)]


def test_a_full_broker_tells_a_browser_to_come_back(start_broker, topic):
    web = Web(start_broker("brokerMaxConnections=1").addresses.http, topic)
    web.create()
    with web.open("GET", web.path(), headers=EVENTS):
        reply = web.get(EVENTS)
    assert (reply.status, reply.headers["Content-Type"]) == (200, EVENTS["Accept"])
    assert reply.body == b"retry: 1000\n: the broker has too much to do; try again\n"
