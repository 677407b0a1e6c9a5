//! What finding and reading cost.

use swarmlog_archive::{ArchiveOptions, TopicReader};
use swarmlog_model::{Offset, Target, UnixMillis};

use crate::history::{History, body, bytes_read, gets, topic};

/// A million objects at the default fan-out of 512 make a tree as deep as this one.
#[test]
fn a_seek_takes_one_request_for_each_level_and_the_head_stays_small() {
    const OBJECTS: u64 = 12_000;
    let mut history =
        History::new(ArchiveOptions { object_bytes_max: 1, fan_out: 32, ..Default::default() });
    let mut head_sizes = Vec::new();
    for _ in 0..OBJECTS / 200 {
        let mut encoded = Vec::new();
        history.write((0..200).map(|index| index % 2), 8).head.encode(&mut encoded);
        head_sizes.push(encoded.len());
    }
    let head = history.head.as_ref().unwrap();
    assert_eq!(head.contents.objects, OBJECTS);
    assert!(head_sizes.iter().all(|size| *size < 80), "{head_sizes:?}");

    let mut most = 0;
    for offset in (0..OBJECTS / 2).step_by(97) {
        let archive = &history.fresh_archive();
        let time = UnixMillis((offset * 10).saturating_sub(5));
        let reader = TopicReader { archive, head, topic: topic(1) };
        let found = reader.read(Target::Time { from: Offset(0), time }, 0).unwrap();
        assert_eq!(
            (found[0].1.offset.0, &found[0].1.entry.body[..]),
            (offset, &body(1, offset, 8)[..])
        );
        most = most.max(gets(archive));
    }
    // The head, two nodes and the block. A topic with several blocks in the object adds a page.
    assert_eq!(most, 4);
}

#[test]
fn ten_thousand_topics_share_an_object_and_each_is_read_alone() {
    let mut history = History::new(ArchiveOptions::default());
    for _ in 0..2 {
        history.write((0..30_000).map(|index| index % 10_000), 1500);
    }
    assert_eq!(history.keys("data/").len(), 2);
    let archive = history.fresh_archive();
    let expected: Vec<_> = (0..6).map(|offset| body(4321, offset, 1500)).collect();
    assert_eq!(history.read_all(&archive, 4321).unwrap(), expected);
    assert_eq!(gets(&archive), 3);
    assert!(bytes_read(&archive) < 6 * 1500 + 6000, "{}", bytes_read(&archive));
}

#[test]
fn a_long_read_asks_for_several_blocks_at_once_and_for_none_twice() {
    let mut history =
        History::new(ArchiveOptions { object_bytes_max: 16 << 20, ..Default::default() });
    history.write([0; 480], 100_000);
    let archive = history.fresh_archive();
    assert_eq!(history.read_all(&archive, 0).unwrap().len(), 480);
    assert!(gets(&archive) <= 18, "{}", gets(&archive));
    assert!(bytes_read(&archive) <= history.head.unwrap().contents.stored_bytes);
}

#[test]
fn plain_text_is_compressed() {
    let mut history = History::new(ArchiveOptions::default());
    let text = |_, offset| {
        format!("the agent called tool {offset} and got its answer. ").repeat(20).into()
    };
    let commit = history.write_with([0; 1000], text);
    assert!(commit.head.contents.stored_bytes < 50_000, "{:?}", commit.head.contents);
    assert_eq!(history.read_all(&history.archive, 0).unwrap()[999], text(0, 999));
}
