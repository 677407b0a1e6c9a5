//! The consumers that are connected to one subscription. None of this is stored.

use std::sync::Arc;

use swarmlog_archive::Streak;
use swarmlog_model::stats::About;
use swarmlog_model::{
    ConsumerId, Offset, Parcel, SessionId, Span, Subscribe, SubscriptionType, TopicId, UnixMillis,
    Wishes, number,
};

use super::dispatch::{self, Dispatcher};
use super::fetch::FetchId;
use super::tail::{CacheBudget, Share};
use crate::meter::Meter;
use crate::span_map::SpanMap;

/// What a stalled Key_Shared consumer may leave lying about before it must be fetched again.
const STOCK_BYTES_MAX: usize = 4 << 20;

number!(
    /// Rises with each consumer that joins; unlike a client's id, it is never used twice.
    pub(super) MemberKey(u64)
);

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub session: SessionId,
    pub consumer: ConsumerId,
}

pub(super) struct Member {
    pub key: MemberKey,
    pub address: Address,
    pub name: Arc<str>,
    pub about: Arc<About>,
    pub wishes: Wishes,
    /// The lowest number that was free. Keys go by it, so one who reconnects gets its own back.
    pub seat: u32,
    pub meter: Meter,
    pub knows_end: bool,
    /// Counts messages, and goes negative: a batch may be larger than the consumer's whole queue.
    pub permits: i64,
    pub epoch: Option<u64>,
    /// Closed, and waiting for its last acknowledgements to be committed.
    pub is_leaving: bool,
    /// Redelivery requests that have yet to take effect. The client has already dropped its
    /// queue, so anything sent meanwhile would overtake what it is about to get again.
    pub rewinds: u32,
}

impl Member {
    pub fn new(key: MemberKey, session: SessionId, subscribe: &Subscribe) -> Self {
        Self {
            key,
            address: Address { session, consumer: subscribe.consumer },
            name: subscribe.consumer_name.clone(),
            about: subscribe.about.clone(),
            wishes: subscribe.wishes.clone(),
            seat: 0,
            meter: Meter::default(),
            knows_end: false,
            permits: 0,
            epoch: subscribe.epoch,
            is_leaving: false,
            rewinds: 0,
        }
    }
}

/// In the order in which they joined.
#[derive(Default)]
pub(super) struct Members(Vec<Member>);

impl Members {
    pub fn index_of(&self, key: MemberKey) -> Option<usize> {
        self.0.binary_search_by_key(&key, |member| member.key).ok()
    }

    pub fn get(&self, key: MemberKey) -> Option<&Member> {
        self.index_of(key).map(|index| &self.0[index])
    }

    pub fn get_mut(&mut self, key: MemberKey) -> Option<&mut Member> {
        self.index_of(key).map(|index| &mut self.0[index])
    }

    pub fn add(&mut self, mut member: Member) {
        let mut is_taken = vec![false; self.0.len() + 1];
        for other in &self.0 {
            is_taken.get_mut(other.seat as usize).into_iter().for_each(|seat| *seat = true);
        }
        member.seat = is_taken.iter().take_while(|is_taken| **is_taken).count() as u32;
        assert!(self.0.last().is_none_or(|last| last.key < member.key));
        // Most subscriptions only ever have one.
        self.0.reserve_exact(usize::from(self.0.is_empty()));
        self.0.push(member);
    }

    pub fn remove(&mut self, key: MemberKey) -> Option<Member> {
        self.index_of(key).map(|index| self.0.remove(index))
    }

    pub fn into_vec(self) -> Vec<Member> {
        self.0
    }
}

impl std::ops::Deref for Members {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.0
    }
}

impl std::ops::DerefMut for Members {
    fn deref_mut(&mut self) -> &mut [Member] {
        &mut self.0
    }
}

/// Parcels that were fetched and not yet delivered. They can be dropped at any time.
pub(super) struct Stock {
    parcels: SpanMap<Parcel>,
    share: Share,
}

impl Stock {
    pub fn add(&mut self, parcels: impl Iterator<Item = Parcel>) {
        if self.share.used > STOCK_BYTES_MAX {
            self.clear();
        }
        for parcel in parcels {
            self.share.used += parcel.entry.weight();
            let replaced = self.parcels.insert(parcel.span(), parcel);
            self.share.used -= replaced.map_or(0, |parcel| parcel.entry.weight());
        }
    }

    pub fn get(&self, offset: Offset) -> Option<&Parcel> {
        self.parcels.containing(offset).map(|(_, parcel)| parcel)
    }

    pub fn take(&mut self, span: Span) -> Option<Parcel> {
        self.parcels.remove(span).inspect(|parcel| self.share.used -= parcel.entry.weight())
    }

    pub fn clear(&mut self) {
        self.parcels = SpanMap::default();
        self.share.used = 0;
        self.share.is_over_budget();
    }

    pub fn clear_if_over_budget(&mut self) {
        if self.share.is_over_budget() {
            self.clear();
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetching {
    No,
    /// In line for a fetch slot of its lane.
    Queued,
    Running(FetchId),
    /// The last attempt failed; the next comes at the next tending.
    Failed,
}

pub(super) struct Group {
    pub topic: TopicId,
    pub kind: SubscriptionType,
    pub members: Members,
    pub dispatcher: Box<dyn Dispatcher>,
    pub stock: Stock,
    pub fetching: Fetching,
    pub failed_fetches: u32,
    /// Offsets before this are read from the archive.
    pub archived_end: Offset,
    /// Where the last fetch from the archive ended, and how many in a row had led there.
    pub streak: (Offset, Streak),
    pub delivered_at: UnixMillis,
    /// A limit on unacknowledged messages has held its last delivery back.
    pub is_limited: bool,
    /// In the list of groups to be served.
    pub is_due: bool,
    /// A seek or an unsubscribe is staged, which will close every member.
    pub is_disbanding: bool,
}

impl Group {
    pub fn has_members(&self) -> bool {
        self.members.iter().any(|member| !member.is_leaving)
    }

    pub fn new(
        topic: TopicId,
        partition: Option<u32>,
        kind: SubscriptionType,
        budget: Arc<CacheBudget>,
    ) -> Self {
        Self {
            topic,
            kind,
            members: Members::default(),
            dispatcher: dispatch::for_kind(kind, partition),
            stock: Stock { parcels: SpanMap::default(), share: Share::new(budget) },
            fetching: Fetching::No,
            failed_fetches: 0,
            archived_end: Offset(0),
            streak: (Offset(0), Streak::default()),
            delivered_at: UnixMillis(0),
            is_limited: false,
            is_due: false,
            is_disbanding: false,
        }
    }
}
