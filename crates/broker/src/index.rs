//! Finds a topic's entries in the shared log, by offset or by time.
//!
//! Rows since the last checkpoint are in memory. Each checkpoint moves them into a section of an
//! index blob. A topic's sections form a binomial forest, of which memory holds only the roots,
//! so a look-up reads, and memory holds, a logarithm of their number.

mod section;

use std::sync::Arc;

use swarmlog_model::store::Slice;
use swarmlog_model::{Extent, Mark, Offset, Reach, Span, Target};

pub(crate) use self::section::{IndexBlob, Section, StoredIndex, Walked};

const PAGE_ROWS: usize = 512;

/// One entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub start: Offset,
    pub reach: Reach,
    pub place: Slice,
}

impl Row {
    /// Whether this is the target's row, given that no earlier row was.
    pub fn answers(&self, target: Target) -> bool {
        !target.is_beyond(self.reach)
    }

    pub fn span(&self) -> Span {
        Span { start: self.start, end: self.reach.end }
    }

    pub fn extent(&self) -> Extent {
        let bytes = self.reach.bytes.saturating_sub(self.place.length.into());
        Extent { start: Mark { offset: self.start, bytes }, reach: self.reach }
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

    /// Of the topic's last entry.
    pub fn reach(&self) -> Reach {
        self.pages.last().map(|page| reach_of(page)).or(self.stored_reach()).unwrap_or_default()
    }

    pub fn push(&mut self, row: Row) {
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
    rows[rows.len() - 1].reach
}

fn rows_from(rows: &[Row], target: Target) -> &[Row] {
    &rows[rows.partition_point(|row| !row.answers(target))..]
}
