//! `kill -9` while ledgers are sealed, archived, merged and trimmed.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use swarmlog_minio::Minio;
use swarmlog_pulsar::proto::{Body, MessageMetadata};

use crate::broker::Broker;
use crate::site::Site;
use crate::traffic::lines;
use crate::wire::{Wire, body};

const CRASHES: u64 = 12;

fn payload(number: u64) -> String {
    lines(number..number + 1).trim_end().repeat(32)
}

/// Returns the last broker, flushed.
fn crash_again_and_again(site: &Site, seed: u64) -> Broker {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut broker, mut sent, mut acknowledged) = (site.start(), 0, BTreeMap::new());
    for _ in 0..CRASHES {
        let (mut wire, count) = (Wire::producer(&broker, "t"), random.u64(10..80));
        for number in sent..sent + count {
            let payload = payload(number);
            wire.send_body(number, &body(MessageMetadata::default(), payload.as_bytes()), 0);
        }
        sent += count;
        for _ in 0..random.u64(count / 2..count) {
            let Some(Body::SendReceipt(receipt)) = wire.receive() else { panic!("no receipt") };
            let offset = receipt.message_id.unwrap().entry_id as usize;
            assert_eq!(acknowledged.insert(offset, receipt.sequence_id), None);
        }
        let _flush = random.bool().then(|| broker.send_request("POST", "api/v1/archive/flush", ""));
        // This only spreads the crashes over the steps.
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        broker = site.start_in(broker.kill());
    }
    broker.flush();
    site.assert_no_orphans();
    site.run("archive verify").output();
    let history = broker.run("replay t", "").output();
    assert!(history == site.run("replay t --from-archive").output());
    let numbers: Vec<u64> = history.lines().map(|line| line[..7].parse().unwrap()).collect();
    assert!(numbers.is_sorted_by(|earlier, later| earlier < later), "{numbers:?}");
    assert!(history.lines().zip(&numbers).all(|(line, number)| line == payload(*number)));
    for (offset, number) in acknowledged {
        assert_eq!(numbers.get(offset), Some(&number), "at offset {offset}");
    }
    broker
}

#[test]
fn crashes_leave_no_loss_and_no_orphan_on_minio() {
    let Some(minio) = Minio::start_or_skip() else { return };
    crash_again_and_again(&Site::on(&minio), 1);
}

#[test]
fn crashes_leave_no_loss_and_no_stray_byte_in_a_directory() {
    // Enough objects to need a catalog.
    let site = Site::directory().with(&["s3ManagedLedgerOffloadMaxBlockSizeInBytes=200000"]);
    let broker = crash_again_and_again(&site, 2);
    assert_ne!(site.keys("catalog/").len(), 0);
    let keys = ["data/", "catalog/", "heads/"].into_iter().flat_map(|folder| site.keys(folder));
    let bytes: u64 = keys.map(|key| fs::metadata(site.root.join(key)).unwrap().len()).sum();
    broker.await_metric("archive_bytes", |counted| counted == bytes);
}
