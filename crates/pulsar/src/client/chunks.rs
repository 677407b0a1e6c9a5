//! Puts chunked messages together again.

use std::collections::VecDeque;

use swarmlog_model::limits::EXPANDED_BYTES_MAX;

use crate::message::{Packed, Unreadable};
use crate::proto::MessageIdData;

const UNFINISHED_MAX: usize = 1000;
const CHUNK_OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
struct Unfinished {
    /// Also of those that came twice.
    ids: Vec<MessageIdData>,
    chunks: Vec<Packed>,
    weight: usize,
}

/// Oldest first.
pub struct Joiner(VecDeque<Unfinished>, fn(String));

impl Joiner {
    /// `warn` is told of chunks that are passed over.
    pub fn new(warn: fn(String)) -> Self {
        Self(VecDeque::new(), warn)
    }

    /// Returns a whole entry with the ids of its earlier chunks, unless more of it is to come.
    pub fn add(
        &mut self,
        id: &MessageIdData,
        entry: Packed,
    ) -> Result<Option<(Packed, Vec<MessageIdData>)>, Unreadable> {
        let (index, count) = (entry.metadata.chunk_id(), entry.metadata.num_chunks_from_msg());
        if count <= 1 {
            return Ok(Some((entry, Vec::new())));
        }
        let is_own = |one: &Unfinished| {
            one.ids[0].ledger_id == id.ledger_id
                && one.chunks[0].metadata.uuid == entry.metadata.uuid
        };
        let mut message =
            self.0.iter().position(is_own).and_then(|at| self.0.remove(at)).unwrap_or_default();
        if !usize::try_from(index).is_ok_and(|index| index <= message.chunks.len()) {
            self.1(passing_over(id));
            return Ok(None);
        }
        // A producer that has reconnected sends some again.
        message.chunks.truncate(index as usize);
        message.weight += CHUNK_OVERHEAD_BYTES + entry.payload.len();
        message.chunks.push(entry);
        if index + 1 == count {
            return Ok(Some((Packed::join(message.chunks.into_iter().map(Ok))?, message.ids)));
        }
        message.ids.push(id.clone());
        self.0.push_back(message);
        while self.0.len() > UNFINISHED_MAX
            || self.0.iter().map(|one| one.weight).sum::<usize>() > EXPANDED_BYTES_MAX
        {
            self.0.pop_front().inspect(|oldest| self.1(passing_over(&oldest.ids[0])));
        }
        Ok(None)
    }
}

fn passing_over(id: &MessageIdData) -> String {
    format!(
        "passing over chunk {}:{}, whose message is incomplete or over {} MiB",
        id.ledger_id,
        id.entry_id,
        EXPANDED_BYTES_MAX >> 20
    )
}

#[test]
fn interleaved_repeated_and_orphaned_chunks_make_whole_messages() {
    use crate::proto::MessageMetadata;
    let chunks = [
        ("c", 2, "?"),
        ("a", 0, "x"),
        ("b", 0, "1"),
        ("a", 1, "y"),
        ("a", 1, "y"),
        ("b", 1, "2"),
        ("a", 2, "z"),
        ("b", 2, "3"),
    ];
    let (mut joiner, mut whole) = (Joiner::new(drop), Vec::new());
    for ((uuid, index, payload), entry_id) in chunks.into_iter().zip(0..) {
        let metadata = MessageMetadata {
            uuid: Some(uuid.into()),
            chunk_id: Some(index),
            num_chunks_from_msg: Some(3),
            ..Default::default()
        };
        let id = MessageIdData { entry_id, ..Default::default() };
        if let Some((entry, ids)) =
            joiner.add(&id, Packed { metadata, payload: payload.into() }).unwrap()
        {
            let value = entry.open().unwrap().next().unwrap().unwrap().value;
            whole.push((value, Vec::from_iter(ids.iter().map(|id| id.entry_id))));
        }
    }
    assert_eq!(whole, [("xyz".into(), vec![1, 3, 4]), ("123".into(), vec![2, 5])]);
}
