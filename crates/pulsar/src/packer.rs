//! Makes entries of messages that have come through a door without a format of its own.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message as _;
use swarmlog_model::encoding::checksum;
use swarmlog_model::limits::EXPANDED_BYTES_MAX;
use swarmlog_model::{Answer, Entry, RefusalKind, UnixMillis};

use crate::compression::compress;
use crate::message::{METADATA_BYTES_MAX, Message, Packed, java_string_hash};
use crate::proto::{Compression, MessageMetadata};
use crate::session::inspection::entry_of;

const BATCH_BYTES_MAX: usize = 512 << 10;
const BATCH_MESSAGES_MAX: usize = 1000;
/// Of all partitions together.
const WAITING_BYTES_MAX: usize = 8 << 20;
/// The archive does better with smaller batches, since it compresses many together.
const COMPRESSED_BYTES_MIN: usize = 64 << 10;
/// For what an entry has beside a message's own metadata and value.
const HEAD_BYTES_MAX: usize = 256;

pub struct Packer {
    /// At least 1.
    pub partitions: u32,
    pub message_bytes_max: usize,
    /// Whether a larger message goes in chunks, or is refused.
    pub chunks: bool,
    pub producer: &'static str,
    /// Chooses the partition for messages without a key, and tells chunked messages apart.
    pub random: u64,
    pub now: UnixMillis,
}

#[derive(Default)]
struct Draft {
    messages: Vec<Message>,
    bytes: usize,
}

/// Hands each entry, with its partition, to `take`. A partition's come in order.
pub struct Packing<'a> {
    packer: Packer,
    take: &'a mut dyn FnMut(u32, Entry) -> Answer,
    drafts: BTreeMap<u32, Draft>,
    waiting_bytes: usize,
    sequence: u64,
}

impl Packer {
    pub fn begin(self, take: &mut dyn FnMut(u32, Entry) -> Answer) -> Packing<'_> {
        Packing { packer: self, take, drafts: BTreeMap::new(), waiting_bytes: 0, sequence: 0 }
    }
}

impl Packing<'_> {
    pub fn push(&mut self, message: Message) -> Answer {
        let Packer { partitions, message_bytes_max, random, .. } = self.packer;
        let hash = message.metadata.partition_key.as_deref().map(java_string_hash);
        let partition = (hash.unwrap_or(random as usize) % partitions as usize) as u32;
        let (size, room) = (message.size(), message_bytes_max - HEAD_BYTES_MAX);
        let metadata_max = METADATA_BYTES_MAX.min(message_bytes_max / 2) - HEAD_BYTES_MAX;
        if message.metadata.encoded_len() > metadata_max {
            let reason = format!("its key and properties are over {metadata_max} bytes");
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        let is_full = |draft: &Draft| {
            draft.bytes + size > BATCH_BYTES_MAX.min(room)
                || draft.messages.len() >= BATCH_MESSAGES_MAX
        };
        if self.drafts.get(&partition).is_some_and(is_full) {
            self.seal(partition)?;
        }
        if size > room {
            return self.pack_alone(partition, message);
        }
        let draft = self.drafts.entry(partition).or_default();
        draft.messages.push(message);
        draft.bytes += size;
        self.waiting_bytes += size + size_of::<Message>();
        if self.waiting_bytes > WAITING_BYTES_MAX { self.seal_all() } else { Ok(()) }
    }

    pub fn seal_all(&mut self) -> Answer {
        Vec::from_iter(self.drafts.keys().copied()).into_iter().try_for_each(|at| self.seal(at))
    }

    fn seal(&mut self, partition: u32) -> Answer {
        let Some(Draft { messages, bytes }) = self.drafts.remove(&partition) else { return Ok(()) };
        self.waiting_bytes -= bytes + messages.len() * size_of::<Message>();
        let mut batch = Packed::batch(messages, Compression::None).map_err(failed)?;
        if bytes >= COMPRESSED_BYTES_MIN {
            shrink(&mut batch)?;
        }
        self.hand_over(partition, &mut batch)?;
        self.sequence += u64::from(batch.count());
        Ok(())
    }

    fn pack_alone(&mut self, partition: u32, message: Message) -> Answer {
        let Packer { message_bytes_max, chunks, producer, random, .. } = self.packer;
        let (size, limit) =
            (message.value.len(), if chunks { EXPANDED_BYTES_MAX / 2 } else { message_bytes_max });
        if size > limit {
            let reason = format!("a message of {size} bytes is over the limit of {limit}");
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        let room = message_bytes_max - HEAD_BYTES_MAX - message.metadata.encoded_len();
        let mut whole = Packed::single(message, &MessageMetadata::default());
        let plain = whole.payload.clone();
        shrink(&mut whole)?;
        // Kafka's readers get an empty batch for a chunk, and librdkafka aborts at a compressed one.
        if whole.payload.len() > room {
            (whole.metadata.compression, whole.payload) = (None, plain);
        }
        let payload = std::mem::take(&mut whole.payload);
        let count = payload.len().div_ceil(room);
        if count > 1 {
            let uuid = format!("{producer}-{random:016x}-{}", self.sequence);
            whole.metadata.uuid = Some(uuid.into());
            whole.metadata.num_chunks_from_msg = Some(count as i32);
            whole.metadata.total_chunk_msg_size = Some(payload.len() as i32);
        }
        for (chunk, index) in payload.chunks(room).zip(0..) {
            whole.metadata.chunk_id = (count > 1).then_some(index);
            whole.payload = payload.slice_ref(chunk);
            self.hand_over(partition, &mut whole)?;
        }
        self.sequence += 1;
        Ok(())
    }

    fn hand_over(&mut self, partition: u32, packed: &mut Packed) -> Answer {
        let (Packer { producer, now, .. }, metadata) = (&self.packer, &mut packed.metadata);
        metadata.producer_name = Bytes::from_static(producer.as_bytes());
        (metadata.publish_time, metadata.sequence_id) = (now.0, self.sequence);
        let body = packed.to_body();
        (self.take)(partition, entry_of(body.clone(), checksum(&body), usize::MAX)?)
    }
}

fn shrink(packed: &mut Packed) -> Answer {
    let compressed = compress(Compression::Zstd, packed.payload.clone()).map_err(failed)?;
    if compressed.len() < packed.payload.len() {
        (packed.metadata.compression, packed.payload) =
            (Some(Compression::Zstd as i32), compressed);
    }
    Ok(())
}

fn failed(error: std::io::Error) -> swarmlog_model::Refusal {
    RefusalKind::Storage.because(error)
}
