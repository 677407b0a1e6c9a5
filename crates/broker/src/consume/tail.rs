//! The newest entries, kept in memory only until the connected consumers have been sent them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;
use swarmlog_model::{Offset, Parcel, TopicId, UnixMillis};

/// A consumer that is further behind than this reads from the log.
pub(super) const CACHE_AGE_MAX: Duration = Duration::from_secs(2);

/// Bounds the entries that all bundles together keep in memory for delivery.
#[derive(Debug)]
pub struct CacheBudget {
    limit: usize,
    used: AtomicUsize,
}

impl CacheBudget {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit_bytes, used: AtomicUsize::new(0) })
    }
}

/// One holder's part of the budget. It reports in bulk, to keep the shared counter cool.
pub(super) struct Share {
    budget: Arc<CacheBudget>,
    pub used: usize,
    reported: usize,
}

impl Share {
    pub fn new(budget: Arc<CacheBudget>) -> Self {
        Self { budget, used: 0, reported: 0 }
    }

    /// Reports what is used, and says whether all holders together are over the budget.
    pub fn is_over_budget(&mut self) -> bool {
        let change = self.used.wrapping_sub(std::mem::replace(&mut self.reported, self.used));
        if change != 0 {
            self.budget.used.fetch_add(change, Ordering::Relaxed);
        }
        self.budget.used.load(Ordering::Relaxed) > self.budget.limit
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.reported, Ordering::Relaxed);
    }
}

/// Consecutive entries up to the topic's end.
#[derive(Default)]
pub(super) struct TopicTail {
    entries: VecDeque<Parcel>,
    /// Entries before this have their place in the order of eviction.
    dated_end: Offset,
}

impl TopicTail {
    pub fn start(&self) -> Option<Offset> {
        self.entries.front().map(|parcel| parcel.offset)
    }

    /// The entries from the one that holds `offset` on, or `None` if that is not cached.
    pub fn from(&self, offset: Offset) -> Option<impl Iterator<Item = &Parcel>> {
        let ahead = offset.0.checked_sub(self.start()?.0)? as usize;
        // Unbatched entries have one offset each, so no search is needed for them.
        let first = match self.entries.get(ahead) {
            Some(parcel) if parcel.offset == offset => ahead,
            _ => self.entries.partition_point(|parcel| parcel.span().end <= offset),
        };
        Some(self.entries.range(first..))
    }
}

pub(super) struct TailCache {
    topics: FxHashMap<TopicId, TopicTail>,
    /// Oldest first: when a topic's entries before an offset are to go.
    evictions: VecDeque<(UnixMillis, TopicId, Offset)>,
    share: Share,
}

impl TailCache {
    pub fn new(budget: Arc<CacheBudget>) -> Self {
        Self { topics: FxHashMap::default(), evictions: VecDeque::new(), share: Share::new(budget) }
    }

    pub fn of(&self, topic: TopicId) -> Option<&TopicTail> {
        self.topics.get(&topic)
    }

    pub fn push(&mut self, topic: TopicId, parcel: Parcel) {
        self.share.used += parcel.entry.weight();
        self.topics.entry(topic).or_default().entries.push_back(parcel);
    }

    /// Drops what ends at or before `needed_from`, and dates the rest.
    pub fn keep_from(&mut self, now: UnixMillis, topic: TopicId, needed_from: Offset) {
        self.drop_before(topic, needed_from);
        if let Some(tail) = self.topics.get_mut(&topic)
            && let Some(end) = tail.entries.back().map(|parcel| parcel.span().end)
            && end > tail.dated_end
        {
            tail.dated_end = end;
            self.evictions.push_back((now + CACHE_AGE_MAX, topic, end));
        }
    }

    /// Drops what is too old, and the oldest while over budget.
    pub fn evict(&mut self, now: UnixMillis) {
        loop {
            let is_over = self.share.is_over_budget();
            // What the consumers have had is gone already, and need not be remembered.
            let is_gone = |topic, end| {
                self.topics.get(&topic).and_then(TopicTail::start).is_none_or(|start| end <= start)
            };
            let next = self.evictions.pop_front_if(|&mut (due, topic, end)| {
                is_over || due <= now || is_gone(topic, end)
            });
            let Some((_, topic, end)) = next else { return };
            self.drop_before(topic, end);
        }
    }

    pub fn drop_before(&mut self, topic: TopicId, end: Offset) {
        let Some(tail) = self.topics.get_mut(&topic) else { return };
        while let Some(parcel) = tail.entries.pop_front_if(|parcel| parcel.span().end <= end) {
            self.share.used -= parcel.entry.weight();
        }
        if tail.entries.is_empty() {
            self.topics.remove(&topic);
        }
    }
}
