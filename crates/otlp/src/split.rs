//! Cuts a request into one document for each span, which is a whole request of its own.

use swarmlog_model::encoding::Malformed;
use swarmlog_model::protobuf::{Value, fields};
use swarmlog_model::{Answer, Refusal, RefusalKind, UnixMillis};

use crate::ids::put_hex;
use crate::meaning::{Mapping, Meaning};
use crate::schema::{Message, RESOURCE, SCOPE, SPAN};
use crate::to_json::{SPAN_BYTES_MAX, each, last, put_message, put_text};

/// Each span repeats its resource and scope, so a small request could stand for very much.
const ALL_BYTES_MAX: usize = 1 << 30;
/// A span costs at least this much to handle.
const SPAN_BYTES_MIN: usize = 512;
const ID_BYTES_MAX: usize = 64;

pub struct Span {
    /// In hex. Empty if it has none.
    pub trace_id: Vec<u8>,
    pub start: UnixMillis,
    pub meaning: Meaning,
    pub json: Vec<u8>,
}

enum Stop {
    Malformed(Malformed),
    Refused(Refusal),
}

impl From<Malformed> for Stop {
    fn from(fault: Malformed) -> Self {
        Self::Malformed(fault)
    }
}

/// Returns how many spans there were, or else what is wrong with the request. What is too large
/// is refused.
pub fn split(
    request: &[u8],
    mapping: &Mapping,
    mut take: impl FnMut(Span) -> Answer,
) -> Answer<Result<usize, Malformed>> {
    let (mut count, mut room) = (0, ALL_BYTES_MAX);
    let mut take = |span: Span| {
        let left = room.checked_sub(span.json.len().max(SPAN_BYTES_MIN));
        room = left.ok_or_else(|| too_large("all its spans are", ALL_BYTES_MAX))?;
        count += 1;
        take(span).map_err(Stop::Refused)
    };
    match each(request, 1).try_for_each(|group| split_resource(group?, mapping, &mut take)) {
        Ok(()) => Ok(Ok(count)),
        Err(Stop::Malformed(fault)) => Ok(Err(fault)),
        Err(Stop::Refused(refusal)) => Err(refusal),
    }
}

fn too_large(what: &str, limit: usize) -> Stop {
    let reason = format!("as JSON, with resource and scope, {what} over {} MiB", limit >> 20);
    Stop::Refused(RefusalKind::NotAllowed.because(reason))
}

fn split_resource(
    group: &[u8],
    mapping: &Mapping,
    take: &mut impl FnMut(Span) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let mut front = Vec::from(b"{\"resourceSpans\":[{");
    put_group(group, ("resource", &RESOURCE), "scopeSpans", &mut front)?;
    front.push(b'{');
    let resource = last(group, 1)?.unwrap_or_default();
    let (shared, shared_end) = (meaning_of(resource, 1, mapping, &Meaning::default()), front.len());
    for scope in each(group, 2) {
        let scope = scope?;
        front.truncate(shared_end);
        put_group(scope, ("scope", &SCOPE), "spans", &mut front)?;
        for span in each(scope, 2) {
            let span = span?;
            let mut json = Vec::with_capacity(front.len() + span.len() + span.len() / 4 + 256);
            json.extend_from_slice(&front);
            put_message(&SPAN, span, 0, &mut json)?;
            json.extend_from_slice(b"]}]}]}");
            if json.len() > SPAN_BYTES_MAX {
                return Err(too_large("a span is", SPAN_BYTES_MAX));
            }
            let (trace_id, start) = identify(span)?;
            take(Span { trace_id, start, meaning: meaning_of(span, 9, mapping, &shared), json })?;
        }
    }
    Ok(())
}

/// Writes a ResourceSpans or a ScopeSpans, up to where its list begins.
fn put_group(
    group: &[u8],
    (name, schema): (&str, &Message),
    list: &str,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    if let Some(own) = last(group, 1)? {
        out.extend(format!("\"{name}\":").as_bytes());
        put_message(schema, own, 0, out)?;
        out.push(b',');
    }
    if let Some(url @ [_, ..]) = last(group, 3)? {
        out.extend(b"\"schemaUrl\":");
        put_text(url, out);
        out.push(b',');
    }
    out.extend(format!("\"{list}\":[").as_bytes());
    Ok(())
}

fn identify(span: &[u8]) -> Result<(Vec<u8>, UnixMillis), Malformed> {
    let (mut id, mut start, mut hex) = (&[][..], 0, Vec::new());
    for field in fields(span) {
        match field? {
            (1, Value::Bytes(bytes)) => id = bytes,
            (7, Value::Fixed64(nanos)) => start = nanos / 1_000_000,
            _ => {}
        }
    }
    if id.len() > ID_BYTES_MAX {
        return Err(Malformed::invalid(format!("a trace id has {} bytes and not 16", id.len())));
    }
    put_hex(id, &mut hex);
    Ok((hex, UnixMillis(start)))
}

/// The message has been found sound.
fn meaning_of(message: &[u8], number: u32, mapping: &Mapping, fallback: &Meaning) -> Meaning {
    let attributes = each(message, number).flatten();
    let attributes = attributes.filter_map(|pair| Some((last(pair, 1).ok()??, pair)));
    let text_of = |pair: &&[u8]| match fields(last(pair, 2).ok()??).last()?.ok()? {
        (1, Value::Bytes(text)) => Some(String::from_utf8_lossy(text).into()),
        (3, Value::Varint(number)) => Some(number.cast_signed().to_string()),
        _ => None,
    };
    mapping.read(attributes, text_of, fallback)
}

#[cfg(test)]
mod tests;
