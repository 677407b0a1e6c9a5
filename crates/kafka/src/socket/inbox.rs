//! Cuts the bytes of a connection into frames.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use swarmlog_buffers::{Arrival, LARGE_FRAME_BYTES};
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::{Ending, Source};
use crate::wire::Fault;

/// Kafka's own limit, which clients count on.
const FRAME_BYTES_MAX: usize = 100 << 20;
/// A larger frame waits for one of a few places that all connections share, and must then hurry.
const HUGE_FRAME_BYTES: usize = 8 << 20;
const HUGE_FRAME_TIME_MAX: Duration = Duration::from_secs(30);
const KEPT_BUFFER_BYTES_MAX: usize = 2 << 20;
const READ_BYTES_MIN: usize = 4 << 10;
/// Before its login, a client can claim only this much memory.
const LOGIN_BYTES_MAX: usize = 64 << 10;
const SIZE_BYTES: usize = 4;

pub struct Inbox {
    socket: Source,
    buffer: BytesMut,
    frame_bytes_max: usize,
    places: Arc<Semaphore>,
    /// Held until the next read, by when the frame has been dealt with.
    place: Option<(OwnedSemaphorePermit, Instant)>,
    is_place_used: bool,
    /// For the frames that need no place.
    arrival: Arrival,
}

impl Inbox {
    pub(crate) fn new(socket: Source, places: Arc<Semaphore>, arrival: Arrival) -> Self {
        let frame_bytes_max = LOGIN_BYTES_MAX;
        Self {
            socket,
            buffer: BytesMut::new(),
            frame_bytes_max,
            places,
            place: None,
            is_place_used: false,
            arrival,
        }
    }

    pub fn trust(&mut self, batch_bytes_max: usize) {
        self.frame_bytes_max = FRAME_BYTES_MAX.max(batch_bytes_max + HUGE_FRAME_BYTES);
    }

    /// With the size's own bytes.
    fn next_size(&self) -> Result<Option<usize>, Fault> {
        let Some(&prefix) = self.buffer.first_chunk() else { return Ok(None) };
        let (size, limit) = (u32::from_be_bytes(prefix) as usize, self.frame_bytes_max);
        Err(Fault::Unexpected(match prefix {
            _ if size <= limit => return Ok(Some(SIZE_BYTES + size)),
            [0x16, 0x03, ..] => "the client speaks TLS, but this port has none".into(),
            [b'A'..=b'Z', b'A'..=b'Z', ..] => {
                "the client speaks HTTP, but this port is Kafka's".into()
            }
            _ => format!("a request of {size} bytes is over the limit of {limit}"),
        }))
    }

    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(size) = self.next_size()?.filter(|size| *size <= self.buffer.len()) else {
            return Ok(None);
        };
        let mut frame = self.buffer.split_to(size).freeze();
        frame.advance(SIZE_BYTES);
        self.is_place_used = true;
        self.arrival.arrived();
        if size > KEPT_BUFFER_BYTES_MAX {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some(frame))
    }

    /// Gives back the place of a frame that has been read. Returns whether the next one needs one.
    pub fn yield_place(&mut self) -> bool {
        if std::mem::take(&mut self.is_place_used) {
            self.place = None;
        }
        self.place.is_none() && self.next_size().is_ok_and(|size| size > Some(HUGE_FRAME_BYTES))
    }

    /// Reads once. Call this when [`Self::next_frame`] has none. It may be cancelled.
    pub async fn fill(&mut self) -> Result<(), Ending> {
        let size = self.next_size()?.unwrap_or(0);
        if self.yield_place() {
            let place = self.places.clone().acquire_owned().await.expect("it is never closed");
            self.place = Some((place, Instant::now() + HUGE_FRAME_TIME_MAX));
        }
        let read = async {
            self.buffer.reserve(size.saturating_sub(self.buffer.len()) + READ_BYTES_MIN);
            self.socket.read_buf(&mut self.buffer).await
        };
        let count = match &self.place {
            Some((_, deadline)) => timeout_at(*deadline, read).await.map_err(|_| Ending::Idle)?,
            None => self.arrival.read(size, read).await,
        };
        if count? == 0 { Err(Ending::HungUp) } else { Ok(()) }
    }

    /// For while the connection is not read from.
    pub fn pause(&mut self) {
        self.arrival.pause();
    }

    /// Gives back what a burst has taken.
    pub fn rest(&mut self) {
        if self.next_size().is_ok_and(|size| size < Some(LARGE_FRAME_BYTES)) {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
    }

    /// For while a request waits. It notices nothing once the client has sent much more.
    pub async fn hung_up(&mut self) -> Ending {
        self.place = None;
        while self.buffer.len() < READ_BYTES_MIN {
            match self.socket.read_buf(&mut self.buffer).await {
                Ok(0) => return Ending::HungUp,
                Ok(_) => {}
                Err(error) => return error.into(),
            }
        }
        std::future::pending().await
    }

    /// Closing with unread bytes would reset the connection, and the client could miss answers.
    pub async fn discard_all(&mut self) {
        drop(tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await);
    }
}
