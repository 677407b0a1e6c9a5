//! Finds a topic's entries in the shared log, by offset or by time.
//!
//! Rows since the last checkpoint are in memory. Each checkpoint moves them into a section of an
//! index blob. A topic's sections form a binomial forest, of which memory holds only the roots,
//! so a look-up reads, and memory holds, a logarithm of their number.

mod section;

use std::sync::Arc;

use swarmlog_model::store::Slice;
use swarmlog_model::{Offset, Span, UnixMillis};

pub(crate) use self::section::{IndexBlob, Section, StoredIndex};

const PAGE_ROWS: usize = 512;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicIndex {
    /// Oldest first.
    pub roots: Vec<Section>,
    /// The recent rows. No page is empty. A checkpoint shares the pages and does not copy them.
    pages: Vec<Arc<Vec<Row>>>,
}

impl TopicIndex {
    pub fn of_roots(roots: Vec<Section>) -> Self {
        Self { roots, pages: Vec::new() }
    }

    pub fn push(&mut self, span: Span, publish_time: UnixMillis, place: Slice) {
        let before = self.pages.last().map(|page| reach_of(page)).or(self.stored_reach());
        let latest_time = before.unwrap_or_default().latest_time.max(publish_time);
        let row = Row { span, latest_time, place };
        // A page that a checkpoint shares is left as it is, and so is later dropped whole.
        match self.pages.last_mut().and_then(Arc::get_mut) {
            Some(page) if page.len() < PAGE_ROWS => page.push(row),
            _ => self.pages.push(Arc::new(vec![row])),
        }
    }

    pub fn has_recent_rows(&self) -> bool {
        !self.pages.is_empty()
    }

    fn stored_reach(&self) -> Option<Reach> {
        self.roots.last().map(|root| root.reach)
    }

    /// The rows from the target on, of which there are none if it is beyond the topic's end.
    /// `None` if the target is in the stored index.
    pub fn recent_from(&self, target: Target) -> Option<impl Iterator<Item = &Row>> {
        let is_recent = self.stored_reach().is_none_or(|reach| target.is_beyond(reach));
        let first = self.pages.partition_point(|page| target.is_beyond(reach_of(page)));
        is_recent.then(|| self.pages[first..].iter().flat_map(move |page| rows_from(page, target)))
    }

    /// Forgets the rows that the new roots cover.
    pub fn replace_roots(&mut self, roots: Vec<Section>) {
        self.roots = roots;
        let stored_end = Target::Offset(self.stored_reach().unwrap_or_default().end);
        self.pages.retain(|page| !stored_end.is_beyond(reach_of(page)));
        self.pages.shrink_to_fit();
        // Between the job's end and now, its last page was no longer shared, and may have grown.
        if let Some(first) = self.pages.first_mut() {
            Arc::make_mut(first).retain(|row| row.answers(stored_end));
        }
    }
}

/// `rows` is not empty.
fn reach_of(rows: &[Row]) -> Reach {
    rows[rows.len() - 1].reach()
}

fn rows_from(rows: &[Row], target: Target) -> &[Row] {
    &rows[rows.partition_point(|row| !row.answers(target))..]
}
