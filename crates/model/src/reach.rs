//! How both tiers index a topic: by totals that never fall, so that each can be searched.

use crate::encoding::{Malformed, Reader, Writer};
use crate::{Offset, Parcel, UnixMillis};

/// How far a topic has come with an entry, or with the last entry of a page or an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    pub end: Offset,
    /// The highest publish time so far. Producers' clocks disagree, but this first reaches a time
    /// at the first entry that does.
    pub latest_time: UnixMillis,
    /// The highest time of arrival so far, by the broker's clock.
    pub broker_time: UnixMillis,
    /// The log that the topic's entries have taken so far, expired or not.
    pub bytes: u64,
}

impl Reach {
    pub fn after(self, parcel: &Parcel, broker_time: UnixMillis, log_bytes: u32) -> Self {
        Self {
            end: parcel.span().end,
            latest_time: self.latest_time.max(parcel.entry.publish_time),
            broker_time: self.broker_time.max(broker_time),
            bytes: self.bytes.saturating_add(log_bytes.into()),
        }
    }

    /// The point just behind the entry.
    pub fn mark(self) -> Mark {
        Mark { offset: self.end, bytes: self.bytes }
    }

    /// Writes the difference from an earlier reach, or from the default.
    pub fn encode(self, earlier: Self, out: &mut Vec<u8>) {
        for (number, earlier) in self.numbers().into_iter().zip(earlier.numbers()) {
            out.put_number(number.wrapping_sub(earlier));
        }
    }

    pub fn decode(earlier: Self, reader: &mut Reader) -> Result<Self, Malformed> {
        let mut numbers = earlier.numbers();
        for number in &mut numbers {
            *number = number.wrapping_add(reader.number()?);
        }
        let [end, latest_time, broker_time, bytes] = numbers;
        let (latest_time, broker_time) = (UnixMillis(latest_time), UnixMillis(broker_time));
        Ok(Self { end: Offset(end), latest_time, broker_time, bytes })
    }

    fn numbers(self) -> [u64; 4] {
        [self.end.0, self.latest_time.0, self.broker_time.0, self.bytes]
    }
}

/// A point between two entries of a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub offset: Offset,
    /// As in [`Reach`].
    pub bytes: u64,
}

impl Mark {
    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.offset.0);
        out.put_number(self.bytes);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { offset: Offset(reader.number()?), bytes: reader.number()? })
    }
}

/// One or more entries of a topic, without their content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: Mark,
    pub reach: Reach,
}

/// What a look-up asks for: the first entry that it is not beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// The entry that ends after this.
    Offset(Offset),
    /// From `from` on, the entry published at or after `time`.
    Time { from: Offset, time: UnixMillis },
    /// From `from` on, the entry that must be kept: it ends after `floor`, or else it both
    /// arrived after `arrived_after` and ends after `bytes`.
    Kept { from: Offset, floor: Offset, arrived_after: UnixMillis, bytes: u64 },
}

impl Target {
    pub fn is_beyond(self, reach: Reach) -> bool {
        match self {
            Self::Offset(offset) => reach.end <= offset,
            Self::Time { from, time } => reach.end <= from || reach.latest_time < time,
            Self::Kept { from, floor, arrived_after, bytes } => {
                let is_due = reach.broker_time <= arrived_after || reach.bytes <= bytes;
                reach.end <= from || (reach.end <= floor && is_due)
            }
        }
    }
}
