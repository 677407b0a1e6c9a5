//! The part of an entry's metadata that the write path needs, read in place.

use swarmlog_model::encoding::Malformed;
use swarmlog_model::protobuf::{Value, fields};

use crate::message::split_off_metadata;

/// Named as in [`MessageMetadata`](crate::proto::MessageMetadata).
#[derive(Default)]
pub(super) struct Header<'a> {
    pub producer_name: Option<&'a [u8]>,
    pub sequence_id: Option<u64>,
    pub publish_time: Option<u64>,
    pub partition_key: Option<&'a [u8]>,
    pub partition_key_b64_encoded: bool,
    pub ordering_key: Option<&'a [u8]>,
    pub compression: i32,
    pub num_messages_in_batch: Option<i32>,
    pub deliver_at_time: i64,
    pub is_transactional_or_marker: bool,
    pub uuid: &'a [u8],
    pub num_chunks_from_msg: i32,
    pub chunk_id: i32,
}

impl<'a> Header<'a> {
    pub fn of_body(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let metadata = split_off_metadata(&mut body).map_err(Malformed::invalid)?;
        let mut header = Self::default();
        for field in fields(metadata) {
            match field.map_err(|_| Malformed::invalid("its metadata is not protobuf"))? {
                (1, Value::Bytes(name)) => header.producer_name = Some(name),
                (2, Value::Varint(id)) => header.sequence_id = Some(id),
                (3, Value::Varint(time)) => header.publish_time = Some(time),
                (6, Value::Bytes(key)) => header.partition_key = Some(key),
                (8, Value::Varint(codec)) => header.compression = codec as i32,
                (11, Value::Varint(count)) => header.num_messages_in_batch = Some(count as i32),
                (17, Value::Varint(flag)) => header.partition_key_b64_encoded = flag != 0,
                (18, Value::Bytes(key)) => header.ordering_key = Some(key),
                (19, Value::Varint(time)) => header.deliver_at_time = time.cast_signed(),
                (20 | 23, Value::Varint(_)) => header.is_transactional_or_marker = true,
                (26, Value::Bytes(uuid)) => header.uuid = uuid,
                (27, Value::Varint(count)) => header.num_chunks_from_msg = count as i32,
                (29, Value::Varint(index)) => header.chunk_id = index as i32,
                (number @ (0..=3 | 6 | 8 | 11 | 17..=20 | 23 | 26 | 27 | 29), _) => {
                    let fault = format!("field {number} of its metadata has the wrong type");
                    return Err(Malformed::Invalid(fault));
                }
                _ => {}
            }
        }
        Ok(header)
    }
}

#[test]
fn metadata_that_a_consumer_could_not_decode_is_refused() {
    let fault = |body: &[u8]| Header::of_body(body).err().map(|fault| fault.to_string());
    assert_eq!(fault(&[0, 0, 0, 2, 2 << 3, 7]), None);
    for (body, expected) in [
        (&[0, 0, 0][..], "it has no metadata"),
        (&[0, 0, 0, 3, 2 << 3, 7], "its metadata is longer than it"),
        (&[0, 0, 0, 1, 2 << 3, 7], "its metadata is not protobuf"),
        (&[0, 0, 0, 2, 2 << 3 | 2, 0], "field 2 of its metadata has the wrong type"),
        (&[0, 0, 0, 2, 0, 0], "field 0 of its metadata has the wrong type"),
    ] {
        assert_eq!(fault(body).as_deref(), Some(expected));
    }
}
