//! Draining events, and waiting for more.

#![allow(unsafe_code)]

use std::fmt;
use std::future::poll_fn;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Poll;
use std::time::Duration;

use super::sync::{Arc, Handover, sleep, spin_loop, yield_now};
use super::{ASLEEP, Counters, Event, FINISHED, SEQUENCE, Shared};

/// A busy ring has its next event sooner than a sleep would take.
const YIELDS_BEFORE_SLEEP: u32 = if cfg!(test) { 0 } else { 64 };
/// A reader on a publisher's heels takes each line away while it is being written, which halves
/// the rate of both. So after a drain of few events it lets the publisher get ahead.
const CLOSE_EVENTS: usize = 32;
const YIELDS_TO_FALL_BEHIND: u32 = if cfg!(test) { 0 } else { 12 };
/// In slots.
const FETCHED_AHEAD: u64 = 6;
/// Between looks at a slot that is claimed and not yet filled.
const NAP: Duration = Duration::from_micros(50);

/// How a reader passes the time until the next event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// The soonest, for a thread with a core of its own.
    Spin,
    /// Lets other threads run, and still uses what CPU they leave.
    Yield,
    /// Uses no CPU while the ring is idle. The publisher that wakes it pays a system call.
    Sleep,
}

/// Sees every event of its ring once. Dropping it frees the publishers from waiting for it.
pub struct Reader {
    shared: Arc<Shared>,
    index: usize,
    next: u64,
    is_close_behind: bool,
}

impl Reader {
    pub(super) fn new(shared: Arc<Shared>, index: usize) -> Self {
        Self { shared, index, next: 0, is_close_behind: false }
    }

    /// Shows `see` up to `events_max` of the events that are there, and returns how many. Their
    /// slots are freed together at the end. If `see` panics, that event counts as seen.
    ///
    /// To publish to the same ring from `see`, use `try_publish`: waiting for room would be waiting
    /// for this drain.
    #[inline]
    pub fn drain(&mut self, events_max: usize, mut see: impl FnMut(Event)) -> usize {
        self.drain_while(events_max, |event| {
            see(event);
            true
        })
    }

    /// It ends after an event for which `see` is false.
    #[inline]
    pub(crate) fn drain_while(
        &mut self,
        events_max: usize,
        mut see: impl FnMut(Event) -> bool,
    ) -> usize {
        let (mut pass, mut seen, mut goes_on) =
            (Pass { began_at: self.next, is_showing: false, reader: self }, 0, true);
        while goes_on && seen < events_max && pass.reader.is_next_there() {
            pass.is_showing = true;
            let Reader { shared, next, .. } = &*pass.reader;
            shared.slot(*next + FETCHED_AHEAD).fetch_if_it_holds(*next + FETCHED_AHEAD);
            // SAFETY: the slot holds `next`, and the cursor is not past that.
            unsafe {
                shared.slot(*next).show(*next, |event| {
                    seen += 1;
                    goes_on = see(event);
                });
            }
            pass.step();
        }
        pass.reader.is_close_behind = seen < CLOSE_EVENTS;
        seen
    }

    /// Returns true once there may be something to drain, and false once there never will be,
    /// because every publisher has been dropped.
    #[inline]
    pub fn wait(&mut self, how: Wait) -> bool {
        let mut rounds = 0u32;
        while !self.is_next_there() {
            if how != Wait::Spin && std::mem::take(&mut self.is_close_behind) {
                (0..YIELDS_TO_FALL_BEHIND).for_each(|_| yield_now());
            }
            rounds = rounds.saturating_add(1);
            // Looking at the head slows the publishers down, so it is done seldom.
            if (cfg!(test) || rounds > YIELDS_BEFORE_SLEEP) && self.has_ended() {
                return false;
            }
            match how {
                Wait::Spin => spin_loop(),
                Wait::Sleep if rounds > YIELDS_BEFORE_SLEEP => match self.is_claimed() {
                    true => sleep(NAP),
                    false => self.shared.events.sleep_unless(|| !self.ask_to_be_woken()),
                },
                Wait::Sleep | Wait::Yield => yield_now(),
            }
        }
        true
    }

    /// As [`Self::wait`] with [`Wait::Sleep`], on any runtime. It may be cancelled.
    pub async fn wait_async(&mut self) -> bool {
        poll_fn(|context| {
            if self.is_next_there() || self.has_ended() {
                return Poll::Ready(self.is_next_there());
            }
            // Otherwise a publisher is filling the slot, and the task looks again in its next turn.
            if self.shared.events.poll(context, || !self.ask_to_be_woken()).is_ready() {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// Of the whole ring.
    pub fn counters(&self) -> Counters {
        self.shared.counters()
    }

    #[cfg(any(test, feature = "topics"))]
    pub(crate) fn head(&self) -> super::Head {
        super::Head(self.shared.clone())
    }

    /// It has seen every event with an id below this.
    #[cfg(feature = "topics")]
    pub(crate) fn position(&self) -> u64 {
        self.next
    }

    #[inline]
    fn is_next_there(&self) -> bool {
        self.shared.slot(self.next).holds(self.next)
    }

    fn is_claimed(&self) -> bool {
        self.shared.head.load(Acquire) & SEQUENCE > self.next
    }

    fn has_ended(&self) -> bool {
        self.shared.head.load(Acquire) & !ASLEEP == self.next | FINISHED
    }

    /// The flag shares a word with the head, so a publisher learns of it at no cost. It fails if
    /// the next slot has been claimed, or no publisher is left.
    fn ask_to_be_woken(&self) -> bool {
        let flag = |head: u64| (head & !ASLEEP == self.next).then_some(head | ASLEEP);
        self.shared.head.fetch_update(AcqRel, Acquire, flag).is_ok()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("next", &self.next).finish_non_exhaustive()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.leave(self.index, self.next);
    }
}

/// One drain. Dropping it moves the cursor, also in a panic.
struct Pass<'a> {
    reader: &'a mut Reader,
    began_at: u64,
    is_showing: bool,
}

impl Pass<'_> {
    #[inline]
    fn step(&mut self) {
        let Reader { shared, index, next, .. } = self.reader;
        // SAFETY: the slot holds `next`, and `next` then moves past it.
        unsafe { shared.slot(*next).finish(1 << *index, &shared.slabs) };
        (*next, self.is_showing) = (*next + 1, false);
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_showing {
            self.step();
        }
        let Reader { shared, index, next, .. } = self.reader;
        if *next != self.began_at {
            shared.cursors[*index].store(*next, Handover::Cursor.ordering());
            shared.room.ring();
        }
    }
}
