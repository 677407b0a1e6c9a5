//! Ids as text. OTLP's JSON has them in hex, but dumps made by protobuf's own rules in base64.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::DecodePaddingMode::Indifferent;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const TRACE_ID_BYTES: usize = 16;

pub fn put_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let digit = |digit: u8| char::from(digit).to_digit(16).map(|nibble| nibble as u8);
    let (pairs, []) = text.as_chunks() else { return None };
    pairs.iter().map(|[high, low]| Some(digit(*high)? << 4 | digit(*low)?)).collect()
}

pub fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(Indifferent);
    [STANDARD, URL_SAFE].iter().find_map(|set| GeneralPurpose::new(set, config).decode(text).ok())
}

/// Where both would do, the one that gives the usual length.
pub fn parse_id(text: &[u8], usual_bytes: usize) -> Option<Vec<u8>> {
    match from_hex(text) {
        Some(id) if id.len() == usual_bytes => Some(id),
        hex => match from_base64(text) {
            Some(id) if id.len() == usual_bytes => Some(id),
            base64 => hex.or(base64),
        },
    }
}

/// The key of the trace's messages.
pub fn parse_trace_id(text: &str) -> Option<String> {
    let text = text.trim();
    let digits = text.strip_prefix("0x").filter(|rest| rest.len() == 2 * TRACE_ID_BYTES);
    let (id, mut key) = (parse_id(digits.unwrap_or(text).as_bytes(), TRACE_ID_BYTES)?, Vec::new());
    put_hex(&id, &mut key);
    let is_meant = id.len() == TRACE_ID_BYTES || key.eq_ignore_ascii_case(text.as_bytes());
    String::from_utf8(key).ok().filter(|key| is_meant && !key.is_empty())
}
