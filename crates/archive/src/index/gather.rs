//! Makes postings of entries as they are archived.

use foldhash::HashMap;
use swarmlog_model::{Span, TermHash, TopicId};

use super::Posting;
use super::term_table::TermTable;
use crate::block::BLOCK_BYTES;

/// A term's entries share a posting while they are at most a block apart. That distance doubles
/// with each so many postings, so a term that is everywhere costs the index next to nothing.
const POSTINGS_PER_DOUBLING: u32 = 4;
const BLOCK_KIB: u32 = (BLOCK_BYTES >> 10) as u32;
/// Their slots fit the nearest cache.
const TERMS_AT_ONCE: usize = 256;

/// A term's newest posting.
#[derive(Clone, Copy, Default)]
struct Open {
    span: Span,
    /// The topic's KiB of log since its first term, up to which the term's next entry joins it.
    joins_until_kib: u32,
    closed: u32,
}

struct TopicTerms {
    first_bytes: u64,
    open: TermTable<Open>,
}

#[derive(Default)]
pub(crate) struct Gatherer {
    topics: HashMap<TopicId, TopicTerms>,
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
        visit_terms(&mut |term| self.terms.push(term));
        if self.terms.is_empty() {
            return;
        }
        let new = || TopicTerms { first_bytes: bytes[0], open: TermTable::default() };
        let TopicTerms { first_bytes, open: by_term } =
            self.topics.entry(topic).or_insert_with(new);
        // Beyond 4 TiB all entries join, which only makes look-ups read more.
        let [before, after] = bytes.map(|bytes| {
            u32::try_from(bytes.saturating_sub(*first_bytes) >> 10).unwrap_or(u32::MAX)
        });
        self.open_count -= by_term.count();
        for terms in self.terms.chunks(TERMS_AT_ONCE) {
            by_term.prefetch(terms);
            for &term in terms {
                let open = by_term.get_or_insert(
                    term,
                    Open { span: entry, joins_until_kib: u32::MAX, closed: 0 },
                );
                if before > open.joins_until_kib {
                    self.closed.push(posting(topic, term, open.span));
                    (open.span.start, open.closed) = (entry.start, open.closed + 1);
                }
                let distance = BLOCK_KIB << (open.closed / POSTINGS_PER_DOUBLING).min(20);
                (open.span.end, open.joins_until_kib) = (entry.end, after.saturating_add(distance));
            }
        }
        self.terms.clear();
        self.open_count += by_term.count();
    }

    /// In order.
    pub fn take(&mut self) -> Vec<Posting> {
        let mut postings = std::mem::take(&mut self.closed);
        postings.reserve_exact(std::mem::take(&mut self.open_count));
        for (topic, TopicTerms { open, .. }) in self.topics.drain() {
            postings
                .extend(open.into_entries().map(|(term, open)| posting(topic, term, open.span)));
        }
        postings.sort_unstable();
        postings
    }
}

fn posting(topic: TopicId, term: TermHash, Span { start, end }: Span) -> Posting {
    Posting { topic, term, end, start }
}
