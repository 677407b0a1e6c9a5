//! Turns the ids and times that clients give into offsets.
//!
//! An id names a parcel by its first offset alone. Its size comes from the dispatcher that
//! delivered it, from the recent index, or failing those from a job.

use std::collections::BTreeMap;

use swarmlog_model::{
    Ack, AckScope, MessageId, Offset, Refusal, RefusalKind, Span, Start, SubscriptionType, TopicId,
};

use super::group::Group;
use super::locate::Query;
use crate::index::{Target, TopicIndex};
use crate::state::State;

/// The parcel that a job has found for each target.
pub(super) type Known = BTreeMap<Target, Span>;

pub(super) struct Positions<'a> {
    state: &'a State,
    topic: TopicId,
    group: Option<&'a Group>,
    known: &'a Known,
}

impl<'a> Positions<'a> {
    pub fn new(
        state: &'a State,
        topic: TopicId,
        group: Option<&'a Group>,
        known: &'a Known,
    ) -> Self {
        Self { state, topic, group, known }
    }

    /// The first offset to deliver; `None` if that is in the stored index.
    pub fn start(&self, start: Start) -> Option<Offset> {
        let end = self.end();
        Some(match start {
            Start::Earliest => Offset(0),
            Start::Latest => end,
            // Ids are ordered by topic first, so another topic's id is before or after all of ours.
            Start::At { id, .. } if id.topic < self.topic => Offset(0),
            Start::At { id, .. } if !self.has(id) => end,
            // Here every offset can be a message's id.
            Start::At { id, index } if self.cuts_by_key() => end.min(id.offset + index),
            Start::At { id, index } => match self.parcel_at(id.offset)? {
                parcel if parcel.start == id.offset => parcel.end.min(parcel.start + index),
                parcel => parcel.end,
            },
            Start::Time(time) => match self.known.get(&Target::Time(time)) {
                Some(found) => found.start,
                None => self
                    .index()
                    .recent_from(Target::Time(time))?
                    .next()
                    .map_or(end, |row| row.span.start),
            },
        })
    }

    pub fn query_for_start(&self, start: Start) -> Query {
        self.query(match start {
            Start::At { id, .. } => vec![Target::Offset(id.offset)],
            Start::Time(time) => vec![Target::Time(time)],
            Start::Earliest | Start::Latest => Vec::new(),
        })
    }

    pub fn query_for_acks<'b>(&self, acks: impl Iterator<Item = &'b Ack>) -> Query {
        let unknown =
            acks.filter(|ack| self.has(ack.id) && self.parcel_at(ack.id.offset).is_none());
        let mut targets: Vec<_> = unknown.map(|ack| Target::Offset(ack.id.offset)).collect();
        targets.sort_unstable();
        targets.dedup();
        self.query(targets)
    }

    /// The offsets that the acknowledgements cover, in order and merged; `None` if the
    /// size of a parcel is in the stored index.
    pub fn acknowledged(
        &self,
        scope: AckScope,
        acks: &[Ack],
    ) -> Result<Option<Vec<Span>>, Refusal> {
        let kind = self.group.map(|group| group.kind);
        let is_shared =
            matches!(kind, Some(SubscriptionType::Shared | SubscriptionType::KeyShared));
        if scope == AckScope::Cumulative && is_shared {
            let reason = "a shared subscription takes no cumulative acknowledgement";
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        let mut spans = Vec::new();
        for Ack { id, pending } in acks {
            if !self.has(*id) {
                let reason = format!("the topic has no message {}:{}", id.topic, id.offset);
                return Err(RefusalKind::NotAllowed.because(reason));
            }
            let Some(parcel) = self.parcel_at(id.offset) else { return Ok(None) };
            let (is_start, all_before) = (parcel.start == id.offset, Offset(0));
            match scope {
                AckScope::Individual if is_start => add_finished(&mut spans, parcel, pending),
                // A message that an earlier Key_Shared consumer was given on its own.
                AckScope::Individual => add(&mut spans, Span::new(id.offset, 1)),
                AckScope::Cumulative if is_start => {
                    add(&mut spans, Span { start: all_before, end: parcel.start });
                    add_finished(&mut spans, parcel, pending);
                }
                // "The entry before this one", as clients compute it.
                AckScope::Cumulative => {
                    add(&mut spans, Span { start: all_before, end: parcel.end })
                }
            }
        }
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| merge(earlier, *later));
        Ok(Some(spans))
    }

    fn end(&self) -> Offset {
        self.state.topics[&self.topic].end()
    }

    fn index(&self) -> &TopicIndex {
        &self.state.topics[&self.topic].index
    }

    fn has(&self, id: MessageId) -> bool {
        id.topic == self.topic && id.offset < self.end()
    }

    fn cuts_by_key(&self) -> bool {
        self.group.is_some_and(|group| group.kind == SubscriptionType::KeyShared)
    }

    /// The parcel that holds `offset`, as this subscription would deliver it.
    fn parcel_at(&self, offset: Offset) -> Option<Span> {
        let delivered = self.group.and_then(|group| group.dispatcher.delivered_parcel(offset));
        let target = Target::Offset(offset);
        delivered.or_else(|| self.known.get(&target).copied()).or_else(|| {
            let row = self.index().recent_from(target)?.next()?;
            parcel_within(row.span, offset, self.cuts_by_key())
        })
    }

    fn query(&self, targets: Vec<Target>) -> Query {
        Query::new(self.state, self.topic, targets, self.cuts_by_key())
    }
}

/// The parcel that holds `offset`, given the first entry that ends after it. `None` if that
/// depends on whether the entry's keys differ.
pub(super) fn parcel_within(entry: Span, offset: Offset, cuts_by_key: bool) -> Option<Span> {
    match (entry.contains(offset), cuts_by_key) {
        (true, false) => Some(entry),
        (true, true) if offset == entry.start && entry.count() > 1 => None,
        _ => Some(Span::new(offset, 1)),
    }
}

/// Adds the messages of `parcel` whose bit in `pending` is clear or absent.
fn add_finished(spans: &mut Vec<Span>, parcel: Span, pending: &[u64]) {
    let mut next = parcel.start;
    for (word_start, mut word) in (0..parcel.count()).step_by(64).zip(pending.iter().copied()) {
        while word != 0 {
            let offset = parcel.end.min(parcel.start + word_start + word.trailing_zeros());
            add(spans, Span { start: next, end: offset });
            next = offset + 1;
            word &= word - 1;
        }
    }
    add(spans, Span { start: next, end: parcel.end });
}

fn add(spans: &mut Vec<Span>, span: Span) {
    if span.start < span.end && !spans.last_mut().is_some_and(|last| merge(last, span)) {
        spans.push(span);
    }
}

/// Extends `earlier` if `later` starts in it or right behind it.
fn merge(earlier: &mut Span, later: Span) -> bool {
    let touches = (earlier.start..=earlier.end).contains(&later.start);
    if touches {
        earlier.end = earlier.end.max(later.end);
    }
    touches
}
