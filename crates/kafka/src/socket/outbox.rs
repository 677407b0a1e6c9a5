//! Frames on their way to a socket: from memory by vectored writes, and from files by `sendfile`.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::Buf;
use swarmlog_model::store::FileRange;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;

use super::Sink;
use crate::wire::{Part, Writer};

const SLICES_MAX: usize = 128;
/// Other connections get a turn after this much.
const TURN_BYTES: usize = 512 << 10;

pub struct Outbox {
    socket: Sink,
    parts: VecDeque<Part>,
    size: usize,
    memory_bytes: usize,
    turn_bytes: usize,
    /// TLS may hold bytes that it has taken.
    is_unflushed: bool,
}

impl Outbox {
    pub(crate) fn new(socket: Sink) -> Self {
        Self {
            socket,
            parts: VecDeque::new(),
            size: 0,
            memory_bytes: 0,
            turn_bytes: 0,
            is_unflushed: false,
        }
    }

    pub fn size(&self) -> usize {
        self.size + usize::from(self.is_unflushed)
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn takes_files(&self) -> bool {
        cfg!(target_os = "linux") && matches!(self.socket, Sink::Plain(_))
    }

    /// For a frame without a header.
    pub fn push_empty_frame(&mut self) {
        self.push(Writer::plain());
    }

    pub fn push(&mut self, frame: Writer) {
        frame.finish(|part| {
            self.size += part.size();
            if let Part::Memory(bytes) = &part {
                self.memory_bytes += bytes.len();
            }
            self.parts.extend((part.size() > 0).then_some(part));
        });
    }

    /// Writes once. It may be cancelled.
    pub async fn write(&mut self) -> io::Result<()> {
        if self.turn_bytes >= TURN_BYTES {
            self.turn_bytes = 0;
            tokio::task::yield_now().await;
        }
        let parts = &self.parts;
        let mut count = match &mut self.socket {
            Sink::Plain(socket) => {
                let socket = socket.as_ref();
                socket.async_io(Interest::WRITABLE, || send(socket, parts)).await?
            }
            Sink::Sealed(socket) if parts.is_empty() => {
                return socket.flush().await.map(|()| self.is_unflushed = false);
            }
            Sink::Sealed(socket) => {
                self.is_unflushed = true;
                socket.write_vectored(&leading_slices(parts)).await?
            }
        };
        if count == 0 {
            return Err(io::Error::other("a file has lost bytes that were being sent"));
        }
        self.size -= count;
        // One write takes from memory or from a file, never from both.
        if let Some(Part::Memory(_)) = self.parts.front() {
            self.memory_bytes -= count;
        }
        self.turn_bytes += count;
        while let Some(part) = self.parts.pop_front_if(|part| part.size() <= count) {
            count -= part.size();
        }
        match self.parts.front_mut() {
            Some(Part::Memory(bytes)) => bytes.advance(count),
            Some(Part::File(range)) => range.bytes.start += count as u64,
            None => {}
        }
        Ok(())
    }

    pub async fn close(&mut self) -> io::Result<()> {
        while self.size() > 0 {
            self.write().await?;
        }
        match &mut self.socket {
            Sink::Plain(socket) => socket.shutdown().await,
            Sink::Sealed(socket) => socket.shutdown().await,
        }
    }
}

/// What lies in memory before the first file, up to a turn's worth.
fn leading_slices(parts: &VecDeque<Part>) -> Vec<IoSlice<'_>> {
    let mut size = 0;
    let slices = parts.iter().take(SLICES_MAX).map_while(|part| match part {
        Part::Memory(bytes) if size < TURN_BYTES => {
            size += bytes.len();
            Some(IoSlice::new(bytes))
        }
        _ => None,
    });
    slices.collect()
}

fn send(socket: &TcpStream, parts: &VecDeque<Part>) -> io::Result<usize> {
    let slices = leading_slices(parts);
    match parts.get(slices.len()) {
        Some(Part::File(range)) if slices.is_empty() => send_file(socket, range),
        next => send_slices(socket, &slices, matches!(next, Some(Part::File(_)))),
    }
}

/// With `has_more`, they share a packet with what follows.
fn send_slices(socket: &TcpStream, slices: &[IoSlice], has_more: bool) -> io::Result<usize> {
    use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
    let flags = match has_more {
        #[cfg(target_os = "linux")]
        true => SendFlags::MORE,
        _ => SendFlags::empty(),
    };
    Ok(sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), flags)?)
}

#[cfg(target_os = "linux")]
fn send_file(socket: &TcpStream, FileRange { file, bytes }: &FileRange) -> io::Result<usize> {
    let (mut position, count) = (bytes.start, (bytes.end - bytes.start) as usize);
    Ok(rustix::fs::sendfile(socket, &**file, Some(&mut position), count)?)
}

#[cfg(not(target_os = "linux"))]
fn send_file(_: &TcpStream, _: &FileRange) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
