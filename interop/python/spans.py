"""Makes OTLP requests, and compares them as protobuf messages."""

import base64
import json
import random
from collections import defaultdict

from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from web import Web

Request = ExportTraceServiceRequest
FIRST_NANOS = 1_700_000_000 * 10**9
FIELDS = {str: "string_value", int: "int_value", float: "double_value", bytes: "bytes_value"}


def trace_id(number: int) -> str:
    return random.Random(number).randbytes(16).hex()


def span(trace: int, number: int, parent: int = 0, attributes=None, **fields) -> Span:
    """It starts `number` seconds into its trace, and takes 250 ms."""
    start = FIRST_NANOS + (100 * trace + number) * 10**9
    return Span(
        trace_id=bytes.fromhex(trace_id(trace)),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        start_time_unix_nano=start,
        end_time_unix_nano=start + 250 * 10**6,
        attributes=[
            KeyValue(key=key, value=AnyValue(**{FIELDS[type(value)]: value}))
            for key, value in (attributes or {}).items()
        ],
        **{"name": f"step {number}"} | fields,
    )


def request_of(*spans: Span) -> Request:
    service = KeyValue(key="service.name", value=AnyValue(string_value="tests"))
    scope = ScopeSpans(scope={"name": "scope", "version": "1"}, spans=spans)
    group = ResourceSpans(resource={"attributes": [service]}, scope_spans=[scope])
    return Request(resource_spans=[group])


def send(web: Web, request: Request) -> None:
    reply = web.export(request.SerializeToString())
    assert (reply.status, reply.body) == (200, b"")


def with_ids(node, convert):
    if isinstance(node, list):
        return [with_ids(item, convert) for item in node]
    if not isinstance(node, dict):
        return node
    ids = ("traceId", "spanId", "parentSpanId")
    return {key: convert(it) if key in ids else with_ids(it, convert) for key, it in node.items()}


def from_json(text: bytes) -> Request:
    """Takes only OTLP's own JSON, which differs from protobuf's in its ids."""
    document = with_ids(json.loads(text), lambda it: base64.b64encode(bytes.fromhex(it)).decode())
    return ParseDict(document, Request())


def to_json(request: Request, spell=bytes.hex) -> bytes:
    document = MessageToDict(request, use_integers_for_enums=True)
    return json.dumps(with_ids(document, lambda it: spell(base64.b64decode(it)))).encode()


def by_trace(*requests: Request) -> dict[str, list[Request]]:
    """Each span as a request of its own, in the order of the spans' ids."""
    traces = defaultdict(list)
    for group in (group for request in requests for group in request.resource_spans):
        for scope in group.scope_spans:
            for one in scope.spans:
                inner = ScopeSpans(scope=scope.scope, schema_url=scope.schema_url, spans=[one])
                outer = ResourceSpans(
                    resource=group.resource, schema_url=group.schema_url, scope_spans=[inner]
                )
                traces[one.trace_id.hex()].append(Request(resource_spans=[outer]))
    return {key: sorted(it, key=lambda one: only_span(one).span_id) for key, it in traces.items()}


def only_span(request: Request) -> Span:
    [one] = request.resource_spans[0].scope_spans[0].spans
    return one


def expect_traces(web: Web, *sent: Request) -> None:
    traces = by_trace(*sent)
    assert traces
    for key, spans in traces.items():
        reply = web.traces(key)
        assert reply.status == 200, reply.body
        # Showing the difference of several MB would take minutes.
        is_equal = by_trace(from_json(reply.body)) == {key: spans}
        assert is_equal, f"got {reply.body[:2000]} for {str(spans)[:2000]}"
