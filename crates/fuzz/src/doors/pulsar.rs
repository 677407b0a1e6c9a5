//! Each piece is a frame without its size.

use bytes::{Buf, Bytes};
use swarmlog_model::encoding::checksum;
use swarmlog_model::{BundleId, TopicId};
use swarmlog_pulsar::proto::{self, Body, MessageIdData};
use swarmlog_pulsar::wire::Outbox;
use swarmlog_schema::Kind;
use swarmlog_server::Door;

use crate::{Target, samples};

pub const TARGET: Target = Target {
    name: "pulsar",
    seeds,
    run: |input| super::talk(Door::Pulsar, input, super::with_sizes),
};

fn piece(fill: impl FnOnce(&mut Outbox)) -> Bytes {
    let mut outbox = Outbox::default();
    fill(&mut outbox);
    outbox.copy_to_bytes(outbox.remaining()).split_off(4)
}

fn command(body: Body) -> Bytes {
    piece(|outbox| outbox.push(body))
}

fn send(body: &Bytes) -> Bytes {
    piece(|outbox| outbox.push_entry(Body::Send(Default::default()), checksum(body), &[body]))
}

fn seeds() -> Vec<Vec<u8>> {
    let connect = proto::Connect { protocol_version: Some(21), ..Default::default() };
    let producer =
        proto::Producer { topic: "t".into(), producer_access_mode: Some(0), ..Default::default() };
    let (connect, producer) =
        (command(Body::Connect(connect.into())), command(Body::Producer(producer.into())));
    let flow = command(Body::Flow(proto::Flow { consumer_id: 0, message_permits: 100 }));
    let (bodies, ping) = (samples::pulsar_bodies(), command(Body::Ping(Default::default())));
    let seed = |(index, request): (usize, Body)| {
        let subscribe = proto::Subscribe {
            topic: "t".into(),
            subscription: format!("s{index}"),
            sub_type: index as i32 % 4,
            initial_position: Some(1),
            durable: Some(true),
            ..Default::default()
        };
        let (subscribe, send) =
            (command(Body::Subscribe(subscribe.into())), send(&bodies[index % bodies.len()]));
        super::join(&[&connect, &producer, &subscribe, &flow, &send, &command(request), &ping])
    };
    requests().into_iter().enumerate().map(seed).collect()
}

fn requests() -> Vec<Body> {
    let ledger_id = TopicId::new(BundleId(1), 1).0 as i64;
    let id =
        MessageIdData { ledger_id, batch_index: Some(0), ack_set: vec![1], ..Default::default() };
    let ack = |ack_type| proto::Ack {
        ack_type,
        message_id: vec![id.clone()],
        request_id: Some(1),
        ..Default::default()
    };
    let schema = proto::Schema {
        kind: Kind::Avro as i32,
        schema_data: samples::AVRO.into(),
        ..Default::default()
    };
    let hash_ranges = vec![proto::IntRange { start: 0, end: 9 }];
    let sticky = proto::Subscribe {
        topic: "non-persistent://public/default/t".into(),
        subscription: "sticky".into(),
        consumer_id: 1,
        sub_type: 3,
        start_message_id: Some(id.clone()),
        key_shared_meta: Some(proto::KeySharedMeta {
            key_shared_mode: 1,
            hash_ranges,
            ..Default::default()
        }),
        ..Default::default()
    };
    let (namespace, topics_pattern) =
        ("public/default".into(), Some("persistent://public/default/t.*".into()));
    vec![
        Body::Ack(ack(0)),
        Body::Ack(ack(0)),
        Body::Ack(ack(1)),
        Body::Redeliver(proto::Redeliver { message_ids: vec![id.clone()], ..Default::default() }),
        Body::Seek(proto::Seek { message_id: Some(id.clone()), ..Default::default() }),
        Body::Seek(proto::Seek { message_publish_time: Some(1), ..Default::default() }),
        Body::GetLastMessageId(Default::default()),
        Body::Unsubscribe(proto::Unsubscribe { force: Some(true), ..Default::default() }),
        Body::CloseProducer(Default::default()),
        Body::CloseConsumer(Default::default()),
        Body::Subscribe(sticky.into()),
        Body::Lookup(proto::Lookup { topic: "t-partition-0".into(), ..Default::default() }),
        Body::PartitionedMetadata(proto::PartitionedMetadata {
            topic: "t".into(),
            ..Default::default()
        }),
        Body::GetTopicsOfNamespace(proto::GetTopics {
            namespace,
            topics_pattern,
            mode: Some(2),
            request_id: 1,
        }),
        Body::GetOrCreateSchema(
            proto::GetOrCreateSchema { topic: "t".into(), schema, request_id: 1 }.into(),
        ),
        Body::GetSchema(proto::GetSchema { topic: "t".into(), ..Default::default() }),
    ]
}
