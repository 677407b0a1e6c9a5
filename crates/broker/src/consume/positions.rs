//! Turns the ids and times that clients give into offsets.
//!
//! An id names a parcel by its first offset alone. Its size comes from the dispatcher that
//! delivered it, from the recent index, or failing those from a job.

use std::cmp::Ordering;

use swarmlog_model::{
    Ack, AckScope, Offset, Refusal, RefusalKind, Span, Start, SubscriptionType, TopicId,
};

use super::group::Group;
use super::locate::Query;
use crate::index::Target;
use crate::span_map::SpanMap;
use crate::state::State;

/// Parcels that jobs have found for one request.
pub(super) type Known = SpanMap<()>;

pub(super) enum Obstacle {
    Refused(Refusal),
    Unknown(Query),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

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

    /// The first offset to deliver.
    pub fn start(&self, start: Start) -> Result<Offset, Obstacle> {
        let topic = &self.state.topics[&self.topic];
        match start {
            Start::Earliest => Ok(Offset(0)),
            Start::Latest => Ok(topic.end()),
            // Ids are ordered by topic first, so another topic's id lies before or after all of ours.
            Start::At { id, index } => match id.topic.cmp(&self.topic) {
                Ordering::Less => Ok(Offset(0)),
                Ordering::Equal if id.offset < topic.end() => {
                    let unknown = || self.unknown(vec![Target::Offset(id.offset)]);
                    let parcel = self.parcel_at(id.offset).ok_or_else(unknown)?;
                    let is_start = parcel.start == id.offset;
                    Ok(if is_start { parcel.end.min(parcel.start + index) } else { parcel.end })
                }
                _ => Ok(topic.end()),
            },
            Start::Time(time) => {
                if let Some((found, ())) = self.known.iter().next() {
                    return Ok(found.start);
                }
                let recent = topic.index.recent_from(Target::Time(time));
                let mut rows = recent.ok_or_else(|| self.unknown(vec![Target::Time(time)]))?;
                Ok(rows.next().map_or(topic.end(), |row| row.span.start))
            }
        }
    }

    /// The offsets that the acknowledgements cover, in order and merged.
    pub fn acknowledged(&self, scope: AckScope, acks: &[Ack]) -> Result<Vec<Span>, Obstacle> {
        let kind = self.group.map(|group| group.kind);
        let is_shared =
            matches!(kind, Some(SubscriptionType::Shared | SubscriptionType::KeyShared));
        if scope == AckScope::Cumulative && is_shared {
            let reason = "a shared subscription takes no cumulative acknowledgement";
            return Err(RefusalKind::NotAllowed.because(reason).into());
        }
        let end = self.state.topics[&self.topic].end();
        let (mut spans, mut unknown) = (Vec::<Span>::new(), Vec::new());
        for Ack { id, pending } in acks {
            if id.topic != self.topic || id.offset >= end {
                let reason = format!("the topic has no message {}:{}", id.topic, id.offset);
                return Err(RefusalKind::NotAllowed.because(reason).into());
            }
            let Some(parcel) = self.parcel_at(id.offset) else {
                unknown.push(id.offset);
                continue;
            };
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
        if !unknown.is_empty() {
            unknown.sort_unstable();
            unknown.dedup();
            return Err(self.unknown(unknown.into_iter().map(Target::Offset).collect()));
        }
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| merge(earlier, *later));
        Ok(spans)
    }

    fn cuts_by_key(&self) -> bool {
        self.group.is_some_and(|group| group.kind == SubscriptionType::KeyShared)
    }

    /// The parcel that holds `offset`, as this subscription would deliver it.
    fn parcel_at(&self, offset: Offset) -> Option<Span> {
        let delivered = self.group.and_then(|group| group.dispatcher.delivered_parcel(offset));
        delivered.or_else(|| Some(self.known.containing(offset)?.0)).or_else(|| {
            let index = &self.state.topics[&self.topic].index;
            let row = index.recent_from(Target::Offset(offset))?.next()?;
            parcel_within(row.span, offset, self.cuts_by_key())
        })
    }

    fn unknown(&self, targets: Vec<Target>) -> Obstacle {
        Obstacle::Unknown(Query::new(self.state, self.topic, targets, self.cuts_by_key()))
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
