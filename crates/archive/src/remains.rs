//! Finds what can still be read of a damaged archive: each block that is intact, by whichever of
//! the catalog and its object's own trailer still leads to it.

use rustc_hash::FxHashMap;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{StoreError, unless_damaged};
use swarmlog_model::{BundleId, Span, TopicId};

use crate::archive::Archive;
use crate::block::Block;
use crate::catalog::{Catalog, Head};
use crate::data::DataObject;
use crate::keys::{Kind, ObjectId, parse_name};
use crate::node::Branch;
use crate::page::{Row, decode_table, find_trailer, open_trailer};

type Rows = Vec<(TopicId, Row)>;

/// A data object, which may be damaged.
pub struct Remnant {
    bundle: BundleId,
    id: ObjectId,
    size: u64,
    /// What the catalog says of it, where its own trailer cannot be read.
    rows: Option<Rows>,
}

/// A search through one bundle's data objects.
struct Search<'a> {
    archive: &'a Archive,
    bundle: BundleId,
    /// The sizes of those that are in the bucket and have not been looked at.
    unseen: FxHashMap<ObjectId, u64>,
    /// Each with the time at which its last entry arrived.
    found: Vec<(u64, Remnant)>,
    visit: &'a mut dyn FnMut(TopicId, Span),
}

impl Archive {
    /// Returns the objects in about the order of their entries, and visits the offsets of every
    /// intact entry. Objects may overlap.
    pub fn find_remnants(
        &self,
        bundle: BundleId,
        catalog: Option<&Catalog>,
        visit: &mut dyn FnMut(TopicId, Span),
    ) -> Result<Vec<Remnant>, StoreError> {
        let mut unseen = FxHashMap::default();
        self.shelf.list(&Kind::Data.folder(bundle), None, &mut |name, size| {
            let id =
                parse_name(name).map(|(_, generation)| ObjectId { kind: Kind::Data, generation });
            unseen.extend(id.map(|id| (id, size)));
        })?;
        let mut search = Search { archive: self, bundle, unseen, found: Vec::new(), visit };
        if !catalog.map_or(Ok(false), |catalog| search.follow(&catalog.content.children))? {
            let mut strays = Vec::from_iter(search.unseen.keys().copied());
            strays.sort_by_key(|id| id.generation);
            strays.into_iter().try_for_each(|id| search.examine(id, None))?;
        }
        search.found.sort_by_key(|(time, _)| *time);
        Ok(search.found.into_iter().map(|(_, remnant)| remnant).collect())
    }

    /// Reads all that a head leads to, for one that is not the newest.
    pub fn check_head(&self, head: &Head) -> Result<(), StoreError> {
        let (shelf, content) = (&self.shelf, self.catalog_at(head)?.content);
        let mut checked = Ok(());
        self.visit_branches(head.bundle, &content.children, &mut |branch| {
            if branch.height == 0 && checked.is_ok() {
                checked = shelf.load_data(head.bundle, branch).and_then(|object| {
                    let visit =
                        |(topic, row): &(_, Row)| object.visit_blocks(*topic, row, |_| Ok(()));
                    branch
                        .rows
                        .iter()
                        .try_for_each(visit)
                        .map_err(shelf.blame(head.bundle, branch.id()))
                });
            }
            checked.is_ok()
        })?;
        checked?;
        content.index.shards().try_for_each(|shard| shelf.load_shard(head.bundle, shard).map(drop))
    }
}

impl Search<'_> {
    /// Returns whether every node could be read.
    fn follow(&mut self, branches: &[Branch]) -> Result<bool, StoreError> {
        let mut is_whole = true;
        for branch in branches {
            if branch.height == 0 {
                self.examine(branch.id(), Some(&branch.rows))?;
                continue;
            }
            let children = self.archive.shelf.load_node(self.bundle, branch);
            is_whole &= match unless_damaged(children, &mut Vec::new())? {
                Some(children) => self.follow(&children)?,
                None => false,
            };
        }
        Ok(is_whole)
    }

    fn examine(&mut self, id: ObjectId, listed: Option<&Rows>) -> Result<(), StoreError> {
        let Some(size) = self.unseen.remove(&id) else { return Ok(()) };
        let mut remnant = Remnant { bundle: self.bundle, id, size, rows: None };
        let Some(object) = remnant.load(self.archive)? else { return Ok(()) };
        if remnant.rows_in(&object).is_err() {
            remnant.rows = listed.cloned();
        }
        let mut time = 0;
        remnant.visit_blocks(self.archive, &object, |topic, block| {
            _ = block.visit(|stop| {
                (self.visit)(topic, stop.entry.parcel.span());
                time = time.max(stop.entry.broker_time.0);
            });
            Ok(())
        })?;
        self.found.push((time, remnant));
        Ok(())
    }
}

impl Remnant {
    pub(crate) fn load(&self, archive: &Archive) -> Result<Option<DataObject>, StoreError> {
        let bytes = archive.shelf.get(&self.id.key(self.bundle), 0..self.size);
        Ok(unless_damaged(bytes, &mut Vec::new())?.map(DataObject))
    }

    fn rows_in(&self, DataObject(bytes): &DataObject) -> Result<Rows, Malformed> {
        let table =
            decode_table(&mut open_trailer(self.bundle, find_trailer(self.id, bytes)?, bytes)?)?;
        Ok(table.into_iter().map(|(topic, rows)| (topic, rows[0])).collect())
    }

    /// Visits those that are intact.
    pub(crate) fn visit_blocks(
        &self,
        archive: &Archive,
        object: &DataObject,
        mut visit: impl FnMut(TopicId, &Block) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let blame = archive.shelf.blame(self.bundle, self.id);
        let rows = self.rows.clone().map_or_else(|| self.rows_in(object), Ok).map_err(&blame);
        for (topic, row) in unless_damaged(rows, &mut Vec::new())?.unwrap_or_default() {
            for row in object.block_rows(topic, &row).unwrap_or_default() {
                let block =
                    object.block(topic, &row).and_then(|block| block.visit(|_| ()).map(|()| block));
                if let Some(block) = unless_damaged(block.map_err(&blame), &mut Vec::new())? {
                    visit(topic, &block)?;
                }
            }
        }
        Ok(())
    }
}
