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
    Fields(Reader::new(message))
}

/// A closure would not be inlined, which costs the key index a tenth of its time.
struct Fields<'a>(Reader<'a>);

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Value<'a>), Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.rest().is_empty() {
            return None;
        }
        let field = field(&mut self.0);
        if field.is_err() {
            self.0 = Reader::new(&[]);
        }
        Some(field)
    }
}

#[inline(always)]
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
