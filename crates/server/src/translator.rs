//! Converts entries between the doors' formats, which know nothing of each other.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use swarmlog_kafka::batch::{self, Codec};
use swarmlog_model::limits::EXPANDED_BYTES_MAX;
use swarmlog_model::{
    Converter, Entry, Format, Message, OPAQUE_HEADER, Offset, Parcel, TermHash, TopicId,
};
use swarmlog_pulsar::convert;

/// Enough for several readers at the tail to share one conversion.
const CACHE_BYTES_MAX: usize = 4 << 20;
/// A smaller entry is converted as quickly as it is looked up.
const CACHED_BYTES_MIN: usize = 1 << 10;

/// A marker has all the stored bytes, and so only the padding of a frame to spare.
const MARKER_KEY_BYTES_MAX: usize = 1 << 10;

type Key = (TopicId, Offset);

#[derive(Default)]
struct Cache {
    by_key: FxHashMap<Key, Vec<Parcel>>,
    /// Oldest first, each with its weight.
    order: VecDeque<(Key, usize)>,
    weight: usize,
}

pub struct Translator {
    message_bytes_max: usize,
    cache: Mutex<Cache>,
}

impl Translator {
    pub fn new(message_bytes_max: usize) -> Self {
        Self { message_bytes_max, cache: Mutex::default() }
    }

    /// Halves the messages until each part fits. One that cannot is replaced by a marker. `None` if
    /// the parts take too much room.
    fn pack_to_fit(
        &self,
        messages: &[Message],
        original: &Entry,
        offset: Offset,
        room: &mut usize,
    ) -> Option<Vec<Parcel>> {
        let entry = match convert::pack(messages, original, offset.0, self.message_bytes_max) {
            Some(entry) => entry,
            None if messages.len() == 1 => {
                let marker = opaque(original, "it is too large for Pulsar's format".into());
                let (key, time) = (messages[0].key.clone(), messages[0].time);
                let marker = Message {
                    key: key.filter(|key| key.len() <= MARKER_KEY_BYTES_MAX),
                    time,
                    ..marker
                };
                let original = Entry { is_compressed: false, ..original.clone() };
                convert::pack(&[marker], &original, offset.0, usize::MAX)?
            }
            None => {
                let (front, back) = messages.split_at(messages.len() / 2);
                let mut parcels = self.pack_to_fit(front, original, offset, room)?;
                parcels.extend(self.pack_to_fit(
                    back,
                    original,
                    offset + front.len() as u32,
                    room,
                )?);
                return Some(parcels);
            }
        };
        *room = room.checked_sub(entry.weight())?;
        Some(vec![Parcel { offset, entry }])
    }

    fn to_pulsar(&self, Parcel { offset, entry }: Parcel) -> Vec<Parcel> {
        let mut room = EXPANDED_BYTES_MAX + self.message_bytes_max;
        let packed = unpack(&entry).and_then(|messages| {
            self.pack_to_fit(&messages, &entry, offset, &mut room)
                .ok_or("it is too large once converted".into())
        });
        packed.unwrap_or_else(|cause| {
            vec![Parcel {
                offset,
                entry: convert::pack_alone(&opaque(&entry, cause), &entry, entry.count),
            }]
        })
    }
}

impl Converter for Translator {
    fn convert(&self, topic: TopicId, parcel: Parcel, to: Format) -> Vec<Parcel> {
        let (key, is_cached) =
            ((topic, parcel.offset), parcel.entry.body.len() >= CACHED_BYTES_MIN);
        if is_cached && let Some(known) = self.cache.lock().by_key.get(&key) {
            return known.clone();
        }
        let parcels = match to {
            Format::Pulsar => self.to_pulsar(parcel),
            Format::Kafka => vec![to_kafka(parcel)],
        };
        if is_cached {
            self.cache.lock().insert(key, &parcels);
        }
        parcels
    }

    fn join(&self, chunks: &[Entry]) -> Option<Entry> {
        convert::join(chunks)
    }

    fn cut_by_key(&self, batch: Parcel) -> Vec<Parcel> {
        swarmlog_pulsar::cut_by_key(batch)
    }

    fn visit_terms(&self, entry: &Entry, body: &[u8], visit: &mut dyn FnMut(TermHash)) {
        match entry.format {
            Format::Pulsar => _ = swarmlog_pulsar::visit_terms(body, visit),
            Format::Kafka => _ = batch::visit_terms(body, visit),
        }
    }
}

impl Cache {
    fn insert(&mut self, key: Key, parcels: &[Parcel]) {
        let weight = parcels.iter().map(|parcel| parcel.entry.weight()).sum();
        if weight > CACHE_BYTES_MAX / 2 || self.by_key.insert(key, parcels.to_vec()).is_some() {
            return;
        }
        self.order.push_back((key, weight));
        self.weight += weight;
        while let Some((oldest, weight)) =
            self.order.pop_front_if(|_| self.weight > CACHE_BYTES_MAX)
        {
            self.by_key.remove(&oldest);
            self.weight -= weight;
        }
    }
}

fn unpack(entry: &Entry) -> Result<Vec<Message>, String> {
    match entry.format {
        Format::Pulsar => convert::unpack(entry).map_err(|cause| cause.to_string()),
        Format::Kafka => batch::unpack(entry).map_err(|cause| cause.to_string()),
    }
}

fn to_kafka(Parcel { offset, entry }: Parcel) -> Parcel {
    let messages = match &entry.chunk {
        Some(chunk) if !chunk.is_last() && !convert::is_encrypted(&entry) => Vec::new(),
        _ => unpack(&entry).unwrap_or_else(|cause| vec![opaque(&entry, cause)]),
    };
    let codec = if entry.is_compressed { Codec::Lz4 } else { Codec::None };
    Parcel { offset, entry: batch::pack(&messages, entry.count, codec) }
}

pub fn opaque(entry: &Entry, cause: String) -> Message {
    let headers = vec![(Bytes::from_static(OPAQUE_HEADER.as_bytes()), Some(cause.into()))];
    Message { key: None, value: Some(entry.body.clone()), headers, time: Some(entry.publish_time) }
}

#[cfg(test)]
mod tests;
