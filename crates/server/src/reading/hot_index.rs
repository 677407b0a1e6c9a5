//! The index of what is not yet archived. It is made by scanning when somebody asks, and kept for
//! the next, so that thousands of streams which resume together scan once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use swarmlog_model::{Answer, Converter, Hits, Offset, Parcel, Span, TermHash, TopicId};

use super::off_thread;
use crate::broker::Broker;
use crate::inspect::{Look, Scanner};

const BYTES_MAX: usize = 32 << 20;
const SCAN_BYTES: usize = 1 << 20;
/// One scan ends after this many postings, however well its entries were compressed.
const SCAN_POSTINGS: usize = 64 << 10;
const PAGES_AT_ONCE_MAX: usize = 1024;
const HITS_MAX: usize = 256;
const SCANS_AT_ONCE_MAX: usize = 16;

/// What one scan has found.
struct Page {
    end: Offset,
    entries: Vec<Span>,
    /// Part of a term's hash, and the index of an entry that has it. They are in order.
    postings: Vec<(u32, u32)>,
}

impl Page {
    fn of(parcels: &[Parcel], converter: &impl Converter) -> Self {
        let (mut end, mut entries, mut postings) = (Offset(0), Vec::new(), Vec::new());
        for (Parcel { entry, .. }, span) in parcels.iter().map(|parcel| (parcel, parcel.span())) {
            if postings.len() >= SCAN_POSTINGS {
                break;
            }
            let (index, before) = (entries.len() as u32, postings.len());
            converter
                .visit_terms(entry, &entry.body, &mut |term| postings.push((term.0 as u32, index)));
            entries.extend((postings.len() > before).then_some(span));
            end = span.end;
        }
        postings.sort_unstable();
        postings.dedup();
        postings.shrink_to_fit();
        Self { end, entries, postings }
    }

    fn spans_of(&self, term: TermHash) -> impl Iterator<Item = Span> {
        let first = self.postings.partition_point(|(own, _)| *own < term.0 as u32);
        let own = self.postings[first..].iter().take_while(move |(own, _)| *own == term.0 as u32);
        own.map(|(_, index)| self.entries[*index as usize])
    }

    fn weight(&self) -> usize {
        256 + self.entries.capacity() * size_of::<Span>() + size_of_val(&*self.postings)
    }
}

#[derive(Default)]
struct Pages {
    by_start: BTreeMap<(TopicId, Offset), Page>,
    /// Oldest first.
    order: VecDeque<(TopicId, Offset)>,
    bytes: usize,
}

#[derive(Default)]
pub struct HotIndex {
    pages: Mutex<Pages>,
    /// A topic's scans take turns.
    turns: [tokio::sync::Mutex<()>; SCANS_AT_ONCE_MAX],
}

impl Pages {
    fn find(&self, topic: TopicId, term: TermHash, from: Offset) -> Hits {
        let mut hits = Hits { spans: Vec::new(), end: from };
        for _ in 0..PAGES_AT_ONCE_MAX {
            let latest = self.by_start.range((topic, Offset(0))..=(topic, hits.end)).next_back();
            let Some((_, page)) = latest.filter(|(_, page)| hits.end < page.end) else { break };
            hits.spans
                .extend(page.spans_of(term).filter(|span| hits.end < span.end).collect::<Vec<_>>());
            hits.end = page.end;
            if hits.spans.len() >= HITS_MAX {
                break;
            }
        }
        hits
    }

    fn insert(&mut self, key: (TopicId, Offset), page: Page) {
        self.bytes += page.weight();
        match self.by_start.insert(key, page) {
            Some(replaced) => self.bytes -= replaced.weight(),
            None => self.order.push_back(key),
        }
        while let Some(oldest) =
            self.order.pop_front_if(|first| self.bytes > BYTES_MAX && *first != key)
        {
            self.bytes -= self.by_start.remove(&oldest).map_or(0, |page| page.weight());
        }
    }
}

/// The hits end at `from` only if the topic does.
pub async fn find(
    broker: &Arc<Broker>,
    scanner: &mut Scanner,
    (topic, term): (TopicId, TermHash),
    from: Offset,
) -> Answer<Hits> {
    let HotIndex { pages, turns } = &broker.readers.hot_index;
    let known = || Some(pages.lock().find(topic, term, from)).filter(|hits| from < hits.end);
    if let Some(hits) = known() {
        return Ok(hits);
    }
    let _turn = turns[(topic.0 % 1021) as usize % SCANS_AT_ONCE_MAX].lock().await;
    if let Some(hits) = known() {
        return Ok(hits);
    }
    let look = Look { topic, from, format: None, bytes_max: SCAN_BYTES, waits: false };
    let mut parcels = scanner.read(look).await?;
    let next_page = pages.lock().by_start.range((topic, from)..).next().map(|(key, _)| *key);
    let is_new = |parcel: &Parcel| next_page.is_none_or(|next| (topic, parcel.offset) < next);
    parcels.truncate(parcels.partition_point(is_new).max(1));
    let Some(first) = parcels.first().map(|parcel| parcel.offset) else {
        return Ok(Hits { spans: Vec::new(), end: from });
    };
    if from < first {
        return Ok(Hits { spans: Vec::new(), end: first });
    }
    let own = broker.clone();
    let page = off_thread(move || Page::of(&parcels, &own.readers.translator)).await?;
    let mut pages = pages.lock();
    pages.insert((topic, first), page);
    Ok(pages.find(topic, term, from))
}
