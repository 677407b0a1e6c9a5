//! The pieces are in turn a method with a path and perhaps headers, and a body.

use swarmlog_server::{Door, routes};

use crate::Target;
use crate::samples::{JSON_LINE, SPANS};

pub const TARGET: Target = Target { name: "http", seeds, run };

const GRPC_EXPORT: &str = "POST /opentelemetry.proto.collector.trace.v1.TraceService/Export";
const MESSAGES: &str = "/api/v1/topics/public/default/t/messages";
const NAMES: [(&str, &str); 5] = [
    ("{tenant}", "public"),
    ("{namespace}", "default"),
    ("{topic}", "t"),
    ("{file}", "main.js"),
    ("{cluster}", "standalone"),
];
/// By the end of the route.
const BODIES: [(&str, &str); 12] = [
    ("messages", JSON_LINE),
    ("v1/traces", SPANS),
    ("retention", r#"{"retentionTimeInMinutes":9,"retentionSizeInMB":9}"#),
    ("backlogQuota", r#"{"limitSize":99999,"limitTime":99,"policy":"producer_exception"}"#),
    ("publishRate", r#"{"publishThrottlingRateInMsg":9999,"publishThrottlingRateInByte":999999}"#),
    (
        "dispatchRate",
        r#"{"dispatchThrottlingRateInMsg":9,"dispatchThrottlingRateInByte":9,"ratePeriodInSecond":1}"#,
    ),
    (
        "Policies",
        r#"{"inactiveTopicDeleteMode":"delete_when_no_subscriptions","maxInactiveDurationSeconds":9}"#,
    ),
    ("{role}", r#"["produce","consume"]"#),
    ("schema", r#"{"type":"AVRO","schema":"\"long\"","properties":{"a":"b"}}"#),
    ("resetcursor", r#"{"ledgerId":1,"entryId":0,"batchIndex":0}"#),
    ("Strategy", r#""FULL""#),
    ("{tenant}", r#"{"adminRoles":["a"],"allowedClusters":["standalone"]}"#),
];
const READS: [&str; 4] = [
    "?key=k&limit=2&since=2026-01-01T00:00:00Z&until=1900000000000",
    "?session=s&after=0&through=9",
    "?last=1\r\nAccept: text/event-stream\r\nOrigin: http://a",
    "?limit=1\r\nLast-Event-ID: 0\r\nAuthorization: Basic YTpi",
];

fn run(input: &[u8]) -> bool {
    let door = if input.starts_with(GRPC_EXPORT.as_bytes()) { Door::OtlpGrpc } else { Door::Http };
    super::talk(door, input, requests)
}

fn requests(pieces: &[&[u8]]) -> Vec<Vec<u8>> {
    let request = |pair: &[&[u8]]| {
        let (head, body) = (pair[0], pair.get(1).copied().unwrap_or_default());
        let (line, headers) =
            head.split_at(head.iter().position(|byte| *byte == b'\r').unwrap_or(head.len()));
        let length = format!("\r\nContent-Length: {}\r\n\r\n", body.len());
        [line, b" HTTP/1.1", headers, length.as_bytes(), body].concat()
    };
    pieces.chunks(2).map(request).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let on_route = |(method, route, _): (&str, &str, _)| {
        let path =
            NAMES.iter().fold(route.to_owned(), |path, (blank, name)| path.replace(blank, name));
        let path = Vec::from_iter(
            path.split('/').map(|part| if part.starts_with('{') { "1" } else { part }),
        );
        let body =
            BODIES.iter().find(|(end, _)| route.ends_with(end)).map_or("2", |(_, body)| body);
        let head = format!("{method} {}\r\nContent-Type: application/json", path.join("/"));
        super::join(&[head.as_bytes(), if method == "GET" { b"" } else { body.as_bytes() }])
    };
    let mut seeds = Vec::from_iter(routes().map(on_route));
    seeds.extend(READS.map(|rest| format!("GET {MESSAGES}{rest}").into_bytes()));
    seeds.push(super::join(&[
        format!("POST {MESSAGES}\r\nContent-Encoding: gzip").as_bytes(),
        b"\x1f\x8b\x08",
    ]));
    let spans = swarmlog_otlp::json_to_protobuf(SPANS.as_bytes()).expect("it is valid");
    let head = format!("{GRPC_EXPORT}\r\nContent-Type: application/grpc\r\ngrpc-encoding: gzip");
    seeds.push(super::join(&[
        head.as_bytes(),
        &[&[0][..], &(spans.len() as u32).to_be_bytes(), &spans].concat(),
    ]));
    seeds
}
