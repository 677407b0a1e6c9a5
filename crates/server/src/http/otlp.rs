//! OpenTelemetry's traces, by HTTP in protobuf or JSON, and by gRPC.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde_json::json;
use swarmlog_model::encoding::Writer;
use swarmlog_model::{Right, SESSION_PROPERTY, TopicName};
use swarmlog_otlp::{Meaning, Span, json_to_protobuf, split};
use swarmlog_pulsar::message::Message;
use swarmlog_pulsar::packer::Packing;
use swarmlog_pulsar::proto::{KeyValue, SingleMessageMetadata};

use super::body::Body;
use super::call::{Failure, Outcome, Response, content};
use super::log_in;
use super::upload::{Encoding, Upload};
use crate::access::{Peer, Resource};
use crate::broker::Broker;
use crate::publish::Source;

pub const PATH: &str = "/v1/traces";
pub const DEFAULT_TOPIC: &str = "traces";
const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const TOPIC_HEADER: &str = "swarmlog-topic";
const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";
const GRPC_ESCAPES: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Protobuf,
    Json,
    Grpc,
}

pub async fn answer(
    broker: &Arc<Broker>,
    peer: &Peer,
    head: &Parts,
    body: &mut Incoming,
) -> Response {
    let kind =
        head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    let dialect = match kind.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        PROTOBUF | "application/protobuf" => Some(Dialect::Protobuf),
        JSON => Some(Dialect::Json),
        GRPC | "application/grpc+proto" => Some(Dialect::Grpc),
        _ => None,
    };
    let outcome = take(broker, peer, head, dialect, body).await;
    match (dialect, outcome) {
        (Some(Dialect::Grpc), outcome) => grpc_response(outcome),
        (Some(Dialect::Protobuf), Ok(())) => content(PROTOBUF, Bytes::new()),
        (_, Ok(())) => content(JSON, "{}"),
        // A google.rpc.Status.
        (Some(Dialect::Protobuf), Err(failure)) => {
            let mut status = vec![1 << 3, grpc_code(failure.0), 2 << 3 | 2];
            status.put_counted(failure.1.as_bytes());
            failure.with(content(PROTOBUF, status))
        }
        (_, Err(failure)) => {
            let status = json!({ "code": grpc_code(failure.0), "message": failure.1 });
            failure.with(content(JSON, status.to_string()))
        }
    }
}

async fn take(
    broker: &Arc<Broker>,
    peer: &Peer,
    head: &Parts,
    dialect: Option<Dialect>,
    body: &mut Incoming,
) -> Outcome<()> {
    let dialect = check_form(head, dialect)?;
    let named = head
        .headers
        .get(TOPIC_HEADER)
        .map(|name| percent_decode(name.as_bytes()).decode_utf8_lossy());
    let topic = TopicName::parse(named.as_deref().unwrap_or(DEFAULT_TOPIC));
    let topic = topic.map_err(|cause| Failure::malformed(format!("{TOPIC_HEADER}: {cause}")))?;
    let caller = log_in(broker, peer, &head.headers, None)?;
    let check = || {
        broker.access.check(
            &broker.catalog.read(),
            &caller,
            Right::Produce,
            Resource::Topic(&topic),
        )
    };
    check()?;
    let mut upload = Upload::receive(broker, body).await?;
    // The client decides how long the body takes.
    check()?;
    let encoding = match dialect {
        Dialect::Grpc => unframe(&mut upload, &head.headers)?,
        _ => Encoding::named(head.headers.get(CONTENT_ENCODING))?,
    };
    let (Upload { bytes, mut held }, own) =
        (upload.expand(broker, encoding).await?, broker.clone());
    if dialect == Dialect::Json {
        held.grow(bytes.len())?;
    }
    let fill = move |packing: &mut Packing| {
        let protobuf = match dialect {
            Dialect::Json => json_to_protobuf(&{ bytes }).map_err(Failure::bad_body)?.into(),
            _ => bytes,
        };
        let pushed =
            split(&protobuf, &own.config.otlp_mapping, |span| packing.push(message_of(span)));
        pushed?.map(drop).map_err(Failure::bad_body)
    };
    broker.publish(&topic, (Source::Otlp, held), fill).await.map_err(Failure::for_publisher)
}

fn check_form(head: &Parts, dialect: Option<Dialect>) -> Outcome<Dialect> {
    let path = head.uri.path();
    if path.trim_end_matches('/') != if dialect == Some(Dialect::Grpc) { GRPC_PATH } else { PATH } {
        return Err(Failure(
            if dialect == Some(Dialect::Grpc) {
                StatusCode::NOT_IMPLEMENTED
            } else {
                StatusCode::NOT_FOUND
            },
            format!(
                "swarmlog takes only traces, and has no {path:.200?}; over HTTP they go to {PATH}, \
                 which an exporter does not add to an endpoint that is given in its code"
            ),
        ));
    }
    if head.method != Method::POST {
        return Err(Failure(StatusCode::METHOD_NOT_ALLOWED, "traces are sent by POST".into()));
    }
    let reason = || format!("the Content-Type must be {PROTOBUF} or {JSON}");
    dialect.ok_or_else(|| Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason()))
}

fn unframe(upload: &mut Upload, headers: &HeaderMap) -> Outcome<Encoding> {
    let prefix = (upload.bytes.try_get_u8(), upload.bytes.try_get_u32());
    match prefix {
        (Ok(0), Ok(length)) if length as usize == upload.bytes.len() => Ok(Encoding::Identity),
        (Ok(1), Ok(length)) if length as usize == upload.bytes.len() => {
            Encoding::named(headers.get("grpc-encoding"))
        }
        _ => Err(Failure::bad_body("it is not one gRPC message")),
    }
}

fn message_of(Span { trace_id, start, meaning, json }: Span) -> Message {
    let Meaning { session, agent, kind, model } = meaning;
    let named = [(SESSION_PROPERTY, session), ("agent", agent), ("kind", kind), ("model", model)];
    let property =
        |(key, value): (&str, Option<_>)| Some(KeyValue { key: key.into(), value: value? });
    let metadata = SingleMessageMetadata {
        partition_key: (!trace_id.is_empty()).then(|| trace_id.into()),
        properties: named.into_iter().filter_map(property).collect(),
        event_time: Some(start.0).filter(|start| *start > 0),
        ..SingleMessageMetadata::default()
    };
    Message { metadata, value: json.into() }
}

fn grpc_code(status: StatusCode) -> u8 {
    match status.as_u16() {
        400 => 3,
        408 => 4,
        404 => 5,
        403 => 7,
        413 => 8,
        405 | 415 | 501 => 12,
        503 => 14,
        401 => 16,
        _ => 9,
    }
}

fn grpc_response(outcome: Outcome<()>) -> Response {
    let (mut response, mut status) = (content(GRPC, Bytes::new()), HeaderMap::new());
    status.insert(
        "grpc-status",
        u16::from(outcome.as_ref().err().map_or(0, |it| grpc_code(it.0))).into(),
    );
    let encodings = HeaderValue::from_static("gzip,deflate,zstd");
    response.headers_mut().insert("grpc-accept-encoding", encodings);
    match outcome {
        // One empty message.
        Ok(()) => {
            let (data, trailers) = (Some(Bytes::from_static(&[0; 5])), Some(Box::new(status)));
            *response.body_mut() = Body::Whole { data, trailers };
        }
        Err(Failure(_, reason)) => {
            let reason = utf8_percent_encode(&reason, GRPC_ESCAPES).to_string();
            status.insert("grpc-message", reason.try_into().expect("it is printable"));
            response.headers_mut().extend(status);
        }
    }
    response
}
