//! Numbers that must not be mixed up.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::encoding::{Malformed, Reader, Writer};

/// Declares a number with a type of its own.
#[macro_export]
macro_rules! number {
    ($(#[$doc:meta])* $visibility:vis $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub $inner);

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(
    /// A message's place in its topic, counted from 0.
    #[derive(Serialize, Deserialize)]
    pub Offset(u64)
);
number!(
    /// Unique among all bundles of all namespaces.
    #[derive(Serialize, Deserialize)]
    pub BundleId(u32)
);
number!(
    /// The bundle that created the topic, then a counter of that bundle. Never reused.
    #[derive(Serialize, Deserialize)]
    pub TopicId(u64)
);
number!(
    /// One run of a broker in a cluster.
    #[derive(Serialize, Deserialize)]
    pub BrokerId(u32)
);
number!(
    /// One client connection.
    pub SessionId(u64)
);
number!(
    /// Chosen by the client; unique within its session.
    pub ProducerId(u64)
);
number!(
    /// Chosen by the client; unique within its session.
    pub ConsumerId(u64)
);
number!(
    /// Chosen by the client, and echoed in the answer.
    pub RequestId(u64)
);
number!(
    /// Milliseconds since 1970.
    #[derive(Serialize, Deserialize)]
    pub UnixMillis(u64)
);

impl Add<u32> for Offset {
    type Output = Self;

    fn add(self, count: u32) -> Self {
        Self(self.0.saturating_add(count.into()))
    }
}

impl TopicId {
    pub fn new(bundle: BundleId, serial: u32) -> Self {
        Self(u64::from(bundle.0) << 32 | u64::from(serial))
    }

    pub fn bundle(self) -> BundleId {
        BundleId((self.0 >> 32) as u32)
    }

    pub fn serial(self) -> u32 {
        self.0 as u32
    }
}

impl From<SystemTime> for UnixMillis {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64))
    }
}

impl Add<Duration> for UnixMillis {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub<Duration> for UnixMillis {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// The offsets from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: Offset,
    pub end: Offset,
}

impl Span {
    pub fn new(start: Offset, count: u32) -> Self {
        Self { start, end: start + count }
    }

    /// The number of messages, for a span within one entry.
    pub fn count(self) -> u32 {
        (self.end.0 - self.start.0) as u32
    }

    pub fn contains(self, offset: Offset) -> bool {
        self.start <= offset && offset < self.end
    }

    /// The first offset from `offset` on that is in none of the spans, which are in order.
    pub fn skip_all(spans: &[Self], offset: Offset) -> Offset {
        spans.iter().fold(offset, |next, span| if span.contains(next) { span.end } else { next })
    }

    /// The spans are in order, and do not overlap.
    pub fn encode_list(spans: &[Self], out: &mut Vec<u8>) {
        out.put_count(spans.len());
        let mut previous_end = 0;
        for span in spans {
            out.put_number(span.start.0 - previous_end);
            out.put_number(span.end.0 - span.start.0);
            previous_end = span.end.0;
        }
    }

    pub fn decode_list(reader: &mut Reader) -> Result<Vec<Self>, Malformed> {
        let mut end = 0u64;
        reader.list(|reader| {
            let start = end.saturating_add(reader.number()?);
            end = start.saturating_add(reader.number()?);
            Ok(Self { start: Offset(start), end: Offset(end) })
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}
