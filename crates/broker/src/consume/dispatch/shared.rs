//! Shared: parcels go to the ready members in turn, and those that came back go first.

use swarmlog_model::{Offset, Span};

use super::{Dispatcher, Holdings};
use crate::consume::feed::Feed;
use crate::consume::group::{MemberKey, Members};
use crate::cursor::Cursor;
use crate::span_map::SpanMap;
use crate::turn::Effect;

#[derive(Default)]
pub(super) struct Shared {
    /// Nothing from here on has been delivered to this group.
    next: Offset,
    returned: SpanMap<()>,
    holdings: Holdings,
    turn: usize,
}

impl Shared {
    /// The offsets to deliver next.
    fn wanted(&mut self, feed: &Feed) -> Option<Span> {
        self.next = feed.cursor.next_unacked(self.next);
        let mut returned = self.returned.iter().map(|(span, ())| span);
        match returned.next() {
            Some(first) => Some(Span { end: returned.next_back().unwrap_or(first).end, ..first }),
            None => (self.next < feed.end).then_some(Span { start: self.next, end: feed.end }),
        }
    }

    fn next_ready(&self, feed: &mut Feed) -> Option<usize> {
        let count = feed.members.len();
        let mut in_turn = (self.turn..self.turn + count).map(|index| index % count);
        in_turn.find(|&member| self.holdings.is_ready(feed, member))
    }
}

impl Dispatcher for Shared {
    fn dispatch(&mut self, feed: &mut Feed) {
        while let Some(wanted) = self.wanted(feed)
            && let Some(member) = self.next_ready(feed)
            && let Some(label) = feed.peek(wanted.start, wanted.end)
        {
            self.holdings.deliver(feed, member, label);
            self.returned.remove(label.span);
            self.next = self.next.max(label.span.end);
            self.turn = member + 1;
        }
    }

    fn members_changed(&mut self, _: &Members, _: &mut Vec<Effect>) {}

    fn acknowledged(&mut self, cursor: &Cursor, spans: &[Span]) {
        self.holdings.acknowledged(cursor, spans, drop);
        for span in spans {
            self.returned.take_where(*span, |parcel| cursor.covers(parcel), drop);
        }
    }

    fn release(&mut self, member: MemberKey, parcels: &[Span]) {
        for &parcel in parcels {
            if self.holdings.release(member, parcel).is_some() {
                self.returned.insert(parcel, ());
            }
        }
    }

    fn position(&self) -> Offset {
        self.next
    }

    fn holdings(&self) -> Option<&Holdings> {
        Some(&self.holdings)
    }

    fn waits_for_acks(&self) -> bool {
        self.holdings.is_crowded()
    }
}
