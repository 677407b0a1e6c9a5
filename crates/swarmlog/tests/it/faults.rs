//! Damaged files, a full disk, and clients that stop.

use std::fs;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use swarmlog_pulsar::proto::{Body, ServerError};

use crate::broker::{Broker, data, wait_for};
use crate::files::{FIRST_SEGMENT, spoil};
use crate::wire::{Wire, assert_refused, producer};

fn broker_with_three_messages() -> Broker {
    let broker = Broker::start(&[]);
    for message in ["first", "second", "third"] {
        broker.run("produce t", message).output();
    }
    broker
}

#[test]
fn a_torn_tail_is_cut_at_the_start() {
    let folder = broker_with_three_messages().kill();
    let file = fs::File::options().write(true).open(data(&folder, FIRST_SEGMENT)).unwrap();
    file.write_all_at(b"half of a write that was never synced", 20_000).unwrap();
    let broker = Broker::start_in(folder, &[]);
    broker.await_log("cut a torn tail");
    broker.run("produce t", "fourth").output();
    assert_eq!(broker.run("consume t -n 4", "").output(), "first\nsecond\nthird\nfourth\n");
}

#[test]
fn a_consumer_gets_all_before_a_damaged_entry_and_then_the_cause() {
    let broker = broker_with_three_messages();
    broker.run("produce t", "fourth").output();
    let folder = broker.stop();
    spoil(&data(&folder, FIRST_SEGMENT), "second");
    let broker = Broker::start_in(folder, &[]);
    let ran = broker.run("consume t -s audit -n 4", "");
    ran.failed_with("committed data is damaged: entry 1 of topic");
    assert_eq!(ran.stdout, "first\n");
    broker.await_log("its checksum is wrong");
    broker.run("produce t", "still writable").output();
}

#[test]
fn a_damaged_checkpoint_is_replaced_by_replay_and_two_are_reported() {
    let spoil_checkpoints = |folder: &tempfile::TempDir| {
        let paths = fs::read_dir(data(folder, "blobs")).unwrap().map(|file| file.unwrap().path());
        let checkpoints = paths.filter(|path| path.extension().unwrap() == "checkpoint");
        checkpoints.map(|path| spoil(&path, "public")).count()
    };
    let folder = broker_with_three_messages().stop();
    assert_eq!(spoil_checkpoints(&folder), 1);
    let broker = Broker::start_in(folder, &[]);
    assert_eq!(broker.run("consume t -n 3", "").output(), "first\nsecond\nthird\n");
    broker.await_log("replaying from before the newest checkpoint");

    let broker = Broker::start_in(broker.stop(), &[]);
    broker.run("produce t", "fourth").output();
    let folder = broker.stop();
    assert_eq!(spoil_checkpoints(&folder), 2);
    Broker::start_in(folder, &[])
        .run("consume t -n 1", "")
        .failed_with("checkpoint: its checksum is wrong");
}

#[test]
fn a_nearly_full_disk_refuses_publishes_serves_the_rest_and_recovers() {
    // Beside the build, since the usual place may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let disk = statvfs(folder.path()).unwrap();
    let available = disk.f_bavail * disk.f_frsize;
    // Wide, because other tests take and free space meanwhile.
    let margin = (available / 4).min(3 << 30);
    let ballast = folder.path().join("ballast");
    let broker =
        Broker::start_in(folder, &[&format!("diskReserveMB={}", (available - margin) >> 20)]);
    broker.run("produce t", "first\nsecond").output();
    let mut wire = Wire::producer(&broker, "t");

    fallocate(fs::File::create(&ballast).unwrap(), FallocateFlags::empty(), 0, 2 * margin).unwrap();
    broker.await_log("the disk is nearly full");
    assert!(matches!(wire.publish(b"refused"), Body::CloseProducer(_)));
    let no_room = ServerError::ProducerBlockedQuotaExceededException;
    assert_refused(wire.ask(producer("t")), no_room, "disk is nearly full");
    broker.run("produce t", "refused").failed_with("disk is nearly full");
    assert_eq!(broker.run("consume t -s s -n 1", "").output(), "first\n");

    fs::remove_file(ballast).unwrap();
    broker.await_log("the disk has room again");
    broker.run("produce t", "third").output();
    let broker = Broker::start_in(broker.kill(), &[]);
    assert_eq!(broker.run("consume t -s s -n 2", "").output(), "second\nthird\n");
}

#[test]
fn a_consumer_that_stops_reading_costs_no_memory_and_misses_nothing() {
    const MEGABYTES: i64 = 300;
    let broker = Broker::start(&["keepAliveIntervalSeconds=3600"]);
    let mut stalled = Wire::consumer(&broker, "t");
    let (mut producer, payload) = (Wire::producer(&broker, "t"), vec![7; 1 << 20]);
    let before = broker.resident_megabytes();
    for _ in 0..MEGABYTES {
        assert!(matches!(producer.publish(&payload), Body::SendReceipt(_)));
    }
    wait_for("memory to fall back", || {
        producer.publish(b"an allocator frees pages only while it is used");
        (broker.resident_megabytes() < before + 30).then_some(())
    });
    for offset in 0..MEGABYTES {
        let Some(Body::Message(message)) = stalled.receive() else { panic!("no message {offset}") };
        assert_eq!(message.message_id.entry_id, offset);
    }
}

#[test]
fn a_silent_client_is_pinged_and_then_loses_its_subscription() {
    let broker = Broker::start(&["keepAliveIntervalSeconds=1"]);
    let mut silent = Wire::consumer(&broker, "t");
    let heard: Vec<_> = std::iter::from_fn(|| silent.receive()).collect();
    assert!(!heard.is_empty() && heard.iter().all(|command| matches!(command, Body::Ping(_))));
    broker.await_log("has been silent");
    let mut successor = Wire::consumer(&broker, "t");
    for _ in 0..3 {
        assert!(matches!(successor.receive(), Some(Body::Ping(_))));
        successor.send(Body::Pong(Default::default()));
    }
}
