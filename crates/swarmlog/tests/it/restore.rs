//! `archive restore`, and the move of an archive to a bucket.

use std::collections::BTreeSet;
use std::fs;

use swarmlog_minio::{Minio, Mode, Relay};
use swarmlog_pulsar::proto::{self, Body};

use crate::broker::{Broker, data, wait_for};
use crate::files::files_under;
use crate::site::Site;
use crate::traffic::assert_lines;
use crate::wire::{Wire, subscribe};

const OFFSET_JUMP: i64 = 1 << 40;

#[test]
fn topics_ids_and_cursors_come_back_from_the_bucket_alone() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let site = Site::on(&minio);
    let broker = site.with(&["defaultNumberOfNamespaceBundles=4"]).start();
    broker.partition("split", 3);
    broker.partition("unused", 2);
    (0..3).for_each(|index| broker.produce(&format!("split-partition-{index}"), 0..10));
    broker.produce("plain", 0..1500);
    broker.run("consume plain -s audit -n 777", "").output();
    let ids = ["0", "1", "2", "3", "4"].map(|value| broker.publish("holes", value.as_bytes()));
    let mut wire = Wire::connect(&broker);
    assert!(matches!(wire.ask(Body::Subscribe(subscribe("holes"))), Body::Success(_)));
    let message_id = [0, 2, 3].map(|index| ids[index].clone()).into();
    let ack = proto::Ack { message_id, request_id: Some(0), ..Default::default() };
    assert!(matches!(wire.ask(Body::Ack(ack)), Body::AckResponse(ack) if ack.error.is_none()));
    broker.flush();
    let history = |broker: &Broker| {
        ["split", "plain", "holes"].map(|t| broker.run(&format!("replay {t} --jsonl"), "").output())
    };
    let before = history(&broker);
    drop(broker);

    let (folder, report) = site.restore();
    assert!(
        report.starts_with("restored 5 topics, 2 subscriptions and 1,535 messages"),
        "{report}"
    );
    assert!(!report.contains("lost:"), "{report}");
    let broker = site.start_in(folder);
    assert!(history(&broker) == before);
    for (topic, count) in [("split", 3), ("unused", 2), ("plain", 0)] {
        let path = format!("persistent/public/default/{topic}/partitions");
        assert_eq!(broker.request("GET", &path, "").1, format!(r#"{{"partitions":{count}}}"#));
    }
    broker.produce("plain", 1500..1600);
    assert_lines(&broker.run("consume plain -s audit -n 823", "").output(), 777..1600);
    broker.publish("holes", b"5");
    assert_eq!(broker.run("consume holes -s wire -n 3", "").output(), "1\n4\n5\n");
}

#[test]
fn the_tail_that_was_never_archived_is_reported() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let (relay, site) = (Relay::start(minio.port()), Site::on(&minio));
    let broker = site.through(&relay).start();
    broker.publish("filler", b"makes the first head");
    broker.flush();
    // The next head is then written after the tail, and knows of it.
    relay.set_mode(Mode::Unavailable);
    broker.produce("t", 0..100);
    broker.fill_ledger();
    broker.await_metric("archive_failures_total", |count| count > 0);
    broker.produce("t", 100..130);
    broker.await_log("cannot archive");
    relay.set_mode(Mode::Pass);
    wait_for("a head", || site.listed_topic("t"));
    drop(broker);

    let (folder, report) = site.restore();
    let lost = "\nlost: offsets 100..130 of persistent://public/default/t were never archived\n";
    assert!(report.contains(lost), "{report}");
    let broker = site.start_in(folder);
    assert_lines(&broker.run("replay t", "").output(), 0..100);
    assert_eq!(broker.publish("t", b"x").entry_id, 130 + OFFSET_JUMP);
    broker.flush();
    site.assert_no_orphans();
}

#[test]
fn no_id_is_given_out_twice_even_if_nothing_is_archived_between_restores() {
    let site = Site::directory();
    let mut broker = site.start();
    let mut last = broker.publish("t", b"archived");
    broker.flush();
    let mut topic_ids = BTreeSet::from([last.ledger_id]);
    for _ in 0..3 {
        let next = broker.publish("t", b"lost");
        assert_eq!(next.ledger_id, last.ledger_id);
        assert!(next.entry_id > last.entry_id, "{next:?} follows {last:?}");
        last = next;
        assert!(topic_ids.insert(broker.publish("new", b"lost").ledger_id));
        drop(broker);
        broker = site.start_in(site.restore().0);
    }
    assert_eq!(broker.run("replay t", "").output(), "archived\n");
}

#[test]
fn every_reader_crosses_the_gaps_in_both_tiers() {
    let site = Site::directory();
    let mut broker = site.start();
    broker.subscribe("t");
    for first in [0, 10] {
        broker.produce("t", first..first + 10);
        broker.flush();
        drop(broker);
        broker = site.start_in(site.restore().0);
    }
    broker.produce("t", 20..30);
    let offsets =
        (0..3).flat_map(|life| (0..10).map(move |n| life * (OFFSET_JUMP as u64 + 10) + n));
    assert_eq!(broker.offsets("t"), offsets.collect::<Vec<_>>());
    assert_lines(&broker.run("consume t -s audit -n 15", "").output(), 0..15);
    broker.flush();
    let broker = site.start_in(broker.kill());
    assert_lines(&broker.run("consume t -s audit -n 15", "").output(), 15..30);
    assert_lines(&broker.run("replay t", "").output(), 0..30);
    assert_lines(&site.run("replay t --from-archive").output(), 0..30);
    assert_eq!(site.listed_topic("t").unwrap()["messages"], 30);
}

#[test]
fn a_used_directory_is_not_restored_into_and_a_replaced_one_does_not_serve() {
    let site = Site::directory();
    let broker = site.start();
    broker.produce("t", 0..10);
    broker.flush();
    site.run_in(broker.folder(), "archive restore").failed_with("is in use by another broker");
    let (old, keys) = (broker.stop(), site.keys(""));
    site.run_in(&old, "archive restore").failed_with("give --data-dir a new one");
    assert_eq!(site.keys(""), keys);

    let (new, _) = site.restore();
    for words in ["serve", "archive flush"] {
        site.run_in(&old, words).failed_with("belongs to another data directory");
    }
    assert_lines(&site.start_in(new).run("replay t", "").output(), 0..10);
}

#[test]
fn a_replaced_broker_that_still_runs_leaves_the_archive_alone() {
    let site = Site::directory();
    let old = site.start();
    old.produce("t", 0..10);
    old.flush();
    let (folder, _) = site.restore();
    assert_eq!(old.request("DELETE", "persistent/public/default/t?force=true", "").0, 204);
    site.run_in(old.folder(), "archive flush").failed_with("belongs to another data directory");
    assert_lines(&site.start_in(folder).run("replay t", "").output(), 0..10);
}

#[test]
fn an_archive_in_the_data_directory_moves_to_the_first_bucket() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let broker = Broker::start(&["managedLedgerOffloadThresholdInSeconds=0"]);
    broker.produce("t", 0..100);
    broker.flush();
    broker.produce("t", 100..110);
    let (folder, site) = (broker.stop(), Site::on(&minio));
    let local = data(&folder, "archive");
    let objects = files_under(&local).into_iter().filter(|key| key.starts_with("data/")).collect();

    let broker = site.start_in(folder);
    broker.await_log("the archive has moved");
    assert!(site.keys("data/").is_superset(&objects));
    fs::remove_dir_all(local).unwrap();
    assert_lines(&broker.run("replay t", "").output(), 0..110);
    broker.flush();
    drop(broker);
    assert_lines(&site.start_in(site.restore().0).run("replay t", "").output(), 0..110);
}

#[test]
fn a_restore_that_cannot_read_the_archive_does_not_take_it_from_its_owner() {
    let site = Site::directory();
    let broker = site.start();
    broker.produce("t", 0..10);
    broker.flush();
    let (owner, head) = (broker.stop(), site.keys("heads/").pop_last().unwrap());
    let path = site.root.join(&head);
    let intact = fs::read(&path).unwrap();
    fs::write(&path, &intact[..intact.len() / 2]).unwrap();
    site.run("archive restore").failed_with(&head);

    fs::write(path, intact).unwrap();
    assert_lines(&site.start_in(owner).run("replay t", "").output(), 0..10);
}
