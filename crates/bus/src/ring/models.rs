//! loom runs each of these in every order, up to a few preemptions, and reports any data race.

use std::process::Command;

use loom::thread::spawn;

use super::slabs::Slabs;
use super::sync::{Arc, Handover, WEAKENED};
use super::*;

fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

fn tiny(slots: usize) -> Ring {
    Ring::with_slots(slots).slabs([1, 0, 0, 0]).heap_bytes_max(0)
}

#[test]
fn one_slot_is_used_twice() {
    check(|| {
        let (mut publisher, [mut reader]) = tiny(1).build().unwrap();
        publisher.try_publish(Header::default(), &[0]).unwrap();
        let sender = spawn(move || _ = publisher.try_publish(Header::default(), &[1]));
        for _ in 0..2 {
            reader.drain(1, |event| assert_eq!(event.payload, [event.id as u8]));
        }
        sender.join().unwrap();
    });
}

#[test]
fn two_slabs_change_hands() {
    check(|| {
        let slabs = Arc::new(Slabs::new([2, 0, 0, 0], 0));
        let borrow = |slabs: &Slabs| {
            let taken = [slabs.acquire(1), slabs.acquire(1)];
            assert!(taken.iter().flatten().all(|buffer| buffer.bytes.len() == SLAB_BYTES[0]));
            taken.into_iter().flatten().map(|buffer| slabs.release(buffer)).count()
        };
        let other = slabs.clone();
        let thread = spawn(move || borrow(&other));
        borrow(&slabs);
        thread.join().unwrap();
        assert_eq!(borrow(&slabs), 2);
    });
}

#[test]
fn two_publishers_never_share_a_slot() {
    check(|| {
        let (mut first, [mut reader]) = tiny(2).build().unwrap();
        let mut second = first.clone();
        let other = spawn(move || second.try_publish(Header::default(), &[9]).unwrap());
        let own = first.try_publish(Header::default(), &[1]).unwrap();
        let mut see =
            |event: Event| assert_eq!(event.payload, [if event.id == own { 1 } else { 9 }]);
        let early = reader.drain(2, &mut see);
        assert_eq!(own + other.join().unwrap(), 1);
        assert_eq!(early + reader.drain(2, &mut see), 2);
    });
}

#[test]
fn neither_side_sleeps_for_ever() {
    check(|| {
        let (mut publisher, [mut reader]) = tiny(1).build().unwrap();
        let sender =
            spawn(move || [1, 2].map(|byte| publisher.publish(Header::default(), &[byte])));
        let mut bytes = Vec::new();
        while reader.wait(Wait::Sleep) {
            reader.drain(usize::MAX, |event| bytes.push(event.payload[0]));
        }
        assert_eq!((bytes, sender.join().unwrap()), (vec![1, 2], [Ok(0), Ok(1)]));
    });
}

#[test]
fn the_last_of_two_readers_gives_the_only_slab_back() {
    check(|| {
        let (mut publisher, readers) = tiny(2).build::<2>().unwrap();
        publisher.try_publish(Header::default(), &[1; 300]).unwrap();
        let read = |mut reader: Reader| {
            spawn(move || (reader.drain(1, |event| assert_eq!(event.payload, [1; 300])), reader))
        };
        let readers = readers.map(read);
        publisher.publish(Header::default(), &[2; 300]).unwrap();
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap().0, 1));
    });
}

#[test]
fn a_reader_that_is_dropped_keeps_no_slab() {
    check(|| {
        let (mut publisher, [mut stays, leaves]) = tiny(4).build().unwrap();
        let leaves = spawn(move || drop(leaves));
        publisher.try_publish(Header::default(), &[1; 300]).unwrap();
        assert_eq!(stays.drain(1, |event| assert_eq!(event.payload, [1; 300])), 1);
        leaves.join().unwrap();
        assert_eq!(publisher.try_publish(Header::default(), &[2; 300]), Ok(1));
    });
}

#[test]
fn a_publisher_that_waits_for_a_reader_wakes_when_that_is_dropped() {
    check(|| {
        let (mut publisher, [mut stays, leaves]) = tiny(1).build().unwrap();
        publisher.try_publish(Header::default(), &[1; 300]).unwrap();
        assert_eq!(stays.drain(1, |_| {}), 1);
        let leaves = spawn(move || drop(leaves));
        assert_eq!(publisher.publish(Header::default(), &[2; 300]), Ok(1));
        leaves.join().unwrap();
    });
}

#[test]
fn a_claim_wakes_its_reader_with_all_that_was_written() {
    check(|| {
        let (mut publisher, [mut reader]) = tiny(4).build().unwrap();
        let reading = spawn(move || (reader.wait(Wait::Sleep), reader.drain(3, |_| {}), reader));
        let mut claim = publisher.try_claim(3).unwrap();
        (0..2).for_each(|_| _ = claim.write(Header::default(), 0, |_| {}).unwrap());
        drop(claim);
        assert!(matches!(reading.join().unwrap(), (true, 2, _)));
    });
}

#[test]
fn what_is_published_while_the_ring_is_sealed_is_read_or_refused() {
    check(|| {
        let (mut publisher, [mut reader]) = tiny(1).build().unwrap();
        let sender = spawn(move || {
            let sent = [1, 2].map(|byte| publisher.publish(Header::default(), &[byte]));
            (sent.iter().flatten().count(), publisher)
        });
        let head = reader.head();
        head.seal();
        let (sent, _publisher) = sender.join().unwrap();
        assert_eq!((reader.drain(2, |_| {}), head.position()), (sent, sent as u64));
    });
}

/// Each in a process of its own, since loom's report aborts when it unwinds through a claim.
#[test]
fn each_weakened_handover_is_caught() {
    let (slot, slabs) = ("one_slot_is_used_twice", "two_slabs_change_hands");
    for (handover, model) in
        [(Handover::Stamp, slot), (Handover::Cursor, slot), (Handover::Slab, slabs)]
    {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args([model, "--nocapture"]).env(WEAKENED, format!("{handover:?}"));
        let report = String::from_utf8(test.output().unwrap().stderr).unwrap();
        assert!(report.contains("Causality violation"), "{handover:?}: {report}");
    }
}
