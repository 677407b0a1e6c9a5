//! Counts allocations by thread, so the other tests do not disturb it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use swarmlog_bus::{Ring, SLAB_BYTES};

use crate::letters::{Repeats, numbered};
use crate::stage::{PATIENCE, on_each_back_end};

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_send_allocates_nothing_on_its_thread() {
    const SLOTS: usize = 256;
    on_each_back_end(|stage| {
        // So small that the sends must also wait for room. No pool can run dry.
        let stage = stage.with(|config| config.ring = Ring::with_slots(SLOTS));
        let mut letters = numbered(0..3000);
        for (letter, size) in letters.iter_mut().step_by(SLOTS).zip(SLAB_BYTES.iter().cycle()) {
            letter.payload.resize(size / 2, 0);
        }
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let before = ALLOCATIONS.get();
        letters.iter().for_each(|letter| letter.send(&mut producer));
        assert_eq!(ALLOCATIONS.get() - before, 0);
        producer.close(PATIENCE).wait().unwrap();
        assert!(ALLOCATIONS.get() > before, "the count is blind");
        member.expect(&letters, Repeats::Forbidden);
    });
}
