//! From stored entries of either format to single messages.

use bytes::Bytes;
use swarmlog_model::limits::EXPANDED_BYTES_MAX;
use swarmlog_model::{Answer, Converter, Format, Offset, Parcel, TermHash, TopicId, UnixMillis};
use swarmlog_pulsar::convert;
use swarmlog_pulsar::jsonl::{self, Stamp};
use swarmlog_pulsar::message::Message;
use swarmlog_pulsar::proto::MessageIdData;

use super::Readers;
use crate::inspect::{Look, Scanner};
use crate::translator::opaque;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One JSON object, without a line break.
    Json,
    Value,
}

#[derive(Clone)]
pub struct Found {
    pub offset: Offset,
    pub publish_time: UnixMillis,
    pub text: Bytes,
}

/// A partition, or a topic that has none.
#[derive(Clone, Copy)]
pub struct Log {
    pub topic: TopicId,
    pub partition: Option<u32>,
}

impl Readers {
    /// Whether it may have a term for which `is_wanted` holds. That costs far less than opening it.
    pub(super) fn may_have(&self, parcel: &Parcel, is_wanted: impl Fn(TermHash) -> bool) -> bool {
        let (entry, mut is_found) = (&parcel.entry, false);
        self.translator.visit_terms(entry, &entry.body, &mut |term| is_found |= is_wanted(term));
        is_found
    }

    /// Visits each message, until `visit` is false. It renders those that it wants. An entry that
    /// cannot be opened is one marked message.
    pub(super) fn open(
        &self,
        log: Log,
        stored: Parcel,
        mut visit: impl FnMut(Offset, &Message, &dyn Fn(Form) -> Found) -> bool,
    ) {
        let parcels = match stored.entry.format {
            Format::Pulsar => vec![stored],
            Format::Kafka => self.translator.convert(log.topic, stored, Format::Pulsar),
        };
        for Parcel { offset: first, entry } in parcels {
            let opened = convert::open(&entry).or_else(|cause| {
                convert::open(&convert::pack_alone(&opaque(&entry, cause.to_string()), &entry, 1))
            });
            let (packed, messages) = opened.expect("a marker can be opened");
            let id = MessageIdData {
                ledger_id: log.topic.0.cast_signed(),
                entry_id: first.0.cast_signed(),
                partition: log.partition.map(u32::cast_signed),
                ..MessageIdData::default()
            };
            for (message, index) in messages.iter().zip(0..) {
                let (offset, publish_time) = (first + index, entry.publish_time);
                let render = |form| {
                    let text = render(form, message, || Stamp::of(&id, &packed, index as usize));
                    Found { offset, publish_time, text: self.allowance.share(text) }
                };
                if !visit(offset, message, &render) {
                    return;
                }
            }
        }
    }
}

fn render(form: Form, message: &Message, stamp: impl FnOnce() -> Stamp) -> Vec<u8> {
    if form == Form::Value {
        return message.value.to_vec();
    }
    let mut text = Vec::with_capacity(message.size() + message.size() / 4 + 128);
    jsonl::write(&mut text, message, stamp()).expect("writing to memory cannot fail");
    text
}

/// Gives the last chunk of a message all the others, which it fetches. Those themselves give
/// `None`. If one is missing, the last stays as it is, and cannot be opened.
pub(super) async fn whole(
    scanner: &mut Scanner,
    topic: TopicId,
    last: Parcel,
) -> Answer<Option<Parcel>> {
    let Some(mut earliest) = last.entry.chunk.as_deref().copied() else { return Ok(Some(last)) };
    if !earliest.is_last() {
        return Ok(None);
    }
    let (mut chunks, mut weight) = (vec![last.entry.clone()], last.entry.weight());
    let mut wanted = earliest.previous;
    while let Some(from) = wanted.filter(|_| earliest.index > 0 && weight <= EXPANDED_BYTES_MAX) {
        let look = Look { topic, from, format: None, bytes_max: 1, waits: false };
        let found = scanner.read(look).await?.into_iter().next().filter(|it| it.offset == from);
        let Some((entry, chunk)) = found.and_then(|it| Some((it.entry.clone(), *it.entry.chunk?)))
        else {
            break;
        };
        (wanted, weight) = (chunk.previous, weight + entry.weight());
        // A producer that has reconnected may have sent some twice.
        if chunk.index == earliest.index - 1 {
            chunks.push(entry);
            earliest = chunk;
        }
    }
    chunks.reverse();
    let joined = (earliest.index == 0).then(|| convert::join(&chunks)).flatten();
    Ok(Some(Parcel { entry: joined.unwrap_or(last.entry), ..last }))
}
