//! Makes postings of entries as they are archived.

use std::ops::Range;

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

impl TopicTerms {
    fn enter(&mut self, entry: &Waiting, terms: &[TermHash], closed: &mut Vec<Posting>) {
        let Waiting { topic, span, bytes, .. } = *entry;
        // Beyond 4 TiB all entries join, which only makes look-ups read more.
        let [before, after] = bytes.map(|bytes| {
            u32::try_from(bytes.saturating_sub(self.first_bytes) >> 10).unwrap_or(u32::MAX)
        });
        for &term in terms {
            let new = Open { span, joins_until_kib: u32::MAX, closed: 0 };
            let open = self.open.get_or_insert(term, new);
            if before > open.joins_until_kib {
                closed.push(posting(topic, term, open.span));
                (open.span.start, open.closed) = (span.start, open.closed + 1);
            }
            let distance = BLOCK_KIB << (open.closed / POSTINGS_PER_DOUBLING).min(20);
            (open.span.end, open.joins_until_kib) = (span.end, after.saturating_add(distance));
        }
    }
}

/// An entry whose terms are not yet in their table.
struct Waiting {
    topic: TopicId,
    span: Span,
    bytes: [u64; 2],
    terms: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Gatherer {
    topics: HashMap<TopicId, TopicTerms>,
    open_count: usize,
    closed: Vec<Posting>,
    /// Small entries wait for others, so that their slots are fetched side by side too.
    waiting: Vec<Waiting>,
    terms: Vec<TermHash>,
}

impl Gatherer {
    pub fn holds_at_least(&mut self, postings: usize) -> bool {
        if self.open_count + self.closed.len() + self.terms.len() >= postings {
            self.enter_waiting();
        }
        self.open_count + self.closed.len() >= postings
    }

    /// `bytes` is the topic's log before and after the entry.
    pub fn add(
        &mut self,
        topic: TopicId,
        span: Span,
        bytes: [u64; 2],
        visit_terms: impl FnOnce(&mut dyn FnMut(TermHash)),
    ) {
        let start = self.terms.len();
        visit_terms(&mut |term| self.terms.push(term));
        if self.terms.len() > start {
            self.waiting.push(Waiting { topic, span, bytes, terms: start..self.terms.len() });
        }
        if self.terms.len() >= TERMS_AT_ONCE {
            self.enter_waiting();
        }
    }

    fn enter_waiting(&mut self) {
        let shares = |entry: &Waiting| self.terms[entry.terms.clone()].chunks(TERMS_AT_ONCE);
        for entry in &self.waiting {
            if let Some((known, first)) = self.topics.get(&entry.topic).zip(shares(entry).next()) {
                known.open.prefetch(first);
            }
        }
        for entry in &self.waiting {
            let new = || TopicTerms { first_bytes: entry.bytes[0], open: TermTable::default() };
            let known = self.topics.entry(entry.topic).or_insert_with(new);
            self.open_count -= known.open.count();
            let mut shares = shares(entry).peekable();
            while let Some(terms) = shares.next() {
                known.enter(entry, terms, &mut self.closed);
                shares.peek().inspect(|next| known.open.prefetch(next));
            }
            self.open_count += known.open.count();
        }
        self.waiting.clear();
        self.terms.clear();
    }

    /// In order.
    pub fn take(&mut self) -> Vec<Posting> {
        self.enter_waiting();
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
