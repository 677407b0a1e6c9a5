//! Names and uploads a transaction's objects, and counts its requests.

use bytes::Bytes;
use swarmlog_model::BundleId;
use swarmlog_model::store::{Generation, StoreError};

use crate::archive::Archive;
use crate::catalog::{Head, HeadContent, Tally};
use crate::data::{DataObject, DataWriter};
use crate::index::{Fence, Shard, ShardWriter};
use crate::keys::{Kind, ObjectId};
use crate::node::{Branch, encode_node};
use crate::page::Place;

/// Whose archive it is gets checked before each transaction, and before each collection.
const LISTS_PER_HEAD: u64 = 2;

pub(super) struct Uploads<'a> {
    pub archive: &'a Archive,
    pub bundle: BundleId,
    pub tally: Tally,
    pub released: Vec<ObjectId>,
    next: &'a mut Generation,
}

impl<'a> Uploads<'a> {
    pub fn new(
        archive: &'a Archive,
        bundle: BundleId,
        next: &'a mut Generation,
        old_head: Option<&Head>,
        mut tally: Tally,
    ) -> Self {
        let released = Vec::from_iter(old_head.map(|head| head.trailer.object));
        tally.reads += released.len() as u64;
        Self { archive, bundle, tally, released, next }
    }

    pub fn load_node(&mut self, node: &Branch) -> Result<Vec<Branch>, StoreError> {
        self.tally.reads += 1;
        self.archive.shelf.load_node(self.bundle, node)
    }

    pub fn load_data(&mut self, data: &Branch) -> Result<DataObject, StoreError> {
        self.tally.reads += 1;
        self.archive.shelf.load_data(self.bundle, data)
    }

    pub fn load_shard(&mut self, trailer: Place) -> Result<Shard, StoreError> {
        self.tally.reads += 1;
        self.archive.shelf.load_shard(self.bundle, trailer)
    }

    pub fn put_shard(&mut self, writer: ShardWriter) -> Result<Fence, StoreError> {
        let id = self.name(Kind::Index)?;
        let (fence, chunks) = writer.finish(self.bundle, id);
        self.put(id, chunks).map(|()| fence)
    }

    pub fn put_data(&mut self, writer: &mut DataWriter) -> Result<Branch, StoreError> {
        let id = self.name(Kind::Data)?;
        let (branch, chunks) = writer.finish(self.bundle, id);
        self.put(id, chunks.clone())?;
        chunks.into_iter().for_each(|chunk| writer.spares.take_back(chunk));
        Ok(branch)
    }

    pub fn put_node(&mut self, children: &[Branch], is_full: bool) -> Result<Branch, StoreError> {
        let id = self.name(Kind::Node)?;
        let (branch, chunks) = encode_node(self.bundle, id, children);
        self.put(id, chunks).map(|()| Branch { is_full, ..branch })
    }

    pub fn put_head(mut self, content: HeadContent) -> Result<(Head, Vec<ObjectId>), StoreError> {
        let id = self.name(Kind::Head)?;
        self.tally.heads += 1;
        self.tally.writes += LISTS_PER_HEAD;
        let (head, chunks) = HeadContent { tally: self.tally, ..content }.encode(self.bundle, id);
        self.put(id, chunks).map(|()| (head, self.released))
    }

    /// Counts the upload and its read-back too, so that a head can include its own.
    fn name(&mut self, kind: Kind) -> Result<ObjectId, StoreError> {
        let generation = *self.next;
        let exhausted = || StoreError::Io("object names have run out; restart the broker".into());
        self.next.serial = generation.serial.checked_add(1).ok_or_else(exhausted)?;
        self.tally.writes += 1;
        self.tally.reads += 1;
        Ok(ObjectId { kind, generation })
    }

    fn put(&self, id: ObjectId, chunks: Vec<Bytes>) -> Result<(), StoreError> {
        self.archive.shelf.put(&id.key(self.bundle), chunks)
    }
}
