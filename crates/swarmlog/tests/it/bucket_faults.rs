//! A bucket that is wrong, taken, down, or loses its answers.

use swarmlog_minio::{Minio, Mode, Relay};

use crate::broker::{run, wait_for};
use crate::files::segments;
use crate::site::{LEDGER_BYTES, Site, new_folder};
use crate::traffic::{LINE_BYTES, assert_lines};

#[test]
fn a_wrong_setting_fails_the_first_start_with_its_cause() {
    let Some(mut minio) = Minio::start_or_skip() else { return };
    let (site, folder) = (Site::on(&minio), new_folder());
    let elsewhere = site.with(&["s3ManagedLedgerOffloadBucket=absent"]).run_in(&folder, "serve");
    elsewhere.failed_with("NoSuchBucket");
    elsewhere.failed_with("correct s3ManagedLedgerOffloadBucket");
    for (variable, value, cause) in [
        ("AWS_ACCESS_KEY_ID", "nobody", "InvalidAccessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", "not-the-secret", "SignatureDoesNotMatch"),
        ("AWS_SECRET_ACCESS_KEY", "", "there are no keys for the bucket"),
    ] {
        let ran = run(site.command(&folder, "serve").env(variable, value), b"");
        ran.failed_with(cause);
        ran.failed_with(variable);
        assert!(!ran.stderr.contains("-secret"), "{ran:?}");
        assert_eq!(ran.stdout, "");
    }
    minio.stop();
    site.run_in(&folder, "serve").failed_with("Connection refused");
    assert_eq!(site.keys("").len(), 0);

    minio.resume();
    site.start_in(folder).flush();
}

#[test]
fn a_node_that_has_had_the_bucket_restarts_while_it_is_down_but_not_with_a_wrong_key() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let relay = Relay::start(minio.port());
    let site = Site::on(&minio).through(&relay);
    let broker = site.start();
    broker.produce("t", 0..10);
    broker.run("consume t -s s -n 10", "").output();
    broker.flush();
    let folder = broker.kill();
    run(site.command(&folder, "serve").env("AWS_ACCESS_KEY_ID", "nobody"), b"")
        .failed_with("InvalidAccessKeyId");

    relay.set_mode(Mode::Refuse);
    let broker = site.start_in(folder);
    broker.await_log("the archive cannot be used; new data waits in the log");
    broker.produce("t", 10..20);
    assert_lines(&broker.run("consume t -s s -n 10", "").output(), 10..20);
    relay.set_mode(Mode::Pass);
    assert_lines(&broker.run("replay t", "").output(), 0..20);
}

fn outlasts(mode: Mode, cause: &str) {
    let Some(minio) = Minio::start_or_skip() else { return };
    let (relay, site) = (Relay::start(minio.port()), Site::on(&minio));
    let broker = site.through(&relay).start();
    broker.produce("t", 0..100);
    broker.run("consume t -s live -n 100", "").output();
    broker.flush();
    broker.await_metric("hot_bytes", |bytes| bytes == 0);
    let archived = site.keys("data/");

    relay.set_mode(mode);
    broker.produce("t", 100..2600);
    let hot_segments = segments(broker.folder());
    let flush = site.run_in(broker.folder(), "archive flush");
    flush.failed_with("the broker cannot flush");
    flush.failed_with(cause);
    broker.produce("t", 2600..2700);
    assert_lines(&broker.run("consume t -s live -n 2600", "").output(), 100..2700);
    let lag = broker.await_metric("archive_lag_bytes", |bytes| bytes >= 2600 * LINE_BYTES);
    assert_eq!(broker.metric("hot_bytes"), lag);
    assert!(segments(broker.folder()).is_superset(&hot_segments));
    assert_ne!(broker.metric("archive_failures_total"), 0);
    broker.await_metric("archive_lag_seconds", |seconds| seconds > 0);
    assert_eq!(site.listed_keys(), archived);
    assert_eq!(site.keys("data/") != archived, mode == Mode::DropPutReply);

    broker.fill_ledger();
    relay.set_mode(Mode::Pass);
    wait_for("catching up", || (site.listed_topic("t")?["end"] == 2700).then_some(()));
    broker.await_metric("hot_bytes", |bytes| bytes < LEDGER_BYTES);
    broker.flush();
    broker.await_metric("archive_lag_bytes", |bytes| bytes == 0);
    assert!(segments(broker.folder()).is_disjoint(&hot_segments));
    site.assert_no_orphans();
    assert_lines(&broker.run("replay t", "").output(), 0..2700);
}

#[test]
fn it_outlasts_a_bucket_that_is_down() {
    outlasts(Mode::Refuse, "connection closed");
}

#[test]
fn it_outlasts_a_bucket_that_hangs() {
    outlasts(Mode::Hang, "no full answer");
}

#[test]
fn it_outlasts_a_bucket_that_answers_503() {
    outlasts(Mode::Unavailable, "SlowDown");
}

#[test]
fn it_outlasts_lost_replies() {
    outlasts(Mode::DropReply, "connection closed");
}

#[test]
fn uploads_whose_replies_were_lost_leave_no_orphans() {
    outlasts(Mode::DropPutReply, "connection closed");
}

#[test]
fn a_second_data_directory_needs_a_prefix_of_its_own() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let (site, folder) = (Site::on(&minio), new_folder());
    let first = site.start();
    first.produce("t", 0..10);
    first.flush();
    let keys = site.keys("");
    site.run_in(&folder, "serve").failed_with("holds the archive of another data directory");
    assert_eq!(site.keys(""), keys);

    let beside = site.with(&["archivePrefix=hub/second"]);
    let second = beside.start_in(folder);
    second.produce("t", 10..30);
    second.flush();
    first.flush();
    assert_lines(&site.run("replay t --from-archive").output(), 0..10);
    assert_lines(&beside.run("replay t --from-archive").output(), 10..30);
    assert_eq!(site.keys("hub/second/data/").len(), 1);
}

#[test]
fn a_tenant_that_is_made_during_an_outage_reaches_the_bucket_without_any_traffic() {
    let Some(minio) = Minio::start_or_skip() else { return };
    let relay = Relay::start(minio.port());
    let site = Site::on(&minio).through(&relay);
    let broker = site.start();
    broker.flush();
    let before = site.keys("settings/").pop_last();
    relay.set_mode(Mode::Refuse);
    assert_eq!(broker.request("PUT", "tenants/acme", "{}").0, 204);
    broker.await_log("cannot save the settings");
    relay.set_mode(Mode::Pass);
    wait_for("newer settings", || {
        site.keys("settings/").pop_last().filter(|key| Some(key) > before.as_ref())
    });
}
