//! Messages as they are sent, and as a pull returns them.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Buf, BufMut, Bytes};
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use flate2::{Compression, Crc};

use super::frame::{Malformed, take};
use crate::{Error, Message};

/// Even in Base64 it fits the 32,767 bytes of a message's properties.
pub const KEY_BYTES_MAX: usize = 16 << 10;
/// The Go client sends any body that compresses to 4 MiB.
pub const INFLATED_BYTES_MAX: usize = 64 << 20;
/// Stock clients compress from here on.
const COMPRESSED_BYTES_MIN: usize = 4 << 10;

/// With no codec named, it means zlib to every release.
pub const FLAG_COMPRESSED: u32 = 1;
const FLAG_BORN_HOST_V6: u32 = 1 << 4;
const FLAG_STORE_HOST_V6: u32 = 1 << 5;
const FLAG_PACKED_BATCH: u32 = 1 << 6;
const CODEC_MASK: u32 = 7 << 8;
const CODEC_LZ4: u32 = 1 << 8;
const CODEC_ZSTD: u32 = 2 << 8;
const CODEC_ZLIB: u32 = 3 << 8;

const MAGIC_SHORT_TOPIC: u32 = 0xdaa3_20a7;
const MAGIC_LONG_TOPIC: u32 = 0xdaa3_20ab;

const GO_KEY: &str = "SHARDING_KEY";
const JAVA_KEY: &str = "__SHARDINGKEY";
/// Properties are text with control characters as separators, so not every key can be one.
const BASE64_KEY: &str = "SWARMLOG_KEY";

pub fn properties(key: Option<&[u8]>) -> Result<String, Error> {
    let Some(key) = key else { return Ok(String::new()) };
    if key.len() > KEY_BYTES_MAX {
        let size = key.len();
        let cause = format!("a key of {size} bytes is over rmq's limit of {KEY_BYTES_MAX}");
        return Err(Error::rejected(cause));
    }
    Ok(match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => format!("{GO_KEY}\x01{text}\x02"),
        _ => format!("{BASE64_KEY}\x01{}\x02", BASE64_STANDARD.encode(key)),
    })
}

pub fn key_in(properties: &[u8]) -> Option<Bytes> {
    let value = |name: &str| {
        let mut pairs = properties.split(|&byte| byte == 2);
        pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(&[1]))
    };
    let decoded = value(BASE64_KEY).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let key = decoded.or_else(|| value(GO_KEY).or_else(|| value(JAVA_KEY)).map(Vec::from));
    key.filter(|key| !key.is_empty()).map(Bytes::from)
}

/// Only if the payload is large, and shrinks.
pub fn compress(payload: &[u8]) -> Option<Vec<u8>> {
    if payload.len() < COMPRESSED_BYTES_MIN {
        return None;
    }
    let mut body = Vec::new();
    ZlibEncoder::new(payload, Compression::fast()).read_to_end(&mut body).ok()?;
    (body.len() < payload.len()).then_some(body)
}

/// ```text
/// size: 4 | magic, CRC and flag, all zero: 12 | length: 4 | body | length: 2 | properties
/// ```
pub fn append_to_batch(batch: &mut Vec<u8>, body: &[u8], properties: &str) {
    batch.put_u32((22 + body.len() + properties.len()) as u32);
    batch.put_bytes(0, 12);
    batch.put_u32(body.len() as u32);
    batch.put_slice(body);
    batch.put_u16(properties.len() as u16);
    batch.put_slice(properties.as_bytes());
}

/// Takes the first message of a pull's body, and tells the queue's offset after it.
///
/// ```text
/// size: 4 | magic: 4 | CRC of the body: 4 | queue: 4 | flag: 4 | offset in the queue: 8
/// | offset in the log: 8 | system flags: 4 | time and host of birth | the same of storing
/// | retries: 4 | transaction: 8 | length: 4 | body | length: 1 or 2 | topic
/// | length: 2 | properties
/// ```
pub fn take_stored(pulled: &mut Bytes) -> Result<(Message, u64), Malformed> {
    let size = pulled.try_get_u32()? as usize;
    let stored = &mut take(pulled, size.saturating_sub(4))?;
    let topic_length_bytes = match stored.try_get_u32()? {
        MAGIC_SHORT_TOPIC => 1,
        MAGIC_LONG_TOPIC => 2,
        _ => return Err(Malformed("a message in an unknown format")),
    };
    let crc = stored.try_get_u32()?;
    let _queue_and_flag = take(stored, 8)?;
    let offset = u64::try_from(stored.try_get_i64()?);
    let offset = offset.map_err(|_| Malformed("a message with a negative offset"))?;
    let _offset_in_log = take(stored, 8)?;
    let flags = stored.try_get_u32()?;
    for is_v6 in [FLAG_BORN_HOST_V6, FLAG_STORE_HOST_V6] {
        let _time_and_host = take(stored, 8 + if flags & is_v6 == 0 { 8 } else { 20 })?;
    }
    let _retries_and_transaction = take(stored, 12)?;
    let mut field = |length_bytes| {
        let length = stored.try_get_uint(length_bytes)? as usize;
        take(stored, length)
    };
    let (body, _topic, properties) = (field(4)?, field(topic_length_bytes)?, field(2)?);

    let mut actual = Crc::new();
    actual.update(&body);
    if actual.sum() & 0x7fff_ffff != crc {
        return Err(Malformed("a message whose checksum is wrong"));
    }
    if flags & FLAG_PACKED_BATCH != 0 {
        return Err(Malformed("a packed batch, from a topic of the unsupported type BatchCQ"));
    }
    let payload = match flags & FLAG_COMPRESSED {
        // A copy, so that a small message does not pin a large buffer.
        0 => Bytes::copy_from_slice(&body),
        _ => inflate(&body, flags & CODEC_MASK)?.into(),
    };
    Ok((Message { key: key_in(&properties), payload }, offset + 1))
}

fn inflate(body: &[u8], codec: u32) -> Result<Vec<u8>, Malformed> {
    let damaged = |_| Malformed("a compressed body that is damaged");
    let decoder: Box<dyn Read> = match codec {
        0 | CODEC_ZLIB => Box::new(ZlibDecoder::new(body)),
        CODEC_LZ4 => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        CODEC_ZSTD => Box::new(zstd::Decoder::with_buffer(body).map_err(damaged)?),
        _ => return Err(Malformed("a body in an unknown compression")),
    };
    let mut payload = Vec::new();
    decoder.take(INFLATED_BYTES_MAX as u64 + 1).read_to_end(&mut payload).map_err(damaged)?;
    if payload.len() > INFLATED_BYTES_MAX {
        return Err(Malformed("a body that inflates to more than 64 MiB"));
    }
    Ok(payload)
}
