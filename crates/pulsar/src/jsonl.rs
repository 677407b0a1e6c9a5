//! One message as one line of JSON. What the commands and HTTP give out, they also take in.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::message::{Message, Packed};
use crate::proto::{KeyValue, MessageIdData, SingleMessageMetadata};

#[derive(Deserialize)]
#[serde(expecting = "an object with a \"value\"")]
struct Input<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow)]
    properties: Option<BTreeMap<String, &'a RawValue>>,
    event_time: Option<u64>,
}

fn even_if_null<'a, D: Deserializer<'a>>(input: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(input).map(Some)
}

/// A string's content, or any other JSON as it was written.
fn text_of(json: &RawValue) -> anyhow::Result<String> {
    Ok(if json.get().starts_with('"') {
        serde_json::from_str(json.get())?
    } else {
        json.get().into()
    })
}

pub fn parse(line: &[u8]) -> anyhow::Result<Message> {
    if !line.trim_ascii_start().starts_with(b"{") {
        bail!("expected one JSON object, such as {{\"key\": \"k\", \"value\": \"v\"}}");
    }
    let input: Input = serde_json::from_slice(line).map_err(|error| {
        // The caller names the line, and this one would always be line 1.
        anyhow::anyhow!("{}", error.to_string().replace(" at line 1 column", " at column"))
    })?;
    let value = match (input.value, input.value_base64) {
        (Some(json), None) if json.get() == "null" => None,
        (Some(json), None) => Some(Bytes::from(text_of(json)?)),
        (None, Some(encoded)) => {
            Some(BASE64_STANDARD.decode(encoded).context("value_base64")?.into())
        }
        _ => bail!("expected either \"value\" or \"value_base64\""),
    };
    let is_key_binary = input.key_base64.is_some();
    let key = match (input.key, input.key_base64) {
        (key, None) => key.map(text_of).transpose()?,
        (None, Some(encoded)) => {
            BASE64_STANDARD.decode(&encoded).map(|_| Some(encoded)).context("key_base64")?
        }
        _ => bail!("expected either \"key\" or \"key_base64\""),
    };
    let properties = input.properties.into_iter().flatten();
    let properties = properties.map(|(key, json)| Ok(KeyValue { key, value: text_of(json)? }));
    let metadata = SingleMessageMetadata {
        partition_key: key.map(Bytes::from),
        partition_key_b64_encoded: is_key_binary.then_some(true),
        properties: properties.collect::<anyhow::Result<_>>()?,
        event_time: input.event_time,
        null_value: value.is_none().then_some(true),
        ..SingleMessageMetadata::default()
    };
    Ok(Message { metadata, value: value.unwrap_or_default() })
}

/// What the broker adds to a message.
#[derive(Default, Serialize, Deserialize)]
pub struct Stamp {
    pub id: String,
    pub offset: i64,
    pub publish_time: u64,
}

impl Stamp {
    /// For the message at `index` in an entry.
    pub fn of(id: &MessageIdData, entry: &Packed, index: usize) -> Self {
        let partition = id.partition.unwrap_or(-1);
        Self {
            id: format!("{}:{}:{partition}:{index}", id.ledger_id, id.entry_id),
            offset: id.entry_id.saturating_add(index as i64),
            publish_time: entry.metadata.publish_time,
        }
    }

    /// Takes an id apart into its entry's and the index.
    pub fn parse_id(id: &str) -> Option<(MessageIdData, usize)> {
        let [ledger, entry, partition, index] =
            Vec::from_iter(id.splitn(4, ':')).try_into().ok()?;
        let (ledger_id, entry_id) = (ledger.parse().ok()?, entry.parse().ok()?);
        let partition = Some(partition.parse().ok()?).filter(|partition| *partition >= 0);
        let id = MessageIdData { ledger_id, entry_id, partition, ..MessageIdData::default() };
        Some((id, index.parse().ok()?))
    }
}

#[derive(Default, Serialize)]
struct Output<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_time: Option<u64>,
    #[serde(flatten)]
    stamp: Stamp,
}

pub fn write(out: &mut impl Write, message: &Message, stamp: Stamp) -> std::io::Result<()> {
    let metadata = &message.metadata;
    let mut line = Output {
        properties: metadata.properties.iter().map(|one| (&*one.key, &*one.value)).collect(),
        event_time: metadata.event_time.filter(|time| *time != 0),
        stamp,
        ..Output::default()
    };
    match metadata.partition_key.as_deref().map(|key| str::from_utf8(key).map_err(|_| key)) {
        None => line.key = Some(None),
        Some(Ok(key)) if metadata.partition_key_b64_encoded() => line.key_base64 = Some(key.into()),
        Some(Ok(key)) => line.key = Some(Some(key)),
        Some(Err(key)) => line.key_base64 = Some(BASE64_STANDARD.encode(key)),
    }
    match str::from_utf8(&message.value) {
        _ if metadata.null_value() => line.value = Some(None),
        Ok(value) => line.value = Some(Some(value)),
        Err(_) => line.value_base64 = Some(BASE64_STANDARD.encode(&message.value)),
    }
    serde_json::to_writer(out, &line).map_err(Into::into)
}
