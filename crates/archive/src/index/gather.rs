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
    open: HashMap<TopicId, HashMap<TermHash, Open>>,
    open_count: usize,
    closed: Vec<Posting>,
    terms: Vec<TermHash>,
}

impl Gatherer {
    pub fn postings(&self) -> usize {
        self.open_count + self.closed.len()
    }

    /// `bytes` is the topic's log before and after the entry.
    pub fn add(
        &mut self,
        topic: TopicId,
        entry: Span,
        bytes: [u64; 2],
        visit_terms: impl FnOnce(&mut dyn FnMut(TermHash)),
    ) {
        // In a loop of their own, the look-ups wait for memory side by side.
        visit_terms(&mut |term| self.terms.push(term));
        if self.terms.is_empty() {
            return;
        }
        let by_term = self.open.entry(topic).or_default();
        self.open_count -= by_term.len();
        for term in self.terms.drain(..) {
            let open = by_term.entry(term).or_insert(Open {
                span: entry,
                joins_until: u64::MAX,
                closed: 0,
            });
            if bytes[0] > open.joins_until {
                self.closed.push(posting(topic, term, open.span));
                (open.span.start, open.closed) = (entry.start, open.closed + 1);
            }
            let distance = (BLOCK_BYTES as u64) << (open.closed / POSTINGS_PER_DOUBLING).min(20);
            (open.span.end, open.joins_until) = (entry.end, bytes[1].saturating_add(distance));
        }
        self.open_count += by_term.len();
    }

    /// In order.
    pub fn take(&mut self) -> Vec<Posting> {
        let mut postings = std::mem::take(&mut self.closed);
        postings.reserve_exact(std::mem::take(&mut self.open_count));
        for (topic, by_term) in self.open.drain() {
            postings
                .extend(by_term.into_iter().map(|(term, open)| posting(topic, term, open.span)));
        }
        postings.sort_unstable();
        postings
    }
}

fn posting(topic: TopicId, term: TermHash, Span { start, end }: Span) -> Posting {
    Posting { topic, term, end, start }
}
