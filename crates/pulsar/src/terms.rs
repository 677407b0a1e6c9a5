//! The keys and sessions in an entry. All that is archived passes here, so nothing is allocated
//! for a message.

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use swarmlog_model::protobuf::{Value, fields};
use swarmlog_model::{SESSION_PROPERTY, TermHash};

use crate::compression::decompress_into;
use crate::message::split_off_metadata;
use crate::proto::Compression;

const KEPT_BUFFER_BYTES_MAX: usize = 2 << 20;

thread_local! {
    static PLAIN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The numbers of the fields that both kinds of metadata have.
struct Numbers {
    properties: u32,
    key: u32,
    is_encoded: u32,
    is_null: u32,
}

const OF_ENTRY: Numbers = Numbers { properties: 4, key: 6, is_encoded: 17, is_null: 30 };
const OF_MESSAGE: Numbers = Numbers { properties: 1, key: 2, is_encoded: 6, is_null: 10 };

/// See [`Converter::visit_terms`](swarmlog_model::Converter). `None` if it cannot be opened.
pub fn visit_terms(mut body: &[u8], visit: &mut dyn FnMut(TermHash)) -> Option<()> {
    let outer = split_off_metadata(&mut body).ok()?;
    let (mut codec, mut size, mut count) = (0, 0, None);
    for field in fields(outer) {
        match field.ok()? {
            (8, Value::Varint(number)) => codec = number as i32,
            (9, Value::Varint(number)) => size = number as u32,
            (11, Value::Varint(number)) => count = Some(number as i32),
            // Encryption keys.
            (13, _) => return None,
            _ => {}
        }
    }
    let Some(count) = count else { return visit_metadata(outer, &OF_ENTRY, visit).map(drop) };
    let mut buffer = PLAIN.take();
    let mut plain =
        decompress_into(Compression::try_from(codec).ok()?, body, size as usize, &mut buffer)
            .ok()?;
    for _ in 0..count {
        let payload_size =
            visit_metadata(split_off_metadata(&mut plain).ok()?, &OF_MESSAGE, visit)?;
        plain = plain.get(payload_size..)?;
    }
    if buffer.len() <= KEPT_BUFFER_BYTES_MAX {
        PLAIN.set(buffer);
    }
    Some(())
}

/// Returns its field 3, which in a message's is the payload's size.
#[inline(always)]
fn visit_metadata(bytes: &[u8], of: &Numbers, visit: &mut dyn FnMut(TermHash)) -> Option<usize> {
    let (mut key, mut is_encoded, mut is_null, mut payload_size) = (None, false, false, 0);
    for field in fields(bytes) {
        match field.ok()? {
            (number, Value::Bytes(bytes)) if number == of.key => key = Some(bytes),
            (3, Value::Varint(size)) => payload_size = size as u32,
            (number, Value::Varint(flag)) if number == of.is_encoded => is_encoded = flag != 0,
            (number, Value::Varint(flag)) if number == of.is_null => is_null = flag != 0,
            (number, Value::Bytes(property)) if number == of.properties => {
                session_in(property).into_iter().for_each(|it| visit(TermHash::of_session(it)));
            }
            _ => {}
        }
    }
    if let Some(key) = key.filter(|_| !is_null) {
        let decoded = is_encoded.then(|| BASE64_STANDARD.decode(key).ok()).flatten();
        visit(TermHash::of_key(decoded.as_deref().unwrap_or(key)));
    }
    Some(payload_size as usize)
}

fn session_in(property: &[u8]) -> Option<&[u8]> {
    let (mut name, mut text) = (&[][..], &[][..]);
    for field in fields(property) {
        match field.ok()? {
            (1, Value::Bytes(bytes)) => name = bytes,
            (2, Value::Bytes(bytes)) => text = bytes,
            _ => {}
        }
    }
    (name == SESSION_PROPERTY.as_bytes()).then_some(text)
}

#[test]
fn the_terms_are_those_of_the_opened_messages_in_every_codec() {
    use crate::message::Packed;
    let lines = [
        r#"{"key":"a","value":"1","properties":{"other":"x","session.id":"s"}}"#,
        r#"{"key_base64":"/wA=","value":"2"}"#,
        r#"{"value":"3"}"#,
    ];
    let messages = lines.map(|line| crate::jsonl::parse(line.as_bytes()).unwrap());
    let terms = |packed: Packed| {
        let mut terms = Vec::new();
        visit_terms(&packed.to_body(), &mut |term| terms.push(term)).unwrap();
        terms
    };
    let all = [TermHash::of_session(b"s"), TermHash::of_key(b"a"), TermHash::of_key(&[0xff, 0])];
    for codec in (0..5).map(|number| Compression::try_from(number).unwrap()) {
        assert_eq!(terms(Packed::batch(messages.to_vec(), codec).unwrap()), all);
    }
    let alone = messages.map(|message| terms(Packed::single(message, &Default::default())));
    assert_eq!(alone.concat(), all);
}
