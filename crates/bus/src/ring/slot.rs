//! One event's place in the ring: a stamp, a label and the payload.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::slabs::{Buffer, Slabs};
use super::sync::{AtomicU64, Handover, UnsafeCell};
use super::{Event, Header, INLINE_BYTES, Shared, prefetch};

/// The length in a slot that was claimed and not filled.
const VOID: u32 = u32::MAX;
const LINE_BYTES: usize = 64;
pub const PAYLOAD_BYTES_MAX: usize = VOID as usize - 1;

/// A header and a length, without padding.
#[derive(Clone, Copy, Default)]
struct Label {
    sender: u64,
    time_micros: u64,
    action: u32,
    length: u32,
}

/// Without padding, since the lines that pass between cores are what bounds a ring.
#[repr(C, align(32))]
struct Body {
    /// One more than the sequence of the event that it holds.
    stamp: AtomicU64,
    label: UnsafeCell<Label>,
    inline: UnsafeCell<[u8; INLINE_BYTES]>,
}

/// For a payload that is not inline.
struct Annex {
    /// A bit for each reader that has yet to see it.
    unread_by: AtomicU64,
    buffer: UnsafeCell<Option<Buffer>>,
}

pub struct Slots {
    bodies: Box<[Body]>,
    annexes: Box<[Annex]>,
}

// SAFETY: the cells are reached only through a slot's methods, whose callers take turns.
unsafe impl Sync for Slots {}

impl Slots {
    /// `count` is a power of two.
    pub fn new(count: usize) -> Self {
        let body = |_| Body {
            stamp: AtomicU64::new(0),
            label: UnsafeCell::new(Label::default()),
            inline: UnsafeCell::new([0; INLINE_BYTES]),
        };
        let annex = |_| Annex { unread_by: AtomicU64::new(0), buffer: UnsafeCell::new(None) };
        Self { bodies: (0..count).map(body).collect(), annexes: (0..count).map(annex).collect() }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.bodies.len()
    }

    #[inline]
    pub fn at(&self, sequence: u64) -> Slot<'_> {
        let index = sequence as usize & (self.count() - 1);
        Slot { body: &self.bodies[index], annexes: &self.annexes, index }
    }
}

pub struct Slot<'a> {
    body: &'a Body,
    annexes: &'a [Annex],
    index: usize,
}

impl Slot<'_> {
    fn annex(&self) -> &Annex {
        &self.annexes[self.index]
    }

    #[inline]
    pub fn holds(&self, sequence: u64) -> bool {
        self.body.stamp.load(Acquire) == sequence + 1
    }

    /// Hands the slot to the readers.
    ///
    /// # Safety
    ///
    /// The caller has claimed it for `sequence`, and has filled it or left it void.
    #[inline]
    pub unsafe fn stamp(&self, sequence: u64) {
        self.body.stamp.store(sequence + 1, Handover::Stamp.ordering());
    }

    /// Starts to take the lines of a payload of this length from the readers' cores. A claim waits
    /// for all earlier writes, and each of those would otherwise wait for its line.
    #[inline]
    pub fn prepare(&self, length: usize) {
        let bytes = offset_of!(Body, inline) + if length > INLINE_BYTES { 0 } else { length };
        self.lines(bytes).for_each(prefetch::for_writing);
    }

    /// Starts to fetch its lines, unless a publisher may yet write to them.
    #[inline]
    pub fn fetch_if_it_holds(&self, sequence: u64) {
        if !cfg!(test) && self.body.stamp.load(Relaxed) == sequence + 1 {
            self.lines(size_of::<Body>()).skip(1).for_each(prefetch::for_reading);
        }
    }

    #[inline]
    fn lines(&self, bytes: usize) -> impl Iterator<Item = *const u8> {
        let first = std::ptr::from_ref(self.body).cast::<u8>();
        (0..bytes).step_by(LINE_BYTES).map(move |start| first.wrapping_add(start))
    }

    /// `buffer` is for a payload that is not inline.
    ///
    /// # Safety
    ///
    /// The caller has claimed the slot, and has not stamped it.
    #[inline]
    pub unsafe fn fill(
        &self,
        header: Header,
        (length, buffer): (usize, Option<Buffer>),
        shared: &Shared,
        write: impl FnOnce(&mut [u8]),
    ) {
        // SAFETY: by its claim, the caller is alone with all three cells.
        unsafe {
            if buffer.is_some() {
                self.annex().unread_by.store(shared.readers.load(Relaxed), Relaxed);
                self.set_buffer(buffer, &shared.slabs);
            }
            match length {
                ..=INLINE_BYTES => {
                    self.body.inline.with_mut(|bytes| write(&mut (&mut *bytes)[..length]))
                }
                _ => self.annex().buffer.with_mut(|buffer| {
                    write(&mut (*buffer).as_mut().expect("it was given").bytes[..length])
                }),
            }
            let Header { sender, action, time_micros } = header;
            self.body.label.with_mut(|label| {
                *label = Label { sender, time_micros, action, length: length as u32 }
            });
        }
    }

    /// Lets the readers pass.
    ///
    /// # Safety
    ///
    /// As for [`Self::fill`].
    pub unsafe fn leave_void(&self, slabs: &Slabs) {
        // SAFETY: by its claim, the caller is alone with the cells.
        unsafe {
            self.set_buffer(None, slabs);
            self.body.label.with_mut(|label| (*label).length = VOID);
        }
    }

    /// Shows the event, if there is one.
    ///
    /// # Safety
    ///
    /// The caller is a reader that is not leaving, whose cursor is not past `sequence`, which the slot
    /// [holds](Self::holds), and it has not [finished](Self::finish) with it.
    #[inline]
    pub unsafe fn show(&self, sequence: u64, see: impl FnOnce(Event)) {
        // SAFETY: the stamp came after the writes, and the next ones wait for the caller's cursor.
        // A buffer stays until the caller has finished with it.
        unsafe {
            let Label { sender, time_micros, action, length } =
                self.body.label.with(|label| *label);
            let see = |bytes: &[u8]| {
                see(Event {
                    id: sequence,
                    header: Header { sender, action, time_micros },
                    payload: &bytes[..length as usize],
                })
            };
            match length {
                VOID => {}
                _ if length as usize <= INLINE_BYTES => self.body.inline.with(|bytes| see(&*bytes)),
                _ => self.annex().buffer.with(|buffer| {
                    see(&(*buffer).as_ref().expect("it is not finished with").bytes)
                }),
            }
        }
    }

    /// The last reader gives the buffer back.
    ///
    /// # Safety
    ///
    /// As for [`Self::show`], but the caller may be leaving. `own` is its bit.
    #[inline]
    pub unsafe fn finish(&self, own: u64, slabs: &Slabs) {
        // SAFETY: as in `show`.
        let length = self.body.label.with(|label| unsafe { (*label).length });
        if length as usize > INLINE_BYTES
            && length != VOID
            && self.annex().unread_by.fetch_and(!own, AcqRel) == own
        {
            // SAFETY: every other reader has finished with it, and publishers wait for the
            // caller's cursor.
            unsafe { self.set_buffer(None, slabs) };
        }
    }

    /// Gives the old one back.
    ///
    /// # Safety
    ///
    /// The caller is alone with the buffer's cell.
    #[inline]
    unsafe fn set_buffer(&self, new: Option<Buffer>, slabs: &Slabs) {
        // SAFETY: see above.
        if let Some(old) =
            self.annex().buffer.with_mut(|buffer| unsafe { std::mem::replace(&mut *buffer, new) })
        {
            slabs.release(old);
        }
    }
}

#[cfg(not(test))]
const _: () = assert!(size_of::<Body>() == 288);
