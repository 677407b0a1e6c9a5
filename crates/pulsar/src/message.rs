//! The inside of an entry: packing messages into a body, and opening one.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BufMut, Bytes};
use prost::Message as _;
use swarmlog_model::{SESSION_PROPERTY, Term};

use crate::compression::{compress, decompress};
use crate::proto::{Compression, MessageMetadata, SingleMessageMetadata};

/// Decoded, metadata that is full of empty properties takes 24 times its size.
pub(crate) const METADATA_BYTES_MAX: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub metadata: SingleMessageMetadata,
    pub value: Bytes,
}

impl Message {
    /// As its producer gave it.
    pub fn key(&self) -> Option<Bytes> {
        let own = &self.metadata;
        let key = own.partition_key.clone().filter(|_| !own.null_partition_key())?;
        Some(match own.partition_key_b64_encoded() {
            true => BASE64_STANDARD.decode(&key).map_or(key, Bytes::from),
            false => key,
        })
    }

    pub fn terms(&self) -> impl Iterator<Item = Term> {
        let sessions = self.metadata.properties.iter().filter(|one| one.key == SESSION_PROPERTY);
        let sessions = sessions.map(|session| Term::Session(session.value.clone().into()));
        self.key().map(Term::Key).into_iter().chain(sessions)
    }

    /// The bytes that it takes in an uncompressed batch, about.
    pub fn size(&self) -> usize {
        8 + self.metadata.encoded_len() + self.value.len()
    }
}

/// Why a body cannot be opened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

pub(crate) fn unreadable(cause: impl ToString) -> Unreadable {
    Unreadable(cause.to_string())
}

/// Pulsar's hash of a key: 32-bit Murmur3 with seed 0.
pub fn hash_key(mut key: &[u8]) -> u32 {
    murmur3::murmur3_32(&mut key, 0).expect("reading a slice cannot fail")
}

/// The default of Pulsar's Java client, so that both send a key to the same partition.
pub fn java_string_hash(key: &[u8]) -> usize {
    let add = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = match key.is_ascii() {
        true => key.iter().map(|byte| u16::from(*byte)).fold(0, add),
        false => String::from_utf8_lossy(key).encode_utf16().fold(0, add),
    };
    (hash & 0x7fff_ffff) as usize
}

/// Takes a protobuf message that is preceded by its size off the front of `bytes`.
#[inline]
pub(crate) fn split_off_metadata<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let size = bytes.try_get_u32().map_err(|_| "it has no metadata")? as usize;
    bytes.split_off(..size).ok_or("its metadata is longer than it")
}

fn take_sized<M: prost::Message + Default>(bytes: &mut Bytes) -> Result<M, Unreadable> {
    let size = split_off_metadata(&mut &bytes[..]).map_err(unreadable)?.len();
    if size > METADATA_BYTES_MAX {
        return Err(unreadable(format!("its metadata is over {METADATA_BYTES_MAX} bytes")));
    }
    bytes.advance(size_of::<u32>());
    M::decode(bytes.split_to(size)).map_err(unreadable)
}

fn put_sized(out: &mut Vec<u8>, message: &impl prost::Message) {
    out.put_u32(message.encoded_len() as u32);
    message.encode_raw(out);
}

/// An entry whose payload is ready to be sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    pub metadata: MessageMetadata,
    pub payload: Bytes,
}

impl Packed {
    /// One message, unbatched and uncompressed. `shared` gives what a message does not say itself.
    pub fn single(message: Message, shared: &MessageMetadata) -> Self {
        let own = message.metadata;
        let metadata = MessageMetadata {
            sequence_id: own.sequence_id.unwrap_or(shared.sequence_id),
            properties: own.properties,
            partition_key: own.partition_key,
            partition_key_b64_encoded: own.partition_key_b64_encoded,
            null_partition_key: own.null_partition_key,
            ordering_key: own.ordering_key,
            event_time: own.event_time,
            null_value: own.null_value,
            uncompressed_size: Some(message.value.len() as u32),
            producer_name: shared.producer_name.clone(),
            publish_time: shared.publish_time,
            replicated_from: shared.replicated_from.clone(),
            schema_version: shared.schema_version.clone(),
            ..MessageMetadata::default()
        };
        Self { metadata, payload: message.value }
    }

    pub fn batch(messages: Vec<Message>, codec: Compression) -> io::Result<Self> {
        let num_messages_in_batch = Some(messages.len() as i32);
        let mut plain = Vec::new();
        for Message { mut metadata, value } in messages {
            metadata.payload_size = value.len() as i32;
            put_sized(&mut plain, &metadata);
            plain.put_slice(&value);
        }
        let metadata = MessageMetadata {
            num_messages_in_batch,
            compression: (codec != Compression::None).then_some(codec as i32),
            uncompressed_size: Some(plain.len() as u32),
            ..MessageMetadata::default()
        };
        Ok(Self { metadata, payload: compress(codec, plain.into())? })
    }

    pub fn from_body(mut body: Bytes) -> Result<Self, Unreadable> {
        Ok(Self { metadata: take_sized(&mut body)?, payload: body })
    }

    /// Takes all the chunks of a message, in order.
    pub fn join(
        chunks: impl IntoIterator<Item = Result<Self, Unreadable>>,
    ) -> Result<Self, Unreadable> {
        let (mut first, mut payload) = (None, Vec::new());
        for chunk in chunks {
            let chunk = chunk?;
            payload.put_slice(&chunk.payload);
            first.get_or_insert(chunk.metadata);
        }
        let first = first.ok_or_else(|| unreadable("it has no chunks"))?;
        Ok(Self {
            metadata: MessageMetadata {
                uuid: None,
                num_chunks_from_msg: None,
                total_chunk_msg_size: None,
                chunk_id: None,
                ..first
            },
            payload: payload.into(),
        })
    }

    /// The part of the body that precedes the payload, with room for `extra` more bytes.
    pub fn head(metadata: &MessageMetadata, extra: usize) -> Vec<u8> {
        let mut head = Vec::with_capacity(4 + metadata.encoded_len() + extra);
        put_sized(&mut head, metadata);
        head
    }

    pub fn to_body(&self) -> Bytes {
        let mut body = Self::head(&self.metadata, self.payload.len());
        body.put_slice(&self.payload);
        body.into()
    }

    pub fn count(&self) -> u32 {
        self.metadata.num_messages_in_batch.map_or(1, |count| count.max(0).unsigned_abs())
    }

    pub fn codec(&self) -> Result<Compression, Unreadable> {
        Compression::try_from(self.metadata.compression.unwrap_or(0)).map_err(unreadable)
    }

    /// Decompresses the payload, and returns its messages one by one.
    pub fn open(&self) -> Result<impl Iterator<Item = Result<Message, Unreadable>>, Unreadable> {
        let outer = &self.metadata;
        if !outer.encryption_keys.is_empty() {
            return Err(unreadable("it is encrypted"));
        }
        if outer.num_chunks_from_msg.is_some_and(|chunks| chunks > 1) {
            return Err(unreadable("it is a chunk of a larger message"));
        }
        let size = outer.uncompressed_size.unwrap_or(0) as usize;
        let mut plain =
            decompress(self.codec()?, self.payload.clone(), size).map_err(unreadable)?;
        Ok((0..self.count()).map(move |_| {
            if outer.num_messages_in_batch.is_none() {
                return Ok(Message { metadata: own_metadata(outer), value: plain.clone() });
            }
            let metadata: SingleMessageMetadata = take_sized(&mut plain)?;
            match usize::try_from(metadata.payload_size) {
                Ok(size) if size <= plain.len() => {
                    Ok(Message { metadata, value: plain.split_to(size) })
                }
                _ => Err(unreadable("a message in it is longer than it")),
            }
        }))
    }
}

fn own_metadata(outer: &MessageMetadata) -> SingleMessageMetadata {
    SingleMessageMetadata {
        properties: outer.properties.clone(),
        partition_key: outer.partition_key.clone(),
        partition_key_b64_encoded: outer.partition_key_b64_encoded,
        null_partition_key: outer.null_partition_key,
        ordering_key: outer.ordering_key.clone(),
        event_time: outer.event_time,
        null_value: outer.null_value,
        sequence_id: Some(outer.sequence_id),
        payload_size: 0,
    }
}

/// Messages without a key stay in their producer's order.
pub(crate) fn dispatch_hash(
    ordering_key: Option<&[u8]>,
    (key, is_encoded): (Option<&[u8]>, bool),
    producer: &[u8],
) -> u32 {
    let decoded = key.filter(|_| is_encoded).and_then(|key| BASE64_STANDARD.decode(key).ok());
    hash_key(ordering_key.or(decoded.as_deref()).or(key).unwrap_or(producer))
}
