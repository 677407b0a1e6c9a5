//! Looks a term up in every run at once.

use swarmlog_model::store::StoreError;
use swarmlog_model::{Hits, Offset, TermHash};

use super::{Fence, Index, Posting, Shard};
use crate::page::Place;
use crate::read::TopicReader;

const RUNS_AT_ONCE: usize = 16;

impl TopicReader<'_> {
    /// The hits end where the topic's archive does, or sooner if the term has very many.
    pub fn find(&self, term: TermHash, from: Offset) -> Result<Hits, StoreError> {
        let mut hits = Hits { spans: Vec::new(), end: self.reach()?.end.max(from) };
        let Some(page) = self.head.index.filter(|_| from < hits.end) else { return Ok(hits) };
        let index = self.decode(page, |piece| Index::of_page(page, piece))?;
        let (topic, end) = (self.topic, from + 1);
        let first = Posting { topic, term, end, start: Offset(0) };
        let is_wanted = |posting: &&Posting| (posting.topic, posting.term) == (topic, term);
        let holder = |fences: &[Fence]| {
            fences.get(fences.partition_point(|fence| fence.last < first)).map(|fence| fence.place)
        };
        let shards = Vec::from_iter(index.runs.iter().filter_map(|run| holder(&run.shards)));
        for shards in shards.chunks(RUNS_AT_ONCE) {
            let mut leaves = Vec::new();
            for shard in self.ask_for_all(shards) {
                leaves.extend(holder(&self.decode(shard, |piece| Shard::leaves(shard, piece))?));
            }
            for leaf in self.ask_for_all(&leaves) {
                let postings = self.decode(leaf, |piece| Shard::leaf(leaf, piece))?;
                hits.spans.extend(postings.iter().filter(is_wanted).map(|it| it.span()));
                // The next leaf may go on with it.
                if let Some(last) = postings.last().filter(is_wanted) {
                    hits.end = hits.end.min(last.end.max(end));
                }
            }
        }
        hits.spans.extend(index.loose.iter().filter(is_wanted).map(|posting| posting.span()));
        hits.spans.extend(index.blind.iter().filter(|(of, _)| *of == topic).map(|(_, span)| span));
        hits.spans.retain(|span| from < span.end && span.start < hits.end);
        hits.spans.sort_unstable_by_key(|span| span.start);
        Ok(hits)
    }

    /// The caller fetches the first itself, while the others are on their way.
    fn ask_for_all(&self, places: &[Place]) -> Vec<Place> {
        let ask = |place: &Place| self.archive.cache.read_ahead(self.head.bundle, &[*place]);
        places.iter().skip(1).for_each(ask);
        places.into()
    }
}
