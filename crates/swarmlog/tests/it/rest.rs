//! The health route, lasting connections, and partitioned and auto-created topics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use swarmlog_pulsar::proto::{self, Body, ServerError};

use crate::broker::Broker;
use crate::wire::{Wire, assert_refused, producer};

fn partitions(topic: &str) -> String {
    format!("persistent/public/default/{topic}/partitions")
}

#[test]
fn a_partitioned_topic_is_created_once_and_survives_a_crash() {
    let broker = Broker::start(&[]);
    assert_eq!(broker.request("GET", "brokers/health", ""), (200, "ok".into()));
    broker.run("produce plain", "x").output();
    for (path, body, status) in [
        (partitions("t"), "3", 204),
        (partitions("u%20v"), r#"{"partitions": 2, "properties": null}"#, 204),
        (partitions("t"), "4", 409),
        (partitions("plain"), "2", 409),
        (partitions("new"), "0", 406),
        (partitions("new"), "99999999999", 406),
        (partitions("new"), "three", 400),
        (partitions("a%2Fb"), "2", 412),
        (partitions("t-partition-0"), "2", 412),
        ("persistent/public/other/t/partitions".into(), "2", 404),
        ("resourcegroups/acme".into(), "{}", 404),
    ] {
        let (found, answer) = broker.request("PUT", &path, body);
        assert_eq!(found, status, "{path} {body}");
        assert_eq!(answer.starts_with(r#"{"reason":"#), status != 204, "{answer}");
    }

    let broker = Broker::start_in(broker.kill(), &[]);
    for (topic, count) in [("t", 3), ("u%20v", 2), ("plain", 0)] {
        let expected = (200, format!(r#"{{"partitions":{count}}}"#));
        assert_eq!(broker.request("GET", &partitions(topic), ""), expected);
    }
    assert_eq!(broker.request("GET", &partitions("new"), "").0, 404);
    let mut wire = Wire::connect(&broker);
    assert_refused(wire.ask(producer("t")), ServerError::NotAllowedError, "is partitioned");
    assert_refused(wire.ask(producer("t-partition-3")), ServerError::TopicNotFound, "partition 3");
}

#[test]
fn topics_can_be_auto_created_with_partitions() {
    let broker =
        Broker::start(&["allowAutoTopicCreationType=partitioned", "defaultNumPartitions=5"]);
    let (topic, metadata_auto_creation_enabled) = ("t".into(), Some(false));
    let ask = proto::PartitionedMetadata { topic, request_id: 0, metadata_auto_creation_enabled };
    let answer = Wire::connect(&broker).ask(Body::PartitionedMetadata(ask));
    let Body::PartitionedMetadataResponse(answer) = answer else { panic!("{answer:?}") };
    assert_eq!(answer.error, Some(ServerError::TopicNotFound as i32));
    broker.run("produce t", "x").output();
    assert_eq!(broker.request("GET", &partitions("t"), "").1, r#"{"partitions":5}"#);
}

#[test]
fn without_auto_creation_only_created_topics_are_served() {
    let broker = Broker::start(&["allowAutoTopicCreation=false"]);
    broker.run("produce t", "x").failed_with("does not exist");
    assert_refused(
        Wire::connect(&broker).ask(producer("t")),
        ServerError::TopicNotFound,
        "does not exist",
    );
    broker.request("PUT", &partitions("t"), "2");
    broker.run("produce t", "x").output();
    assert_eq!(broker.run("consume t -n 1", "").output(), "x\n");
}

#[test]
fn a_connection_outlives_a_request_that_is_answered_before_its_body_has_come() {
    let broker = Broker::start(&[]);
    for (request, status) in [
        ("DELETE /admin/v2/unknown HTTP/1.1", "404"),
        ("GET /admin/v2/tenants HTTP/1.1", "200"),
        ("PUT /admin/v2/tenants/acme HTTP/1.1\r\nOrigin: http://elsewhere", "403"),
    ] {
        let mut stream = TcpStream::connect(&broker.http).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        write!(stream, "{request}\r\nHost: here\r\nContent-Length: 2\r\n\r\n").unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(start, format!("HTTP/1.1 {status}").as_bytes(), "{request}");

        let next = "GET /admin/v2/brokers/health HTTP/1.1\r\nConnection: close\r\n\r\n";
        stream.write_all(format!("{{}}{next}").as_bytes()).unwrap();
        let mut rest = String::new();
        _ = stream.read_to_string(&mut rest);
        assert!(rest.ends_with("\r\n\r\nok"), "{request}: {rest}");
    }
}
