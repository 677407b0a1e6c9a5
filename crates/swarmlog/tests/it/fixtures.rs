//! Data that earlier versions have stored must open whole. A fixture is never changed or removed.
//!
//! Each is a data directory as `kill -9` left it, with its bucket in `data/archive`, and what was
//! read from both. For a new format, `NEW_FIXTURE=NAME cargo test -p swarmlog -- --ignored` adds one.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use swarmlog_pulsar::proto::{self, Body};
use tempfile::TempDir;

use crate::broker::{Broker, data, run, swarmlog};
use crate::kafka_wire::KafkaWire;
use crate::operator::Operator;
use crate::site::new_folder;
use crate::wire::{Wire, subscribe};

const SETTINGS: [&str; 2] =
    ["defaultRetentionTimeInMinutes=-1", "managedLedgerOffloadThresholdInSeconds=0"];
const SCHEMA: &str = r#"{"type": "AVRO", "schema": "\"long\"", "properties": {"unit": "tokens"}}"#;
/// A message with its metadata, of which the last field is the time of delivery.
const DUE_IN_2109: &[u8] =
    b"\0\0\0\x10\x0a\x01p\x10\0\x18\x01\x98\x01\x80\x80\x80\x80\x80\x80\x01later";
const QUESTIONS: [&str; 13] = [
    "replay long --key k7",
    "replay delayed",
    "replay events --jsonl",
    "replay events --key run-1",
    "replay acme/agents/split --jsonl",
    "topics get-partitioned-topic-metadata acme/agents/split",
    "tenants get acme",
    "namespaces permissions acme/agents",
    "namespaces get-deduplication acme/agents",
    "topics get-max-unacked-messages-per-consumer events",
    "schemas get typed",
    "topics subscriptions events",
    "consume events -s wire -n 3",
];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn tar(folder: &TempDir, flags: &str, file: &Path, names: &[&str]) {
    run(Command::new("tar").arg("-C").arg(folder.path()).arg(flags).arg(file).args(names), b"")
        .output();
}

fn unpack(file: &Path) -> TempDir {
    let folder = new_folder();
    tar(&folder, "-xzf", file, &[]);
    folder
}

fn offline(folder: &TempDir, words: &[&str]) -> String {
    let settings = SETTINGS.iter().flat_map(|setting| ["--set", setting]);
    run(swarmlog().args(words).arg("--data-dir").arg(data(folder, "")).args(settings), b"").output()
}

fn restored_from_bucket(old: &TempDir) -> TempDir {
    let folder = new_folder();
    fs::create_dir(data(&folder, "")).unwrap();
    fs::rename(data(old, "archive"), data(&folder, "archive")).unwrap();
    offline(&folder, &["archive", "restore"]);
    folder
}

/// All that can be read. It also shows that the data can be added to.
fn transcript(folder: TempDir) -> String {
    let broker = Broker::start_in(folder, &SETTINGS);
    let (operator, mut said) = (Operator::of(&broker), String::new());
    for question in QUESTIONS {
        writeln!(said, "> {question}\n{}", operator.ok(question)).unwrap();
    }
    writeln!(said, "> committed\n{:?}", KafkaWire::dial(&broker).committed("billing", "events"))
        .unwrap();
    operator.run("produce ended --messages more").failed_with("terminated");
    operator.ok("produce events --messages more");
    broker.flush();
    assert!(operator.ok("replay events").ends_with("\nmore"));
    assert_eq!(offline(&broker.stop(), &["salvage"]), "every bundle is intact\n");
    said
}

#[test]
fn every_fixture_opens_whole() {
    let files = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|file| file.unwrap().path()));
    assert!(!files.is_empty());
    for file in files {
        let [whole, bucket] = [(); 2].map(|()| unpack(&file));
        let note = |name| bucket.path().join(name);
        offline(&bucket, &["archive", "verify", "--against", note("digest").to_str().unwrap()]);
        for (folder, name) in [(whole, "whole.txt"), (restored_from_bucket(&bucket), "bucket.txt")]
        {
            assert_eq!(
                transcript(folder),
                fs::read_to_string(note(name)).unwrap(),
                "{name} of {file:?}"
            );
        }
    }
}

/// Messages of both protocols, a hole in a cursor, and a commit.
fn add_round(broker: &Broker, round: i64) {
    let operator = Operator::of(broker);
    let ids = ["kept", "taken", "kept too", "taken too"]
        .map(|value| broker.publish("events", format!("{value} {round}").as_bytes()));
    operator.ok(&format!("produce events --key run-{round} --messages call --messages result"));
    operator.ok(&format!("produce acme/agents/split --key run-{round} --messages step"));
    let (mut wire, mut kafka) = (Wire::connect(broker), KafkaWire::dial(broker));
    assert_eq!(
        [kafka.produce("events", "by Kafka"), kafka.commit("billing", "events", round, "note")],
        [0; 2]
    );
    assert!(matches!(wire.ask(Body::Subscribe(subscribe("events"))), Body::Success(_)));
    let message_id = [1, 3].map(|index| ids[index].clone()).into();
    let ack = proto::Ack { message_id, request_id: Some(0), ..Default::default() };
    assert!(matches!(wire.ask(Body::Ack(ack)), Body::AckResponse(ack) if ack.error.is_none()));
    assert!(matches!(wire.ask(Body::CloseConsumer(Default::default())), Body::Success(_)));
}

#[test]
#[ignore = "it adds a fixture"]
fn add_a_fixture() {
    let file = fixtures().join(std::env::var("NEW_FIXTURE").unwrap() + ".tar.gz");
    assert!(!file.exists(), "a fixture is never changed");
    // Objects this small make a catalog and an index of little data.
    let broker = Broker::start(
        &[&SETTINGS[..], &["s3ManagedLedgerOffloadMaxBlockSizeInBytes=1024"]].concat(),
    );
    let operator = Operator::of(&broker);
    operator.write("schema.json", SCHEMA);
    for order in [
        "tenants create acme --admin-roles boss",
        "namespaces create acme/agents",
        "namespaces set-deduplication acme/agents --enable",
        "namespaces grant-permission acme/agents --role worker --actions produce",
        "topics create-partitioned-topic acme/agents/split -p 3",
        "topics create events",
        "topics set-max-unacked-messages-per-consumer events -m 77",
        "topics create typed",
        "schemas upload typed -f schema.json",
        "produce ended --messages last",
        "topics terminate ended",
    ] {
        operator.ok(order);
    }
    for number in 0..40 {
        let value = format!("{number:0>1100}");
        operator.ok(&format!("produce long --key k{} --messages {value}", number % 20));
    }
    let mut wire = Wire::producer(&broker, "delayed");
    wire.send_body(0, &DUE_IN_2109.into(), 0);
    assert!(matches!(wire.answer(), Body::SendReceipt(_)));
    // One round lies in the archive alone, one behind a checkpoint, and one only in the log.
    add_round(&broker, 1);
    broker.flush();
    add_round(&broker, 2);
    let broker = Broker::start_in(broker.stop(), &SETTINGS);
    add_round(&broker, 3);
    let folder = broker.kill();

    fs::write(folder.path().join("digest"), offline(&folder, &["archive", "verify"])).unwrap();
    let pack = |names: &[&str]| {
        tar(
            &folder,
            "-czSf",
            &file,
            &[&["--owner=0", "--group=0", "--exclude=spare"][..], names].concat(),
        )
    };
    pack(&["data"]);
    fs::write(folder.path().join("whole.txt"), transcript(unpack(&file))).unwrap();
    fs::write(folder.path().join("bucket.txt"), transcript(restored_from_bucket(&unpack(&file))))
        .unwrap();
    pack(&["data", "digest", "whole.txt", "bucket.txt"]);
}
