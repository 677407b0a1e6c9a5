//! Puts a bundle's state together from a checkpoint, the records that are left, and the head.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use swarmlog_archive::{Catalog, SavedTopic, Snapshot};
use swarmlog_model::encoding::{Malformed, Reader};
use swarmlog_model::store::{StoreError, unless_damaged};
use swarmlog_model::{BundleId, Offset, Span, TopicId, TopicName, UnixMillis};

use super::diagnosis::Base;
use super::reading::read_past_damage;
use super::spans::Spans;
use super::{Findings, Namer};
use crate::bookmarks::GroupBookmarks;
use crate::delays::TopicDelays;
use crate::durable::Ledger;
use crate::job::Stores;
use crate::log::{LogPosition, Record};
use crate::sequences::Sequences;
use crate::state::State;
use crate::tier::SnapshotDraft;
use crate::topic::Topic;

pub(super) struct Reconstruction<'a> {
    state: State,
    /// Up to where the state has the log already.
    position: Option<LogPosition>,
    lacks_changes: bool,
    /// The checkpoint knows what has become of the topics up to this one.
    known_serial: u32,
    deleted: FxHashSet<TopicId>,
    names: FxHashMap<TopicId, TopicName>,
    namer: Namer<'a>,
    renamed: Vec<TopicId>,
    /// The offsets that either tier has.
    found: FxHashMap<TopicId, Spans>,
}

fn in_head(bundle: BundleId) -> impl Fn(Malformed) -> StoreError {
    move |fault| fault.within(format_args!("the head of bundle {bundle}"))
}

impl<'a> Reconstruction<'a> {
    pub fn new(
        bundle: BundleId,
        base: Base,
        catalog: Option<&Catalog>,
        namer: Namer<'a>,
    ) -> Result<Self, StoreError> {
        let (saved, lacks_changes) =
            (catalog.map(|catalog| &catalog.content.snapshot), matches!(base, Base::Nothing));
        let (mut state, position) = match base {
            Base::Checkpoint(state, position) => (*state, Some(position)),
            Base::Beginning | Base::Nothing => (State::new(bundle), None),
        };
        if let Some(saved) = saved.filter(|_| lacks_changes) {
            state.groups =
                GroupBookmarks::decode(&mut Reader::new(&saved.groups)).map_err(in_head(bundle))?;
        }
        let topics = saved.into_iter().flat_map(|saved| &saved.topics);
        Ok(Self {
            known_serial: state.last_topic_serial,
            state,
            position,
            lacks_changes,
            deleted: FxHashSet::default(),
            names: topics.map(|(id, topic)| (*id, topic.name.clone())).collect(),
            namer,
            renamed: Vec::new(),
            found: FxHashMap::default(),
        })
    }

    /// Returns how many frames the ledger has, unless its end may be lost.
    pub fn replay(&mut self, ledger: &Ledger, stores: &Stores) -> Result<Option<u64>, StoreError> {
        let applied = match self.position {
            Some(position) if position.ledger > ledger.id => u64::MAX,
            Some(position) if position.ledger == ledger.id => position.frames,
            _ => 0,
        };
        let extent = read_past_damage(ledger, stores, |frame, bytes, place| {
            let Ok(record) = Record::decode(bytes, |_| Bytes::new()) else {
                self.lacks_changes |= frame >= applied;
                return Ok(());
            };
            if frame >= applied {
                self.prepare_for(&record);
                self.lacks_changes |= self.state.apply(&record, Some(place)).is_err();
            }
            if let Record::Entry { topic, parcel, .. } = record {
                self.found.entry(topic).or_default().insert(parcel.span());
            }
            Ok(())
        })?;
        let ends_early = applied != u64::MAX && extent.frames < applied && ledger.frames.is_none();
        self.lacks_changes |= extent.damage_end > applied || ends_early;
        Ok((extent.damage_end <= extent.frames && !ends_early).then_some(extent.frames))
    }

    fn prepare_for(&mut self, record: &Record) {
        match record {
            Record::TopicCreated { topic, name } => _ = self.names.insert(*topic, name.clone()),
            Record::TopicDeleted { topic } => _ = self.deleted.insert(*topic),
            Record::Entry { topic, .. } => self.adopt(*topic, |_| true),
            Record::SubscriptionCreated { topic, .. } if self.names.contains_key(topic) => {
                self.adopt(*topic, |_| true);
            }
            _ => {}
        }
    }

    /// Makes up for a topic's creation, if that was lost. Another with its name is deleted if it
    /// `yields`: to a later topic, or to one that the log goes on to use.
    fn adopt(&mut self, id: TopicId, yields: impl FnOnce(&TopicId) -> bool) {
        let is_known = id.serial() <= self.known_serial || self.deleted.contains(&id);
        if is_known || self.state.topics.contains_key(&id) {
            return;
        }
        let invent = || (self.namer)(id).inspect(|_| self.renamed.push(id));
        let Some(name) = self.names.get(&id).cloned().or_else(invent) else { return };
        if let Some(topic) = self.state.topic_named(&name).filter(yields) {
            self.deleted.insert(topic);
            drop(self.state.apply(&Record::TopicDeleted { topic }, None));
        }
        self.state.add_topic(id, Topic::new(name));
    }

    /// The broker goes on from the head that its log has committed, which may not be the newest.
    pub fn check_committed_head(
        &self,
        newest: Option<&Catalog>,
        stores: &Stores,
        faults: &mut Vec<String>,
    ) -> Result<bool, StoreError> {
        // A broker that knows of no head would take such an archive for another's.
        let is_used =
            newest.is_some_and(|it| it.content.tally.heads > 1 || it.head.contents.objects > 0);
        if is_used && self.state.tiers.head.is_none() && faults.is_empty() {
            faults.push(format!("a salvage of bundle {} was cut short", self.state.bundle));
        }
        match self
            .state
            .tiers
            .head
            .as_deref()
            .filter(|head| Some(*head) != newest.map(|it| &it.head))
        {
            // Where commits may be lost, an old head is rightly gone.
            Some(head)
                if !self.lacks_changes || newest.is_none_or(|it| self.knows_later_than(it)) =>
            {
                Ok(unless_damaged(stores.archive.check_head(head), faults)?.is_some())
            }
            _ => Ok(true),
        }
    }

    pub fn knows_later_than(&self, catalog: &Catalog) -> bool {
        self.state.tiers.head_generation() > Some(catalog.head.generation())
    }

    pub fn note_archived(&mut self, catalog: &Catalog) {
        for (topic, archived) in &catalog.content.archived {
            let span = Span { start: Offset(0), end: archived.reach().end };
            self.found.entry(*topic).or_default().insert(span);
        }
    }

    pub fn note_entry(&mut self, topic: TopicId, span: Span) {
        if self.lacks_changes {
            self.adopt(topic, |other| *other < topic);
        }
        self.found.entry(topic).or_default().insert(span);
    }

    pub fn conclude(
        mut self,
        catalog: Option<&Catalog>,
        now: UnixMillis,
        findings: &mut Findings,
    ) -> Result<(Snapshot, Sequences), StoreError> {
        let saved = catalog.map(|catalog| &catalog.content.snapshot);
        if let Some(saved) = saved.filter(|_| self.lacks_changes) {
            self.take_topics_of(saved).map_err(in_head(self.state.bundle))?;
        }
        let mut snapshot = SnapshotDraft::of(&self.state, now).finish();
        saved.inspect(|saved| merge(&mut snapshot, saved, self.lacks_changes));
        let mut sequences = std::mem::take(&mut self.state.sequences);
        for (id, topic) in &mut snapshot.topics {
            // The head may have gaps from a salvage that was cut short, which are still news.
            let known = self
                .state
                .topics
                .get(id)
                .filter(|_| !self.lacks_changes)
                .map_or(&topic.gaps[..], |own| &own.gaps)
                .to_vec();
            let lost = make_gaps(topic, self.found.remove(id).unwrap_or_default(), &known);
            // A message that is sent again must not get a receipt for a copy that is lost.
            if self.lacks_changes || !lost.is_empty() {
                sequences.remove_topic(*id);
            }
            findings.lost.extend(lost.into_iter().map(|span| (topic.name.clone(), span)));
            findings.renamed.extend(self.renamed.contains(id).then(|| topic.name.clone()));
            findings.messages_kept +=
                topic.messages_between(topic.start.offset.max(topic.cut), topic.end);
        }
        findings.lacks_changes = self.lacks_changes;
        Ok((snapshot, sequences))
    }

    fn take_topics_of(&mut self, saved: &Snapshot) -> Result<(), Malformed> {
        for (id, topic) in &saved.topics {
            self.adopt(*id, |other| other < id);
            if self.state.topics.contains_key(id) && !topic.timers.is_empty() {
                self.state.delays.merge(*id, TopicDelays::decode(&mut Reader::new(&topic.timers))?);
            }
        }
        Ok(())
    }
}

/// Takes from the head what only ever rises, and subscriptions whose creation may be lost.
fn merge(snapshot: &mut Snapshot, saved: &Snapshot, lacks_changes: bool) {
    snapshot.last_topic_serial = snapshot.last_topic_serial.max(saved.last_topic_serial);
    for (id, own) in &mut snapshot.topics {
        let Some(other) = saved.topics.get(id) else { continue };
        (own.start, own.cut) = (own.start.max(other.start), own.cut.max(other.cut));
        (own.end, own.epoch) = (own.end.max(other.end), own.epoch.max(other.epoch));
        own.formats |= other.formats;
        own.is_terminated |= other.is_terminated;
        own.gaps.extend(&other.gaps);
    }
    let own = snapshot.cursors.iter().map(|one| (one.topic, one.subscription.clone()));
    let own = FxHashSet::from_iter(own);
    let lacking = saved.cursors.iter().filter(|one| {
        lacks_changes
            && snapshot.topics.contains_key(&one.topic)
            && !own.contains(&(one.topic, one.subscription.clone()))
    });
    snapshot.cursors.extend(lacking.cloned());
}

/// Returns those that were not known.
fn make_gaps(topic: &mut SavedTopic, mut found: Spans, known: &[Span]) -> Vec<Span> {
    let (mut gaps, mut old) = (Spans::default(), Spans::default());
    gaps.extend(topic.gaps.iter().copied());
    old.extend(known.iter().copied().chain([Span { start: Offset(0), end: topic.start.offset }]));
    topic.end = topic.end.max(found.end());
    found.extend(gaps.iter());
    gaps.extend(found.missing(Span { start: topic.start.offset, end: topic.end }));
    topic.gaps = gaps.iter().collect();
    gaps.iter().flat_map(|gap| old.missing(gap)).collect()
}
