//! Questions and orders to a bundle that belong to no producer or consumer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stats::{Summary, TopicStats};
use crate::{
    Bookmarks, GroupChange, Hits, LastEntry, Offset, Span, SubscriptionName, TermHash, TopicId,
    TopicName, UnixMillis,
};

/// It sees the effect of all that the bundle was given before. Its answer is the [`Reply`] named,
/// and comes once what it changes is durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// `Topic`.
    Topic { name: TopicName, create: bool },
    /// `Topics`: those that are not partitions.
    PlainTopics,
    /// `Offset`: of the first entry published at or after this time, if there is one.
    Time { topic: TopicId, time: UnixMillis },
    /// `Hits`: from this offset on, as far as the archive's index reaches.
    Find { topic: TopicId, term: TermHash, from: Offset },
    /// `Topic`. The messages before this offset are gone for every reader.
    Truncate { topic: TopicId, before: Offset },
    /// `Topic`. It takes no more entries.
    Terminate { topic: TopicId },
    /// `Done`. Closes the producers and consumers of this topic, or else of all.
    Unload { topic: Option<TopicId> },
    /// `Done`, or for [`CursorChange::Inspect`] `Spans`.
    Cursor { topic: TopicId, subscription: SubscriptionName, change: CursorChange },
    /// `Done`. Acknowledges everything for the subscriptions of this name, or else for all.
    ClearBacklog { subscription: Option<SubscriptionName> },
    /// `Stats`. Only with `looks_up` does it have what needs the index or the archive.
    Stats { topic: TopicId, looks_up: bool },
    /// `Summary`, with up to this many topics.
    Summary { topics_max: usize },
    /// `Bytes`: of log, that the topics keep in both tiers.
    StoredBytes,
    /// `Topics`: those that their policies call inactive. It also deletes idle subscriptions.
    /// It looks at one of so many parts of the topics, so that it does not hold the bundle up.
    Sweep { part: u32, parts: u32 },
    /// `Done`. Policies have changed.
    Review,
    /// `Groups`: that with this name, if it has bookmarks, or else all.
    Groups { name: Option<Arc<str>> },
    /// `Done`.
    ChangeGroup { name: Arc<str>, change: GroupChange },
}

impl Query {
    /// Whether a second one, after one whose answer was lost, does no harm.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Cursor { .. } | Self::ClearBacklog { .. } | Self::ChangeGroup { .. })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CursorChange {
    Create {
        floor: Offset,
    },
    Delete {
        force: bool,
    },
    Reset {
        floor: Offset,
    },
    Skip {
        messages: u64,
    },
    SkipTo {
        floor: Offset,
    },
    /// Up to this many runs of what is not acknowledged.
    Inspect {
        runs_max: usize,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Topic(TopicFacts),
    Topics(Vec<TopicName>),
    Offset(Option<Offset>),
    Spans(Vec<Span>),
    Hits(Hits),
    Stats(TopicStats),
    Summary(Summary),
    Bytes(u64),
    Groups(Vec<(Arc<str>, Arc<Bookmarks>)>),
    Done,
}

macro_rules! unwrap {
    ($($method:ident: $variant:ident($type:ty);)*) => {
        impl Reply {$(
            pub fn $method(self) -> $type {
                let Self::$variant(content) = self else { unreachable!("a query has one reply") };
                content
            }
        )*}
    };
}

unwrap! {
    into_topic: Topic(TopicFacts);
    into_topics: Topics(Vec<TopicName>);
    into_offset: Offset(Option<Offset>);
    into_spans: Spans(Vec<Span>);
    into_hits: Hits(Hits);
    into_stats: Stats(TopicStats);
    into_summary: Summary(Summary);
    into_bytes: Bytes(u64);
    into_groups: Groups(Vec<(Arc<str>, Arc<Bookmarks>)>);
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TopicFacts {
    pub id: TopicId,
    pub kept: Span,
    /// Where the next entry goes. After a restore that is beyond the end.
    pub next: Offset,
    pub last: Option<LastEntry>,
    pub latest_time: UnixMillis,
    pub is_terminated: bool,
}
