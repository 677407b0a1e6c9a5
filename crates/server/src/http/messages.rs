//! Publishing and reading JSON lines.

use std::io::{self, Write};
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderName, HeaderValue};
use serde_json::json;
use swarmlog_model::{Answer, Refusal, RefusalKind, Right};
use swarmlog_pulsar::jsonl;
use swarmlog_pulsar::packer::Packing;

use super::body::{Body, Pipe};
use super::call::{Call, Failure, Outcome, Response, content, show};
use super::events;
use super::selection::Selection;
use crate::publish::Source;
use crate::reading::{Cursor, Form, Reader};

pub const CHUNK_BYTES: usize = 64 << 10;
const END_HEADER: HeaderName = HeaderName::from_static("swarmlog-end");
/// Clients refuse a long header.
const END_BYTES_MAX: usize = 4 << 10;
/// For the last line to be written before the connection is cut.
const FAREWELL: Duration = Duration::from_millis(100);
const SHED_INTERVAL: Duration = Duration::from_millis(100);

pub async fn publish(mut call: Call) -> Outcome {
    let (body, held) = (std::mem::take(&mut call.body), call.held.take().expect("it was uploaded"));
    let fill = move |packing: &mut Packing| {
        let lines =
            body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&body).split(|byte| *byte == b'\n');
        let mut stored = 0u64;
        for (line, number) in lines.zip(1u64..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
            let at_line =
                |Failure(status, why)| Failure(status, format!("line {number}: {why:.300}"));
            let message =
                jsonl::parse(line).map_err(|cause| Failure::malformed(format!("{cause:#}")));
            message.and_then(|message| Ok(packing.push(message)?)).map_err(at_line)?;
            stored += 1;
        }
        Ok::<_, Failure>(stored)
    };
    let stored = call.broker.publish(&call.topic(), (Source::Http, held), fill).await;
    show(json!({ "stored": stored.map_err(Failure::for_publisher)? }))
}

pub async fn read(call: Call) -> Outcome {
    let (limit, selection) = (call.count("limit")?.unwrap_or(u64::MAX), call.select().await);
    let follows =
        |kinds: &HeaderValue| kinds.to_str().is_ok_and(|it| it.contains(events::CONTENT_TYPE));
    if call.headers.get_all(ACCEPT).iter().any(follows) {
        return match selection.and_then(|selection| events::follow(call, selection, limit)) {
            Err(Failure(StatusCode::SERVICE_UNAVAILABLE, reason)) => Ok(events::later(&reason)),
            outcome => outcome,
        };
    }
    let Selection { parts, term, cursor } = selection?;
    let reader = Reader::new(&call.broker, &parts, term, Form::Json);
    let mut end = Cursor::default();
    end.topic = cursor.topic;
    parts.iter().enumerate().for_each(|(index, part)| end.advance(index, part.span.end));
    let mut lines = Lines { call, reader, cursor, left: limit };
    // Most faults show at once, and so can have a status.
    let first = lines.next_chunk().await?;
    let (pipe, mut response) = piped("application/x-ndjson");
    let end = Some(end.to_string()).filter(|end| end.len() <= END_BYTES_MAX);
    response.headers_mut().extend(end.and_then(|end| Some((END_HEADER, end.try_into().ok()?))));
    tokio::spawn(async move {
        if let Err(refusal) = lines.write_all(first, &pipe).await {
            _ = pipe.send(Ok(format!("{}\n", json!({ "reason": refusal.reason })).into())).await;
            tokio::time::sleep(FAREWELL).await;
            _ = pipe.send(Err(io::Error::other(refusal))).await;
        }
    });
    Ok(response)
}

pub fn piped(kind: &'static str) -> (Pipe, Response) {
    let ((pipe, body), mut response) = (Body::pipe(), content(kind, ""));
    *response.body_mut() = body;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    (pipe, response)
}

impl Call {
    /// For an answer that takes its time.
    pub fn check_still_reads(&self) -> Answer {
        if self.caller.as_ref().is_some_and(|caller| caller.has_expired()) {
            return Err(RefusalKind::NotLoggedIn.because("the login has expired"));
        }
        self.check(Right::Consume)
    }

    /// While a slow client keeps it waiting, `shed` makes room for other readers if they lack it.
    pub async fn send(&self, pipe: &Pipe, chunk: Vec<u8>, mut shed: impl FnMut()) -> Answer {
        let allowance = &self.broker.readers.allowance;
        let chunk = allowance.share(chunk);
        let place = loop {
            match tokio::time::timeout(SHED_INTERVAL, pipe.reserve()).await {
                Ok(place) => break place.map_err(|_| hung_up())?,
                Err(_) if allowance.is_spent() => shed(),
                Err(_) => {}
            }
        };
        self.check_still_reads().map(|()| place.send(Ok(chunk)))
    }
}

pub fn hung_up() -> Refusal {
    RefusalKind::NotAllowed.because("the client has hung up")
}

struct Lines {
    call: Call,
    reader: Reader,
    cursor: Cursor,
    left: u64,
}

impl Lines {
    async fn write_all(&mut self, mut chunk: Vec<u8>, pipe: &Pipe) -> Answer {
        while !chunk.is_empty() {
            self.call.send(pipe, chunk, || self.reader.shed()).await?;
            chunk = tokio::select! {
                chunk = self.next_chunk() => chunk?,
                () = pipe.closed() => break,
            };
        }
        Ok(())
    }

    /// Empty at the end.
    async fn next_chunk(&mut self) -> Answer<Vec<u8>> {
        let mut chunk = Vec::new();
        while self.left > 0 && chunk.len() < CHUNK_BYTES {
            let Some((index, found)) = self.reader.next_at_hand() else {
                if chunk.is_empty() && self.reader.step().await? {
                    continue;
                }
                break;
            };
            self.cursor.advance(index, found.offset + 1);
            self.left -= 1;
            chunk.extend_from_slice(&found.text[..found.text.len() - 1]);
            _ = writeln!(chunk, ",\"cursor\":\"{}\"}}", self.cursor);
        }
        Ok(chunk)
    }
}
