//! The limits of `docs/limits.md` that no other test reaches: the last that fits, and the next.

use std::io::{self, Read, Write};

use swarmlog_kafka::wire::{Api, Code, Reader};
use swarmlog_pulsar::proto::ServerError::{
    ConsumerAssignError, ConsumerBusy, InvalidTopicName, NotAllowedError, ProducerBusy,
};
use swarmlog_pulsar::proto::{self, AccessMode, Body, SubType};

use crate::broker::{Broker, answer, wait_for};
use crate::kafka_wire::KafkaWire;
use crate::operator::Operator;
use crate::tls;
use crate::tokens::LOGINS;
use crate::wire::{Wire, assert_refused, body, dial, producer, subscribe};

/// Sends the requests a few hundred at a time. None may be refused.
fn ask_all(wire: &mut Wire, ids: std::ops::Range<u64>, request: impl Fn(u64) -> Body) {
    for ids in Vec::from_iter(ids).chunks(500) {
        ids.iter().for_each(|id| wire.send(request(*id)));
        for _ in ids {
            let answer = wire.answer();
            assert!(matches!(answer, Body::Success(_) | Body::ProducerSuccess(_)), "{answer:?}");
        }
    }
}

#[track_caller]
fn assert_status((status, body): (u16, String), expected: u16, words: &str) {
    assert!(status == expected && body.contains(words), "{status} {body}");
}

#[test]
fn sizes_in_pulsars_commands() {
    let broker = Broker::start(&[]);
    let mut wire = Wire::connect(&broker);
    assert!(matches!(wire.ask(producer(&"t".repeat(512))), Body::ProducerSuccess(_)));
    assert_refused(wire.ask(producer(&"t".repeat(513))), InvalidTopicName, "512");

    let described = |bytes: usize| {
        let metadata = vec![proto::KeyValue { key: "k".into(), value: "v".repeat(bytes - 65) }];
        let (topic, producer_id) = ("t".into(), bytes as u64);
        Body::Producer(
            proto::Producer { topic, producer_id, metadata, ..Default::default() }.into(),
        )
    };
    assert!(matches!(wire.ask(described(4096)), Body::ProducerSuccess(_)));
    assert_refused(wire.ask(described(4097)), NotAllowedError, "over 4096 bytes");

    let sticky = |count| {
        let hash_ranges = (0..count).map(|start| proto::IntRange { start, end: start }).collect();
        let key_shared_meta =
            Some(proto::KeySharedMeta { key_shared_mode: 1, hash_ranges, ..Default::default() });
        Body::Subscribe(
            proto::Subscribe {
                sub_type: SubType::KeyShared as i32,
                key_shared_meta,
                ..*subscribe("t")
            }
            .into(),
        )
    };
    assert_refused(wire.ask(sticky(4097)), ConsumerAssignError, "4096");
    assert!(matches!(wire.ask(sticky(4096)), Body::Success(_)));

    let ack = |count| {
        Body::Ack(proto::Ack {
            message_id: vec![Default::default(); count],
            request_id: Some(0),
            ..Default::default()
        })
    };
    assert!(matches!(wire.ask(ack(100_000)), Body::AckResponse(_)));
    assert_refused(wire.ask(ack(100_001)), NotAllowedError, "may name 100000 ids");
    assert_refused(
        Wire::connect(&broker).ask(producer(&"t".repeat(2 << 20))),
        NotAllowedError,
        "limit of 2097152",
    );
}

#[test]
fn consumers_and_waiting_producers_of_a_topic() {
    let broker = Broker::start(&[]);
    let mut wire = Wire::connect(&broker);
    let shared = |consumer_id| {
        Body::Subscribe(
            proto::Subscribe { consumer_id, sub_type: SubType::Shared as i32, ..*subscribe("t") }
                .into(),
        )
    };
    ask_all(&mut wire, 0..10_000, shared);
    assert_refused(wire.ask(shared(10_000)), ConsumerBusy, "10000 consumers");

    let producer_access_mode = Some(AccessMode::WaitForExclusive as i32);
    let waiting = |producer_id| {
        Body::Producer(
            proto::Producer {
                topic: "t".into(),
                producer_id,
                producer_access_mode,
                ..Default::default()
            }
            .into(),
        )
    };
    ask_all(&mut wire, 0..1001, waiting);
    assert_refused(wire.ask(waiting(1001)), ProducerBusy, "1000 producers");
}

#[test]
fn producers_of_a_connection() {
    let broker = Broker::start(&[]);
    let mut wire = Wire::connect(&broker);
    let open = |producer_id| {
        Body::Producer(
            proto::Producer {
                topic: format!("t{}", producer_id % 1000),
                producer_id,
                ..Default::default()
            }
            .into(),
        )
    };
    ask_all(&mut wire, 0..250_000, open);
    assert_refused(wire.ask(open(250_000)), NotAllowedError, "250000 producers and consumers");
}

#[test]
fn counts_in_the_catalog() {
    let broker = Broker::start(&[]);
    let put = |path: &str, body: &str| broker.request("PUT", path, body);
    let partitioned = |name: &str, count: u32| {
        put(&format!("persistent/public/default/{name}/partitions"), &count.to_string())
    };
    assert_status(partitioned("t", 10_001), 406, "10000 partitions");
    (0..50).for_each(|index| assert_status(partitioned(&format!("t{index}"), 10_000), 204, ""));
    assert_status(partitioned("t", 1), 406, "500000 partitions");

    let admins = |count| {
        format!(
            r#"{{"adminRoles": {:?}}}"#,
            Vec::from_iter((0..count).map(|role: u32| role.to_string()))
        )
    };
    assert_status(put("tenants/acme", &admins(10_001)), 412, "10000 roles");
    assert_status(put("tenants/acme", &admins(10_000)), 204, "");

    let with_bundles = |name, count| {
        put(
            &format!("namespaces/public/{name}"),
            &format!(r#"{{"bundles": {{"numBundles": {count}}}}}"#),
        )
    };
    assert_status(with_bundles(1, 129), 412, "128 bundles");
    assert_status(with_bundles(1, 128), 204, "");
    (2..256).for_each(|name| assert_status(with_bundles(name, 1), 204, ""));
    assert_status(with_bundles(256, 1), 412, "the limit is 256");
}

#[test]
fn sizes_in_http_requests() {
    let broker = Broker::start(&[]);
    let padded = |bytes: usize| " ".repeat(bytes - 2) + "{}";
    assert_status(broker.request("PUT", "tenants/fits", &padded(1 << 20)), 204, "");
    assert_status(
        broker.request("PUT", "tenants/large", &padded((1 << 20) + 1)),
        413,
        "1048576 bytes",
    );
    assert_status(broker.request("PUT", "tenants/deep", &"[".repeat(100_000)), 400, "");
    for (bytes, status) in [(100 << 10, b"HTTP/1.1 200"), (300 << 10, b"HTTP/1.1 431")] {
        let (mut stream, mut answer) = (dial(&broker.http), [0; 12]);
        // The broker need not read it all.
        drop(stream.write_all(
            format!("GET /metrics HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(bytes)).as_bytes(),
        ));
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, status);
    }
}

#[test]
fn kafkas_groups() {
    let broker = Broker::start(&[]);
    broker.publish("t", b"one");
    let mut wire = KafkaWire::dial(&broker);
    let mut commit = |name, note| wire.commit(&"g".repeat(name), "t", 1, &"n".repeat(note));
    let codes = [Code::None, Code::InvalidGroupId, Code::OffsetMetadataTooLarge];
    assert_eq!([commit(512, 4096), commit(513, 0), commit(1, 4097)], codes.map(|code| code as i16));

    let mut join_with = |protocols: usize| {
        wire.send(Api::JoinGroup, 4, |it| {
            let it = it.put(("other", 10_000, 1)).put(("", "consumer"));
            it.each(0..protocols, |it, number| _ = it.put((&*number.to_string(), 0)))
        });
        Reader::plain(&wire.receive()).get::<(i32, i16)>().unwrap().1
    };
    let codes = [Code::MemberIdRequired, Code::InconsistentGroupProtocol];
    assert_eq!([32, 33].map(&mut join_with), codes.map(|code| code as i16));

    // This version promises an id, and so a place, without waiting for the others.
    let mut join = |session_millis: i32| {
        wire.send(Api::JoinGroup, 4, |it| {
            it.put(("g", session_millis, 1)).put(("", "consumer")).put((1, "range", 0))
        });
        Reader::plain(&wire.receive()).get::<(i32, i16)>().unwrap().1
    };
    assert_eq!([99, 1_800_001].map(&mut join), [Code::InvalidSessionTimeout as i16; 2]);
    (0..10_000).for_each(|_| assert_eq!(join(1_800_000), Code::MemberIdRequired as i16));
    assert_eq!(join(1_800_000), Code::GroupMaxSizeReached as i16);
}

#[test]
fn a_fetch_that_asks_for_everything_neither_gets_it_nor_waits_for_it() {
    let broker = Broker::start(&[]);
    let (mut wire, mut random) = (KafkaWire::dial(&broker), fastrand::Rng::with_seed(1));
    let value = String::from_iter((0..1 << 20).map(|_| random.alphanumeric()));
    broker.publish("t", b"one");
    (0..20).for_each(|_| assert_eq!(wire.produce("t", &value), 0));
    wire.send(Api::Fetch, 4, |it| {
        let it = it.put((-1, i32::MAX, i32::MAX)).put((i32::MAX, 0i8));
        it.put((1, "t")).put((1, 0)).put((1i64, i32::MAX))
    });
    let bytes = wire.receive().len();
    assert!((1 << 20..=16 << 20).contains(&bytes), "{bytes}");
}

#[test]
fn the_size_of_a_trace() {
    let (broker, id) = (Broker::start(&[]), "b47d761fe79be88aee41342cdd527268");
    let mut wire = Wire::producer(&broker, "traces");
    let keyed = proto::MessageMetadata { partition_key: Some(id.into()), ..Default::default() };
    let span = body(keyed, &vec![b' '; 4 << 20]);
    for sequence_id in 0..65 {
        wire.send_body(sequence_id, &span, 0);
        assert!(matches!(wire.answer(), Body::SendReceipt(_)));
    }
    let asked = broker.send_request("GET", &format!("api/v1/traces/public/default/{id}"), "");
    assert_status(answer(asked), 422, "over 256 MiB");
}

#[test]
fn at_the_limit_of_connections_only_silent_ones_give_way() {
    let broker = Broker::start(&["brokerMaxConnections=2"]);
    let (mut first, mut silent) = (Wire::producer(&broker, "t"), Wire::dial(&broker));
    let second = Wire::connect(&broker);
    assert_eq!(silent.receive(), None);
    assert_eq!(Wire::dial(&broker).receive(), None);
    broker.await_log("refused a connection: the limit is 2");
    assert!(matches!(first.publish(b"still here"), Body::SendReceipt(_)));
    drop(second);
    wait_for("a free place", || {
        let mut wire = Wire::dial(&broker);
        wire.send(Body::Connect(Default::default()));
        wire.stream.read_exact(&mut [0]).ok()
    });
}

#[test]
fn connections_that_never_ask_are_closed() {
    let broker = Broker::start(&["keepAliveIntervalSeconds=3600"]);
    let (silent, mut half_head, mut half_body) =
        (dial(&broker.pulsar), dial(&broker.http), dial(&broker.http));
    half_head.write_all(b"GET /metr").unwrap();
    half_body.write_all(b"PUT /admin/v2/tenants/a HTTP/1.1\r\nContent-Length: 9\r\n\r\n{").unwrap();
    let mut half_huge = dial(&broker.kafka);
    half_huge.write_all(&(9u32 << 20).to_be_bytes()).unwrap();

    let ((with_tls, _files), user) = (tls::start(&[]), Operator::new());
    user.ok("tokens create-secret-key -o key");
    let key = format!("tokenSecretKey={}", user.path("key"));
    let with_logins = Broker::start(&[&LOGINS[..], &[&key]].concat());
    let (no_handshake, no_login) = (dial(&with_tls.pulsar), dial(&with_logins.kafka));

    let heard =
        [silent, half_head, half_body, half_huge, no_handshake, no_login].map(|mut stream| {
            let mut heard = Vec::new();
            io::copy(&mut stream, &mut heard).unwrap();
            heard
        });
    assert!(heard[2].starts_with(b"HTTP/1.1 408"));
}
