//! The index finds every entry of a term, in few requests, and leaves with what it has indexed.

use swarmlog_archive::{Archive, ArchiveOptions, TopicReader};
use swarmlog_model::store::StoreError;
use swarmlog_model::{Offset, TermHash};

use crate::history::{BUNDLE, History, gets, topic};

const EVERYWHERE: TermHash = TermHash(7);

fn own(offset: u64) -> TermHash {
    TermHash::of_key(&offset.to_le_bytes())
}

fn now_and_then(offset: u64) -> TermHash {
    TermHash::of_session(&(offset % 50).to_le_bytes())
}

/// Each entry counts as a block, and a shard has 128 postings.
fn history(commits: usize) -> History {
    let mut history =
        History::new(ArchiveOptions { object_bytes_max: 32 << 10, ..Default::default() });
    history.terms_of = |offset| vec![own(offset), now_and_then(offset), EVERYWHERE, EVERYWHERE];
    history.log_bytes = 1 << 20;
    (0..commits).for_each(|_| drop(history.write([1, 2].repeat(20), 10)));
    history
}

fn find(history: &History, archive: &Archive, term: TermHash) -> Result<Vec<u64>, StoreError> {
    let reader = TopicReader { archive, head: history.head.as_ref().unwrap(), topic: topic(1) };
    let (saved, mut offsets) = (&history.snapshot.topics[&topic(1)], Vec::new());
    let mut from = saved.start.offset;
    while from < saved.end {
        let hits = reader.find(term, from)?;
        offsets.extend((from.0..hits.end.0).filter(|at| hits.skip_misses(Offset(*at)).0 == *at));
        assert!(from < hits.end);
        from = hits.end;
    }
    Ok(offsets)
}

#[test]
fn every_term_is_found_exactly_after_each_commit() {
    let mut history = history(0);
    for end in (20..=1200).step_by(20) {
        history.write([1, 2].repeat(20), 10);
        let found = |term| find(&history, &history.archive, term).unwrap();
        assert_eq!(found(EVERYWHERE), Vec::from_iter(0..end));
        assert_eq!(found(now_and_then(3)), Vec::from_iter((3..end).step_by(50)));
        for offset in [0, end / 2, end - 1] {
            assert_eq!(found(own(offset)), [offset]);
        }
        assert_eq!(found(own(end)), [0; 0]);
    }
}

#[test]
fn a_cold_look_up_takes_few_requests_however_much_there_is() {
    for commits in [10, 30, 100] {
        let history = history(commits);
        let archive = history.fresh_archive();
        let reader = TopicReader {
            archive: &archive,
            head: history.head.as_ref().unwrap(),
            topic: topic(1),
        };
        assert_eq!(reader.find(own(77), Offset(0)).unwrap().skip_misses(Offset(0)), Offset(77));
        assert!(gets(&archive) <= 10, "{} requests after {commits} commits", gets(&archive));
    }
}

#[test]
fn a_few_terms_cost_no_object() {
    let mut history = History::new(ArchiveOptions::default());
    history.terms_of = |offset| vec![own(offset)];
    history.write([1; 100], 10);
    assert_eq!(find(&history, &history.archive, own(42)), Ok(vec![42]));
    assert_eq!(history.keys("index/"), [""; 0]);
}

#[test]
fn the_index_shrinks_with_expiry_and_leaves_with_the_last_topic() {
    let mut history = history(30);
    let shards = history.keys("index/").len();
    history.expire(1, 500);
    history.snapshot.topics.remove(&topic(2));
    history.tidy();
    assert!(history.keys("index/").len() < shards / 4);
    assert_eq!(find(&history, &history.archive, now_and_then(3)), Ok(vec![503, 553]));
    history.expire(1, 600);
    history.tidy();
    assert_eq!(history.keys("index/"), [""; 0]);
}

#[test]
fn a_sweep_keeps_the_index_and_its_size_is_counted() {
    let history = history(10);
    let (head, before) = (history.head.as_ref().unwrap(), history.keys(""));
    let all = Default::default()..head.generation();
    history.archive.collect(BUNDLE, Some(head), Vec::new(), Some(all)).unwrap();
    assert_eq!(history.keys(""), before);
    let stored: usize = history.bucket.objects.lock().values().map(|object| object.len()).sum();
    assert_eq!(head.contents.stored_bytes, stored as u64);
}

#[test]
fn a_damaged_run_is_reported_and_then_scanned_in_its_place() {
    let mut history = history(10);
    for key in history.keys("index/") {
        history.bucket.objects.lock().insert(key, "damaged".into());
    }
    assert!(history.verify(&[]).faults[0].contains("index/"));
    let found = find(&history, &history.fresh_archive(), own(5));
    assert!(matches!(found, Err(StoreError::Damaged(_))), "{found:?}");
    (0..20).for_each(|_| drop(history.write([1, 2].repeat(20), 10)));
    assert_eq!(history.verify(&[]).faults, [""; 0]);
    assert_eq!(find(&history, &history.fresh_archive(), own(5)), Ok(Vec::from_iter(0..200)));
}
