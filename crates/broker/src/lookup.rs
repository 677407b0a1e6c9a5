//! Finds a topic's entries off the bundle's task: in the stored index, or else in the archive.

use std::collections::BTreeMap;
use std::sync::Arc;

use swarmlog_archive::{Head, TopicReader};
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{
    Entry, Extent, Format, Hits, LastEntry, Layout, Offset, Parcel, Span, Target, TermHash, TopicId,
};

use crate::index::{Row, StoredIndex, Walked};
use crate::job::{Lane, Stores};
use crate::log::read_entries;
use crate::state::State;
use crate::topic::Topic;

/// After this many rows without a target, starting again from the roots is cheaper.
const MISSES_MAX: usize = 1024;

/// The parcel that a job has found for each target.
pub(crate) type Known = BTreeMap<(TopicId, Target), LastEntry>;

/// How a reader gets entries.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// `None` if no entry needs converting.
    pub format: Option<Format>,
    pub cuts_by_key: bool,
}

impl Shape {
    pub const STORED: Self = Self { format: None, cuts_by_key: false };

    /// Subscriptions are Pulsar's.
    pub fn of_subscription(topic: &Topic, cuts_by_key: bool) -> Self {
        Self { format: topic.holds(Format::Kafka).then_some(Format::Pulsar), cuts_by_key }
    }

    /// Whether the entry can go out without being opened.
    pub fn fits(self, entry: &Entry) -> bool {
        self.format.is_none_or(|format| format == entry.format)
            && !(self.cuts_by_key && entry.layout == Layout::Batch)
    }

    /// The parcel that holds `offset`, given the first entry that ends after it. `None` if that
    /// depends on what is in the entry.
    pub fn parcel_within(self, entry: Span, offset: Offset) -> Option<Span> {
        match (entry.contains(offset) && entry.count() > 1, self.cuts_by_key) {
            (true, _) if self.format.is_some() => None,
            (true, false) => Some(entry),
            (true, true) if offset == entry.start => None,
            _ => Some(Span::new(offset, 1)),
        }
    }
}

/// Where a topic's entries were when a job was sent.
pub(crate) struct View {
    pub index: StoredIndex,
    head: Option<Arc<Head>>,
}

impl View {
    pub fn of(state: &State, topic: TopicId) -> Self {
        let (roots, hot_start) = (state.topics[&topic].index.roots.clone(), state.tiers.hot_start);
        let index = StoredIndex { bundle: state.bundle, topic, roots, hot_start };
        Self { index, head: state.tiers.head.clone() }
    }

    pub fn head_generation(&self) -> Option<Generation> {
        self.head.as_deref().map(Head::generation)
    }

    /// Counted as in [`Reach`](swarmlog_model::Reach).
    pub fn archived_bytes(&self, stores: &Stores) -> Result<u64, StoreError> {
        let (archive, topic) = (&*stores.archive, self.index.topic);
        self.head
            .as_deref()
            .map_or(Ok(0), |head| Ok(TopicReader { archive, head, topic }.reach()?.bytes))
    }

    pub fn find(&self, stores: &Stores, term: TermHash, from: Offset) -> Result<Hits, StoreError> {
        let (archive, topic) = (&*stores.archive, self.index.topic);
        let none = Hits { spans: Vec::new(), end: from };
        let find = |head| TopicReader { archive, head, topic }.find(term, from);
        self.head.as_deref().map_or(Ok(none), find)
    }

    /// Returns at least one entry. Where the archive only stands in for a hot copy that has
    /// failed, and cannot, that failure is the cause.
    pub fn read_archive(
        &self,
        stores: &Stores,
        target: Target,
        streak: u32,
        hot_failure: Option<&StoreError>,
    ) -> Result<Vec<(Extent, Parcel)>, StoreError> {
        let (archive, topic) = (&*stores.archive, self.index.topic);
        let read = |head| TopicReader { archive, head, topic }.read(target, streak);
        match (self.head.as_deref().map_or(Ok(Vec::new()), read), hot_failure) {
            (Ok(entries), _) if !entries.is_empty() => {
                if let Some(error) = hot_failure {
                    tracing::warn!(%error, "read from the archive what the hot tier cannot give");
                }
                Ok(entries)
            }
            (_, Some(failure)) => Err(failure.clone()),
            (read, None) => read.and(Err(self.index.lacks(target))),
        }
    }
}

/// Looks for targets of one topic, one lane after the other.
pub(crate) struct Lookup {
    view: View,
    shape: Shape,
    /// Each of these is in order.
    recent: Vec<(Target, Row)>,
    stored: Vec<Target>,
    archived: Vec<Target>,
    /// With the parcel that a subscription would deliver.
    found: Vec<(Target, Extent, LastEntry)>,
    /// The parcels of the entry that was opened last, since many targets may lie in it.
    opened: Vec<LastEntry>,
    /// While archived targets are left, it is the hot tier's, and may yet be made good.
    failure: Option<StoreError>,
}

impl Lookup {
    /// The targets are in order. One that is beyond the topic's end is not found.
    pub fn new(state: &State, topic: TopicId, targets: Vec<Target>, shape: Shape) -> Self {
        let (mut recent, mut stored) = (Vec::new(), Vec::new());
        for target in targets {
            match state.topics[&topic].index.recent_from(target) {
                Some(mut rows) => recent.extend(rows.next().map(|row| (target, *row))),
                None => stored.push(target),
            }
        }
        let (view, archived, found) = (View::of(state, topic), Vec::new(), Vec::new());
        Self { view, shape, recent, stored, archived, found, opened: Vec::new(), failure: None }
    }

    pub fn topic(&self) -> TopicId {
        self.view.index.topic
    }

    pub fn lane(&self) -> Lane {
        if self.archived.is_empty() { Lane::Log } else { Lane::Archive }
    }

    pub fn is_done(&self) -> bool {
        self.recent.is_empty() && self.stored.is_empty() && self.archived.is_empty()
    }

    /// Whether a failure may be due only to a merge or a trim since it was sent.
    pub fn is_outdated(&self, state: &State) -> bool {
        self.view.head_generation() != state.tiers.head_generation()
    }

    pub fn extents(&self) -> Result<impl Iterator<Item = (Target, Extent)>, StoreError> {
        let found = self.found.iter().map(|&(target, extent, _)| (target, extent));
        self.failure.clone().map_or(Ok(found), Err)
    }

    pub fn known(&self) -> Result<Known, StoreError> {
        let known = self.found.iter().map(|&(target, _, parcel)| ((self.topic(), target), parcel));
        self.failure.clone().map_or_else(|| Ok(known.collect()), Err)
    }

    /// Does the work of its present lane.
    pub fn search(&mut self, stores: &Stores) {
        let failure = match self.lane() {
            Lane::Archive => self.search_archive(stores).err(),
            _ => self.search_log(stores).err(),
        };
        self.failure = failure;
    }

    /// What it does not find is left for the archive.
    fn search_log(&mut self, stores: &Stores) -> Result<(), StoreError> {
        let mut rows = std::mem::take(&mut self.recent);
        let mut targets = std::mem::take(&mut self.stored).into_iter().peekable();
        let mut result = Ok(());
        while let Some(&first) = targets.peek().filter(|_| result.is_ok()) {
            let mut misses = 0;
            let walked = self.view.index.walk(&*stores.ledgers, first, &mut |row| {
                misses += 1;
                while let Some(target) = targets.next_if(|target| row.answers(*target)) {
                    rows.push((target, row));
                    misses = 0;
                }
                misses < MISSES_MAX && targets.peek().is_some()
            });
            match walked {
                _ if targets.peek() != Some(&first) => {}
                Ok(Walked::Left(end)) => {
                    let has_left = |target: &Target| {
                        *target == first || matches!(target, Target::Offset(at) if *at < end)
                    };
                    self.archived.extend(std::iter::from_fn(|| targets.next_if(has_left)));
                }
                walked => result = walked.and(Err(self.view.index.lacks(first))),
            }
        }
        self.archived.extend(targets);
        let topic = self.topic();
        for (target, row) in rows {
            let read = || {
                let mut entries = Vec::new();
                read_entries(stores, topic, &[row], &mut entries).map(|()| entries)
            };
            match self.parcel_for(stores, target, row.span(), read) {
                Ok(parcel) => self.found.push((target, row.extent(), parcel)),
                Err(error) => {
                    self.archived.push(target);
                    result = Err(error);
                }
            }
        }
        self.archived.sort_unstable();
        result
    }

    fn search_archive(&mut self, stores: &Stores) -> Result<(), StoreError> {
        let mut targets = std::mem::take(&mut self.archived).into_iter().peekable();
        while let Some(&first) = targets.peek() {
            for (extent, entry) in
                self.view.read_archive(stores, first, 0, self.failure.as_ref())?
            {
                while let Some(target) = targets.next_if(|target| !target.is_beyond(extent.reach)) {
                    let read = || Ok(vec![entry.clone()]);
                    let parcel = self.parcel_for(stores, target, entry.span(), read)?;
                    self.found.push((target, extent, parcel));
                }
            }
        }
        Ok(())
    }

    /// Reads the entry only if the answer depends on what is in it.
    fn parcel_for(
        &mut self,
        stores: &Stores,
        target: Target,
        entry: Span,
        read: impl FnOnce() -> Result<Vec<Parcel>, StoreError>,
    ) -> Result<LastEntry, StoreError> {
        let unopened = |span: Span| LastEntry { span, is_batch: span.count() > 1 };
        let Target::Offset(offset) = target else { return Ok(unopened(entry)) };
        if let Some(parcel) = self.shape.parcel_within(entry, offset) {
            return Ok(unopened(parcel));
        }
        if self.opened.first().is_none_or(|first| first.span.start != entry.start) {
            let parcels = stores.reshape(self.topic(), read()?, self.shape);
            self.opened = parcels.iter().map(LastEntry::of).collect();
        }
        let index = self.opened.partition_point(|parcel| parcel.span.end <= offset);
        Ok(self.opened.get(index).copied().unwrap_or(unopened(entry)))
    }
}
