//! Requests and responses of the remoting protocol.
//!
//! ```text
//! length of the rest: 4 | serialisation: 1 | length of the header: 3 | header | body
//! ```

use std::collections::BTreeMap;

use base64::Engine;
use bytes::{Buf, BufMut, Bytes, BytesMut, TryGetError};
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::{Error, Login};

/// The limit of RocketMQ's own decoder.
const FRAME_BYTES_MAX: usize = 16 << 20;
/// A send's response has an id for each message, and nothing else comes near that.
const HEADER_BYTES_MAX: usize = 1 << 20;

const JSON: u8 = 0;
const BINARY: u8 = 1;
const FLAG_RESPONSE: i32 = 1;
/// The position of 4.9.4 among RocketMQ's releases. From there on, routes come as valid JSON.
const VERSION: i32 = 401;

pub mod request {
    pub const PULL: i32 = 11;
    pub const QUERY_OFFSET: i32 = 14;
    pub const UPDATE_OFFSET: i32 = 15;
    pub const MIN_OFFSET: i32 = 31;
    pub const HEARTBEAT: i32 = 34;
    pub const UNREGISTER: i32 = 35;
    pub const LIST_MEMBERS: i32 = 38;
    pub const MEMBERS_CHANGED: i32 = 40;
    pub const LOCK: i32 = 41;
    pub const UNLOCK: i32 = 42;
    pub const ROUTE: i32 = 105;
    pub const SEND: i32 = 310;
    pub const SEND_BATCH: i32 = 320;
}

pub mod response {
    pub const SUCCESS: i32 = 0;
    pub const SYSTEM_ERROR: i32 = 1;
    pub const FLUSH_DISK_TIMEOUT: i32 = 10;
    pub const SLAVE_NOT_AVAILABLE: i32 = 11;
    pub const FLUSH_SLAVE_TIMEOUT: i32 = 12;
    pub const MESSAGE_ILLEGAL: i32 = 13;
    pub const NO_PERMISSION: i32 = 16;
    pub const TOPIC_NOT_EXIST: i32 = 17;
    pub const PULL_NOT_FOUND: i32 = 19;
    pub const PULL_RETRY_IMMEDIATELY: i32 = 20;
    pub const PULL_OFFSET_MOVED: i32 = 21;
    pub const QUERY_NOT_FOUND: i32 = 22;
}

/// What a server has sent in place of what the protocol says.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self("a field that is cut short")
    }
}

impl From<Malformed> for Error {
    fn from(Malformed(what): Malformed) -> Self {
        Self::unavailable(format!("a server has sent {what}, which is not RocketMQ's protocol"))
    }
}

pub fn take(from: &mut Bytes, length: usize) -> Result<Bytes, Malformed> {
    if length > from.len() {
        return Err(Malformed("a length that goes beyond its frame"));
    }
    Ok(from.split_to(length))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub code: i32,
    /// Pairs a response with its request.
    pub opaque: i32,
    pub is_response: bool,
    pub remark: String,
    /// Sorted, because the signature covers them in that order.
    pub fields: BTreeMap<String, String>,
    pub body: Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonHeader {
    code: i32,
    #[serde(skip_deserializing)]
    language: &'static str,
    #[serde(skip_deserializing)]
    version: i32,
    #[serde(default)]
    opaque: i32,
    #[serde(default)]
    flag: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<String>,
    ext_fields: Option<BTreeMap<String, Option<String>>>,
}

impl Command {
    pub fn new(code: i32) -> Self {
        Self { code, ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn with_body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn offset(&self, name: &str) -> Result<u64, Malformed> {
        let offset = self.fields.get(name).and_then(|text| text.parse::<i64>().ok());
        let offset = offset.and_then(|offset| u64::try_from(offset).ok());
        offset.ok_or(Malformed("a response without a valid offset"))
    }

    pub fn signed(self, login: &Login) -> Self {
        let command = self.with("AccessKey", &login.user);
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, login.secret.as_bytes());
        let mut mac = hmac::Context::with_key(&key);
        command.fields.values().for_each(|value| mac.update(value.as_bytes()));
        mac.update(&command.body);
        command.with("Signature", base64::prelude::BASE64_STANDARD.encode(mac.sign()))
    }

    pub fn encode(self, frame: &mut BytesMut) {
        let header = JsonHeader {
            code: self.code,
            // Older brokers do not know `RUST`.
            language: "OTHER",
            version: VERSION,
            opaque: self.opaque,
            flag: if self.is_response { FLAG_RESPONSE } else { 0 },
            remark: Some(self.remark).filter(|remark| !remark.is_empty()),
            ext_fields: Some(self.fields.into_iter().map(|(k, v)| (k, Some(v))).collect()),
        };
        let header = serde_json::to_vec(&header).expect("strings and numbers are JSON");
        frame.put_u32((4 + header.len() + self.body.len()) as u32);
        frame.put_u32(u32::from(JSON) << 24 | header.len() as u32);
        frame.put_slice(&header);
        frame.put_slice(&self.body);
    }

    /// Takes the first frame out of `input`, once all of it is there.
    pub fn decode(input: &mut BytesMut) -> Result<Option<Self>, Malformed> {
        let Some(prefix) = input.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*prefix) as usize;
        if length > FRAME_BYTES_MAX {
            return Err(Malformed("a frame of more than 16 MiB"));
        }
        if input.len() < 4 + length {
            return Ok(None);
        }
        input.advance(4);
        let mut frame = input.split_to(length).freeze();
        let serialisation = frame.try_get_u8()?;
        let header_bytes = frame.try_get_uint(3)? as usize;
        if header_bytes > HEADER_BYTES_MAX {
            return Err(Malformed("a header of more than 1 MiB"));
        }
        let header = take(&mut frame, header_bytes)?;
        let command = match serialisation {
            JSON => Self::from_json(&header)?,
            // A broker answers in kind, but its own requests follow its settings.
            BINARY => Self::from_binary(header)?,
            _ => return Err(Malformed("a header in an unknown serialisation")),
        };
        Ok(Some(command.with_body(frame)))
    }

    fn from_json(header: &[u8]) -> Result<Self, Malformed> {
        let header: JsonHeader =
            serde_json::from_slice(header).map_err(|_| Malformed("a header that is not valid"))?;
        let fields = header.ext_fields.into_iter().flatten();
        Ok(Self {
            code: header.code,
            opaque: header.opaque,
            is_response: header.flag & FLAG_RESPONSE != 0,
            remark: header.remark.unwrap_or_default(),
            fields: fields.filter_map(|(name, value)| Some((name, value?))).collect(),
            body: Bytes::new(),
        })
    }

    fn from_binary(mut header: Bytes) -> Result<Self, Malformed> {
        fn text(from: &mut Bytes, length_bytes: usize) -> Result<String, Malformed> {
            let length = from.try_get_uint(length_bytes)? as usize;
            Ok(String::from_utf8_lossy(&take(from, length)?).into_owned())
        }
        let mut command = Self::new(header.try_get_i16()?.into());
        let _language_and_version = take(&mut header, 3)?;
        command.opaque = header.try_get_i32()?;
        command.is_response = header.try_get_i32()? & FLAG_RESPONSE != 0;
        command.remark = text(&mut header, 4)?;
        let length = header.try_get_u32()? as usize;
        let mut fields = take(&mut header, length)?;
        while !fields.is_empty() {
            command.fields.insert(text(&mut fields, 2)?, text(&mut fields, 4)?);
        }
        Ok(command)
    }
}
