//! `replay`.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::Stdio;

use bytes::{Buf, Bytes};
use serde_json::{Value, json};
use swarmlog_pulsar::client::{Client, Notice, Subscription};
use swarmlog_pulsar::proto::{
    self, AckType, Body, InitialPosition, MessageIdData, MessageMetadata,
};
use swarmlog_pulsar::wire::{Inbox, Outbox};

use crate::broker::{Broker, Process, data, run, swarmlog};
use crate::wire::{Wire, body};

fn publish(wire: &mut Wire, metadata: MessageMetadata, value: &str) {
    wire.send_body(0, &body(metadata, value.as_bytes()), 0);
    assert!(matches!(wire.receive(), Some(Body::SendReceipt(_))));
}

/// Each message's value is its publish time.
fn publish_at(broker: &Broker, topic: &str, times: &[u64]) {
    let mut wire = Wire::producer(broker, topic);
    for &publish_time in times {
        let metadata = MessageMetadata { publish_time, ..Default::default() };
        publish(&mut wire, metadata, &publish_time.to_string());
    }
}

fn replayed(broker: &Broker, words: &str) -> Vec<u64> {
    let output = broker.run(&format!("replay {words}"), "").output();
    output.lines().map(|line| line.parse().unwrap()).collect()
}

fn keyed_numbers(count: u64, keys: u64) -> String {
    (0..count).map(|n| format!("{}\n", json!({"key": n % keys, "value": n}))).collect()
}

/// Sorted, with the partition in place of what the broker adds.
fn contents(broker: &Broker, topic: &str) -> Vec<String> {
    let content = |line| {
        let mut message: Value = serde_json::from_str(line).unwrap();
        message["id"] = message["id"].as_str().unwrap().split(':').nth(2).into();
        (message["offset"], message["publish_time"]) = (Value::Null, Value::Null);
        message.to_string()
    };
    let output = broker.run(&format!("replay {topic} --jsonl"), "").output();
    let mut contents: Vec<_> = output.lines().map(content).collect();
    contents.sort();
    contents
}

fn start_replay(broker: &Broker, words: &str) -> (Process, impl Iterator<Item = String> + use<>) {
    let mut command = swarmlog();
    command.arg("replay").args(words.split(' ')).arg(format!("--url=pulsar://{}", broker.pulsar));
    let mut process =
        Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
    (process, lines.map(Result::unwrap))
}

#[test]
fn a_range_includes_its_start_and_not_its_end() {
    let broker = Broker::start(&[]);
    publish_at(&broker, "t", &[1000, 2000, 3000, 4000]);
    // After a restart, the seek needs the stored index.
    let broker = Broker::start_in(broker.stop(), &[]);
    for (words, times) in [
        ("t", &[1000, 2000, 3000, 4000][..]),
        ("t --since 2000", &[2000, 3000, 4000]),
        ("t --since 3001", &[4000]),
        ("t --until 3000", &[1000, 2000]),
        ("t --since 1970-01-01T01:00:02+01:00 --until 1970-01-01T00:00:04", &[2000, 3000]),
        ("t --since 1970-01-01 --until 1h --speed 1000", &[1000, 2000, 3000, 4000]),
        ("t --since 2000 --rate 1000", &[2000, 3000, 4000]),
        ("t --since 2000 --until 2000", &[]),
        ("t --since 2001 --until 2999", &[]),
        ("t --until 1h --since 1h", &[]),
        ("t --since 4001", &[]),
        ("t --until 1000", &[]),
    ] {
        assert_eq!(replayed(&broker, words), times, "{words}");
    }
}

#[test]
fn a_range_is_contiguous_when_publish_times_are_out_of_order() {
    let broker = Broker::start(&[]);
    publish_at(&broker, "t", &[10, 30, 5, 40, 25, 60, 35]);
    assert_eq!(replayed(&broker, "t --since 20 --until 50"), [30, 5, 40, 25]);
    assert_eq!(replayed(&broker, "t --since 35"), [40, 25, 60, 35]);
}

#[test]
fn partitions_are_merged_by_publish_time_and_keep_their_order() {
    let broker = Broker::start(&[]);
    broker.partition("t", 4);
    publish_at(&broker, "t-partition-0", &[20, 50, 15, 80]);
    publish_at(&broker, "t-partition-1", &[10, 60, 70]);
    publish_at(&broker, "t-partition-3", &[30, 40]);
    assert_eq!(replayed(&broker, "t"), [10, 20, 30, 40, 50, 15, 60, 70, 80]);
    assert_eq!(replayed(&broker, "t --since 45 --until 70"), [50, 15, 60]);
    assert_eq!(replayed(&broker, "t-partition-3"), [30, 40]);
}

#[test]
fn thousands_of_partitions_are_read_to_their_ends() {
    let broker = Broker::start(&[]);
    broker.partition("t", 3000);
    broker.run("produce t --jsonl", keyed_numbers(20_000, 2500)).output();
    let mut numbers = replayed(&broker, "t --since 1h");
    numbers.sort_by_key(|n| n % 2500);
    assert!(numbers.into_iter().eq((0..2500).flat_map(|key| (key..20_000).step_by(2500))));
}

#[test]
fn it_prints_what_consume_prints_and_filters_by_key_within_batches() {
    let broker = Broker::start(&[]);
    broker.run("produce t --jsonl", keyed_numbers(25_000, 10)).output();
    broker.run("produce t", "25000").output();
    let ran = broker.run("replay t --jsonl", "");
    assert_eq!(ran.stderr, "25001 messages replayed from persistent://public/default/t\n");
    assert!(ran.output() == broker.run("consume t -n 25001 --jsonl", "").output());
    assert!(replayed(&broker, "t --key 7").into_iter().eq((7..25_000).step_by(10)));
    assert!(replayed(&broker, "t --key 77").is_empty());
}

#[test]
fn republishing_keeps_every_field_and_routes_as_produce_does() {
    let broker = Broker::start(&[]);
    let lines = keyed_numbers(3000, 10)
        + r#"{"key":"k","value":"v","properties":{"agent":"a"},"event_time":1700000000000}
{"key":"binary","value_base64":"/wA="}
{"key_base64":"/w==","value":null}
{"key":"","value":""}"#;
    broker.partition("produced", 3);
    broker.partition("copy", 3);
    broker.run("produce t --jsonl", &lines).output();
    broker.run("produce produced --jsonl", &lines).output();
    let ran = broker.run("replay t --to copy", "");
    assert_eq!(ran.stderr, "3004 messages stored in persistent://public/default/copy\n");
    assert_eq!(ran.output(), "");
    let broker = Broker::start_in(broker.kill(), &[]);
    assert_eq!(contents(&broker, "copy"), contents(&broker, "produced"));
    assert!(replayed(&broker, "copy --key 7").into_iter().eq((7..3000).step_by(10)));
}

#[tokio::test]
async fn republishing_keeps_the_ordering_key() {
    let broker = Broker::start(&[]);
    let ordering_key = Some(Bytes::from("order"));
    let metadata = MessageMetadata { ordering_key: ordering_key.clone(), ..Default::default() };
    publish(&mut Wire::producer(&broker, "t"), metadata, "v");
    broker.run("replay t --to copy", "").output();

    let mut client = Client::connect(&format!("pulsar://{}", broker.pulsar), None).await.unwrap();
    let (topic, from) =
        (swarmlog_model::TopicName::parse("copy").unwrap(), InitialPosition::Earliest);
    let reader = Subscription { name: "check", durable: false, from, create_topic: false };
    let consumers = client.subscribe(&[topic], &reader).await.unwrap();
    client.flow(consumers[0], 1);
    let Notice::Entry(received) = client.next().await.unwrap() else { panic!("not an entry") };
    let message = received.entry.open().unwrap().next().unwrap().unwrap();
    assert_eq!(message.metadata.ordering_key, ordering_key);
}

#[test]
fn a_replay_into_its_own_topic_ends() {
    let broker = Broker::start(&[]);
    broker.run("produce t --jsonl", keyed_numbers(30_000, 10)).output();
    broker.run("replay t --to t", "").output();
    assert!(replayed(&broker, "t").into_iter().eq((0..30_000).chain(0..30_000)));
}

#[test]
fn an_empty_topic_ends_at_once() {
    let broker = Broker::start(&[]);
    Wire::producer(&broker, "plain");
    broker.partition("split", 3);
    for words in ["plain", "plain --since 1h", "split", "split --since 1h", "plain --to copy"] {
        assert!(replayed(&broker, words).is_empty());
    }
}

#[test]
fn a_missing_topic_is_an_error_and_nothing_is_created() {
    for kind in ["non-partitioned", "partitioned"] {
        let broker = Broker::start(&[&format!("allowAutoTopicCreationType={kind}")]);
        broker.run("replay t --to copy", "").failed_with("default/t does not exist");
        broker.run("replay t-partition-0", "").failed_with("there is no partitioned topic");
        for topic in ["t", "copy"] {
            let path = format!("persistent/public/default/{topic}/partitions");
            assert_eq!(broker.request("GET", &path, "").0, 404);
        }
    }
}

#[test]
fn bad_flags_are_refused_before_a_broker_is_sought() {
    for (words, complaint) in [
        ("--since yesterday", "an age such as 90s"),
        ("--until 2025-02-30", "day"),
        ("--since 2025-06-02 --until 2025-06-01", "--since 2025-06-02T00:00:00Z is after --until"),
        ("--speed 0", "above 0"),
        ("--speed -1", "above 0"),
        ("--rate NaN", "above 0"),
        ("--rate inf", "above 0"),
        ("--speed 1 --rate 1", "cannot be used with"),
        ("--to copy --jsonl", "cannot be used with"),
    ] {
        run(swarmlog().args(["replay", "t", "--url=none"]).args(words.split(' ')), b"")
            .failed_with(complaint);
    }
}

#[test]
fn all_before_a_damaged_entry_is_replayed_and_then_the_cause_is_given() {
    let broker = Broker::start(&[]);
    for message in ["first", "second", "third"] {
        broker.run("produce t", message).output();
    }
    let folder = broker.stop();
    let path = data(&folder, "journal/0000000001.segment");
    let mut segment = fs::read(&path).unwrap();
    let position = segment.windows(6).position(|bytes| bytes == b"second").unwrap();
    segment[position] = b'?';
    fs::write(path, segment).unwrap();
    let broker = Broker::start_in(folder, &[]);
    let ran = broker.run("replay t", "");
    ran.failed_with("committed data is damaged: entry 1 of topic");
    assert_eq!(ran.stdout, "first\n");
    broker.run("replay t --to copy", "").failed_with("stopped with 1 message stored in");
}

#[test]
fn a_closed_pipe_is_success() {
    let broker = Broker::start(&[]);
    broker.run("produce t --jsonl", keyed_numbers(20_000, 10)).output();
    let (mut replay, mut lines) = start_replay(&broker, "t --jsonl");
    lines.next().unwrap();
    drop(lines);
    assert!(replay.wait().success());
}

#[test]
fn connections_outlive_slow_pacing_and_a_blocked_pipe() {
    let broker = Broker::start(&["keepAliveIntervalSeconds=1"]);
    broker.run("produce many --jsonl", keyed_numbers(30_000, 10)).output();
    // Many short pauses within one batch. The rest is more than the permits let through meanwhile.
    broker.run("produce few --key slow", "x\n".repeat(20)).output();
    broker.run("produce few --jsonl", keyed_numbers(30_000, 10)).output();
    let (mut blocked, lines) = start_replay(&broker, "many --jsonl");
    broker.run("replay few --key slow --rate 5 --to copy", "").output();
    assert_eq!(lines.count(), 30_000);
    assert!(blocked.wait().success());
}

/// Plays a broker whose topic ends at entry 9. It delivers entries 0 and 4, and by the next
/// question the rest has expired. Returns the cumulative acknowledgements.
fn serve_expiring_topic(listener: &TcpListener, url: &str) -> Vec<i64> {
    let id = |entry_id| MessageIdData { ledger_id: 1, entry_id, ..Default::default() };
    let (mut stream, mut inbox) = (listener.accept().unwrap().0, Inbox::new(1 << 20));
    let (mut last, mut entries, mut acknowledged) = (9, [0, 4].into_iter(), Vec::new());
    loop {
        let Some(frame) = inbox.next_frame().unwrap() else {
            let mut byte = [0];
            match stream.read_exact(&mut byte) {
                Ok(()) => inbox.buffer().extend(byte),
                Err(_) => return acknowledged,
            }
            continue;
        };
        let mut outbox = Outbox::default();
        match frame.command.unwrap() {
            Body::Connect(_) => outbox.push(Body::Connected(Default::default())),
            Body::PartitionedMetadata(proto::PartitionedMetadata { request_id, .. }) => {
                let answer =
                    proto::PartitionedMetadataResponse { request_id, ..Default::default() };
                outbox.push(Body::PartitionedMetadataResponse(answer));
            }
            Body::Lookup(ask) => outbox.push(Body::LookupResponse(proto::LookupResponse {
                request_id: ask.request_id,
                response: Some(proto::LookupOutcome::Connect as i32),
                broker_service_url: Some(url.into()),
                ..Default::default()
            })),
            Body::Subscribe(ask) => {
                outbox.push(Body::Success(proto::Requested { request_id: ask.request_id }))
            }
            Body::GetLastMessageId(ask) => {
                outbox.push(Body::LastMessageIdResponse(Box::new(proto::LastMessageIdResponse {
                    request_id: ask.request_id,
                    last_message_id: id(std::mem::replace(&mut last, -1)),
                    consumer_mark_delete_position: Some(id(-1)),
                })));
            }
            Body::Flow(_) => {
                let Some(entry) = entries.next() else { continue };
                let body = body(MessageMetadata::default(), entry.to_string().as_bytes());
                let message = proto::Message { message_id: id(entry), ..Default::default() };
                outbox.push_entry(Body::Message(message), crc32c::crc32c(&body), &[&body]);
            }
            Body::Ack(ack) if ack.ack_type == AckType::Cumulative as i32 => {
                acknowledged.push(ack.message_id[0].entry_id);
            }
            _ => {}
        }
        io::copy(&mut outbox.reader(), &mut stream).unwrap();
    }
}

#[test]
fn it_acknowledges_as_it_goes_and_ends_when_the_rest_has_expired() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("pulsar://{}", listener.local_addr().unwrap());
    let mut replay = swarmlog();
    replay.args(["replay", "t", "--url", &url]);
    let broker = std::thread::spawn(move || serve_expiring_topic(&listener, &url));
    assert_eq!(run(&mut replay, b"").output(), "0\n4\n");
    assert_eq!(broker.join().unwrap(), [0, 4]);
}
