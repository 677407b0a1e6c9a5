//! Archiving and merging; `archive list`, `flush` and `cost`; and `replay --from-archive`.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use serde_json::json;
use swarmlog_pulsar::proto::{Body, MessageMetadata};

use crate::broker::{Broker, data, run, swarmlog, wait_for};
use crate::site::{Site, new_folder};
use crate::traffic::{LINE_BYTES, assert_lines, lines, parse};
use crate::wire::{Wire, body};

#[test]
fn list_shows_topics_and_objects() {
    let site = Site::directory();
    let broker = site.start();
    let id = broker.publish("one", b"x").ledger_id;
    broker.produce("many", 0..300);
    broker.flush();
    broker.produce("many", 300..310);
    for (topic, count) in [("one", 1), ("many", 300)] {
        let row = site.listed_topic(topic).unwrap();
        assert_eq!([&row["start"], &row["end"], &row["messages"]], [0, count, count]);
    }
    assert_eq!(site.listed_topic("one").unwrap()["id"], id);
    let table = site.run("archive list");
    assert!(table.stderr.contains(": 2 topics, 1 data object, "), "{table:?}");
    let row: Vec<_> = table.stdout.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([row[0], row[4], row[5]], ["300", "0..300", "persistent://public/default/many"]);

    let [object] = &parse(&site.run("archive list --objects --jsonl").output())[..] else {
        panic!("not one object")
    };
    let size = fs::metadata(site.root.join(object["key"].as_str().unwrap())).unwrap().len();
    assert_eq!([&object["messages"], &object["topics"], &object["stored_bytes"]], [301, 2, size]);
}

#[test]
fn small_objects_are_merged_without_a_flush() {
    let site = Site::directory().with(&["defaultRetentionTimeInMinutes=0"]);
    let broker = site.start();
    broker.subscribe("t");
    for round in 0..8 {
        broker.produce("t", round * 10..round * 10 + 10);
        broker.fill_ledger();
        let is_archived = || site.listed_topic("t").is_some_and(|t| t["end"] == round * 10 + 10);
        wait_for("the ledger to be archived", || is_archived().then_some(()));
    }
    wait_for("a merge", || (site.keys("data/").len() < 4).then_some(()));
    assert_lines(&site.run("replay t --from-archive").output(), 0..80);
}

#[test]
fn the_hot_copy_is_bounded_by_size() {
    let bounds = [
        "managedLedgerOffloadThresholdInSeconds=-1",
        "managedLedgerOffloadThresholdInBytes=2500000",
    ];
    let site = Site::directory().with(&bounds);
    let broker = site.start();
    for first in (0..5000).step_by(1000) {
        broker.produce("t", first..first + 1000);
        broker.flush();
    }
    let hot = broker.await_metric("hot_bytes", |bytes| bytes <= 2_500_000);
    assert_eq!(hot / (1000 * LINE_BYTES), 2);
    assert_lines(&broker.run("replay t", "").output(), 0..5000);
}

#[test]
fn flush_finds_the_broker_or_works_without_one() {
    let command = |words: &str, folder: &tempfile::TempDir| {
        run(swarmlog().args(words.split(' ')).arg("--data-dir").arg(data(folder, "")), b"")
    };
    let broker = Broker::start(&[]);
    broker.produce("t", 0..10);
    let ran = command("archive flush", broker.folder());
    assert_eq!(ran.stderr, format!("everything in http://{} is archived\n", broker.http));
    broker.produce("t", 10..20);
    let folder = broker.kill();
    assert_lines(&command("replay t --from-archive", &folder).output(), 0..10);
    command("archive flush", &folder).output();
    assert_lines(&command("replay t --from-archive", &folder).output(), 0..20);
    assert_lines(&Broker::start_in(folder, &[]).run("replay t", "").output(), 0..20);
}

#[test]
fn without_a_broker_or_an_archive_each_command_names_the_remedy() {
    let (broker, site, folder) = (Broker::start(&[]), Site::directory(), new_folder());
    // The port of a connection of ours, on which nothing can be listening.
    let connection = TcpStream::connect(&broker.pulsar).unwrap();
    let port = format!("webServicePort={}", connection.local_addr().unwrap().port());
    let mut flush = swarmlog();
    flush.current_dir(folder.path()).args(["archive", "flush", "--set", &port]);
    run(&mut flush, b"").failed_with("cannot reach a broker at");
    for words in ["list", "verify", "cost", "restore"] {
        site.run_in(&folder, &format!("archive {words}")).failed_with("there is no archive in");
    }
    site.run_in(&folder, "replay t --from-archive").failed_with("there is no archive in");
    assert!(!data(&folder, "").exists());
}

#[test]
fn a_year_of_agent_events_costs_at_least_82_percent_less() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    let event = |line: &str| format!("{}\n", json!({"key": "agent", "value": line}));
    let events = fs::read_to_string(corpus.join("messages.jsonl"))
        .unwrap_or_else(|_| lines(0..3000).lines().map(event).collect());
    let defaults =
        ["managedLedgerMaxSizePerLedgerMbytes=", "managedLedgerOffloadThresholdInSeconds="];
    let site = Site::directory().with(&defaults);
    let broker = site.start();
    site.run("archive cost").failed_with("has no messages to measure");
    broker.run("produce t --jsonl", &events).output();
    broker.flush();

    let cost = |flags| parse(&site.run(&format!("archive cost --json{flags}")).output()).remove(0);
    let (usual, free) = (cost(""), cost(" --storage-price 0 --put-price 0 --get-price 0"));
    assert_eq!(usual["measured"]["messages"], events.lines().count());
    let saved = usual["monthly"]["saved_percent"].as_f64().unwrap();
    assert!((82.0..100.0).contains(&saved), "{usual}");
    assert_eq!(free["monthly"]["total"], usual["monthly"]["hot"]);
    assert!(site.run("archive cost").output().ends_with(&format!(" {saved:.1}%\n")));
    for flag in ["--storage-price -1", "--put-price NaN", "--disk-price 0", "--days inf"] {
        site.run(&format!("archive cost {flag}")).failed_with("expected a number");
    }
}

#[test]
fn the_archive_is_replayed_by_time_and_partition_without_its_broker() {
    let site = Site::directory().with(&["defaultNumberOfNamespaceBundles=4"]);
    let broker = site.start();
    broker.partition("t", 4);
    for (index, times) in [(0, [20, 50]), (1, [10, 60]), (3, [30, 40]), (0, [70, 80])] {
        let mut wire = Wire::producer(&broker, &format!("t-partition-{index}"));
        for publish_time in times {
            let metadata = MessageMetadata { publish_time, ..Default::default() };
            wire.send_body(0, &body(metadata, publish_time.to_string().as_bytes()), 0);
            assert!(matches!(wire.receive(), Some(Body::SendReceipt(_))));
        }
        broker.flush();
    }
    let served = broker.run("replay t --jsonl", "").output();
    drop(broker);
    assert_eq!(site.run("replay t --from-archive --jsonl").output(), served);
    for (words, times) in [
        ("t", "10 20 30 40 50 60 70 80"),
        ("t --since 40 --until 71", "40 50 60 70"),
        ("t --since 81", ""),
        ("t-partition-0 --since 21", "50 70 80"),
    ] {
        let output = site.run(&format!("replay {words} --from-archive")).output();
        assert_eq!(output.lines().collect::<Vec<_>>().join(" "), times, "{words}");
    }
    site.run("replay absent --from-archive").failed_with("default/absent");

    let other = Broker::start(&[]);
    let words =
        format!("replay t --from-archive --since 60 --to copy --url pulsar://{}", other.pulsar);
    site.run(&words).output();
    assert_eq!(other.run("replay copy", "").output(), "60\n70\n80\n");
}

#[test]
fn an_unused_partitioned_topic_is_empty_in_the_archive_as_on_the_broker() {
    let site = Site::directory();
    let broker = site.start();
    broker.partition("t", 2);
    broker.produce("other", 0..1);
    broker.flush();
    for topic in ["t", "t-partition-1"] {
        assert_eq!(site.run(&format!("replay {topic} --from-archive")).output(), "");
        assert_eq!(broker.run(&format!("replay {topic}"), "").output(), "");
    }
}
