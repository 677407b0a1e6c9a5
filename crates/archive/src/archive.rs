//! The handle on one archive, and finding its heads without a broker.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use swarmlog_model::BundleId;
use swarmlog_model::store::{Bucket, Generation, StoreError};

use crate::cache::Cache;
use crate::catalog::{Catalog, Head};
use crate::keys::{HEADS_FOLDER, Kind, ObjectId, parse_name};
use crate::node::{Branch, Contents};
use crate::page::find_trailer;
use crate::shelf::{Shelf, Traffic};

/// How often a reader without a broker follows a head that is replaced while it looks.
const HEAD_CHASES_MAX: u32 = 10;

/// Runs a read-ahead on another thread.
pub type Spawn = Box<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

const OBJECT_BYTES: usize = 64 << 20;
pub(crate) const DIRECTORY_OBJECT_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct ArchiveOptions {
    /// A folder of the bucket, or empty for all of it.
    pub prefix: String,
    /// What an upload may hold in memory, and so about the largest object.
    pub object_bytes_max: usize,
    /// Lets that grow by so much for each topic, up to its default, so that blocks do not get tiny.
    pub object_bytes_per_topic: usize,
    /// How long expired or deleted entries may stay in an object that is mostly alive.
    pub purge_delay: Duration,
    pub cache_bytes: usize,
    /// The most children of a catalog node.
    pub fan_out: usize,
}

impl Default for ArchiveOptions {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            object_bytes_max: OBJECT_BYTES,
            object_bytes_per_topic: 0,
            purge_delay: Duration::from_secs(24 * 3600),
            cache_bytes: 64 << 20,
            fan_out: 512,
        }
    }
}

impl ArchiveOptions {
    /// Where a request costs nothing, smaller objects save memory.
    pub fn suit_a_directory(&mut self) {
        (self.object_bytes_max, self.object_bytes_per_topic) = (DIRECTORY_OBJECT_BYTES, 8 << 10);
    }

    pub(crate) fn object_bytes_for(&self, topics: usize) -> usize {
        self.object_bytes_max.max((topics * self.object_bytes_per_topic).min(OBJECT_BYTES))
    }
}

pub struct Archive {
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) options: ArchiveOptions,
    pub(crate) cache: Cache,
    /// Held while the settings are saved.
    pub(crate) saving: Mutex<()>,
}

impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shelf.fmt(f)
    }
}

impl Archive {
    /// Asks nothing of the bucket.
    pub fn new(bucket: Arc<dyn Bucket>, options: ArchiveOptions, spawn: Spawn) -> Self {
        let shelf = Arc::new(Shelf::new(bucket, &options.prefix));
        let cache = Cache::new(shelf.clone(), options.cache_bytes, spawn);
        Self { shelf, options, cache, saving: Mutex::new(()) }
    }

    pub fn traffic(&self) -> &Traffic {
        &self.shelf.traffic
    }

    /// Read-ahead at full speed would come in bursts that take every core, however slow its reader.
    pub fn pace_read_ahead(&self, bytes_per_second: u64) {
        self.cache.bytes_per_second.store(bytes_per_second, Ordering::Relaxed);
    }

    /// The bundles that have archived something, in order.
    pub fn bundles(&self) -> Result<Vec<BundleId>, StoreError> {
        Ok(self.newest_heads()?.into_keys().collect())
    }

    /// A head is written after all that it leads to, and nothing of that is deleted before a
    /// newer one is committed. So the newest is whole, committed or not.
    pub fn newest_catalog(&self, bundle: BundleId) -> Result<Option<Catalog>, StoreError> {
        let (mut newest, mut chases) = (self.newest_heads()?.remove(&bundle), 0);
        loop {
            let Some((generation, size)) = newest else {
                if !self.has_objects(bundle)? {
                    return Ok(None);
                }
                // A bundle's first head leads to nothing, so objects never come without one.
                let fault = || {
                    let folder = self.shelf.full_key(&Kind::Data.folder(bundle));
                    StoreError::Damaged(format!("the head of the objects in {folder} is missing"))
                };
                newest = Some(self.newest_heads()?.remove(&bundle).ok_or_else(fault)?);
                continue;
            };
            let id = ObjectId { kind: Kind::Head, generation };
            let loaded = self.shelf.get(&id.key(bundle), 0..size).and_then(|bytes| {
                let trailer = find_trailer(id, &bytes);
                let decoded = trailer.and_then(|trailer| Catalog::decode(bundle, trailer, &bytes));
                decoded.map_err(self.shelf.blame(bundle, id))
            });
            let Err(StoreError::Damaged(_)) = loaded else { return loaded.map(Some) };
            let tried = std::mem::replace(&mut newest, self.newest_heads()?.remove(&bundle));
            chases += 1;
            if newest <= tried || chases == HEAD_CHASES_MAX {
                return loaded.map(Some);
            }
        }
    }

    /// For a reader without a broker that has met damage: a newer head may explain it, since a
    /// running broker deletes what it has merged.
    pub fn catalog_after(&self, head: &Head) -> Result<Option<Catalog>, StoreError> {
        let newest = self.newest_catalog(head.bundle)?;
        Ok(newest.filter(|catalog| catalog.head.generation() > head.generation()))
    }

    /// Visits the key and contents of each data object, in the order of their entries.
    pub fn visit_objects(
        &self,
        catalog: &Catalog,
        visit: &mut dyn FnMut(String, Contents, usize),
    ) -> Result<(), StoreError> {
        let bundle = catalog.head.bundle;
        self.visit_branches(bundle, &catalog.content.children, &mut |branch| {
            if branch.height == 0 {
                let key = self.shelf.full_key(&branch.id().key(bundle));
                visit(key, branch.contents, branch.rows.len());
            }
            true
        })
    }

    /// Visits each branch, and then its children if `visit` returns true.
    pub(crate) fn visit_branches(
        &self,
        bundle: BundleId,
        branches: &[Branch],
        visit: &mut dyn FnMut(&Branch) -> bool,
    ) -> Result<(), StoreError> {
        for branch in branches {
            if visit(branch) && branch.height > 0 {
                self.visit_branches(bundle, &self.shelf.load_node(bundle, branch)?, visit)?;
            }
        }
        Ok(())
    }

    pub(crate) fn has_objects(&self, bundle: BundleId) -> Result<bool, StoreError> {
        let mut is_found = false;
        self.shelf.list(&Kind::Data.folder(bundle), None, &mut |name, _| {
            is_found |= parse_name(name).is_some();
        })?;
        Ok(is_found)
    }

    pub fn catalog_at(&self, head: &Head) -> Result<Catalog, StoreError> {
        let Head { bundle, trailer, .. } = *head;
        self.shelf.load(bundle, trailer, |bytes| Catalog::decode(bundle, trailer, &bytes))
    }

    /// With the size of each.
    pub(crate) fn newest_heads(&self) -> Result<BTreeMap<BundleId, (Generation, u64)>, StoreError> {
        let mut newest = BTreeMap::new();
        self.shelf.list(HEADS_FOLDER, None, &mut |name, size| {
            if let Some((bundle, generation)) = parse_name(name) {
                let known = newest.entry(bundle).or_insert((generation, size));
                *known = (generation, size).max(*known);
            }
        })?;
        Ok(newest)
    }
}
