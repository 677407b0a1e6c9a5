//! A Pulsar message id is the topic's id as ledger, and the entry's first offset as entry.

use swarmlog_model::{MessageId, Offset, Progress, Start, TopicId};

use crate::proto::MessageIdData;

pub fn to_wire(id: MessageId, partition: Option<i32>) -> MessageIdData {
    let (ledger_id, entry_id) = (id.topic.0 as i64, id.offset.0 as i64);
    MessageIdData { ledger_id, entry_id, partition, ..MessageIdData::default() }
}

/// `None` for an id before every message, which is what "entry minus one" can give.
pub fn from_wire(id: &MessageIdData) -> Option<MessageId> {
    let topic = TopicId(id.ledger_id.try_into().ok()?);
    Some(MessageId { topic, offset: Offset(id.entry_id.try_into().ok()?) })
}

/// Starts at the entry; a client drops the messages before its batch index itself, unless it
/// names the ones that it wants in `ack_set`.
pub fn start_at(id: &MessageIdData) -> Start {
    let Ok(topic) = id.ledger_id.try_into().map(TopicId) else { return Start::Earliest };
    let mut words = id.ack_set.iter().zip((0..u32::MAX).step_by(64));
    let first_wanted = words.find(|(word, _)| **word != 0);
    let index = first_wanted.map_or(0, |(word, start)| start + word.trailing_zeros());
    Start::At { id: MessageId { topic, offset: Offset(id.entry_id.max(0).unsigned_abs()) }, index }
}

/// The last message's id, and the entry before the next one to be read. Clients compare the two
/// to tell whether anything is left.
pub fn of_progress(progress: Progress, partition: Option<i32>) -> (MessageIdData, MessageIdData) {
    let position =
        |ledger_id, entry_id| MessageIdData { ledger_id, entry_id, ..Default::default() };
    let ledger_id = progress.topic.0 as i64;
    let Some(last) = progress.last else {
        return (MessageIdData { partition, ..position(-1, -1) }, position(ledger_id, -1));
    };
    let start = last.span.start;
    let read = match progress.floor >= last.span.end {
        true => start.0 as i64,
        false => progress.floor.min(start).0 as i64 - 1,
    };
    let batch_index = Some(if last.is_batch { last.span.count() as i32 - 1 } else { -1 });
    let last_id = to_wire(MessageId { topic: progress.topic, offset: start }, partition);
    (MessageIdData { batch_index, ..last_id }, position(ledger_id, read))
}
