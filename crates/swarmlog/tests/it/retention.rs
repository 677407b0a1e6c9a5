//! Retention and TTL, down to the bytes leaving the bucket and the journal.

use swarmlog_minio::Minio;

use crate::broker::{Broker, data, wait_for};
use crate::files::any_file_holds;
use crate::site::Site;
use crate::traffic::{Secret, assert_lines};

pub fn await_archived(site: &Site, secret: &Secret) {
    wait_for("the bytes to reach the bucket", || site.holds(secret.marker()).then_some(()));
}

pub fn await_purged(site: &Site, secret: &Secret) {
    // A search that races with a rewrite can miss both copies.
    let is_gone = || (0..2).all(|_| !site.holds(secret.marker()));
    wait_for("the bytes to leave the bucket", || is_gone().then_some(()));
}

pub fn is_on_disk(broker: &Broker, secret: &Secret) -> bool {
    any_file_holds(&data(broker.folder(), ""), secret.marker())
}

#[test]
fn retention_by_time_takes_what_is_acknowledged_and_nothing_else() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let site = Site::on(&minio).with(&["defaultRetentionTimeInMinutes=0"]);
    let broker = site.start();
    broker.subscribe("t");
    let secrets = [1, 2, 3].map(|seed| Secret::new(seed, 20_000));
    secrets.iter().for_each(|secret| secret.send(&broker, "t"));
    assert!(is_on_disk(&broker, &secrets[0]));
    broker.fill_ledger();
    await_archived(&site, &secrets[0]);

    broker.run("consume t -s audit -n 2 --jsonl", "").output();
    secrets[..2].iter().for_each(|secret| await_purged(&site, secret));
    assert!(site.holds(secrets[2].marker()));
    broker.flush();
    assert!(!is_on_disk(&broker, &secrets[0]));
    assert_eq!(broker.offsets("t"), [2]);

    broker.run("consume t -s audit -n 1 --jsonl", "").output();
    wait_for("an empty bucket", || site.keys("data/").is_empty().then_some(()));
    let broker = site.start_in(broker.kill());
    assert_eq!(broker.offsets("t"), [0; 0]);
    assert_eq!(broker.publish("t", b"x").entry_id, 3);
}

#[test]
fn acknowledged_messages_stay_for_their_time() {
    let site = Site::directory().with(&["defaultRetentionTimeInMinutes=60"]);
    let broker = site.start();
    broker.produce("t", 0..10);
    broker.run("consume t -s audit -n 10", "").output();
    broker.flush();
    assert_lines(&broker.run("replay t", "").output(), 0..10);
}

#[test]
fn retention_by_size_keeps_the_newest_and_spares_a_backlog() {
    let site = Site::directory().with(&["defaultRetentionSizeInMB=1"]);
    let broker = site.start();
    broker.subscribe("t");
    let secrets = [0, 1, 2, 3, 4, 5].map(|seed| Secret::new(seed, 300_000));
    secrets.iter().for_each(|secret| secret.send(&broker, "t"));
    broker.flush();
    assert_eq!(broker.offsets("t"), [0, 1, 2, 3, 4, 5]);
    assert!(site.holds(secrets[0].marker()));

    broker.run("consume t -s audit -n 6 --jsonl", "").output();
    secrets[..2].iter().for_each(|secret| await_purged(&site, secret));
    // The limit falls within the third, which stays whole.
    let held = secrets.each_ref().map(|secret| site.holds(secret.marker()));
    assert_eq!(held, [false, false, true, true, true, true]);
    assert_eq!(broker.offsets("t"), [2, 3, 4, 5]);
}

#[test]
fn a_ttl_takes_an_archived_backlog() {
    let site = Site::directory().with(&["defaultRetentionTimeInMinutes=0"]);
    let (broker, secret) = (site.start(), Secret::new(1, 20_000));
    broker.subscribe("t");
    secret.send(&broker, "t");
    broker.flush();
    assert!(site.holds(secret.marker()));

    let broker = site.with(&["ttlDurationDefaultInSeconds=1"]).start_in(broker.stop());
    await_purged(&site, &secret);
    let broker = site.start_in(broker.stop());
    broker.produce("t", 0..1);
    assert_lines(&broker.run("consume t -s audit -n 1", "").output(), 0..1);
}

#[test]
fn what_has_expired_is_never_uploaded() {
    let site = Site::directory().with(&["defaultRetentionTimeInMinutes=0"]);
    let (broker, expired, kept) = (site.start(), Secret::new(1, 500_000), Secret::new(2, 20_000));
    broker.subscribe("kept");
    expired.send(&broker, "unread");
    kept.send(&broker, "kept");
    broker.flush();
    assert_eq!([&expired, &kept].map(|secret| site.holds(secret.marker())), [false, true]);
    assert!((20_000..100_000).contains(&broker.metric("archive_written_bytes_total")));
    assert!(!is_on_disk(&broker, &expired));
}

#[test]
fn an_offline_flush_expires_nothing() {
    let site = Site::directory();
    let broker = site.start();
    broker.produce("t", 0..10);
    let folder = broker.kill();
    site.with(&["defaultRetentionTimeInMinutes=0"]).run_in(&folder, "archive flush").output();
    assert_lines(&site.run("replay t --from-archive").output(), 0..10);
}
