//! Valid payloads that several targets start from.

use bytes::Bytes;
use swarmlog_kafka::batch::{self, Codec};
use swarmlog_model::{Entry, Message, Offset, SESSION_PROPERTY, UnixMillis};
use swarmlog_pulsar::message::{self, Packed};
use swarmlog_pulsar::proto::{Compression, MessageMetadata, SingleMessageMetadata};

pub const TIME: UnixMillis = UnixMillis(1_800_000_000_000);

pub const AVRO: &str = r#"{"type":"record","name":"a.Call","aliases":["Old"],"fields":[
{"name":"id","type":"long"},{"name":"next","type":["null","Call"],"default":null},
{"name":"tags","type":{"type":"map","values":{"type":"array","items":"string"}},"default":{}},
{"name":"state","type":{"type":"enum","name":"State","symbols":["A","B"],"default":"A"}},
{"name":"sum","type":{"type":"fixed","name":"Sum","size":4,"logicalType":"decimal","precision":4}}]}"#;

pub const SPANS: &str = r#"{"resourceSpans":[{"resource":{"attributes":[
{"key":"service.name","value":{"stringValue":"planner"}}]},"scopeSpans":[{"scope":{"name":"s"},"spans":[
{"traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"0102030405060708","name":"run","kind":1,
"startTimeUnixNano":"1000","endTimeUnixNano":"9000","status":{"code":2,"message":"m"}},
{"traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"0102030405060709","parentSpanId":"0102030405060708",
"name":"chat","startTimeUnixNano":"2000","endTimeUnixNano":"3000","events":[{"name":"e","timeUnixNano":"2500"}],
"attributes":[{"key":"gen_ai.usage.input_tokens","value":{"intValue":"7"}},
{"key":"gen_ai.conversation.id","value":{"stringValue":"c"}},{"key":"list","value":{"arrayValue":{"values":[
{"doubleValue":1.5},{"bytesValue":"AQI="},{"kvlistValue":{"values":[{"key":"k","value":{"boolValue":true}}]}}]}}}]}]}]}]}"#;

pub const JSON_LINE: &str = r#"{"key":"k","value":"v","properties":{"session_id":"s"}}"#;

pub fn kafka_entry(codec: Codec) -> Entry {
    let message = |key| Message {
        key: Some(Bytes::from_static(key)),
        value: Some("a value".into()),
        headers: vec![(SESSION_PROPERTY.into(), Some("s".into()))],
        time: Some(TIME),
    };
    batch::pack(&[message(b"a"), message(b"b")], 2, codec)
}

/// As a producer sends it.
pub fn kafka_batch(codec: Codec) -> Vec<u8> {
    let Entry { body, checksum, .. } = kafka_entry(codec);
    [&batch::prefix(Offset(0), body.len(), checksum)[..], &body].concat()
}

/// A batch in each codec, a single message, and the two chunks of another.
pub fn pulsar_bodies() -> Vec<Bytes> {
    let message = |key: &'static str| message::Message {
        metadata: SingleMessageMetadata { partition_key: Some(key.into()), ..Default::default() },
        value: "a value".into(),
    };
    let codecs = (0..).map_while(|number| Compression::try_from(number).ok());
    let batches = codecs.flat_map(|codec| Packed::batch(vec![message("a"), message("b")], codec));
    let single = Packed::single(message("c"), &MessageMetadata::default());
    let chunks = [0, 1].map(|index| {
        let mut chunk = single.clone();
        let metadata = &mut chunk.metadata;
        (metadata.uuid, metadata.chunk_id) = (Some("u".into()), Some(index));
        (metadata.num_chunks_from_msg, metadata.total_chunk_msg_size) = (Some(2), Some(14));
        chunk
    });
    batches.chain([single]).chain(chunks).map(|packed| packed.to_body()).collect()
}
