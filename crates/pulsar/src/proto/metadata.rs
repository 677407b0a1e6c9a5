//! What describes a message.

use bytes::Bytes;

/// The ids are unsigned on the wire and signed in meaning; both encode alike.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MessageIdData {
    #[prost(int64, required, tag = 1)]
    pub ledger_id: i64,
    #[prost(int64, required, tag = 2)]
    pub entry_id: i64,
    #[prost(int32, optional, tag = 3)]
    pub partition: Option<i32>,
    #[prost(int32, optional, tag = 4)]
    pub batch_index: Option<i32>,
    #[prost(int64, repeated, packed = "false", tag = 5)]
    pub ack_set: Vec<i64>,
    #[prost(int32, optional, tag = 6)]
    pub batch_size: Option<i32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct KeyValue {
    #[prost(string, required, tag = 1)]
    pub key: String,
    #[prost(string, required, tag = 2)]
    pub value: String,
}

/// What precedes an entry's payload.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MessageMetadata {
    #[prost(bytes = "bytes", required, tag = 1)]
    pub producer_name: Bytes,
    #[prost(uint64, required, tag = 2)]
    pub sequence_id: u64,
    #[prost(uint64, required, tag = 3)]
    pub publish_time: u64,
    #[prost(message, repeated, tag = 4)]
    pub properties: Vec<KeyValue>,
    #[prost(bytes = "bytes", optional, tag = 5)]
    pub replicated_from: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 6)]
    pub partition_key: Option<Bytes>,
    #[prost(int32, optional, tag = 8)]
    pub compression: Option<i32>,
    #[prost(uint32, optional, tag = 9)]
    pub uncompressed_size: Option<u32>,
    #[prost(int32, optional, tag = 11)]
    pub num_messages_in_batch: Option<i32>,
    #[prost(uint64, optional, tag = 12)]
    pub event_time: Option<u64>,
    #[prost(bytes = "bytes", repeated, tag = 13)]
    pub encryption_keys: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 16)]
    pub schema_version: Option<Bytes>,
    #[prost(bool, optional, tag = 17)]
    pub partition_key_b64_encoded: Option<bool>,
    #[prost(bytes = "bytes", optional, tag = 18)]
    pub ordering_key: Option<Bytes>,
    #[prost(uint64, optional, tag = 24)]
    pub highest_sequence_id: Option<u64>,
    #[prost(bool, optional, tag = 25)]
    pub null_value: Option<bool>,
    #[prost(bytes = "bytes", optional, tag = 26)]
    pub uuid: Option<Bytes>,
    #[prost(int32, optional, tag = 27)]
    pub num_chunks_from_msg: Option<i32>,
    #[prost(int32, optional, tag = 28)]
    pub total_chunk_msg_size: Option<i32>,
    #[prost(int32, optional, tag = 29)]
    pub chunk_id: Option<i32>,
    #[prost(bool, optional, tag = 30)]
    pub null_partition_key: Option<bool>,
}

/// What precedes each message within a batch.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SingleMessageMetadata {
    #[prost(message, repeated, tag = 1)]
    pub properties: Vec<KeyValue>,
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub partition_key: Option<Bytes>,
    #[prost(int32, required, tag = 3)]
    pub payload_size: i32,
    #[prost(uint64, optional, tag = 5)]
    pub event_time: Option<u64>,
    #[prost(bool, optional, tag = 6)]
    pub partition_key_b64_encoded: Option<bool>,
    #[prost(bytes = "bytes", optional, tag = 7)]
    pub ordering_key: Option<Bytes>,
    #[prost(uint64, optional, tag = 8)]
    pub sequence_id: Option<u64>,
    #[prost(bool, optional, tag = 9)]
    pub null_value: Option<bool>,
    #[prost(bool, optional, tag = 10)]
    pub null_partition_key: Option<bool>,
}
