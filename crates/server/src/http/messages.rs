//! Publishing and reading JSON lines.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderName, HeaderValue};
use serde_json::json;
use swarmlog_model::{Answer, Refusal, RefusalKind, Right};
use swarmlog_pulsar::jsonl;
use swarmlog_pulsar::packer::Packing;

use super::body::{Body, Pipe};
use super::call::{Call, Failure, Outcome, Response, content, show};
use super::events;
use super::selection::Selection;
use crate::allowance::overloaded;
use crate::publish::Source;
use crate::reading::{Cursor, Form, Reader};

pub const CHUNK_BYTES: usize = 64 << 10;
const PIECE_BYTES: usize = 4 * CHUNK_BYTES;
/// For a client to take a large message, while others wait for the room.
const HOGGING_MAX: Duration = Duration::from_secs(8);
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
            Err(Failure(status, reason)) if status.is_server_error() => Ok(events::later(&reason)),
            outcome => outcome,
        };
    }
    let Selection { parts, term, cursor } = selection?;
    let reader = Reader::new(&call.broker, &parts, term, Form::Json);
    let mut end = Cursor::default();
    end.topic = cursor.topic;
    parts.iter().enumerate().for_each(|(index, part)| end.advance(index, part.span.end));
    let mut lines = Lines { call, reader, cursor, left: limit, is_mid_line: false };
    // Most faults show at once, and so can have a status.
    let first = lines.next_chunk().await?;
    let (pipe, mut response) = piped("application/x-ndjson");
    let end = Some(end.to_string()).filter(|end| end.len() <= END_BYTES_MAX);
    response.headers_mut().extend(end.and_then(|end| Some((END_HEADER, end.try_into().ok()?))));
    tokio::spawn(async move {
        if let Err(refusal) = lines.write_all(first, &pipe).await {
            let line_end = if lines.is_mid_line { "\n" } else { "" };
            let last = format!("{line_end}{}\n", json!({ "reason": refusal.reason }));
            drop(lines);
            _ = pipe.send(Ok(last.into())).await;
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
        if chunk.len() <= PIECE_BYTES {
            return self.send_piece(pipe, allowance.share(chunk), None, &mut shed).await;
        }
        // What is in the pipe cannot be taken back, so a large message goes in pieces.
        let (_held, deadline) = (allowance.hold(chunk.len()), Instant::now() + HOGGING_MAX);
        for piece in chunk.chunks(PIECE_BYTES) {
            self.send_piece(pipe, allowance.share(piece.into()), Some(deadline), &mut shed).await?;
        }
        Ok(())
    }

    /// After `deadline`, it gives up if other readers lack room.
    async fn send_piece(
        &self,
        pipe: &Pipe,
        piece: Bytes,
        deadline: Option<Instant>,
        shed: &mut impl FnMut(),
    ) -> Answer {
        let place = loop {
            match tokio::time::timeout(SHED_INTERVAL, pipe.reserve()).await {
                Ok(place) => break place.map_err(|_| hung_up())?,
                Err(_) if !self.broker.readers.allowance.is_spent() => {}
                Err(_) if deadline.is_some_and(|at| at < Instant::now()) => {
                    return Err(overloaded());
                }
                Err(_) => shed(),
            }
        };
        self.check_still_reads().map(|()| place.send(Ok(piece)))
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
    is_mid_line: bool,
}

impl Lines {
    async fn write_all(&mut self, mut chunk: Vec<u8>, pipe: &Pipe) -> Answer {
        while !chunk.is_empty() {
            self.is_mid_line = chunk.len() > PIECE_BYTES;
            self.call.send(pipe, chunk, || self.reader.shed()).await?;
            self.is_mid_line = false;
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
