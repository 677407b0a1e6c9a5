//! Claiming slots, and filling them.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::slabs::Buffer;
use super::slot::PAYLOAD_BYTES_MAX;
use super::sync::{Arc, yield_now};
use super::{ASLEEP, Counters, FINISHED, Header, INLINE_BYTES, SEQUENCE, Shared};

/// A busy reader frees slots sooner than a sleep would take.
const YIELDS_BEFORE_SLEEP: u32 = if cfg!(test) { 0 } else { 16 };
/// In slots.
const PREPARED_AHEAD: u64 = 8;

/// Why nothing was published. It has used up no slot and no id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refused {
    /// There is no free slot, or no room for the payload, until the slowest reader moves on.
    Full,
    /// The payload or the claim could never fit.
    TooLarge {
        /// In bytes for a payload, and in slots for a claim.
        limit: usize,
    },
    /// Every reader has been dropped.
    NoReader,
    /// Every slot of the claim has been written.
    ClaimUsedUp,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the ring is full"),
            Self::TooLarge { limit } => write!(f, "it is over the ring's limit of {limit}"),
            Self::NoReader => f.write_str("the ring has no reader left"),
            Self::ClaimUsedUp => f.write_str("the claim has no slot left"),
        }
    }
}

impl std::error::Error for Refused {}

/// Puts events into a ring. Clone it for each thread or task; one's events keep their order.
pub struct Publisher {
    shared: Arc<Shared>,
    /// The readers' limit as it was last seen, which spares their cache lines.
    limit: u64,
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Publisher").field(&self.counters()).finish()
    }
}

/// Slots that have been claimed, and whether the readers must be woken for them.
type Claimed = (Range<u64>, bool);

impl Publisher {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, limit: 0 }
    }

    /// Copies the payload in, and returns the event's id. It never waits.
    #[inline]
    pub fn try_publish(&mut self, header: Header, payload: &[u8]) -> Result<u64, Refused> {
        let room = self.reserve(1, payload.len());
        self.deliver(room, header, &[], payload)
    }

    /// As [`Self::try_publish`], and blocks while the ring is full.
    #[inline]
    pub fn publish(&mut self, header: Header, payload: &[u8]) -> Result<u64, Refused> {
        let room = self.wait_for(1, payload.len());
        self.deliver(room, header, &[], payload)
    }

    /// As [`Self::publish`], on any runtime. If it is cancelled, nothing is published. With over
    /// 64 tasks waiting at once, their list grows, which allocates.
    pub async fn publish_async(&mut self, header: Header, payload: &[u8]) -> Result<u64, Refused> {
        let room = self.await_room(1, payload.len()).await;
        self.deliver(room, header, &[], payload)
    }

    /// Claims slots that follow each other, to be written in place. It never waits.
    ///
    /// ```
    /// # use swarmlog_bus::{Header, Ring};
    /// let (mut publisher, [mut reader]) = Ring::with_slots(64).build().unwrap();
    /// let (mut claim, header) = (publisher.try_claim(3)?, Header::now(7, 1));
    /// for step in 0..3u32 {
    ///     claim.write(header, 4, |bytes| bytes.copy_from_slice(&step.to_le_bytes()))?;
    /// }
    /// drop(claim);
    /// assert_eq!(reader.drain(10, |event| assert_eq!(event.payload[0], event.id as u8)), 3);
    /// # Ok::<(), swarmlog_bus::Refused>(())
    /// ```
    #[inline]
    pub fn try_claim(&mut self, slots: usize) -> Result<Claim<'_>, Refused> {
        let room = self.reserve(slots, 0);
        self.open(room).map(|(claim, _)| claim)
    }

    /// As [`Self::try_claim`], and blocks until that many are free. Smaller claims may pass it.
    #[inline]
    pub fn claim(&mut self, slots: usize) -> Result<Claim<'_>, Refused> {
        let room = self.wait_for(slots, 0);
        self.open(room).map(|(claim, _)| claim)
    }

    /// As [`Self::claim`], on any runtime.
    pub async fn claim_async(&mut self, slots: usize) -> Result<Claim<'_>, Refused> {
        let room = self.await_room(slots, 0).await;
        self.open(room).map(|(claim, _)| claim)
    }

    /// Of the whole ring.
    pub fn counters(&self) -> Counters {
        self.shared.counters()
    }

    #[cfg(feature = "topics")]
    pub(crate) fn check_length(&self, length: usize) -> Result<(), Refused> {
        self.shared.check_length(length)
    }

    /// `room` must have been reserved for one slot, and the length of both parts.
    #[inline]
    pub(crate) fn deliver(
        &self,
        room: Room,
        header: Header,
        front: &[u8],
        back: &[u8],
    ) -> Result<u64, Refused> {
        let (mut claim, buffer) = self.open(room)?;
        if claim.first + PREPARED_AHEAD < self.limit {
            self.shared.slot(claim.first + PREPARED_AHEAD).prepare(front.len() + back.len());
        }
        Ok(claim.fill(header, (front.len() + back.len(), buffer), |bytes| {
            bytes[..front.len()].copy_from_slice(front);
            bytes[front.len()..].copy_from_slice(back);
        }))
    }

    #[inline]
    fn open(&self, room: Room) -> Result<(Claim<'_>, Option<Buffer>), Refused> {
        let ((left, must_wake), buffer) =
            room.inspect_err(|_| _ = self.shared.refused.fetch_add(1, Relaxed))?;
        Ok((Claim { shared: &self.shared, first: left.start, left, must_wake }, buffer))
    }

    #[inline]
    pub(crate) fn wait_for(&mut self, slots: usize, length: usize) -> Room {
        for attempt in 0.. {
            match self.reserve(slots, length) {
                Err(Refused::Full) if attempt < u64::from(YIELDS_BEFORE_SLEEP) => yield_now(),
                Err(Refused::Full) => {
                    self.shared.room.sleep_unless(|| self.shared.may_fit(slots, length))
                }
                room => return room,
            }
        }
        unreachable!("the attempts do not run out")
    }

    pub(crate) async fn await_room(&mut self, slots: usize, length: usize) -> Room {
        loop {
            match self.reserve(slots, length) {
                Err(Refused::Full) => {
                    self.shared.room.wait_until(|| self.shared.may_fit(slots, length)).await
                }
                room => return room,
            }
        }
    }

    #[inline]
    pub(crate) fn reserve(&mut self, slots: usize, length: usize) -> Room {
        match self.reserve_once(slots, length) {
            Err(Refused::Full) if self.shared.settle_leavers() => self.reserve_once(slots, length),
            room => room,
        }
    }

    /// The buffer comes first, since a slot cannot be given back.
    #[inline]
    fn reserve_once(&mut self, slots: usize, length: usize) -> Room {
        if self.shared.readers.load(Relaxed) == 0 {
            return Err(Refused::NoReader);
        }
        if slots == 0 {
            return Ok(((0..0, false), None));
        }
        if length > INLINE_BYTES {
            self.shared.check_length(length)?;
            // So that a full ring does not take a buffer only to give it back.
            self.check_limit(self.shared.head.load(Relaxed), slots)?;
        }
        let buffer = self.shared.buffer_for(length)?;
        match self.advance_head(slots) {
            Ok(claimed) => Ok((claimed, buffer)),
            Err(refused) => {
                if let Some(buffer) = buffer {
                    self.shared.slabs.release(buffer);
                    self.shared.room.ring();
                }
                Err(refused)
            }
        }
    }

    #[inline]
    fn advance_head(&mut self, slots: usize) -> Result<Claimed, Refused> {
        let mut head = self.shared.head.load(Relaxed);
        loop {
            let wanted = self.check_limit(head, slots)?;
            // Acquiring the flag brings along that its reader listens to the bell.
            match self.shared.head.compare_exchange_weak(head, wanted.end, AcqRel, Relaxed) {
                Ok(_) => return Ok((wanted, head & ASLEEP != 0)),
                Err(current) => head = current,
            }
        }
    }

    #[inline]
    fn check_limit(&mut self, head: u64, slots: usize) -> Result<Range<u64>, Refused> {
        if head & FINISHED != 0 {
            return Err(Refused::NoReader);
        }
        let wanted = head & SEQUENCE..(head & SEQUENCE).saturating_add(slots as u64);
        if wanted.end > self.limit {
            self.limit = self.shared.limit().ok_or(Refused::NoReader)?;
        }
        match self.shared.slots.count() {
            limit if slots > limit => Err(Refused::TooLarge { limit }),
            _ if wanted.end > self.limit => Err(Refused::Full),
            _ => Ok(wanted),
        }
    }
}

type Room = Result<(Claimed, Option<Buffer>), Refused>;

impl Shared {
    #[inline]
    fn buffer_for(&self, length: usize) -> Result<Option<Buffer>, Refused> {
        if length <= INLINE_BYTES {
            return Ok(None);
        }
        self.check_length(length)?;
        self.slabs.acquire(length).map(Some).ok_or(Refused::Full)
    }

    fn check_length(&self, length: usize) -> Result<(), Refused> {
        let limit = self.slabs.payload_bytes_max().clamp(INLINE_BYTES, PAYLOAD_BYTES_MAX);
        if length > limit { Err(Refused::TooLarge { limit }) } else { Ok(()) }
    }

    /// Or else waiting is of no use, since no reader is left.
    fn may_fit(&self, slots: usize, length: usize) -> bool {
        self.settle_leavers();
        let head = self.head.load(Relaxed);
        let end = (head & SEQUENCE) + slots as u64;
        let fits = |limit| end <= limit && (length <= INLINE_BYTES || self.slabs.has_room(length));
        head & FINISHED != 0 || self.readers.load(Relaxed) == 0 || self.limit().is_none_or(fits)
    }
}

impl Clone for Publisher {
    fn clone(&self) -> Self {
        self.shared.publishers.fetch_add(1, Relaxed);
        Self::new(self.shared.clone())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if self.shared.publishers.fetch_sub(1, AcqRel) == 1 {
            self.shared.head.fetch_or(FINISHED, Release);
            self.shared.events.ring();
        }
    }
}

/// Slots to be written in order. Readers get them together when it is dropped, also by a panic, and
/// skip those that are not written. They poll until then, so do not keep it across an await.
#[must_use]
pub struct Claim<'a> {
    shared: &'a Shared,
    /// It is stamped last, which keeps the readers off the lines that are being written.
    first: u64,
    left: Range<u64>,
    must_wake: bool,
}

impl Claim<'_> {
    /// Has `write` fill the next slot's payload of `length` bytes, and returns the event's id. The
    /// bytes are not cleared first. If it is refused, the slot is still the next. After
    /// [`Refused::Full`], drop the claim: the slabs may be held by events behind it.
    #[inline]
    pub fn write(
        &mut self,
        header: Header,
        length: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> Result<u64, Refused> {
        let buffer = if self.left.is_empty() {
            Err(Refused::ClaimUsedUp)
        } else {
            self.shared.buffer_for(length)
        };
        let buffer = buffer.inspect_err(|_| _ = self.shared.refused.fetch_add(1, Relaxed))?;
        Ok(self.fill(header, (length, buffer), write))
    }

    /// How many slots have not been written.
    pub fn remaining(&self) -> usize {
        (self.left.end - self.left.start) as usize
    }

    /// There must be a slot left.
    #[inline]
    fn fill(
        &mut self,
        header: Header,
        payload: (usize, Option<Buffer>),
        write: impl FnOnce(&mut [u8]),
    ) -> u64 {
        let sequence = self.left.start;
        // SAFETY: `left` is what this claim has taken and not stamped. The slot is then filled.
        unsafe {
            self.shared.slot(sequence).fill(header, payload, self.shared, write);
            self.pass();
        }
        sequence
    }

    /// # Safety
    ///
    /// The next slot is filled or void.
    #[inline]
    unsafe fn pass(&mut self) {
        let sequence = self.left.start;
        if sequence != self.first {
            // SAFETY: see above.
            unsafe { self.shared.slot(sequence).stamp(sequence) };
        }
        self.left.start += 1;
    }
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("left", &self.left).finish_non_exhaustive()
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `left` is what this claim has taken and not filled, and `first` is not in it then.
        unsafe {
            while !self.left.is_empty() {
                self.shared.slot(self.left.start).leave_void(&self.shared.slabs);
                self.pass();
            }
            if self.first < self.left.end {
                self.shared.slot(self.first).stamp(self.first);
            }
        }
        if self.must_wake {
            self.shared.events.ring();
        }
    }
}
