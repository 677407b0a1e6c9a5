//! The index from a topic's terms to its offsets. It names no data object, so those merge freely.
//!
//! Postings lie in a few sorted runs, each much smaller than the one before, and the newest in the
//! head itself. A run is cut into shards, which are objects, and those into leaves. So a look-up
//! is two requests for each run, and all runs are asked at once.

mod find;
mod gather;
mod shard;
mod term_table;

use std::collections::BTreeMap;

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::{Offset, Span, TermHash, TopicId};

pub(crate) use self::gather::Gatherer;
pub(crate) use self::shard::{Fence, Shard, ShardWriter};
use crate::page::{Place, VERSION, size_by};

/// The term may be in the entries from `start` to `end`. Those of one term do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Posting {
    pub topic: TopicId,
    pub term: TermHash,
    pub end: Offset,
    pub start: Offset,
}

impl Posting {
    pub fn span(self) -> Span {
        Span { start: self.start, end: self.end }
    }

    /// They are in order.
    fn encode_list(postings: &[Self], out: &mut Vec<u8>) {
        out.put_count(postings.len());
        let mut last = Self::default();
        for posting in postings {
            out.put_number(posting.topic.0 - last.topic.0);
            last = last.before_topic(posting.topic);
            out.put_number(posting.term.0 - last.term.0);
            last = last.before_term(posting.term);
            out.put_number(posting.start.0 - last.end.0);
            out.put_number(posting.end.0 - posting.start.0);
            last = *posting;
        }
    }

    fn decode_list(reader: &mut Reader) -> Result<Vec<Self>, Malformed> {
        let mut last = Self::default();
        reader.list(|reader| {
            let mut after = |base: u64| {
                base.checked_add(reader.number()?).ok_or_else(|| Malformed::invalid("it overflows"))
            };
            last = last.before_topic(TopicId(after(last.topic.0)?));
            last = last.before_term(TermHash(after(last.term.0)?));
            last.start = Offset(after(last.end.0)?);
            last.end = Offset(after(last.start.0)?);
            Ok(last)
        })
    }

    /// These two give what the next posting's numbers count from.
    fn before_topic(self, topic: TopicId) -> Self {
        if topic == self.topic { self } else { Self { topic, ..Self::default() } }
    }

    fn before_term(self, term: TermHash) -> Self {
        if term == self.term { self } else { Self { topic: self.topic, term, ..Self::default() } }
    }
}

/// What a run has of one topic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub span: Span,
    pub postings: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Run {
    pub shards: Vec<Fence>,
    /// A look-up does without them.
    pub shares: BTreeMap<TopicId, Share>,
}

impl Run {
    pub fn postings(&self) -> u64 {
        self.shares.values().fold(0, |sum, share| sum.saturating_add(share.postings))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Newer than all runs, and too few for one.
    pub loose: Vec<Posting>,
    /// What runs covered that were found damaged. Any term may be there.
    pub blind: Vec<(TopicId, Span)>,
}

impl Index {
    /// The trailer of each.
    pub fn shards(&self) -> impl Iterator<Item = Place> {
        self.runs.iter().flat_map(|run| &run.shards).map(|shard| shard.place)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.shards().map(size_by).fold(0, u64::saturating_add)
    }

    /// All that a look-up needs. `None` if there is nothing.
    pub fn page(&self) -> Option<Vec<u8>> {
        let is_empty = self.runs.is_empty() && self.loose.is_empty() && self.blind.is_empty();
        let fill = |out: &mut Vec<u8>| {
            out.put_count(self.runs.len());
            self.runs.iter().for_each(|run| Fence::encode_list(&run.shards, out));
            Posting::encode_list(&self.loose, out);
            out.put_count(self.blind.len());
            self.blind.iter().for_each(|(topic, span)| encode_span(*topic, *span, out));
        };
        (!is_empty).then(|| block(VERSION, fill))
    }

    pub fn of_page(page: Place, piece: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut page.open(piece)?;
        let run = |reader: &mut Reader| {
            Ok(Run { shards: Fence::decode_list(reader)?, shares: BTreeMap::new() })
        };
        let (runs, loose) = (reader.list(run)?, Posting::decode_list(reader)?);
        Ok(Self { runs, loose, blind: reader.list(decode_span)? })
    }

    pub fn encode_shares(&self, out: &mut Vec<u8>) {
        for run in &self.runs {
            out.put_count(run.shares.len());
            for (topic, share) in &run.shares {
                encode_span(*topic, share.span, out);
                out.put_number(share.postings);
            }
        }
    }

    pub fn decode_shares(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        for run in &mut self.runs {
            run.shares.extend(reader.list(|reader| {
                let (topic, span) = decode_span(reader)?;
                Ok((topic, Share { span, postings: reader.number()? }))
            })?);
        }
        Ok(())
    }
}

fn encode_span(topic: TopicId, span: Span, out: &mut Vec<u8>) {
    [topic.0, span.start.0, span.end.0 - span.start.0].into_iter().for_each(|n| out.put_number(n));
}

fn decode_span(reader: &mut Reader) -> Result<(TopicId, Span), Malformed> {
    let (topic, start) = (TopicId(reader.number()?), Offset(reader.number()?));
    Ok((topic, Span { start, end: Offset(start.0.saturating_add(reader.number()?)) }))
}
