//! Which member holds which delivered, unacknowledged parcel.

use rustc_hash::FxHashMap;
use swarmlog_model::{Offset, Span};

use crate::consume::feed::{Feed, Label};
use crate::consume::group::MemberKey;
use crate::cursor::Cursor;
use crate::span_map::SpanMap;

/// A member that holds this many parcels gets no more until it acknowledges some.
const HELD_PARCELS_MAX: usize = 50_000;

#[derive(Clone, Copy)]
pub(in crate::consume) struct Holding {
    pub member: MemberKey,
    pub key_hash: u32,
}

#[derive(Default)]
pub(in crate::consume) struct Holdings {
    parcels: SpanMap<Holding>,
    counts: FxHashMap<MemberKey, usize>,
}

impl Holdings {
    pub fn iter(&self) -> impl Iterator<Item = (Span, &Holding)> {
        self.parcels.iter()
    }

    pub fn containing(&self, offset: Offset) -> Option<(Span, &Holding)> {
        self.parcels.containing(offset)
    }

    /// The first offset from `from` on that is neither acknowledged nor held.
    pub fn next_open(&self, cursor: &Cursor, from: Offset) -> Offset {
        let mut offset = cursor.next_unacked(from);
        while let Some((held, _)) = self.containing(offset) {
            offset = cursor.next_unacked(held.end);
        }
        offset
    }

    pub fn is_ready(&self, feed: &mut Feed, member: usize) -> bool {
        let held = self.counts.get(&feed.members[member].key).copied().unwrap_or(0);
        held < HELD_PARCELS_MAX && feed.is_ready(member)
    }

    /// Whether some member may have reached its limit.
    pub fn is_crowded(&self) -> bool {
        self.parcels.len() >= HELD_PARCELS_MAX
    }

    pub fn deliver(&mut self, feed: &mut Feed, member: usize, label: Label) {
        let holding = Holding { member: feed.members[member].key, key_hash: label.key_hash };
        self.parcels.insert(label.span, holding);
        *self.counts.entry(holding.member).or_default() += 1;
        feed.deliver(member, label.span);
    }

    /// Ends the holdings that `spans` completed, and hands them to `ended`.
    pub fn acknowledged(
        &mut self,
        cursor: &Cursor,
        spans: &[Span],
        mut ended: impl FnMut(Holding),
    ) {
        for span in spans {
            let count_out = |holding: Holding| {
                uncount(&mut self.counts, holding.member);
                ended(holding);
            };
            self.parcels.take_where(*span, |parcel| cursor.covers(parcel), count_out);
        }
    }

    /// Ends a holding if it is still the member's.
    pub fn release(&mut self, member: MemberKey, parcel: Span) -> Option<Holding> {
        self.containing(parcel.start).filter(|(_, holding)| holding.member == member)?;
        self.parcels.remove(parcel).inspect(|_| uncount(&mut self.counts, member))
    }
}

fn uncount(counts: &mut FxHashMap<MemberKey, usize>, member: MemberKey) {
    let count = counts.get_mut(&member).expect("every holding is counted");
    *count -= 1;
    if *count == 0 {
        counts.remove(&member);
    }
}
