//! Packs messages into one batch for each partition, with no allocation for each message.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{BufMut, Bytes};
use prost::encoding::{encode_varint, encoded_len_varint};

use crate::message::{METADATA_BYTES_MAX, Packed, java_string_hash};
use crate::proto::{Compression, MessageMetadata};

/// In base64 it leaves room in a message's metadata.
pub const KEY_BYTES_MAX: usize = METADATA_BYTES_MAX / 2;

// The tags of SingleMessageMetadata's fields.
const PARTITION_KEY: u8 = 2 << 3 | 2;
const PAYLOAD_SIZE: u8 = 3 << 3;
const PARTITION_KEY_B64_ENCODED: u8 = 6 << 3;

#[derive(Clone, Default)]
struct Part {
    plain: Vec<u8>,
    count: i32,
}

pub struct Batcher {
    parts: Vec<Part>,
    compresses: bool,
    /// The partition for messages without a key. It moves on with each [`Self::take`].
    turn: usize,
    encoded_key: String,
}

impl Batcher {
    pub fn new(partitions: usize, compresses: bool) -> Self {
        let parts = vec![Part::default(); partitions.max(1)];
        Self { parts, compresses, turn: 0, encoded_key: String::new() }
    }

    /// Keys are text, so one that is not goes in base64, as it does from the Java client.
    pub fn push(&mut self, key: Option<&[u8]>, payload: &[u8]) {
        let binary_key = key.filter(|key| !key.is_ascii() && str::from_utf8(key).is_err());
        if let Some(binary) = binary_key {
            self.encoded_key.clear();
            BASE64_STANDARD.encode_string(binary, &mut self.encoded_key);
        }
        let key = binary_key.map(|_| self.encoded_key.as_bytes()).or(key);
        let index = match self.parts.len() {
            1 => 0,
            partitions => key.map_or(self.turn, java_string_hash) % partitions,
        };
        let Part { plain, count } = &mut self.parts[index];
        let field_size = |length: usize| 1 + encoded_len_varint(length as u64);
        let key_size = key.map_or(0, |key| field_size(key.len()) + key.len());
        let flag_size = if binary_key.is_some() { 2 } else { 0 };
        plain.put_u32((key_size + field_size(payload.len()) + flag_size) as u32);
        if let Some(key) = key {
            plain.push(PARTITION_KEY);
            encode_varint(key.len() as u64, plain);
            plain.extend_from_slice(key);
        }
        plain.push(PAYLOAD_SIZE);
        encode_varint(payload.len() as u64, plain);
        plain.extend_from_slice(&[PARTITION_KEY_B64_ENCODED, 1][..flag_size]);
        plain.extend_from_slice(payload);
        *count += 1;
    }

    /// Each batch that is not empty, with its partition.
    pub fn take(&mut self) -> Vec<(usize, Packed)> {
        self.turn = (self.turn + 1) % self.parts.len();
        let filled = self.parts.iter_mut().enumerate().filter(|(_, part)| part.count > 0);
        filled.map(|(partition, part)| (partition, part.take(self.compresses))).collect()
    }
}

impl Part {
    fn take(&mut self, compresses: bool) -> Packed {
        let size = self.plain.len();
        let compressed = compresses.then(|| lz4_flex::block::compress(&self.plain));
        let compressed = compressed.filter(|compressed| compressed.len() < size);
        let metadata = MessageMetadata {
            num_messages_in_batch: Some(std::mem::take(&mut self.count)),
            compression: compressed.is_some().then_some(Compression::Lz4 as i32),
            uncompressed_size: Some(size as u32),
            ..MessageMetadata::default()
        };
        let payload = compressed.map_or_else(|| Bytes::copy_from_slice(&self.plain), Bytes::from);
        self.plain.clear();
        // A rare large batch must not keep its memory, in each of many partitions.
        self.plain.shrink_to(2 * size);
        Packed { metadata, payload }
    }
}

#[test]
fn each_message_comes_out_as_it_went_in_and_a_key_keeps_to_its_partition() {
    let keys: [Option<&[u8]>; 5] =
        [None, Some(b"a"), Some("schl\u{fc}ssel".as_bytes()), Some(&[0xff, 0]), Some(&[b'k'; 300])];
    let mut random = fastrand::Rng::with_seed(1);
    for compresses in [false, true] {
        let mut batcher = Batcher::new(3, compresses);
        let sent = Vec::from_iter((0..200).map(|index| {
            (keys[index % keys.len()], Bytes::from(vec![index as u8; random.usize(..400)]))
        }));
        sent.iter().for_each(|(key, payload)| batcher.push(*key, payload));
        let batches = batcher.take();
        for key in keys {
            let of_key = |(_, batch): &(usize, Packed)| {
                let own = batch.open().unwrap().map(Result::unwrap);
                let own = own.filter(|message| message.key().as_deref() == key);
                Some(Vec::from_iter(own.map(|message| message.value))).filter(|own| !own.is_empty())
            };
            let wanted = sent.iter().filter(|(own, _)| *own == key).map(|(_, it)| it.clone());
            assert_eq!(Vec::from_iter(batches.iter().filter_map(of_key)), [Vec::from_iter(wanted)]);
        }
        assert!(batcher.take().is_empty());
    }
}
