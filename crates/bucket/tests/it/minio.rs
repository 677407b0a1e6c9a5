//! A real MinIO, in health and in trouble.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use swarmlog_bucket::{RemoteBucket, RemoteOptions};
use swarmlog_minio::{Minio, Mode, Relay};
use swarmlog_model::store::Bucket;

use crate::{
    BUCKET, KEY, assert_all_denied, assert_all_io, assert_io, contract, keys, list, open, options,
    put,
};

fn start() -> Option<(Minio, Relay, RemoteBucket)> {
    let minio = Minio::start_or_skip()?;
    minio.create_bucket(BUCKET);
    let relay = Relay::start(minio.port());
    let bucket = open(options(&relay.endpoint()));
    Some((minio, relay, bucket))
}

#[test]
fn keeps_the_contract() {
    let Some((_minio, relay, bucket)) = start() else { return };
    contract::check(&bucket);
    assert_eq!(relay.requests("POST") + relay.requests("HEAD"), 0);
}

#[test]
fn a_paced_read_is_whole_and_no_faster_than_its_rate() {
    let Some((_minio, _relay, bucket)) = start() else { return };
    let content = Vec::from_iter((0..4 << 20).map(|index: u32| (index % 251) as u8));
    put(&bucket, KEY, &content).unwrap();
    let ((sender, pieces), started) = (mpsc::channel(), Instant::now());
    let take = Box::new(move |piece| sender.send(piece).unwrap());
    bucket.get_pieces(KEY, 0, vec![1 << 20; 4], Some(16 << 20), take).unwrap();
    // The last chunk waits for nothing.
    assert!(started.elapsed() >= Duration::from_millis(125));
    assert!(Vec::from_iter(pieces.try_iter()).concat() == content);
}

#[test]
fn a_wrong_setting_is_named() {
    let Some((minio, ..)) = start() else { return };
    let right = || options(&minio.endpoint());
    let bucket = open(RemoteOptions { bucket: "other".into(), ..right() });
    assert_all_denied(&bucket, &["NoSuchBucket", "s3ManagedLedgerOffloadBucket"]);
    let bucket =
        open(RemoteOptions { credentials: keys("nobody", Minio::SECRET, None), ..right() });
    assert_all_denied(&bucket, &["InvalidAccessKeyId", "AWS_ACCESS_KEY_ID"]);
    let bucket = open(RemoteOptions { credentials: keys(Minio::KEY_ID, "wrong", None), ..right() });
    assert_all_denied(&bucket, &["SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY"]);
    let bucket = open(options(&minio.endpoint().replace("http:", "https:")));
    assert_all_denied(&bucket, &["not TLS", "s3ManagedLedgerOffloadServiceEndpoint"]);
}

#[test]
fn outlives_a_restart_of_the_store() {
    let Some((mut minio, ..)) = start() else { return };
    let bucket = open(options(&minio.endpoint()));
    put(&bucket, KEY, b"before").unwrap();
    minio.stop();
    assert_all_io(&bucket, "refused");
    minio.resume();
    assert_eq!(bucket.get(KEY, 0..6).unwrap(), "before");
}

#[test]
fn a_passing_failure_is_tried_three_times() {
    let Some((_minio, relay, bucket)) = start() else { return };
    let counts = || ["PUT", "GET", "DELETE"].map(|method| relay.requests(method));
    relay.set_mode(Mode::Unavailable);
    assert_all_io(&bucket, "SlowDown");
    assert_eq!(counts(), [3, 6, 3]);
    relay.set_mode(Mode::Refuse);
    assert_all_io(&bucket, "connection");
    assert_eq!(counts(), [6, 12, 6]);
    relay.set_mode(Mode::Pass);
    assert_eq!(list(&bucket, "logs", None).unwrap(), []);
}

#[test]
fn a_store_that_hangs_meets_the_deadline() {
    let Some((_minio, relay, bucket)) = start() else { return };
    relay.set_mode(Mode::Hang);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_all_io(&bucket, "no full answer within 10 s"));
        let keys: Vec<_> = (0..1000).map(|number| format!("logs/{number}")).collect();
        for (result, key) in bucket.delete(&keys).into_iter().zip(&keys) {
            assert_io(result, &format!("delete {key} in"));
        }
    });
    assert!(relay.requests("DELETE") <= 17);
    relay.set_mode(Mode::Pass);
    put(&bucket, KEY, b"x").unwrap();
}

#[test]
fn a_put_can_fail_and_have_happened() {
    let Some((_minio, relay, bucket)) = start() else { return };
    relay.set_mode(Mode::DropReply);
    assert_io(put(&bucket, KEY, &[7; 300_000]), KEY);
    relay.set_mode(Mode::Slow);
    assert_eq!(bucket.get(KEY, 1000..201_000).unwrap(), vec![7; 200_000]);
    assert!((200_000..202_000).contains(&relay.response_bytes()));
}
