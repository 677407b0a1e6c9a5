//! Server-sent events. A stream listens at the tail first, then reads up to where that began, and
//! then passes on what it hears. Whenever it falls behind, it starts over from its cursor.

use std::io::Write;
use std::time::Duration;

use hyper::header::{CACHE_CONTROL, CONNECTION, HeaderValue};
use swarmlog_model::{Answer, Offset, Span, Term};
use tokio::time::{Instant, sleep, sleep_until};

use super::body::Pipe;
use super::call::{Call, Failure, Outcome, Response, content};
use super::messages::{CHUNK_BYTES, hung_up, piped};
use super::selection::Selection;
use crate::allowance::overloaded;
use crate::reading::{Cursor, Form, Found, Listener, Part, Reader, Rest};

pub const CONTENT_TYPE: &str = "text/event-stream";
const PREAMBLE: &str = "retry: 1000\n";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// With more partitions, an id names only those that have given a message.
const NAMED_PARTITIONS_MAX: usize = 32;
/// A tail that fails again and again must not keep the broker busy.
const RESTART_PAUSE: Duration = Duration::from_millis(20);

pub fn follow(mut call: Call, selection: Selection, limit: u64) -> Outcome {
    if call.given("until").or(call.given("through")).is_some() {
        return Err(Failure::malformed(
            "an event stream has no end, and takes no until or through",
        ));
    }
    if !call.place.move_to(&call.broker.clients) {
        return Err(overloaded().into());
    }
    // They would keep the connection's buffer alive.
    call.headers = Default::default();
    let ((pipe, mut response), Selection { parts, term, cursor }) =
        (piped(CONTENT_TYPE), selection);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    // nginx would hold events back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    let (chunk, sent_at, (reader, listener)) = (PREAMBLE.into(), Instant::now(), (None, None));
    let mut stream =
        Stream { call, pipe, parts, term, cursor, left: limit, chunk, sent_at, reader, listener };
    tokio::spawn(async move {
        // The client connects again, and is then told the cause with a status.
        if let Err(refusal) = stream.run().await {
            (stream.reader, stream.listener) = (None, None);
            _ = stream.pipe.send(Ok(comment(&refusal.reason).into())).await;
        }
    });
    Ok(response)
}

/// A browser gives up for good at any status but 200, and comes back after a stream that ends.
pub fn later(reason: &str) -> Response {
    let mut response = content(CONTENT_TYPE, PREAMBLE.to_owned() + &comment(reason));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Without a blank line, which in a stream that has had no id would clear the client's.
fn comment(text: &str) -> String {
    format!(": {}\n", text.replace(char::is_control, " "))
}

struct Stream {
    call: Call,
    pipe: Pipe,
    /// Each one's start is how far it has been passed, which the cursor may not say.
    parts: Vec<Part>,
    term: Option<Term>,
    cursor: Cursor,
    left: u64,
    chunk: Vec<u8>,
    sent_at: Instant,
    /// Only while it catches up.
    reader: Option<Box<Reader>>,
    listener: Option<Listener>,
}

impl Stream {
    async fn run(&mut self) -> Answer {
        self.beat().await?;
        loop {
            let ends = Vec::from_iter(self.parts.iter().map(|part| (part.log, part.span.end)));
            let (listener, starts) =
                Listener::attach(&self.call.broker, ends, self.term.clone()).await;
            self.listener = Some(listener);
            if self.parts.iter().zip(&starts).any(|(part, start)| part.span.start < *start) {
                let broker = self.call.broker.clone();
                broker.readers.start(|| self.catch_up(starts)).await?;
            }
            if self.left == 0 || !self.listen().await? {
                return Ok(());
            }
            self.listener = None;
            sleep(RESTART_PAUSE).await;
            let now = Box::pin(self.call.parts()).await?;
            if !now.iter().map(|facts| facts.id).eq(self.parts.iter().map(|part| part.log.topic)) {
                return Ok(());
            }
            self.parts.iter_mut().zip(now).for_each(|(part, facts)| part.span.end = facts.kept.end);
        }
    }

    async fn catch_up(&mut self, ends: Vec<Offset>) -> Answer {
        let until =
            |(part, end): (&Part, &Offset)| Part { span: Span { end: *end, ..part.span }, ..*part };
        let parts = Vec::from_iter(self.parts.iter().zip(&ends).map(until));
        let reader = Reader::new(&self.call.broker, &parts, self.term.clone(), Form::Json);
        self.reader = Some(Box::new(reader));
        while let Some(reader) = self.reader.as_mut().filter(|_| self.left > 0) {
            if let Some((index, found)) = reader.next_at_hand() {
                self.add(index, found).await?;
            } else if !self.chunk.is_empty() {
                self.flush().await?;
            } else if self.sent_at.elapsed() >= HEARTBEAT_INTERVAL {
                let positions = Vec::from_iter((0..parts.len()).map(|at| reader.position(at)));
                self.pass(positions);
                self.beat().await?;
            } else if !reader
                .step_shedding(|| self.listener.iter().for_each(Listener::shed))
                .await?
            {
                self.pass(ends);
                break;
            }
        }
        self.reader = None;
        self.flush().await
    }

    /// Returns whether to start over.
    async fn listen(&mut self) -> Answer<bool> {
        loop {
            let positions = self.listener().positions();
            let (messages, rest) = self.listener().take(CHUNK_BYTES);
            for (index, found) in messages {
                self.add(index, found).await?;
            }
            self.flush().await?;
            if self.left == 0 || rest == Rest::LeftOut {
                return Ok(self.left > 0);
            }
            if rest == Rest::Nothing {
                self.pass(positions);
            }
            if self.sent_at.elapsed() >= HEARTBEAT_INTERVAL {
                self.beat().await?;
            }
            let partitions = self.call.broker.known_partitions(&self.call.topic(), false);
            if partitions.transpose()?.is_some_and(|count| count as usize > self.parts.len()) {
                return Ok(false);
            }
            if rest == Rest::Waiting {
                continue;
            }
            tokio::select! {
                () = self.listener().news() => {}
                () = sleep_until(self.sent_at + HEARTBEAT_INTERVAL) => {}
                () = self.pipe.closed() => return Err(hung_up()),
            }
        }
    }

    fn listener(&self) -> &Listener {
        self.listener.as_ref().expect("it is attached first")
    }

    /// All before these has been added.
    fn pass(&mut self, positions: impl IntoIterator<Item = Offset>) {
        let is_named = self.parts.len() <= NAMED_PARTITIONS_MAX;
        for (index, (Part { span, .. }, position)) in
            self.parts.iter_mut().zip(positions).enumerate()
        {
            span.start = span.start.max(position);
            if is_named {
                self.cursor.advance(index, position);
            }
        }
    }

    async fn add(&mut self, index: usize, found: Found) -> Answer {
        let start = &mut self.parts[index].span.start;
        if found.offset < *start || self.left == 0 {
            return Ok(());
        }
        (*start, self.left) = (found.offset + 1, self.left - 1);
        self.cursor.advance(index, *start);
        _ = write!(self.chunk, "id: {}\ndata: ", self.cursor);
        self.chunk.extend_from_slice(&found.text);
        self.chunk.extend_from_slice(b"\n\n");
        drop(found);
        if self.chunk.len() >= CHUNK_BYTES { self.flush().await } else { Ok(()) }
    }

    /// An id without data is no event, and still moves a browser's Last-Event-ID.
    async fn beat(&mut self) -> Answer {
        _ = write!(self.chunk, "id: {}\n\n", self.cursor);
        self.flush().await
    }

    async fn flush(&mut self) -> Answer {
        if !self.chunk.is_empty() {
            let shed = || {
                self.reader.iter_mut().for_each(|reader| reader.shed());
                self.listener.iter().for_each(Listener::shed);
            };
            self.call.send(&self.pipe, std::mem::take(&mut self.chunk), shed).await?;
            self.sent_at = Instant::now();
        }
        Ok(())
    }
}
