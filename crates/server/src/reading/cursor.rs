//! Where a reader has come to in each partition, as text that it can bring back.

use std::collections::BTreeMap;
use std::fmt;

use swarmlog_model::{Offset, TopicId};
use swarmlog_pulsar::jsonl::Stamp;

/// `PARTITION-OFFSET.PARTITION-OFFSET~TOPIC`, with the last offset that was passed in each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Of the first partition. It tells a topic from an earlier one of its name.
    pub topic: Option<TopicId>,
    next: BTreeMap<usize, Offset>,
}

impl Cursor {
    /// For a topic without partitions it also takes a message's offset, or its id.
    pub fn parse(text: &str, partitions: usize) -> Option<Self> {
        let mut cursor = Self::default();
        let after = |text: &str| Some(Offset(text.parse::<u64>().ok()?.checked_add(1)?));
        if let Some((positions, topic)) = text.split_once('~') {
            cursor.topic = Some(TopicId(topic.parse().ok()?));
            for position in positions.split_terminator('.') {
                let (partition, offset) = position.split_once('-')?;
                cursor
                    .advance(partition.parse().ok().filter(|at| *at < partitions)?, after(offset)?);
            }
            return Some(cursor);
        }
        let next = match Stamp::parse_id(text) {
            Some((id, index)) => {
                cursor.topic = Some(TopicId(id.ledger_id.cast_unsigned()));
                Offset(id.entry_id.try_into().ok()?) + index.try_into().ok()? + 1
            }
            None => after(text)?,
        };
        cursor.advance(0, next);
        (partitions == 1).then_some(cursor)
    }

    pub fn next(&self, partition: usize) -> Offset {
        self.next.get(&partition).copied().unwrap_or_default()
    }

    /// It never moves back.
    pub fn advance(&mut self, partition: usize, next: Offset) {
        if next > self.next(partition) {
            self.next.insert(partition, next);
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (partition, next)) in self.next.iter().enumerate() {
            write!(f, "{}{partition}-{}", if index > 0 { "." } else { "" }, next.0 - 1)?;
        }
        write!(f, "~{}", self.topic.unwrap_or_default().0)
    }
}

#[test]
fn a_cursor_reads_back_and_nonsense_does_not() {
    let again = |text, partitions| Cursor::parse(text, partitions).map(|cursor| cursor.to_string());
    for text in ["~7", "0-0~7", "0-41.3-7~12884901889"] {
        assert_eq!(again(text, 4).as_deref(), Some(text));
    }
    assert_eq!(again("7:40:-1:1", 1).as_deref(), Some("0-41~7"));
    assert_eq!(Cursor::parse("41", 1).map(|it| (it.topic, it.next(0))), Some((None, Offset(42))));
    for text in ["", "41", "7:40:0:1", "4-1~7", "0-~7", "0--1~7", "~", "0-18446744073709551615~7"] {
        assert_eq!(again(text, 4), None, "{text}");
    }
}
