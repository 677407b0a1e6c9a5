//! Entries whose messages say who they are, and a converter for them.

use bytes::BufMut;
use swarmlog_model::{Converter, Entry, Format, Layout, Parcel, TermHash, TopicId, UnixMillis};

const MESSAGE_BYTES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// Unique within a run.
    pub id: u64,
    pub key: u8,
}

pub fn entry(
    messages: &[Message],
    layout: Layout,
    publish_time: UnixMillis,
    padding: usize,
) -> Entry {
    let mut body = Vec::new();
    for message in messages {
        body.put_u8(message.key);
        body.put_u64_le(message.id);
    }
    body.put_bytes(messages[0].id as u8 | 1, padding);
    Entry {
        format: Format::Pulsar,
        layout,
        is_compressed: padding % 3 == 1,
        count: messages.len() as u32,
        key_hash: crc32c::crc32c(&[messages[0].key]),
        publish_time,
        due: UnixMillis(0),
        chunk: None,
        checksum: crc32c::crc32c(&body),
        body: body.into(),
    }
}

pub fn messages_of(entry: &Entry) -> Vec<Message> {
    let encoded = entry.body.as_chunks::<MESSAGE_BYTES>().0.iter().take(entry.count as usize);
    encoded.map(|&[key, id @ ..]| Message { id: u64::from_le_bytes(id), key }).collect()
}

pub(crate) struct SimConverter;

/// As if no more fitted a frame.
const CONVERTED_MESSAGES_MAX: usize = 3;

impl Converter for SimConverter {
    fn convert(
        &self,
        _: TopicId,
        Parcel { offset, entry: whole }: Parcel,
        to: Format,
    ) -> Vec<Parcel> {
        let messages = messages_of(&whole);
        let size = if to == Format::Pulsar { CONVERTED_MESSAGES_MAX } else { messages.len() };
        let part = |(part, index)| Parcel {
            offset: offset + index,
            entry: Entry { format: to, ..entry(part, Layout::Batch, whole.publish_time, 0) },
        };
        messages.chunks(size).zip((0..).step_by(size)).map(part).collect()
    }

    /// The message has the keys of all its chunks, in a row.
    fn join(&self, chunks: &[Entry]) -> Option<Entry> {
        let keys = chunks.iter().flat_map(messages_of).map(|message| message.key);
        let id = keys.fold(0, |id, key| id << 8 | u64::from(key));
        Some(entry(&[Message { id, key: b'+' }], Layout::Single, chunks.last()?.publish_time, 0))
    }

    fn visit_terms(&self, entry: &Entry, body: &[u8], visit: &mut dyn FnMut(TermHash)) {
        let encoded = body.as_chunks::<MESSAGE_BYTES>().0.iter().take(entry.count as usize);
        encoded.for_each(|[key, ..]| visit(TermHash::of_key(&[*key])));
    }

    fn cut_by_key(&self, batch: Parcel) -> Vec<Parcel> {
        let messages = messages_of(&batch.entry);
        if messages.iter().all(|message| message.key == messages[0].key) {
            return vec![batch];
        }
        let single = |(message, index)| Parcel {
            offset: batch.offset + index,
            entry: entry(&[message], Layout::Single, batch.entry.publish_time, 0),
        };
        messages.into_iter().zip(0..).map(single).collect()
    }
}
