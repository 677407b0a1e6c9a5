//! Finds a topic's entries in the shared log, by offset or by time.
//!
//! Rows since the last checkpoint are in memory. Each checkpoint moves them into a section of an
//! index blob. A topic's sections form a binomial forest, of which memory holds only the roots,
//! so a look-up reads, and memory holds, a logarithm of their number.

mod section;

use swarmlog_model::store::Slice;
use swarmlog_model::{Offset, Span, UnixMillis};

pub(crate) use self::section::{IndexBlob, Section, StoredIndex};

/// One entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub span: Span,
    /// The highest publish time up to and including this entry. Unlike the entry's own time it
    /// never falls, and it first reaches a time at the first entry that does.
    pub latest_time: UnixMillis,
    pub place: Slice,
}

/// How far a row, a page or a section reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    pub end: Offset,
    pub latest_time: UnixMillis,
}

impl Row {
    /// Whether this is the target's row, given that no earlier row was.
    pub fn answers(&self, target: Target) -> bool {
        !target.is_beyond(self.reach())
    }

    fn reach(&self) -> Reach {
        Reach { end: self.span.end, latest_time: self.latest_time }
    }
}

/// Asks for the first entry that ends after an offset, or that was published at or after a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Offset(Offset),
    Time(UnixMillis),
}

impl Target {
    fn is_beyond(self, reach: Reach) -> bool {
        match self {
            Self::Offset(offset) => offset >= reach.end,
            Self::Time(time) => time > reach.latest_time,
        }
    }
}

pub(crate) enum Lookup<'a> {
    /// The rows from the target on; none if the target is beyond the topic's end.
    Recent(&'a [Row]),
    Stored,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicIndex {
    /// Oldest first.
    pub roots: Vec<Section>,
    pub recent: Vec<Row>,
}

impl TopicIndex {
    pub fn push(&mut self, span: Span, publish_time: UnixMillis, place: Slice) {
        let before = self.recent.last().map(Row::reach).or(self.stored_reach()).unwrap_or_default();
        self.recent.push(Row { span, latest_time: before.latest_time.max(publish_time), place });
    }

    fn stored_reach(&self) -> Option<Reach> {
        self.roots.last().map(|root| root.reach)
    }

    pub fn look_up(&self, target: Target) -> Lookup<'_> {
        if self.stored_reach().is_some_and(|reach| !target.is_beyond(reach)) {
            return Lookup::Stored;
        }
        Lookup::Recent(rows_from(&self.recent, target))
    }

    /// Forgets the rows that the new roots cover.
    pub fn replace_roots(&mut self, roots: Vec<Section>) {
        self.roots = roots;
        let stored_end = self.stored_reach().unwrap_or_default().end;
        self.recent = rows_from(&self.recent, Target::Offset(stored_end)).to_vec();
    }
}

fn rows_from(rows: &[Row], target: Target) -> &[Row] {
    &rows[rows.partition_point(|row| target.is_beyond(row.reach()))..]
}
