//! What the broker learns of an entry as it comes in.

use bytes::Bytes;
use swarmlog_model::limits::ENTRY_MESSAGES_MAX;
use swarmlog_model::{Answer, Chunk, Entry, Format, Layout, Refusal, RefusalKind, UnixMillis};

use super::header::Header;
use super::replies::not_supported;
use crate::message::dispatch_hash;
use crate::wire::verified_body;

/// Checks the checksum and the header. The payload stays closed.
pub fn inspect(rest: Bytes, body_bytes_max: usize) -> Answer<Entry> {
    let (body, checksum) = verified_body(rest).map_err(|e| RefusalKind::BadChecksum.because(e))?;
    entry_of(body, checksum, body_bytes_max)
}

pub fn entry_of(body: Bytes, checksum: u32, body_bytes_max: usize) -> Answer<Entry> {
    if body.len() > body_bytes_max {
        return Err(bad_message(format!("its {} bytes are over maxMessageSize", body.len())));
    }
    let header = Header::of_body(&body).map_err(bad_message)?;
    let (Some(producer), Some(_), Some(publish_time)) =
        (header.producer_name, header.sequence_id, header.publish_time)
    else {
        return Err(bad_message("it lacks a producer name, a sequence id or a publish time"));
    };
    if header.is_transactional_or_marker {
        return Err(not_supported("transactions or replication markers"));
    }
    let chunk = chunk_of(&header)?;
    let (layout, count) = match header.num_messages_in_batch.map(i64::from) {
        None => (Layout::Single, 1),
        Some(_) if chunk.is_some() => return Err(bad_message("a batch cannot be a chunk")),
        Some(count) if (1..=ENTRY_MESSAGES_MAX.into()).contains(&count) => {
            (Layout::Batch, count as u32)
        }
        Some(count) => return Err(bad_message(format!("a batch cannot hold {count} messages"))),
    };
    let key = (header.partition_key, header.partition_key_b64_encoded);
    Ok(Entry {
        format: Format::Pulsar,
        layout,
        is_compressed: header.compression != 0,
        count,
        key_hash: dispatch_hash(header.ordering_key, key, producer),
        publish_time: UnixMillis(publish_time),
        // One that was due when it was sent is not delayed, however far its producer's clock is ahead.
        due: UnixMillis(
            header.deliver_at_time.try_into().ok().filter(|due| *due > publish_time).unwrap_or(0),
        ),
        chunk,
        checksum,
        body,
    })
}

fn chunk_of(header: &Header) -> Answer<Option<Box<Chunk>>> {
    let Ok(count @ 2..) = u32::try_from(header.num_chunks_from_msg) else { return Ok(None) };
    let Ok(index) = header.chunk_id.try_into() else {
        return Err(bad_message("its chunk id is negative"));
    };
    let hash = blake3::hash(header.uuid);
    let message = u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("it has 32 bytes"));
    Ok(Some(Box::new(Chunk { message, index, count, previous: None })))
}

fn bad_message(fault: impl std::fmt::Display) -> Refusal {
    RefusalKind::NotAllowed.because(format!("bad message: {fault}"))
}
