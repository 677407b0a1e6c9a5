//! Merging, rewriting and dropping, and that a digest outlives them.

use swarmlog_archive::ArchiveOptions;
use swarmlog_model::Offset;

use crate::history::{BUNDLE, History, body, bytes_read, topic};

#[test]
fn small_objects_merge_with_few_copies_and_keep_their_digest() {
    let mut history =
        History::new(ArchiveOptions { object_bytes_max: 1 << 20, ..Default::default() });
    let mut digest = Vec::new();
    for round in 0..200 {
        if history.write((0..50).map(|index| index % 3), 70).tidy_at.is_some() {
            history.tidy();
        }
        if round == 30 {
            digest = history.verify(&[]).attestations;
        }
    }
    let stored = history.head.as_ref().unwrap().contents.stored_bytes;
    assert!(history.keys("data/").len() <= 8, "{:?}", history.keys("data/"));
    assert!(bytes_read(&history.archive) < 8 * stored);
    let found = history.verify(&digest);
    assert_eq!(
        (found.faults, found.gone, found.messages, digest.len()),
        (vec![], vec![], 10_000, 3)
    );
}

#[test]
fn one_slow_topic_does_not_keep_the_others_bytes() {
    let mut history = History::new(ArchiveOptions {
        object_bytes_max: 64 << 10,
        fan_out: 8,
        ..Default::default()
    });
    history.write((0..6000).map(|index| u32::from(index % 50 == 0)), 1000);
    let before = history.head.as_ref().unwrap().contents;
    let digest = history.verify(&[]).attestations;
    history.expire(0, 5870);
    while history.tidy().tidy_at.is_some() {}

    let after = history.head.as_ref().unwrap().contents;
    assert_eq!((before.messages, after.messages), (6000, 130));
    assert!(after.objects <= before.objects / 3 && after.stored_bytes < 150_000, "{after:?}");
    let stored: usize = history.bucket.objects.lock().values().map(|object| object.len()).sum();
    assert_eq!(stored as u64, after.stored_bytes);
    let expected: Vec<_> = (0..120).map(|offset| body(1, offset, 1000)).collect();
    assert_eq!(history.read_all(&history.archive, 1).unwrap(), expected);
    let found = history.verify(&digest);
    assert_eq!((found.faults, found.gone), (vec![], vec![(digest[0].clone(), Offset(5870))]));

    history.snapshot.topics.clear();
    history.tidy();
    assert_eq!(history.keys(""), history.keys("heads/"));
}

#[test]
fn a_damaged_object_is_kept_and_does_not_hold_up_the_others() {
    let mut history = History::new(ArchiveOptions { object_bytes_max: 150, ..Default::default() });
    history.write([0, 1, 0, 1, 0, 1], 100);
    let keys = history.keys("data/");
    history.bucket.objects.lock().insert(keys[1].clone(), vec![0; 1000].into());
    history.snapshot.topics.remove(&topic(0));
    let commit = history.tidy();
    assert!(commit.faults[0].to_string().contains(&keys[1]), "{:?}", commit.faults);
    assert_eq!(commit.head.contents.messages, 4);
    assert!(history.keys("data/").contains(&keys[1]));
}

#[test]
fn verifying_goes_on_when_a_broker_merges_beneath_it() {
    let mut history = History::new(ArchiveOptions::default());
    for _ in 0..5 {
        history.write([0, 1], 10);
    }
    let (expected, auditor) = (history.verify(&[]).attestations, history.fresh_archive());
    let mut seen = 0;
    let mut merge_once = |_| {
        seen += 1;
        if seen == 2 {
            history.tidy();
        }
    };
    let found = auditor.verify(BUNDLE, expected.clone(), &mut merge_once).unwrap();
    assert_eq!((found.faults, found.attestations, found.messages), (vec![], expected, 10));
    assert_eq!(history.keys("data/").len(), 1);
}
