//! `archive verify`, and the digest that an auditor keeps.

use std::fs;

use swarmlog_pulsar::proto::{Body, MessageMetadata};

use crate::broker::{Broker, Ran, run};
use crate::site::{Site, new_folder};
use crate::wire::{Wire, body};

fn verify_against(site: &Site, digest: &str, flags: &str) -> Ran {
    let folder = new_folder();
    let path = folder.path().join("digest");
    fs::write(&path, digest).unwrap();
    let mut command = site.command(&folder, format!("archive verify {flags}").trim_end());
    run(command.arg("--against").arg(path), b"")
}

/// Each value is an entry whose bytes depend on nothing else. Returns the digest.
fn archive(site: &Site, broker: &Broker, values: &[&str]) -> String {
    let mut wire = Wire::producer(broker, "t");
    for value in values {
        wire.send_body(0, &body(MessageMetadata::default(), value.as_bytes()), 0);
        assert!(matches!(wire.receive(), Some(Body::SendReceipt(_))));
    }
    broker.flush();
    site.run("archive verify").output()
}

#[test]
fn a_digest_holds_through_traffic_merges_and_a_restore() {
    let site = Site::directory();
    let broker = site.start();
    let first = archive(&site, &broker, &["a", "b"]);
    assert!(first.contains(" 0..2 persistent://public/default/t\n"), "{first}");
    let keys = site.keys("data/");
    let later = [(); 5].map(|()| archive(&site, &broker, &["c"]));
    assert!(site.keys("data/").is_disjoint(&keys), "the first object was not merged");
    let ran = verify_against(&site, &first, "");
    assert!(ran.stderr.starts_with("7 messages in "), "{ran:?}");
    assert!(ran.stderr.ends_with(" are intact, and agree with the digest\n"), "{ran:?}");
    assert_eq!(ran.output(), later[4]);

    drop(broker);
    let broker = site.start_in(site.restore().0);
    let last = archive(&site, &broker, &["d"]);
    for digest in later.iter().chain([&first, &last, &first.replace('\n', "\r\n")]) {
        assert_eq!(verify_against(&site, digest, "").output(), last);
    }
}

#[test]
fn another_history_under_the_same_names_fails() {
    let ours = Site::directory();
    let digest = archive(&ours, &ours.start(), &["a", "b", "c"]);
    for values in [&["a", "B", "c"][..], &["a", "B", "c", "d"], &["a", "b"]] {
        let theirs = Site::directory();
        archive(&theirs, &theirs.start(), values);
        for flags in ["", "--allow-expired"] {
            let ran = verify_against(&theirs, &digest, flags);
            ran.failed_with("persistent://public/default/t");
            assert_eq!(ran.stdout, "");
        }
    }
}

#[test]
fn messages_that_are_gone_must_be_allowed() {
    let site = Site::directory().with(&["defaultRetentionTimeInMinutes=0"]);
    let broker = site.start();
    broker.subscribe("t");
    let digest = archive(&site, &broker, &["a", "b", "c"]);
    let is_missed = |offsets: &str| {
        broker.flush();
        let ran = verify_against(&site, &digest, "");
        ran.failed_with(&format!("offsets {offsets} of persistent://public/default/t are no"));
        ran.failed_with("add --allow-expired");
        verify_against(&site, &digest, "--allow-expired").output();
    };
    broker.run("consume t -s audit -n 2", "").output();
    is_missed("0..2");
    assert_eq!(broker.request("DELETE", "persistent/public/default/t?force=true", "").0, 204);
    is_missed("0..3");
}

#[test]
fn a_digest_that_was_changed_or_cut_is_refused() {
    let site = Site::directory();
    let digest = archive(&site, &site.start(), &["a", "b"]);
    let [first, topic, last] = digest.lines().collect::<Vec<_>>()[..] else { panic!("{digest}") };
    for (spoilt, cause) in [
        (digest.replace("0..2", "0..1"), "it has been changed"),
        (format!("{first}\n{last}\n"), "it has been changed"),
        (format!("{first}\n{topic}\n"), "it lacks its last line"),
        (format!("{first}\n{}", &topic[..40]), "line 2 is not of the form"),
        (format!("{digest}{topic}\n"), "it goes on after line 3"),
        (String::new(), "it does not start with"),
    ] {
        verify_against(&site, &spoilt, "").failed_with(cause);
    }
}
