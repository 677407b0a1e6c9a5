//! Between entries and messages in no protocol's terms.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::Message as _;
use swarmlog_model::encoding::checksum;
use swarmlog_model::{Entry, Format, Layout, Message, UnixMillis};

use crate::cutter::open_within_limit;
use crate::message::{self, METADATA_BYTES_MAX, Packed, Unreadable, dispatch_hash};
use crate::proto::{Compression, KeyValue, MessageMetadata, SingleMessageMetadata};

const PRODUCER_NAME: Bytes = Bytes::from_static(b"converted");
/// Properties are text, so a header that is not gets this after its name.
const BINARY_SUFFIX: &str = ".base64";
/// What packing, and cutting by key, add to a message's metadata.
const ADDED_BYTES_MAX: usize = 256;

pub fn unpack(entry: &Entry) -> Result<Vec<Message>, Unreadable> {
    let messages = open_within_limit(&Packed::from_body(entry.body.clone())?)?;
    Ok(messages.into_iter().map(|message| neutral(message, entry.publish_time)).collect())
}

/// See [`Converter::join`](swarmlog_model::Converter).
pub fn join(chunks: &[Entry]) -> Option<Entry> {
    chunks.last().filter(|chunk| !is_encrypted(chunk))?;
    let whole =
        Packed::join(chunks.iter().map(|chunk| Packed::from_body(chunk.body.clone()))).ok()?;
    Some(entry(&whole, Layout::Single, 1, chunks.last()?))
}

pub fn is_encrypted(entry: &Entry) -> bool {
    Packed::from_body(entry.body.clone()).is_ok_and(|one| !one.metadata.encryption_keys.is_empty())
}

fn neutral(message: message::Message, published: UnixMillis) -> Message {
    let (key, message::Message { metadata, value }) = (message.key(), message);
    Message {
        value: (!metadata.null_value()).then_some(value),
        time: Some(metadata.event_time.filter(|time| *time > 0).map_or(published, UnixMillis)),
        key,
        headers: metadata
            .properties
            .into_iter()
            .map(|one| (one.key.into(), Some(one.value.into())))
            .collect(),
    }
}

/// Makes a batch that stands for `original`, or for a part of it. `sequence` is its first offset.
/// It is compressed if the original was, or if it must be to fit. `None` if it cannot fit.
pub fn pack(
    messages: &[Message],
    original: &Entry,
    sequence: u64,
    bytes_max: usize,
) -> Option<Entry> {
    let messages: Vec<_> = messages.iter().map(native).collect();
    if messages.iter().any(|one| one.metadata.encoded_len() + ADDED_BYTES_MAX > METADATA_BYTES_MAX)
    {
        return None;
    }
    let first_choice = if original.is_compressed { Compression::Lz4 } else { Compression::None };
    [first_choice, Compression::Zstd].into_iter().find_map(|codec| {
        let mut packed = Packed::batch(messages.clone(), codec).ok()?;
        packed.metadata =
            MessageMetadata { sequence_id: sequence, ..shared(original, packed.metadata) };
        Some(entry(&packed, Layout::Batch, packed.count(), original))
            .filter(|entry| entry.body.len() <= bytes_max)
    })
}

/// Makes one unbatched message that has `count` offsets.
pub fn pack_alone(message: &Message, original: &Entry, count: u32) -> Entry {
    let packed = Packed::single(native(message), &shared(original, MessageMetadata::default()));
    entry(&packed, Layout::Single, count, original)
}

fn shared(original: &Entry, own: MessageMetadata) -> MessageMetadata {
    MessageMetadata { producer_name: PRODUCER_NAME, publish_time: original.publish_time.0, ..own }
}

fn entry(packed: &Packed, layout: Layout, count: u32, original: &Entry) -> Entry {
    let (metadata, body) = (&packed.metadata, packed.to_body());
    Entry {
        format: Format::Pulsar,
        layout,
        is_compressed: metadata.compression.is_some(),
        count,
        key_hash: dispatch_hash(
            None,
            (metadata.partition_key.as_deref(), metadata.partition_key_b64_encoded()),
            &metadata.producer_name,
        ),
        publish_time: original.publish_time,
        due: original.due,
        chunk: None,
        checksum: checksum(&body),
        body,
    }
}

fn native(message: &Message) -> message::Message {
    let binary_key = message.key.as_ref().filter(|key| str::from_utf8(key).is_err());
    let encoded_key = binary_key.map(|key| BASE64_STANDARD.encode(key).into());
    let metadata = SingleMessageMetadata {
        properties: message
            .headers
            .iter()
            .map(|(name, value)| property(name, value.as_deref()))
            .collect(),
        partition_key: encoded_key.or_else(|| message.key.clone()),
        partition_key_b64_encoded: binary_key.map(|_| true),
        event_time: message.time.map(|time| time.0),
        null_value: message.value.is_none().then_some(true),
        ..SingleMessageMetadata::default()
    };
    message::Message { metadata, value: message.value.clone().unwrap_or_default() }
}

fn property(name: &[u8], value: Option<&[u8]>) -> KeyValue {
    let (name, value) = (String::from_utf8_lossy(name), value.unwrap_or_default());
    match str::from_utf8(value) {
        Ok(text) => KeyValue { key: name.into(), value: text.into() },
        Err(_) => {
            KeyValue { key: format!("{name}{BINARY_SUFFIX}"), value: BASE64_STANDARD.encode(value) }
        }
    }
}
