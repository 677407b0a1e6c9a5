//! A spoilt object is an error that names it, and never a gap or wrong data.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::broker::{Broker, Ran, data};
use crate::site::Site;
use crate::traffic::{assert_lines, lines};

/// Three objects of 200 messages of `t` each, too large to be merged, and one of `other`.
fn archived() -> (Site, Broker, Vec<String>) {
    let site = Site::directory().with(&["s3ManagedLedgerOffloadMaxBlockSizeInBytes=300000"]);
    let broker = site.start();
    for (topic, numbers) in [("t", 0..200), ("t", 200..400), ("t", 400..600), ("other", 0..10)] {
        broker.produce(topic, numbers);
        broker.flush();
    }
    let keys = Vec::from_iter(site.keys("data/"));
    assert_eq!(keys.len(), 4);
    (site, broker, keys)
}

fn flip_middle(path: &Path) {
    let mut content = fs::read(path).unwrap();
    let middle = content.len() / 2;
    content[middle] ^= 1;
    fs::write(path, content).unwrap();
}

/// Returns how many messages came first.
#[track_caller]
fn assert_stopped_at(ran: &Ran, key: &str) -> u64 {
    assert!(!ran.is_success && ran.stderr.contains(key), "{key} is not named: {}", ran.stderr);
    let count = ran.stdout.lines().count() as u64;
    assert_lines(&ran.stdout, 0..count);
    count
}

/// `spoil` is given the second object and the third.
fn is_named_by_every_reader(spoil: fn(&Path, &Path)) {
    let (site, broker, keys) = archived();
    let (folder, path) = (broker.stop(), site.root.join(&keys[1]));
    let intact = fs::read(&path).unwrap();
    spoil(&path, &site.root.join(&keys[2]));
    let broker = site.start_in(folder);
    for ran in [
        broker.run("consume t -n 600", ""),
        broker.run("replay t", ""),
        site.run("replay t --from-archive"),
    ] {
        let count = assert_stopped_at(&ran, &keys[1]);
        assert!((200..400).contains(&count), "{count} messages came before: {}", ran.stderr);
    }
    assert_eq!(assert_stopped_at(&site.run("archive verify"), &keys[1]), 0);
    broker.produce("other", 10..20);
    assert_lines(&broker.run("replay other", "").output(), 0..20);

    fs::write(&path, intact).unwrap();
    assert_lines(&broker.run("replay t", "").output(), 0..600);
}

#[test]
fn a_changed_object_is_named() {
    is_named_by_every_reader(|path, _| flip_middle(path));
}

#[test]
fn a_cut_object_is_named() {
    is_named_by_every_reader(|path, _| {
        let content = fs::read(path).unwrap();
        fs::write(path, &content[..content.len() / 2]).unwrap();
    });
}

#[test]
fn a_missing_object_is_named() {
    is_named_by_every_reader(|path, _| fs::remove_file(path).unwrap());
}

#[test]
fn a_swapped_object_is_named() {
    is_named_by_every_reader(|path, next| _ = fs::copy(next, path).unwrap());
}

#[test]
fn a_damaged_head_is_named_and_new_messages_are_still_served() {
    let (site, broker, _) = archived();
    let (folder, head) = (broker.stop(), site.keys("heads/").pop_last().unwrap());
    let path = site.root.join(&head);
    // Each reader needs only a part of it.
    let spoilt: Vec<_> = fs::read(&path).unwrap().iter().map(|byte| byte ^ 1).collect();
    fs::write(path, spoilt).unwrap();
    let broker = site.start_in(folder);
    for ran in [
        broker.run("consume t -n 600", ""),
        broker.run("replay t", ""),
        site.run("replay t --from-archive"),
        site.run("archive verify"),
        site.run("archive restore"),
    ] {
        assert_eq!(assert_stopped_at(&ran, &head), 0);
    }
    broker.produce("new", 0..10);
    assert_lines(&broker.run("replay new", "").output(), 0..10);
}

#[test]
fn verify_names_any_object_with_one_changed_bit() {
    let (site, broker, _) = archived();
    broker.stop();
    let mut random = fastrand::Rng::with_seed(1);
    for key in site.keys("") {
        let path = site.root.join(&key);
        let intact = fs::read(&path).unwrap();
        for position in [0, random.usize(..intact.len()), intact.len() - 1] {
            let mut spoilt = intact.clone();
            spoilt[position] ^= 1;
            fs::write(&path, spoilt).unwrap();
            assert_eq!(assert_stopped_at(&site.run("archive verify"), &key), 0);
        }
        fs::write(&path, intact).unwrap();
    }
    site.run("archive verify").output();
}

#[test]
fn a_damaged_hot_copy_is_served_from_the_archive() {
    let site = Site::directory().with(&["managedLedgerOffloadThresholdInSeconds=-1"]);
    let broker = site.start();
    lines(0..30).lines().for_each(|line| _ = broker.publish("t", line.as_bytes()));
    broker.flush();
    let folder = broker.stop();
    let (path, line) = (data(&folder, "journal/0000000001.segment"), lines(15..16));
    let (segment, marker) = (fs::read(&path).unwrap(), &line.as_bytes()[..24]);
    let position = segment.windows(marker.len()).position(|bytes| bytes == marker).unwrap();
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(b"?", position as u64).unwrap();
    let broker = site.start_in(folder);
    assert_lines(&broker.run("consume t -n 30", "").output(), 0..30);
    assert_ne!(broker.metric("archive_read_bytes_total"), 0);
}

#[test]
fn a_missing_head_is_not_taken_for_an_empty_archive() {
    let (site, broker, keys) = archived();
    broker.stop();
    fs::remove_file(site.root.join(site.keys("heads/").pop_last().unwrap())).unwrap();
    for words in ["archive verify", "archive restore"] {
        site.run(words).failed_with("head");
    }
    assert_eq!(Vec::from_iter(site.keys("data/")), keys);
}
