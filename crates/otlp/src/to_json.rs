//! Protobuf to OTLP's JSON: ids in hex, enums as numbers, 64-bit numbers as strings, no defaults.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::protobuf::{Value, fields};

use crate::ids::put_hex;
use crate::schema::{FIELDS_MAX, Field, Kind, Message};

/// As in protobuf's libraries.
const DEPTH_MAX: usize = 100;
/// Escapes and names can make a span many times larger.
pub const SPAN_BYTES_MAX: usize = 64 << 20;

/// The occurrences of a field that holds bytes.
pub fn each(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message).filter_map(move |field| match field {
        Ok((own, Value::Bytes(bytes))) if own == number => Some(Ok(bytes)),
        Ok((own, _)) if own == number => {
            Some(Err(Malformed::invalid("a field has the wrong type")))
        }
        other => other.err().map(Err),
    })
}

pub fn last(message: &[u8], number: u32) -> Result<Option<&[u8]>, Malformed> {
    each(message, number).last().transpose()
}

/// It stops early, with what it has written incomplete, once `out` is over [`SPAN_BYTES_MAX`].
pub fn put_message(
    schema: &Message,
    bytes: &[u8],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    if depth > DEPTH_MAX {
        return Err(Malformed::invalid(format!("it is nested over {DEPTH_MAX} levels deep")));
    }
    let mut values = [None; FIELDS_MAX];
    for field in fields(bytes) {
        let (number, value) = field?;
        if let Some(index) = schema.fields.iter().position(|field| field.0 == number) {
            if schema.is_choice {
                values[..schema.fields.len()].fill(None);
            }
            values[index] = Some(value);
        }
    }
    let mut separator = b'{';
    for (&Field(number, name, kind), value) in schema.fields.iter().zip(&values) {
        let Some(value) = value.filter(|value| schema.is_choice || !is_default(kind, *value))
        else {
            continue;
        };
        out.extend_from_slice(&[std::mem::replace(&mut separator, b','), b'"']);
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b"\":");
        let item = match kind {
            Kind::Many(schema) => Kind::One(schema),
            Kind::Texts => Kind::Text,
            _ => {
                put_value(name, kind, value, depth, out)?;
                continue;
            }
        };
        let mut separator = b'[';
        for bytes in each(bytes, number) {
            if out.len() > SPAN_BYTES_MAX {
                return Ok(());
            }
            out.push(std::mem::replace(&mut separator, b','));
            put_value(name, item, Value::Bytes(bytes?), depth, out)?;
        }
        out.push(b']');
    }
    out.extend_from_slice(if separator == b'{' { b"{}" } else { b"}" });
    Ok(())
}

fn is_default(kind: Kind, value: Value) -> bool {
    !matches!(kind, Kind::One(_) | Kind::Many(_) | Kind::Texts)
        && matches!(
            value,
            Value::Varint(0) | Value::Fixed32(0) | Value::Fixed64(0) | Value::Bytes([])
        )
}

fn put_value(
    name: &str,
    kind: Kind,
    value: Value,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    match (kind, value) {
        (Kind::One(schema), Value::Bytes(bytes)) => put_message(schema, bytes, depth + 1, out)?,
        (Kind::Text, Value::Bytes(bytes)) => put_text(bytes, out),
        (Kind::Id(_), Value::Bytes(bytes)) => quoted(out, |out| put_hex(bytes, out)),
        (Kind::Bytes, Value::Bytes(bytes)) => put(&BASE64_STANDARD.encode(bytes), out),
        (Kind::Bool, Value::Varint(number)) => put(&(number != 0), out),
        (Kind::Int64, Value::Varint(number)) => quoted(out, |out| put(&number.cast_signed(), out)),
        (Kind::Uint32, Value::Varint(number)) => put(&(number as u32), out),
        (Kind::Enum(..), Value::Varint(number)) => put(&(number as i32), out),
        (Kind::Fixed32, Value::Fixed32(number)) => put(&number, out),
        (Kind::Fixed64, Value::Fixed64(number)) => quoted(out, |out| put(&number, out)),
        (Kind::Double, Value::Fixed64(bits)) => match f64::from_bits(bits) {
            f64::INFINITY => put("Infinity", out),
            f64::NEG_INFINITY => put("-Infinity", out),
            number if number.is_nan() => put("NaN", out),
            number => put(&number, out),
        },
        _ => return Err(Malformed::invalid(format!("its {name} has the wrong type"))),
    }
    Ok(())
}

/// One broken character must not cost a whole batch, so it is replaced.
pub fn put_text(bytes: &[u8], out: &mut Vec<u8>) {
    match str::from_utf8(bytes) {
        Ok(text) => put_bounded(text, out),
        Err(_) => put_bounded(&String::from_utf8_lossy(bytes), out),
    }
}

/// So that a text of control characters stops growing at the limit.
fn put_bounded(text: &str, out: &mut Vec<u8>) {
    struct Bounded<'a>(&'a mut Vec<u8>);
    impl std::io::Write for Bounded<'_> {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            if self.0.len() <= SPAN_BYTES_MAX {
                self.0.extend_from_slice(bytes);
            }
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    serde_json::to_writer(Bounded(out), text).expect("writing to memory cannot fail");
}

fn put(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("writing to memory cannot fail");
}

fn quoted(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    fill(out);
    out.push(b'"');
}
