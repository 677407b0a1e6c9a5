"""swarmlog's own HTTP routes, on one topic."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlencode, urlsplit

from broker import PATIENCE_SECONDS

EVENTS = {"Accept": "text/event-stream"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def lines(self) -> list[dict]:
        assert self.status == 200, self.body
        return [*map(json.loads, self.body.splitlines())]


@dataclass(frozen=True)
class Web:
    url: str
    topic: str
    headers: dict = field(default_factory=dict)

    @contextmanager
    def open(self, method: str, path: str, body=None, headers=None) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE_SECONDS)) as link:
            link.request(method, path, body, self.headers | (headers or {}))
            with link.getresponse() as response:
                yield response

    def call(self, method: str, path: str, body=None, headers=None) -> Reply:
        with self.open(method, path, body, headers) as response:
            return Reply(response.status, response.headers, response.read())

    def operate(self, method: str, suffix: str = "", body=None) -> None:
        path = f"/admin/v2/persistent/public/default/{self.topic}{suffix}"
        reply = self.call(method, path, None if body is None else json.dumps(body), JSON)
        assert reply.status == 204, reply.body

    def create(self, partitions: int = 0) -> None:
        self.operate("PUT", *(("/partitions", partitions) if partitions else ()))

    def path(self, **options) -> str:
        return f"/api/v1/topics/public/default/{self.topic}/messages?{urlencode(options)}"

    def publish(self, messages: Iterable[dict]) -> None:
        lines = [*map(json.dumps, messages)]
        assert self.call("POST", self.path(), "\n".join(lines)).json() == {"stored": len(lines)}

    def get(self, headers=None, **options) -> Reply:
        return self.call("GET", self.path(**options), headers=headers)

    def read(self, **options) -> list[dict]:
        return self.get(**options).lines()

    def numbers(self, **options) -> list[int]:
        return [int(line["value"]) for line in self.read(**options)]

    def export(self, body: bytes, headers=PROTOBUF, path: str = "/v1/traces") -> Reply:
        return self.call("POST", path, body, {"swarmlog-topic": self.topic} | headers)

    def traces(self, trace_id: str = "", **options) -> Reply:
        query = urlencode({"topic": self.topic} | options)
        return self.call("GET", f"/api/v1/traces/public/default/{trace_id}?{query}")
