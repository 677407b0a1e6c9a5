//! Sending to a topic through a ring of its own.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::bus::Engine;
use crate::feed::Told;
use crate::outbox::Terms;
use crate::{Counters, Error, Event, Feed, Header, Pending, Publisher, Undelivered};

/// Sends to one topic. Clone it for each thread or task; the clones share a ring, and each one's
/// messages keep their order.
///
/// A send copies the message into the ring. It allocates only if the key and payload together are
/// over [`INLINE_BYTES`](crate::INLINE_BYTES) and no free [slab](crate::Ring::slabs) holds them,
/// which [`Self::counters`] shows.
///
/// A message is delivered only once a [flush](Self::flush) or the [close](Self::close) says so.
/// Messages with one key stay in order on a topic with partitions too; an empty key is no key.
///
/// Dropping the last clone closes it, which blocks for up to 10 s, and logs what was not delivered.
pub struct Producer {
    publisher: Publisher,
    feed: Arc<Feed>,
    terms: Terms,
    told: Told,
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        let (publisher, feed) = (self.publisher.clone(), self.feed.clone());
        Self { publisher, terms: self.terms, told: feed.told_so_far(), feed }
    }
}

impl Producer {
    pub(crate) fn start(engine: &Arc<Engine>, topic: &str) -> Pending<Result<Self, Error>> {
        // A slot holds the key and then the payload, and its sender is the key's length.
        let encode = Box::new(|event: Event, bytes: &mut Vec<u8>| {
            bytes.extend_from_slice(event.payload);
            Some(event.header.sender as usize)
        });
        let start = |(publisher, [reader]): (Publisher, [_; 1])| {
            (publisher, Feed::start(engine, topic, (reader, true), encode))
        };
        let started = engine.config.ring.clone().build().map(start).map_err(Error::invalid);
        Pending::new(async move {
            let (publisher, feed) = started?;
            let (feed, terms) = feed.await?;
            Ok(Self { publisher, feed: Arc::new(feed), terms, told: Told::default() })
        })
    }

    /// It blocks while the ring is full, as it will be once the broker is away for long enough.
    #[inline]
    pub fn send(&mut self, key: Option<&[u8]>, payload: &[u8]) -> Result<(), Error> {
        let (header, key, size) = self.admit(key, payload)?;
        let room = self.publisher.wait_for(1, size);
        self.publisher.deliver(room, header, key, payload).map(drop).map_err(Error::of_ring)
    }

    /// As [`Self::send`], but a full ring is an error of the kind [`Full`](crate::ErrorKind::Full).
    #[inline]
    pub fn try_send(&mut self, key: Option<&[u8]>, payload: &[u8]) -> Result<(), Error> {
        let (header, key, size) = self.admit(key, payload)?;
        let room = self.publisher.reserve(1, size);
        self.publisher.deliver(room, header, key, payload).map(drop).map_err(Error::of_ring)
    }

    /// As [`Self::send`], on any runtime. If it is cancelled, nothing is sent.
    pub async fn send_async(&mut self, key: Option<&[u8]>, payload: &[u8]) -> Result<(), Error> {
        let (header, key, size) = self.admit(key, payload)?;
        let room = self.publisher.await_room(1, size).await;
        self.publisher.deliver(room, header, key, payload).map(drop).map_err(Error::of_ring)
    }

    /// Sends each with this key. If one is refused for its size, none is sent.
    pub fn send_batch(
        &mut self,
        key: Option<&[u8]>,
        payloads: &[impl AsRef<[u8]>],
    ) -> Result<(), Error> {
        self.admit_all(key, payloads)?;
        payloads.iter().try_for_each(|payload| self.send(key, payload.as_ref()))
    }

    /// As [`Self::send_batch`], on any runtime. If it is cancelled, the first ones may be sent.
    pub async fn send_batch_async(
        &mut self,
        key: Option<&[u8]>,
        payloads: &[impl AsRef<[u8]> + Sync],
    ) -> Result<(), Error> {
        self.admit_all(key, payloads)?;
        for payload in payloads {
            self.send_async(key, payload.as_ref()).await?;
        }
        Ok(())
    }

    /// Waits for up to `time_max` until the broker has confirmed all that the clones have sent.
    ///
    /// Each clone is told of a rejection once, whichever has sent the message. The message itself
    /// goes to the first flush or close that is waited for.
    pub fn flush(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        self.feed.flush_for(Some(self.told.clone()), time_max)
    }

    /// Refuses further sends of every clone, flushes, and gives back what is unconfirmed by then.
    pub fn close(&self, time_max: Duration) -> Pending<Result<(), Undelivered>> {
        self.feed.close_for(Some(self.told.clone()), time_max)
    }

    /// Of the ring that the clones share.
    pub fn counters(&self) -> Counters {
        self.publisher.counters()
    }

    #[inline]
    fn admit<'a>(
        &self,
        key: Option<&'a [u8]>,
        payload: &[u8],
    ) -> Result<(Header, &'a [u8], usize), Error> {
        let key = key.unwrap_or_default();
        let size = key.len() + payload.len();
        self.terms.check(size, payload.is_empty())?;
        Ok((Header { sender: key.len() as u64, ..Header::default() }, key, size))
    }

    fn admit_all(&self, key: Option<&[u8]>, payloads: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        payloads.iter().try_for_each(|payload| {
            let (.., size) = self.admit(key, payload.as_ref())?;
            self.publisher.check_length(size).map_err(Error::of_ring)
        })
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("topic", &self.feed.topic()).finish_non_exhaustive()
    }
}
