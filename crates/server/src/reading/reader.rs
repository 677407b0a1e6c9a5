//! Reads partitions up to fixed ends, and merges them by publish time. Each keeps its own order.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use swarmlog_model::{
    Answer, Hits, Offset, Parcel, Query, RefusalKind, Span, Term, TermHash, UnixMillis,
};

use super::opening::{Form, Found, Log, whole};
use super::{Turn, hot_index, off_thread};
use crate::broker::Broker;
use crate::inspect::{Look, Scanner};

/// For all partitions together.
const PAGES_BYTES: usize = 4 << 20;
const PAGE_BYTES_MIN: usize = 4 << 10;
const READ_BYTES: usize = 1 << 20;
/// What an entry is guessed to take for each message, to fetch little more than the hits.
const MESSAGE_BYTES: usize = 256;

/// What is to be read of one partition.
#[derive(Clone, Copy)]
pub struct Part {
    pub log: Log,
    pub span: Span,
}

struct Progress {
    log: Log,
    /// What has yet to be opened.
    left: Span,
    hits: Hits,
    is_past_archive: bool,
    page: VecDeque<Found>,
}

pub struct Reader {
    broker: Arc<Broker>,
    scanner: Scanner,
    term: Option<Term>,
    form: Form,
    parts: Vec<Progress>,
    /// Those that have a page or have shed it, by the time of its first message.
    heads: BTreeSet<(UnixMillis, usize)>,
    /// Those that have none, and may have more.
    headless: Vec<usize>,
}

impl Reader {
    pub fn new(broker: &Arc<Broker>, parts: &[Part], term: Option<Term>, form: Form) -> Self {
        let begin = |&Part { log, span: left }| {
            let (hits, is_past_archive, page) = Default::default();
            Progress { log, left, hits, is_past_archive, page }
        };
        Self {
            broker: broker.clone(),
            scanner: Scanner::new(broker),
            term,
            form,
            parts: parts.iter().map(begin).collect(),
            heads: BTreeSet::new(),
            headless: (0..parts.len()).rev().collect(),
        }
    }

    /// The next message with its partition's index, if that needs no [`Self::step`].
    pub fn next_at_hand(&mut self) -> Option<(usize, Found)> {
        let (_, index) = self.headless.is_empty().then(|| self.heads.pop_first())??;
        let found = self.parts[index].page.pop_front();
        self.file(index);
        Some((index, found?))
    }

    /// Does a bounded amount of reading, or returns false if none is left. It must not be cancelled.
    pub async fn step(&mut self) -> Answer<bool> {
        self.step_shedding(|| {}).await
    }

    /// For a caller that holds other messages, which it must `shed` when room is short.
    pub async fn step_shedding(&mut self, mut shed: impl FnMut()) -> Answer<bool> {
        let Some(index) = self.headless.pop() else { return Ok(!self.heads.is_empty()) };
        let left = self.parts[index].left;
        if left.start < left.end {
            let broker = self.broker.clone();
            let shed_all = || {
                self.shed();
                shed();
            };
            let mut turn = broker.readers.turn(shed_all).await?;
            if let Some(term) = self.term.as_ref().map(Term::hash) {
                turn.wait_for(self.skip_misses(index, term)).await?;
            }
            self.fill_page(index, &mut turn).await?;
        }
        self.file(index);
        Ok(true)
    }

    /// All before this has been given out.
    pub fn position(&self, index: usize) -> Offset {
        let part = &self.parts[index];
        part.page.front().map_or(part.left.start, |found| found.offset)
    }

    /// Lets go of the pages. Each is read again when its turn comes.
    pub fn shed(&mut self) {
        for Progress { left, page, .. } in &mut self.parts {
            left.start = std::mem::take(page).front().map_or(left.start, |found| found.offset);
        }
    }

    fn file(&mut self, index: usize) {
        let Progress { left, page, .. } = &self.parts[index];
        match page.front() {
            Some(first) => _ = self.heads.insert((first.publish_time, index)),
            None => self.headless.extend((left.start < left.end).then_some(index)),
        }
    }

    async fn skip_misses(&mut self, index: usize, term: TermHash) -> Answer {
        let Progress { log: Log { topic, .. }, left, hits, is_past_archive, .. } =
            &mut self.parts[index];
        let (topic, from) = (*topic, left.start);
        if hits.end <= from && !*is_past_archive {
            let query = Query::Find { topic, term, from };
            match self.broker.query_one(topic.bundle(), query).await {
                // What is wanted may be in the hot tier, and else the scan fails too.
                Err(refusal) if refusal.kind == RefusalKind::Storage => {}
                found => {
                    *hits = found?.into_hits();
                    *is_past_archive = hits.end <= from;
                }
            }
        }
        if hits.end <= from {
            *hits = hot_index::find(&self.broker, &mut self.scanner, (topic, term), from).await?;
        }
        hits.spans.retain(|span| from < span.end);
        left.start = if hits.end <= from { left.end } else { hits.skip_misses(from).min(left.end) };
        Ok(())
    }

    async fn fill_page(&mut self, index: usize, turn: &mut Turn<'_>) -> Answer {
        let Progress { log, mut left, ref hits, .. } = self.parts[index];
        let page_bytes = (PAGES_BYTES / self.parts.len()).max(PAGE_BYTES_MIN);
        let mut bytes_max = page_bytes.min(READ_BYTES);
        if self.term.is_some() {
            left.end = left.end.min(hits.end);
            let hit = hits.spans.iter().find(|span| left.start < span.end);
            let messages = hit.map_or(0, |hit| hit.end.0 - left.start.0) as usize;
            bytes_max = messages.saturating_mul(MESSAGE_BYTES).clamp(1, READ_BYTES);
        }
        if left.end <= left.start {
            return Ok(());
        }
        let look =
            Look { topic: log.topic, from: left.start, format: None, bytes_max, waits: false };
        let (fetched, mut parcels) = (turn.wait_for(self.scanner.read(look)).await?, Vec::new());
        let mut end = fetched.last().map_or(left.end, |last| last.span().end.min(left.end));
        for parcel in fetched.into_iter().take_while(|parcel| parcel.offset < left.end) {
            let (span, is_chunk) = (parcel.span(), parcel.entry.chunk.is_some());
            if self.term.is_none() || hits.touch(span) {
                parcels.extend(turn.wait_for(whole(&mut self.scanner, log.topic, parcel)).await?);
                if is_chunk {
                    end = span.end;
                    break;
                }
            }
        }
        let (broker, term, form) = (self.broker.clone(), self.term.clone(), self.form);
        let wanted = Wanted { log, span: Span { end, ..left }, term, form, page_bytes };
        let part = &mut self.parts[index];
        (part.page, part.left.start) = off_thread(move || wanted.pick(&broker, parcels)).await?;
        Ok(())
    }
}

struct Wanted {
    log: Log,
    span: Span,
    term: Option<Term>,
    form: Form,
    page_bytes: usize,
}

impl Wanted {
    /// Returns a page, and where to go on.
    fn pick(self, broker: &Broker, parcels: Vec<Parcel>) -> (VecDeque<Found>, Offset) {
        let Self { log, mut span, term, form, page_bytes } = self;
        let (readers, hash) = (&broker.readers, term.as_ref().map(Term::hash));
        let (mut page, mut bytes) = (VecDeque::new(), 0);
        for parcel in parcels {
            if span.end <= parcel.offset
                || hash.is_some_and(|hash| !readers.may_have(&parcel, |own| own == hash))
            {
                continue;
            }
            readers.open(log, parcel, |offset, message, render| {
                let is_wanted = |term: &Term| message.terms().any(|own| own == *term);
                if span.contains(offset) && term.as_ref().is_none_or(is_wanted) {
                    let found = render(form);
                    bytes += size_of::<Found>() + found.text.len();
                    page.push_back(found);
                    if bytes >= page_bytes {
                        span.end = offset + 1;
                    }
                }
                offset < span.end
            });
        }
        (page, span.end)
    }
}
