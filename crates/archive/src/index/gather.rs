//! Makes postings of entries as they are archived.

use foldhash::HashMap;
use swarmlog_model::{Span, TermHash, TopicId};

use super::Posting;
use crate::block::BLOCK_BYTES;

/// A term's entries share a posting while they are at most a block apart. That distance doubles
/// with each so many postings, so a term that is everywhere costs the index next to nothing.
const POSTINGS_PER_DOUBLING: u32 = 4;

/// A term's newest posting.
struct Open {
    span: Span,
    /// The topic's bytes of log, up to which the term's next entry joins it.
    joins_until: u64,
    closed: u32,
}

#[derive(Default)]
pub(crate) struct Gatherer {
    open: HashMap<(TopicId, TermHash), Open>,
    closed: Vec<Posting>,
}

impl Gatherer {
    pub fn postings(&self) -> usize {
        self.open.len() + self.closed.len()
    }

    /// `bytes` is the topic's log before and after the entry.
    #[inline]
    pub fn add(&mut self, topic: TopicId, term: TermHash, entry: Span, bytes: [u64; 2]) {
        let new = Open { span: entry, joins_until: u64::MAX, closed: 0 };
        let open = self.open.entry((topic, term)).or_insert(new);
        if bytes[0] > open.joins_until {
            self.closed.push(posting((topic, term), open.span));
            (open.span.start, open.closed) = (entry.start, open.closed + 1);
        }
        let distance = (BLOCK_BYTES as u64) << (open.closed / POSTINGS_PER_DOUBLING).min(20);
        (open.span.end, open.joins_until) = (entry.end, bytes[1].saturating_add(distance));
    }

    /// In order.
    pub fn take(&mut self) -> Vec<Posting> {
        let mut postings = std::mem::take(&mut self.closed);
        postings.extend(self.open.drain().map(|(key, open)| posting(key, open.span)));
        postings.sort_unstable();
        postings
    }
}

fn posting((topic, term): (TopicId, TermHash), Span { start, end }: Span) -> Posting {
    Posting { topic, term, end, start }
}
