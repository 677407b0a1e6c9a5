//! The only code that deletes a bundle's objects. It goes by a head that the log has committed.

use std::ops::Range;

use roaring::RoaringTreemap;
use swarmlog_model::BundleId;
use swarmlog_model::store::{Generation, StoreError};

use crate::archive::Archive;
use crate::catalog::Head;
use crate::keys::{Kind, ObjectId, name_of, parse_name};

const ORPHANS_MAX: usize = 10_000;

#[derive(Debug, Default)]
pub struct Collection {
    /// To be tried again.
    pub left: Vec<ObjectId>,
    /// Why one of those is left.
    pub failure: Option<StoreError>,
    /// There are more orphans: too many for one sweep, or newer than the head. Those go only once
    /// a later head is committed, so that the newest head in the bucket is always whole.
    pub has_more: bool,
}

impl Archive {
    /// Deletes what commits have released. With `sweep`, also each object between those
    /// generations that `head` does not lead to: what failed attempts and crashes have left.
    pub fn collect(
        &self,
        bundle: BundleId,
        head: Option<&Head>,
        mut doomed: Vec<ObjectId>,
        sweep: Option<Range<Generation>>,
    ) -> Result<Collection, StoreError> {
        let mut collected = Collection::default();
        if let Some(sweep) = sweep {
            collected.has_more = self.find_orphans(bundle, head, sweep, &mut doomed)?;
        }
        doomed.sort_by_key(|id| id.generation);
        doomed.dedup();
        let results = self.shelf.delete(doomed.iter().map(|id| id.key(bundle)));
        for (id, result) in doomed.into_iter().zip(results) {
            if let Err(error) = result {
                collected.left.push(id);
                collected.failure = Some(error);
            }
        }
        Ok(collected)
    }

    /// Finds none unless the whole of the tree that matters could be read.
    fn find_orphans(
        &self,
        bundle: BundleId,
        head: Option<&Head>,
        Range { start: after, end }: Range<Generation>,
        orphans: &mut Vec<ObjectId>,
    ) -> Result<bool, StoreError> {
        let number = |Generation { epoch, serial }| u64::from(epoch) << 32 | u64::from(serial);
        let (newest, mut reached) = (head.map(Head::generation), RoaringTreemap::new());
        if let Some(head) = head {
            let content = self.catalog_at(head)?.content;
            reached.extend(content.index.shards().map(|shard| number(shard.object.generation)));
            self.visit_branches(bundle, &content.children, &mut |branch| {
                reached.insert(number(branch.id().generation));
                branch.id().generation > after
            })?;
        }
        reached.extend(newest.map(number));
        let (mut has_more, limit) = (false, orphans.len() + ORPHANS_MAX);
        for kind in [Kind::Head, Kind::Node, Kind::Data, Kind::Index] {
            let after = Some(name_of(bundle, after));
            self.shelf.list(&kind.folder(bundle), after.as_deref(), &mut |name, _| {
                match parse_name(name).filter(|(owner, at)| *owner == bundle && *at < end) {
                    Some((_, generation)) if reached.contains(number(generation)) => {}
                    Some((_, generation)) if Some(generation) < newest && orphans.len() < limit => {
                        orphans.push(ObjectId { kind, generation });
                    }
                    Some(_) => has_more = true,
                    None => {}
                }
            })?;
        }
        Ok(has_more)
    }
}
