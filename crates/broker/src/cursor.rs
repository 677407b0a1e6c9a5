//! A cursor remembers which messages a subscription has finished with.
//!
//! Consumers finish out of order, so one offset cannot describe their progress. We keep a floor,
//! below which all is done, and a compressed bitmap of what is done above it.

use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::{Offset, Span};

use crate::offset_set::OffsetSet;
use crate::span_map::SpanMap;

/// After this many alternating runs, it is quicker to go by whole windows of the bitmaps.
const SINGLE_STEPS_MAX: usize = 16;
const WINDOW_OFFSETS: u32 = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Cursor {
    /// Never itself acknowledged.
    floor: Offset,
    above: OffsetSet,
    /// How often each unfinished parcel came back from a consumer.
    returns: SpanMap<u32>,
    /// The topic's, in order. They count as acknowledged, and are too wide for the bitmap.
    gaps: Box<[Span]>,
}

impl Cursor {
    pub fn at(floor: Offset) -> Self {
        Self { floor, ..Self::default() }
    }

    /// Leaves out the offsets that the topic does not have, or no longer has.
    pub fn fitted(mut self, start: Offset, gaps: &[Span]) -> Self {
        self.gaps = gaps.into();
        gaps.iter().for_each(|gap| self.above.remove(*gap));
        self.floor = self.next_unacked(start);
        self.above.remove_before(self.floor);
        self
    }

    pub fn floor(&self) -> Offset {
        self.floor
    }

    pub fn acknowledge(&mut self, span: Span) {
        if span.start > self.floor {
            let mut start = span.start;
            for gap in self.gaps.iter().filter(|gap| span.start < gap.end && gap.start < span.end) {
                self.above.insert(Span { start, end: gap.start.max(start) });
                start = gap.end;
            }
            self.above.insert(Span { start, end: span.end.max(start) });
        } else if span.end > self.floor {
            self.floor = self.next_unacked(span.end);
            self.above.remove_before(self.floor);
        }
        if self.returns.len() > 0 {
            let mut returns = std::mem::take(&mut self.returns);
            returns.take_where(span, |parcel| self.covers(parcel), drop);
            self.returns = returns;
        }
    }

    /// The first offset from `from` on that is not acknowledged.
    pub fn next_unacked(&self, from: Offset) -> Offset {
        let next = self.above.end_of_run(from.max(self.floor));
        let skip = |next, gap: &Span| {
            if gap.contains(next) { self.above.end_of_run(gap.end) } else { next }
        };
        self.gaps.iter().fold(next, skip)
    }

    /// The first offset from `from` on that is neither acknowledged nor in `passed`.
    pub fn next_unacked_outside(&self, passed: &OffsetSet, mut from: Offset) -> Offset {
        let mut steps = 0;
        loop {
            let unacked = self.next_unacked(from);
            from = passed.end_of_run(unacked);
            if from == unacked {
                return from;
            }
            steps += 1;
            if steps >= SINGLE_STEPS_MAX {
                let window = Span::new(from, WINDOW_OFFSETS);
                from = self.unacked_outside(window, &[passed]).first().unwrap_or(window.end);
            }
        }
    }

    /// The offsets of a short window that are neither acknowledged nor in any of `passed`.
    fn unacked_outside(&self, window: Span, passed: &[&OffsetSet]) -> OffsetSet {
        let mut open = OffsetSet::of(window);
        passed.iter().chain([&&self.above]).for_each(|set| open.remove_all(set));
        self.gaps.iter().for_each(|gap| open.remove(*gap));
        open
    }

    /// What must be acknowledged so that only the offsets in `spared` are left before `end`.
    pub fn all_but(&self, spared: &[&OffsetSet], end: Offset) -> Vec<Span> {
        let next_spared =
            |from| spared.iter().filter_map(|set| set.next_from(from)).fold(end, Offset::min);
        let (mut spans, mut from) = (Vec::new(), self.floor);
        while from < end {
            let start = next_spared(from);
            spans.extend((from < start).then_some(Span { start: from, end: start }));
            let window = Span { start, end: end.min(start + WINDOW_OFFSETS) };
            spans.extend(self.unacked_outside(window, spared).runs());
            from = self.next_unacked(window.end);
        }
        spans
    }

    /// How many of these offsets are not acknowledged.
    pub fn count_unacked(&self, offsets: &OffsetSet) -> u64 {
        let below = offsets.count_in(Span { start: Offset(0), end: self.floor });
        offsets.len() - below - offsets.count_shared_with(&self.above)
    }

    /// How many messages before `end` are not acknowledged.
    pub fn backlog(&self, end: Offset) -> u64 {
        let within = |gap: &Span| gap.end.min(end).0.saturating_sub(gap.start.max(self.floor).0);
        let done = self.above.len() + self.gaps.iter().map(within).sum::<u64>();
        end.0.saturating_sub(self.floor.0).saturating_sub(done)
    }

    /// Those messages, as runs in order.
    pub fn unacknowledged(&self, end: Offset) -> impl Iterator<Item = Span> {
        let run_from = move |from: Offset| {
            let start = Some(self.next_unacked(from)).filter(|start| *start < end)?;
            let acknowledged = self.above.next_from(start);
            let gap = self.gaps.iter().map(|gap| gap.start).find(|gap| *gap > start);
            Some(Span {
                start,
                end: [acknowledged, gap].into_iter().flatten().fold(end, Offset::min),
            })
        };
        std::iter::successors(run_from(self.floor), move |run| run_from(run.end))
    }

    pub fn covers(&self, span: Span) -> bool {
        self.next_unacked(span.start) >= span.end
    }

    /// One set bit for each unacknowledged message of `span`; empty if none is acknowledged.
    pub fn pending_bits(&self, span: Span) -> Vec<u64> {
        let is_untouched =
            span.start >= self.floor && (span.count() == 1 || self.above.count_in(span) == 0);
        if is_untouched {
            return Vec::new();
        }
        let mut words = vec![0; span.count().div_ceil(64) as usize];
        for index in 0..span.count() {
            let offset = span.start + index;
            if offset >= self.floor && !self.above.contains(offset) {
                words[index as usize / 64] |= 1 << (index % 64);
            }
        }
        words
    }

    pub fn count_return(&mut self, parcel: Span) {
        if !self.covers(parcel) {
            self.returns.insert(parcel, self.redeliveries(parcel).saturating_add(1));
        }
    }

    pub fn redeliveries(&self, parcel: Span) -> u32 {
        self.returns.containing(parcel.start).map_or(0, |(_, count)| *count)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.floor.0);
        self.above.encode(out);
        out.put_count(self.returns.len());
        for (span, count) in self.returns.iter() {
            out.put_number(span.start.0);
            out.put_number(span.count());
            out.put_number(*count);
        }
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut cursor = Self::at(Offset(reader.number()?));
        cursor.above = OffsetSet::decode(reader)?;
        reader.list(|reader| {
            let span = Span::new(Offset(reader.number()?), reader.number()?);
            cursor.returns.insert(span, reader.number()?);
            Ok(())
        })?;
        Ok(cursor)
    }
}

#[cfg(test)]
mod tests;
