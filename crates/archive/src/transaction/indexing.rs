//! Adds postings to the index, merges its runs, and drops what has expired.

use swarmlog_model::store::StoreError;
use swarmlog_model::{Offset, Span, TopicId};

use super::uploads::Uploads;
use crate::archive::{ArchiveOptions, DIRECTORY_OBJECT_BYTES};
use crate::index::{Fence, Index, Posting, Run, Shard, ShardWriter, Share};
use crate::snapshot::Snapshot;

/// About 3 MB.
const SHARD_POSTINGS_MAX: usize = 1 << 18;
const LEAVES_PER_SHARD: usize = 64;
/// Merging stops here, so that new ledgers do not wait long.
const SHARDS_PER_RUN_MAX: u64 = 96;
/// A run is merged with all that is newer unless it is this many times as large.
const RUN_RATIO: u64 = 3;

/// Objects that are smaller than any default make everything small.
pub(super) fn shard_postings(options: &ArchiveOptions) -> usize {
    match options.object_bytes_max {
        DIRECTORY_OBJECT_BYTES.. => SHARD_POSTINGS_MAX,
        bytes => (bytes / 256).max(8),
    }
}

pub(super) struct Indexing<'a, 'b> {
    pub uploads: &'b mut Uploads<'a>,
    pub snapshot: &'b Snapshot,
}

/// What is left of a run that is being merged, or of the newest postings.
#[derive(Default)]
struct Input<'a> {
    newest: &'a [Posting],
    shards: &'a [Fence],
    leaves: Shard,
    postings: std::vec::IntoIter<Posting>,
}

impl Indexing<'_, '_> {
    /// They are in order, and newer than all others.
    pub fn absorb(&mut self, index: &mut Index, postings: Vec<Posting>) -> Result<(), StoreError> {
        // The newer are usually far more, and are not copied.
        let older = std::mem::replace(&mut index.loose, postings);
        index.loose.extend(older);
        index.loose.sort_unstable();
        if index.loose.len() <= self.leaf_postings() {
            return Ok(());
        }
        let shard = shard_postings(&self.uploads.archive.options) as u64;
        let (mut total, mut older) = (index.loose.len() as u64, Vec::new());
        while let Some(run) = index.runs.pop_if(|run| {
            run.postings() <= (RUN_RATIO * total).max(shard / 4)
                && run.postings() + total <= SHARDS_PER_RUN_MAX * shard
        }) {
            total += run.postings();
            older.push(run);
        }
        let merged = self.merge(older, &std::mem::take(&mut index.loose), &mut index.blind)?;
        index.runs.extend(merged);
        Ok(())
    }

    /// A run is rewritten once half of it is dead, or with `purges_all` once any is.
    pub fn tidy(&mut self, index: &mut Index, purges_all: bool) -> Result<(), StoreError> {
        index.loose.retain(|posting| self.alive(posting.topic, posting.span()).is_some());
        index.blind.retain(|(topic, span)| self.alive(*topic, *span).is_some());
        for run in std::mem::take(&mut index.runs) {
            let alive = |(topic, share): (&TopicId, &Share)| {
                let length = |span: Span| u128::from(span.end.0 - span.start.0);
                let left = self.alive(*topic, share.span).map_or(0, length);
                (u128::from(share.postings) * left).div_ceil(length(share.span).max(1)) as u64
            };
            let has_dead =
                run.shares.iter().any(|(id, it)| self.alive(*id, it.span) != Some(it.span));
            match run.shares.iter().map(alive).fold(0, u64::saturating_add) {
                0 => self.release(&run),
                left if left <= run.postings() / 2 || (purges_all && has_dead) => {
                    index.runs.extend(self.merge(vec![run], &[], &mut index.blind)?);
                }
                _ => index.runs.push(run),
            }
        }
        Ok(())
    }

    fn leaf_postings(&self) -> usize {
        (shard_postings(&self.uploads.archive.options) / LEAVES_PER_SHARD).max(2)
    }

    fn alive(&self, topic: TopicId, Span { start, end }: Span) -> Option<Span> {
        let first: Offset = self.snapshot.topics.get(&topic)?.start.offset;
        (first < end).then_some(Span { start: start.max(first), end })
    }

    fn release(&mut self, run: &Run) {
        self.uploads.released.extend(run.shards.iter().map(|shard| shard.place.object));
    }

    /// A damaged run is given up, and what it covered becomes `blind`.
    fn merge(
        &mut self,
        mut runs: Vec<Run>,
        newest: &[Posting],
        blind: &mut Vec<(TopicId, Span)>,
    ) -> Result<Option<Run>, StoreError> {
        runs.iter().for_each(|run| self.release(run));
        loop {
            let mut merged = Run::default();
            let Some(damaged) = self.try_merge(&runs, newest, &mut merged)? else {
                return Ok(Some(merged).filter(|run| !run.shards.is_empty()));
            };
            self.release(&merged);
            blind.extend(runs.remove(damaged).shares.iter().map(|(id, share)| (*id, share.span)));
        }
    }

    /// Stops at a run that is damaged, and returns its position.
    fn try_merge(
        &mut self,
        runs: &[Run],
        newest: &[Posting],
        merged: &mut Run,
    ) -> Result<Option<usize>, StoreError> {
        let older = runs.iter().map(|run| Input { shards: &run.shards, ..Input::default() });
        let mut inputs = Vec::from_iter(older.chain([Input { newest, ..Input::default() }]));
        let (limit, per_leaf) =
            (shard_postings(&self.uploads.archive.options), self.leaf_postings());
        let (mut leaf, mut shard) = (Vec::new(), ShardWriter::default());
        loop {
            for (position, input) in inputs.iter_mut().enumerate() {
                if input.postings.len() == 0 {
                    match self.refill(input) {
                        Err(error @ StoreError::Damaged(_)) => {
                            tracing::error!(%error, "look-ups will scan what a run had indexed");
                            return Ok(Some(position));
                        }
                        refilled => refilled?,
                    }
                }
            }
            let lowest = inputs.iter_mut().filter(|input| input.postings.len() > 0);
            let lowest = lowest.min_by_key(|input| input.postings.as_slice()[0]);
            let next = lowest.and_then(|input| input.postings.next());
            leaf.extend(next);
            let ends_shard = shard.postings + leaf.len() >= limit || next.is_none();
            if ends_shard || leaf.len() >= per_leaf {
                add_shares(merged, &leaf);
                shard.add_leaf(&leaf);
                leaf.clear();
            }
            if ends_shard && shard.postings > 0 {
                merged.shards.push(self.uploads.put_shard(std::mem::take(&mut shard))?);
            }
            if next.is_none() {
                return Ok(None);
            }
        }
    }

    /// It stays empty only at its end.
    fn refill(&mut self, input: &mut Input) -> Result<(), StoreError> {
        while input.postings.len() == 0 {
            let count = input.newest.len().min(self.leaf_postings());
            if let Some(leaf) = input.newest.split_off(..count).filter(|_| count > 0) {
                input.postings = self.survivors(leaf).into_iter();
            } else if let Some(leaf) = input.leaves.next() {
                input.postings = self.survivors(&leaf).into_iter();
            } else if let Some(shard) = input.shards.split_off_first() {
                input.leaves = self.uploads.load_shard(shard.place)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn survivors(&self, postings: &[Posting]) -> Vec<Posting> {
        let mut kept = Vec::with_capacity(postings.len());
        for own in postings.chunk_by(|one, next| one.topic == next.topic) {
            let Some(saved) = self.snapshot.topics.get(&own[0].topic) else { continue };
            let first = saved.start.offset;
            let alive = own.iter().filter(|posting| first < posting.end);
            kept.extend(
                alive.map(|posting| Posting { start: posting.start.max(first), ..*posting }),
            );
        }
        kept
    }
}

fn add_shares(run: &mut Run, postings: &[Posting]) {
    for own in postings.chunk_by(|one, next| one.topic == next.topic) {
        let empty = Share { span: own[0].span(), postings: 0 };
        let Share { span, postings } = run.shares.entry(own[0].topic).or_insert(empty);
        for Posting { start, end, .. } in own {
            *span = Span { start: span.start.min(*start), end: span.end.max(*end) };
        }
        *postings += own.len() as u64;
    }
}
