//! Damage to one tenant's data leaves the others served, and `swarmlog salvage` saves the rest.

use std::fs;

use tempfile::TempDir;

use crate::broker::{Broker, data};
use crate::files::{FIRST_SEGMENT, spoil};
use crate::site::Site;
use crate::traffic::assert_lines;

const VICTIM: &str = "acme/agents/events";

fn two_tenants(site: &Site) -> Broker {
    let broker = site.start();
    assert_eq!(broker.request("PUT", "tenants/acme", "{}").0, 204);
    assert_eq!(broker.request("PUT", "namespaces/acme/agents", "").0, 204);
    broker
}

/// A report is a failure, and can be had again. Returns it.
#[track_caller]
fn salvage(site: &Site, folder: &TempDir) -> String {
    let keys = site.keys("");
    let [first, again] = [(); 2].map(|()| site.run_in(folder, "salvage"));
    assert_eq!(site.keys(""), keys);
    first.failed_with("--write");
    assert_eq!(first.stdout, again.stdout);
    site.run_in(folder, "salvage --write").output();
    assert_eq!(site.run_in(folder, "salvage").output(), "every bundle is intact\n");
    first.stdout
}

#[test]
fn a_spoilt_log_costs_one_message_of_one_tenant() {
    let site = Site::directory();
    let broker = two_tenants(&site);
    for (message, number) in ["first", "second", "third"].into_iter().zip(0..) {
        broker.run(&format!("produce {VICTIM}"), message).output();
        broker.produce("bystander", number..number + 1);
    }
    broker.run(&format!("consume {VICTIM} -s audit -n 1"), "").output();
    site.run_in(broker.folder(), "salvage").failed_with("in use");
    let folder = broker.kill();
    spoil(&data(&folder, FIRST_SEGMENT), "second");

    let broker = site.start_in(folder);
    broker
        .run(&format!("consume {VICTIM} -n 1"), "")
        .failed_with(&format!("damaged: {FIRST_SEGMENT}"));
    broker.produce("bystander", 3..5);
    assert_lines(&broker.run("replay bystander", "").output(), 0..5);

    let folder = broker.stop();
    let report = salvage(&site, &folder);
    assert!(report.contains(&format!("lost: offsets 1..2 of persistent://{VICTIM}")), "{report}");
    assert!(report.contains("of acme/agents:") && !report.contains("public"), "{report}");
    let broker = site.start_in(folder);
    broker.run(&format!("produce {VICTIM}"), "fourth").output();
    assert_eq!(broker.run(&format!("replay {VICTIM}"), "").output(), "first\nthird\nfourth\n");
    assert_eq!(
        broker.run(&format!("consume {VICTIM} -s audit -n 2"), "").output(),
        "third\nfourth\n"
    );
    assert_lines(&broker.run("replay bystander", "").output(), 0..5);
}

#[test]
fn a_lost_object_costs_only_its_own_messages() {
    let site = Site::directory().with(&["s3ManagedLedgerOffloadMaxBlockSizeInBytes=300000"]);
    let broker = two_tenants(&site);
    for numbers in [0..200, 200..400, 400..600] {
        broker.produce(VICTIM, numbers);
        broker.flush();
    }
    broker.produce(VICTIM, 600..610);
    let (folder, key) = (broker.stop(), site.keys("data/").into_iter().nth(1).unwrap());
    fs::remove_file(site.root.join(&key)).unwrap();

    let report = salvage(&site, &folder);
    assert!(report.contains(&key) && report.contains("lost: offsets 200..400 "), "{report}");
    site.run("archive verify").output();
    let offsets = site.start_in(folder).offsets(VICTIM);
    assert_eq!(offsets.first().zip(offsets.last()), Some((&0, &609)));
    assert_eq!(offsets.len(), 410);
}

#[test]
fn a_lost_segment_stops_the_start_until_it_is_given_up() {
    let site = Site::directory().with(&["managedLedgerOffloadThresholdInSeconds=3600"]);
    let broker = two_tenants(&site);
    broker.produce(VICTIM, 0..10);
    broker.flush();
    broker.produce(VICTIM, 10..20);
    let broker = site.start_in(broker.kill());
    broker.produce(VICTIM, 20..30);
    let folder = broker.stop();
    fs::remove_file(data(&folder, FIRST_SEGMENT)).unwrap();
    site.run_in(&folder, "serve").failed_with("0000000001.segment is missing");

    assert!(salvage(&site, &folder).contains("0000000001.segment is missing"));
    let broker = site.start_in(folder);
    let kept = broker.offsets(VICTIM);
    assert!((0..10).chain(20..30).all(|offset| kept.contains(&offset)), "{kept:?}");
    assert!(broker.publish(VICTIM, b"next").entry_id >= 30);
}

#[test]
fn old_metadata_is_refused_and_releases_nothing() {
    let site = Site::directory();
    let folder = two_tenants(&site).stop();
    let (path, old) =
        (data(&folder, "metadata.redb"), fs::read(data(&folder, "metadata.redb")).unwrap());
    let broker = site.start_in(folder);
    broker.produce(VICTIM, 0..10);
    let (folder, new) = (broker.stop(), fs::read(&path).unwrap());
    fs::write(&path, old).unwrap();
    site.run_in(&folder, "salvage --write").failed_with("the metadata is older than the journal");
    fs::write(&path, new).unwrap();
    assert_eq!(site.run_in(&folder, "salvage").output(), "every bundle is intact\n");
}
