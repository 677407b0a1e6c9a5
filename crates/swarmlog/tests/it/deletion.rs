//! Deleting topics, down to the bytes leaving the bucket and the journal.

use swarmlog_minio::Minio;
use swarmlog_pulsar::proto::Body;

use crate::broker::{Broker, wait_for};
use crate::retention::{await_archived, await_purged, is_on_disk};
use crate::site::Site;
use crate::traffic::{Secret, assert_lines};
use crate::wire::Wire;

/// Returns the status.
fn delete(broker: &Broker, path: &str) -> u16 {
    broker.request("DELETE", &format!("persistent/public/default/{path}"), "").0
}

/// The broker may not have seen the last client leave yet.
fn delete_once_unused(broker: &Broker, path: &str) {
    let status = wait_for("clients to leave", || Some(delete(broker, path)).filter(|s| *s != 412));
    assert_eq!(status, 204);
}

#[test]
fn a_deleted_topic_leaves_an_object_that_it_shares() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let site = Site::on(&minio);
    let (broker, secret) = (site.start(), Secret::new(1, 20_000));
    secret.send(&broker, "t");
    broker.produce("neighbour", 0..100);
    assert!(is_on_disk(&broker, &secret));
    broker.fill_ledger();
    await_archived(&site, &secret);

    delete_once_unused(&broker, "t");
    await_purged(&site, &secret);
    assert_eq!(site.listed_topic("t"), None);
    assert_eq!(delete(&broker, "t"), 404);
    broker.run("replay t", "").failed_with("does not exist");
    assert_lines(&site.run("replay neighbour --from-archive").output(), 0..100);
    broker.flush();
    assert!(!is_on_disk(&broker, &secret));
    site.assert_no_orphans();
}

#[test]
fn a_partitioned_topic_goes_with_all_its_partitions() {
    let site = Site::directory().with(&["defaultNumberOfNamespaceBundles=4"]);
    let broker = site.start();
    broker.partition("t", 6);
    (0..6).for_each(|index| broker.produce(&format!("t-partition-{index}"), 0..10));
    broker.flush();
    assert_ne!(site.keys("data/").len(), 0);

    delete_once_unused(&broker, "t/partitions");
    wait_for("an empty bucket", || site.keys("data/").is_empty().then_some(()));
    assert_eq!(delete(&broker, "t/partitions"), 404);
    broker.stop();
    let broker = site.start_in(site.restore().0);
    assert_eq!(broker.request("GET", "persistent/public/default/t/partitions", "").0, 404);
    broker.partition("t", 2);
    assert_eq!(broker.offsets("t"), [0; 0]);
}

#[test]
fn a_topic_in_use_is_deleted_only_by_force() {
    let site = Site::directory();
    let broker = site.start();
    let (mut producer, mut consumer) = (Wire::producer(&broker, "p"), Wire::consumer(&broker, "c"));
    for topic in ["p", "c"] {
        assert_eq!(delete(&broker, topic), 412);
        assert_eq!(delete(&broker, &format!("{topic}?force=maybe")), 400);
        assert_eq!(delete(&broker, &format!("{topic}?force=true")), 204);
        assert_eq!(delete(&broker, topic), 404);
    }
    assert!(matches!(producer.receive(), Some(Body::CloseProducer(_))));
    assert!(matches!(consumer.receive(), Some(Body::CloseConsumer(_))));
}

#[test]
fn one_partition_in_use_saves_all_the_others() {
    let site = Site::directory().with(&["defaultNumberOfNamespaceBundles=4"]);
    let broker = site.start();
    broker.partition("t", 6);
    (0..6).for_each(|index| _ = broker.publish(&format!("t-partition-{index}"), b"x"));
    let _producer = Wire::producer(&broker, "t-partition-4");
    assert_eq!(delete(&broker, "t/partitions"), 412);
    assert_eq!(broker.offsets("t"), [0; 6]);
    assert_eq!(delete(&broker, "t/partitions?force=true"), 204);
    broker.run("replay t", "").failed_with("does not exist");
}

#[test]
fn a_topic_that_is_created_again_has_a_new_id_and_no_past() {
    let site = Site::directory();
    let broker = site.start();
    let old = broker.publish("t", b"old");
    broker.run("consume t -s audit -n 1", "").output();
    broker.flush();
    delete_once_unused(&broker, "t");

    let broker = site.start_in(broker.kill());
    let new = broker.publish("t", b"new");
    assert_ne!(new.ledger_id, old.ledger_id);
    assert_eq!(new.entry_id, 0);
    broker.flush();
    assert_eq!(broker.run("consume t -s audit -n 1", "").output(), "new\n");
    assert_eq!(site.run("replay t --from-archive").output(), "new\n");
}
