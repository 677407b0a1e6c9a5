//! JSON to protobuf. It takes what OTLP's rules allow, and what protobuf's own write.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use swarmlog_model::encoding::Writer;

use crate::ids::{from_base64, parse_id};
use crate::schema::{Field, Kind, Message, REQUEST};

/// A length is written last, as a varint that is padded to this size.
const LENGTH_BYTES: usize = 5;

/// One request, or several: in an array, or one after another.
pub fn json_to_protobuf(json: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
    let (mut reader, mut out) = (serde_json::Deserializer::from_slice(json), Vec::new());
    reader.deserialize_any(Requests(&mut out, &mut false))?;
    // Asking the reader for its end would count the lines so far, again after every request.
    let is_closed = matches!(json.trim_ascii_end(), [.., b'}' | b']']);
    loop {
        let mut has_begun = false;
        match reader.deserialize_any(Requests(&mut out, &mut has_begun)) {
            Err(error) if error.is_eof() && is_closed && !has_begun => return Ok(out),
            outcome => outcome?,
        }
    }
}

/// The flag is set once an object or an array is opened.
struct Requests<'a>(&'a mut Vec<u8>, &'a mut bool);

impl<'de> DeserializeSeed<'de> for Requests<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Requests<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with resourceSpans")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        *self.1 = true;
        put_fields(&REQUEST, map, self.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<(), A::Error> {
        *self.1 = true;
        while all.next_element_seed(Requests(self.0, self.1))?.is_some() {}
        Ok(())
    }
}

fn put_fields<'de, A: MapAccess<'de>>(
    schema: &'static Message,
    mut map: A,
    out: &mut Vec<u8>,
) -> Result<(), A::Error> {
    while let Some(field) = map.next_key_seed(Name(schema))? {
        match field {
            Some(&Field(number, name, kind)) => {
                map.next_value_seed(Put { number, name, kind, out })?
            }
            None => map.next_value::<IgnoredAny>().map(drop)?,
        }
    }
    Ok(())
}

/// Finds a field by its name in camelCase or in snake_case.
struct Name(&'static Message);

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Option<&'static Field>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Name {
    type Value = Option<&'static Field>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_bytes<E>(self, given: &[u8]) -> Result<Self::Value, E> {
        let letters = given.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase);
        let is_spelled =
            |name: &str| letters.clone().eq(name.bytes().map(|it| it.to_ascii_lowercase()));
        let exact = self.0.fields.iter().find(|field| field.1.as_bytes() == given);
        Ok(exact.or_else(|| self.0.fields.iter().find(|field| is_spelled(field.1))))
    }
}

/// Writes one field. Null is none.
struct Put<'a> {
    number: u32,
    name: &'static str,
    kind: Kind,
    out: &'a mut Vec<u8>,
}

impl Put<'_> {
    fn tag(&mut self, wire_type: u32) -> &mut Vec<u8> {
        self.out.put_number(self.number << 3 | wire_type);
        self.out
    }

    fn wrong<E: Error>(&self, given: impl fmt::Debug) -> E {
        E::custom(format!("{:.80} is no valid {}", format!("{given:?}"), self.name))
    }

    fn integer<E: Error>(mut self, number: i128) -> Result<(), E> {
        let written = match self.kind {
            Kind::Double => return self.visit_f64(number as f64),
            Kind::Int64 => i64::try_from(number).map(|it| self.tag(0).put_number(it as u64)),
            Kind::Enum(..) => i32::try_from(number).map(|it| self.tag(0).put_number(it as u64)),
            Kind::Uint32 => u32::try_from(number).map(|it| self.tag(0).put_number(it)),
            Kind::Fixed32 => u32::try_from(number).map(|it| self.tag(5).extend(it.to_le_bytes())),
            Kind::Fixed64 => u64::try_from(number).map(|it| self.tag(1).extend(it.to_le_bytes())),
            _ => return Err(self.wrong(number)),
        };
        written.map_err(|_| self.wrong(number))
    }
}

impl<'de> DeserializeSeed<'de> for Put<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Put<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a valid {}", self.name)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(mut self, input: D) -> Result<(), D::Error> {
        match self.kind {
            // As bytes, half a surrogate pair is let through, which a cut in JavaScript leaves.
            Kind::Text | Kind::Id(_) | Kind::Bytes => input.deserialize_bytes(self),
            Kind::Bool => bool::deserialize(input).map(|flag| self.tag(0).put_number(flag)),
            _ => input.deserialize_any(self),
        }
    }

    fn visit_bytes<E: Error>(mut self, text: &[u8]) -> Result<(), E> {
        let decoded = match self.kind {
            Kind::Id(usual_bytes) => parse_id(text, usual_bytes),
            Kind::Bytes => from_base64(text),
            _ => {
                self.tag(2).put_counted(text);
                return Ok(());
            }
        };
        let shown = || String::from_utf8_lossy(&text[..text.len().min(80)]);
        let decoded = decoded.ok_or_else(|| self.wrong(shown()))?;
        self.tag(2).put_counted(&decoded);
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if let Kind::Enum(prefix, names) = self.kind
            && let name = text.strip_prefix(prefix).unwrap_or(text)
            && let Some(number) = names.iter().position(|own| own.eq_ignore_ascii_case(name))
        {
            return self.integer(number as i128);
        }
        match (text.parse(), text.parse()) {
            (Ok(number), _) => self.integer(number),
            (_, Ok(number)) => self.visit_f64(number),
            _ => Err(self.wrong(format_args!("\"{text:.80}\""))),
        }
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: Error>(mut self, number: f64) -> Result<(), E> {
        match self.kind {
            Kind::Double => self.tag(1).extend(number.to_le_bytes()),
            _ if number.fract() == 0.0 => return self.integer(number as i128),
            _ => return Err(self.wrong(number)),
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<(), A::Error> {
        let kind = match self.kind {
            Kind::Many(schema) => Kind::One(schema),
            Kind::Texts => Kind::Text,
            _ => return Err(self.wrong(format_args!("an array"))),
        };
        let Self { number, name, out, .. } = self;
        while all.next_element_seed(Put { number, name, kind, out })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<(), A::Error> {
        let Kind::One(schema) = self.kind else {
            return Err(self.wrong(format_args!("an object")));
        };
        self.tag(2).extend([0; LENGTH_BYTES]);
        let start = self.out.len();
        put_fields(schema, map, self.out)?;
        let length = self.out.len() - start;
        for (index, byte) in self.out[start - LENGTH_BYTES..start].iter_mut().enumerate() {
            *byte = (length >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < LENGTH_BYTES) << 7;
        }
        Ok(())
    }
}
