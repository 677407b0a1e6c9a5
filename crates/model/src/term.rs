//! What messages are found by: their key, or their session.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{Offset, Span};

pub const SESSION_PROPERTY: &str = "session.id";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Key(Bytes),
    Session(Bytes),
}

impl Term {
    pub fn hash(&self) -> TermHash {
        match self {
            Self::Key(key) => TermHash::of_key(key),
            Self::Session(session) => TermHash::of_session(session),
        }
    }
}

/// 48 bits, which the archive stores. Readers compare the terms themselves.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TermHash(pub u64);

impl TermHash {
    #[inline]
    pub fn of_key(key: &[u8]) -> Self {
        Self(XxHash3_64::oneshot(key) >> 16)
    }

    pub fn of_session(session: &[u8]) -> Self {
        Self(XxHash3_64::oneshot_with_seed(1, session) >> 16)
    }
}

/// Where a term may be. Up to `end`, every entry that has it overlaps one of the spans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hits {
    /// In the order of their starts.
    pub spans: Vec<Span>,
    pub end: Offset,
}

impl Hits {
    /// The first offset from `offset` on that must be read, or else `end`.
    pub fn skip_misses(&self, offset: Offset) -> Offset {
        let next = self.spans.iter().find(|span| offset < span.end);
        next.map_or(self.end, |span| span.start.min(self.end)).max(offset)
    }

    pub fn touch(&self, entry: Span) -> bool {
        self.skip_misses(entry.start) < entry.end
    }
}

#[test]
fn the_stored_hashes_never_change() {
    assert_eq!(TermHash::of_key(b""), TermHash(0x2d06_8005_38d3));
    assert_eq!(TermHash::of_session(b""), TermHash(0x4dc5_b0cc_826f));
}
