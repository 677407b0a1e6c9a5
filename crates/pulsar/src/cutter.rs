//! Cuts a batch of mixed keys into single messages, for Key_Shared.
//!
//! Sending the whole batch to each consumer, with the others' messages masked, would not do:
//! clients that acknowledge whole entries would wait for the masked messages for ever.

use swarmlog_model::limits::EXPANDED_BYTES_MAX;
use swarmlog_model::{Cutter, Entry, Layout, Parcel};

use crate::message::{Message, Packed, dispatch_hash};
use crate::proto::Compression;

/// A larger message is compressed again, since only so may it fit a frame.
const PLAIN_BYTES_MAX: usize = 64 << 10;

pub struct PulsarCutter;

impl Cutter for PulsarCutter {
    fn cut_by_key(&self, batch: Parcel) -> Vec<Parcel> {
        try_cut(&batch).unwrap_or_else(|| vec![batch])
    }
}

fn try_cut(batch: &Parcel) -> Option<Vec<Parcel>> {
    let mut packed = Packed::from_body(batch.entry.body.clone()).ok()?;
    let messages: Vec<Message> = packed.open().ok()?.collect::<Result<_, _>>().ok()?;
    let producer = packed.metadata.producer_name.clone();
    let hash = |Message { metadata, .. }: &Message| {
        dispatch_hash(
            metadata.ordering_key.as_deref(),
            metadata.partition_key.as_deref(),
            &producer,
        )
    };
    let hashes: Vec<u32> = messages.iter().map(hash).collect();
    let &first_hash = hashes.first()?;
    if hashes.iter().all(|&hash| hash == first_hash) {
        let entry = Entry { key_hash: first_hash, ..batch.entry.clone() };
        return Some(vec![Parcel { offset: batch.offset, entry }]);
    }
    let (mut parcels, mut room) = (Vec::with_capacity(messages.len()), EXPANDED_BYTES_MAX);
    for ((message, key_hash), index) in messages.into_iter().zip(hashes).zip(0..) {
        let is_large = message.value.len() > PLAIN_BYTES_MAX;
        let codec = if is_large { packed.codec().ok()? } else { Compression::None };
        let body = Packed::single(message, &packed.metadata, codec).ok()?.to_body();
        packed.metadata.sequence_id = packed.metadata.sequence_id.wrapping_add(1);
        let checksum = crc32c::crc32c(&body);
        let entry =
            Entry { layout: Layout::Single, count: 1, key_hash, checksum, body, ..batch.entry };
        room = room.checked_sub(entry.weight())?;
        parcels.push(Parcel { offset: batch.offset + index, entry });
    }
    Some(parcels)
}

#[cfg(test)]
mod tests;
