//! The ring's layout, and the state that its publishers and readers share.
//!
//! A slot passes from hand to hand. A publisher gets it by moving `head` past it, once every
//! reader's cursor has left its last event behind. The readers get it by its stamp.

mod bell;
mod event;
mod leavers;
#[cfg(test)]
mod models;
mod prefetch;
mod publisher;
mod reader;
mod slabs;
mod slot;
mod sync;

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use self::bell::Bell;
pub use self::event::{Event, Header, INLINE_BYTES};
use self::leavers::Leavers;
pub use self::publisher::{Claim, Publisher, Refused};
pub use self::reader::{Reader, Wait};
pub use self::slabs::SLAB_BYTES;
use self::slabs::Slabs;
use self::slot::{Slot, Slots};
use self::sync::{Arc, AtomicU64, AtomicUsize, OwnLine};

const SLOTS_MAX: usize = 1 << 26;
const SLABS_MAX: usize = 1 << 20;
const READERS_MAX: usize = u64::BITS as usize;
/// In `head`: the next publisher must wake the readers.
const ASLEEP: u64 = 1 << 63;
/// In `head`: no publisher is left, or none may claim any more.
const FINISHED: u64 = 1 << 62;
const SEQUENCE: u64 = FINISHED - 1;
/// The cursor of a reader that has been dropped.
const GONE: u64 = u64::MAX;

/// The sizes of a ring. All of its memory is allocated by [`Self::build`].
#[derive(Clone, Debug)]
pub struct Ring {
    slots: usize,
    slabs: [usize; SLAB_BYTES.len()],
    heap_bytes_max: usize,
}

impl Ring {
    /// `slots` must be a power of two. Each takes about 320 bytes.
    pub fn with_slots(slots: usize) -> Self {
        Self { slots, slabs: [1024, 256, 64, 16], heap_bytes_max: 64 << 20 }
    }

    /// How many slabs there are of each size in [`SLAB_BYTES`]. The default is 1 MiB of each.
    ///
    /// A payload over [`INLINE_BYTES`] takes the smallest free slab that holds it, which goes back
    /// to its pool once every reader has seen it.
    pub fn slabs(self, counts: [usize; SLAB_BYTES.len()]) -> Self {
        Self { slabs: counts, ..self }
    }

    /// A payload that finds no slab is allocated, and [counted](Counters::allocated). Together
    /// those may hold this much, 64 MiB by default; beyond that the ring is [full](Refused::Full).
    /// With 0, the ring never allocates.
    pub fn heap_bytes_max(self, bytes: usize) -> Self {
        Self { heap_bytes_max: bytes, ..self }
    }

    /// Makes the ring with from 1 to 64 readers. The slowest of them holds the publishers back.
    pub fn build<const READERS: usize>(self) -> Result<(Publisher, [Reader; READERS]), BadLayout> {
        let (publisher, readers) = self.build_for(READERS)?;
        Ok((publisher, readers.try_into().expect("there are that many")))
    }

    /// As [`Self::build`], for a number of readers that is known only at run time.
    pub fn build_for(self, readers: usize) -> Result<(Publisher, Vec<Reader>), BadLayout> {
        if !self.slots.is_power_of_two() || self.slots > SLOTS_MAX {
            return Err(BadLayout(format!(
                "a ring needs a power of two of slots up to {SLOTS_MAX}, not {}",
                self.slots
            )));
        }
        if !(1..=READERS_MAX).contains(&readers) {
            return Err(BadLayout(format!(
                "a ring needs from 1 to {READERS_MAX} readers, not {readers}"
            )));
        }
        if let Some(count) = self.slabs.iter().find(|count| **count > SLABS_MAX) {
            return Err(BadLayout(format!("a pool can have up to {SLABS_MAX} slabs, not {count}")));
        }
        let shared = Arc::new(Shared {
            head: OwnLine(AtomicU64::new(0)),
            cursors: (0..readers).map(|_| OwnLine(AtomicU64::new(0))).collect(),
            slots: Slots::new(self.slots),
            readers: AtomicU64::new(u64::MAX >> (READERS_MAX - readers)),
            leavers: Leavers::new(readers),
            publishers: AtomicUsize::new(1),
            slabs: OwnLine(Slabs::new(self.slabs, self.heap_bytes_max)),
            events: OwnLine(Bell::new()),
            room: OwnLine(Bell::new()),
            refused: OwnLine(AtomicU64::new(0)),
        });
        let readers = (0..readers).map(|index| Reader::new(shared.clone(), index)).collect();
        Ok((Publisher::new(shared), readers))
    }
}

/// A ring cannot have these sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadLayout(String);

impl fmt::Display for BadLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadLayout {}

/// What has happened since the ring was built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Slots that were claimed, whether or not they were then filled.
    pub claimed: u64,
    /// Publishes and claims that ended in a refusal.
    pub refused: u64,
    /// Payloads that found no slab, and were allocated.
    pub allocated: u64,
}

/// A ring's head, for whoever must know when its reader has caught up.
#[cfg(any(test, feature = "topics"))]
#[derive(Clone)]
pub(crate) struct Head(Arc<Shared>);

#[cfg(any(test, feature = "topics"))]
impl Head {
    /// Every event so far has an id below this.
    pub fn position(&self) -> u64 {
        self.0.counters().claimed
    }

    /// From now on publishers get [`Refused::NoReader`].
    pub fn seal(&self) {
        self.0.head.fetch_or(FINISHED, std::sync::atomic::Ordering::Release);
        self.0.events.ring();
        self.0.room.ring();
    }
}

struct Shared {
    /// The next sequence to be claimed, with the flags above.
    head: OwnLine<AtomicU64>,
    /// The next sequence that each reader will read.
    cursors: Box<[OwnLine<AtomicU64>]>,
    slots: Slots,
    /// A bit for each that has not been dropped.
    readers: AtomicU64,
    leavers: Leavers,
    publishers: AtomicUsize,
    slabs: OwnLine<Slabs>,
    events: OwnLine<Bell>,
    room: OwnLine<Bell>,
    refused: OwnLine<AtomicU64>,
}

impl Shared {
    #[inline]
    fn slot(&self, sequence: u64) -> Slot<'_> {
        self.slots.at(sequence)
    }

    /// The sequences below this may be claimed. `None` once no reader is left.
    fn limit(&self) -> Option<u64> {
        let slowest = self.cursors.iter().map(|cursor| cursor.load(Acquire)).min()?;
        (slowest != GONE).then(|| slowest + self.slots.count() as u64)
    }

    fn counters(&self) -> Counters {
        Counters {
            claimed: self.head.load(Relaxed) & SEQUENCE,
            refused: self.refused.load(Relaxed),
            allocated: self.slabs.allocated(),
        }
    }
}
