//! Walks the fields of a protobuf message in place, where decoding all of it would cost too much.

use crate::encoding::{Malformed, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

/// Each field's number and value. After a fault it ends.
#[inline]
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<(u32, Value<'_>), Malformed>> {
    let mut reader = Reader::new(message);
    std::iter::from_fn(move || {
        let field = (!reader.rest().is_empty()).then(|| field(&mut reader))?;
        Some(field.inspect_err(|_| reader = Reader::new(&[])))
    })
}

#[inline]
fn field<'a>(reader: &mut Reader<'a>) -> Result<(u32, Value<'a>), Malformed> {
    let tag: u32 = reader.number()?;
    let value = match tag & 7 {
        0 => Value::Varint(reader.number()?),
        1 => Value::Fixed64(reader.u64_le()?),
        2 => Value::Bytes(reader.counted()?),
        5 => Value::Fixed32(reader.u32_le()?),
        _ => return Err(Malformed::invalid("it is not protobuf")),
    };
    Ok((tag >> 3, value))
}
