//! The bucket as the archive uses it: under a prefix, with every request counted.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use swarmlog_model::BundleId;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{Bucket, StoreError, TakePiece};

use crate::data::DataObject;
use crate::index::Shard;
use crate::keys::ObjectId;
use crate::node::{Branch, decode_node};
use crate::page::{Place, size_by};

/// No object that we write is larger, so no more is read at once on the word of the bucket.
pub(crate) const OBJECT_BYTES_MAX: u64 = 2 << 30;
/// The end of an upload that is read back. Its trailer's checksum stands for all the rest.
const READ_BACK_BYTES: usize = 64;

/// Requests and bytes since the process started.
#[derive(Debug, Default)]
pub struct Traffic {
    pub puts: AtomicU64,
    pub gets: AtomicU64,
    pub lists: AtomicU64,
    pub deletes: AtomicU64,
    pub failures: AtomicU64,
    pub bytes_written: AtomicU64,
    pub bytes_read: AtomicU64,
}

pub(crate) struct Shelf {
    bucket: Arc<dyn Bucket>,
    /// Empty, or ends with a slash.
    prefix: String,
    pub traffic: Traffic,
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prefix.as_str() {
            "" => self.bucket.fmt(f),
            prefix => write!(f, "{prefix} in {}", self.bucket),
        }
    }
}

impl Shelf {
    pub fn new(bucket: Arc<dyn Bucket>, prefix: &str) -> Self {
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Self { bucket, prefix, traffic: Traffic::default() }
    }

    pub fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn count<T>(&self, kind: &AtomicU64, result: Result<T, StoreError>) -> Result<T, StoreError> {
        kind.fetch_add(1, Ordering::Relaxed);
        self.traffic.failures.fetch_add(result.is_err().into(), Ordering::Relaxed);
        result
    }

    /// Uploads an object, and reads its end back.
    pub fn put(&self, key: &str, chunks: Vec<Bytes>) -> Result<(), StoreError> {
        let size = chunks.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        if size > OBJECT_BYTES_MAX {
            return Err(StoreError::Io(format!(
                "object {key} would be over {OBJECT_BYTES_MAX} bytes"
            )));
        }
        let mut end: Vec<u8> = chunks
            .iter()
            .flat_map(|chunk| &chunk[..])
            .rev()
            .take(READ_BACK_BYTES)
            .copied()
            .collect();
        end.reverse();
        self.count(&self.traffic.puts, self.bucket.put(&self.full_key(key), chunks))?;
        self.traffic.bytes_written.fetch_add(size, Ordering::Relaxed);
        match self.get(key, size - end.len() as u64..size) {
            Ok(found) if found == end => Ok(()),
            // Nothing points to it yet, so this is a failed write and not damage.
            Ok(_) | Err(StoreError::Damaged(_)) => {
                Err(StoreError::Io(format!("{self} did not store object {key} as it was sent")))
            }
            Err(error) => Err(error),
        }
    }

    pub fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.check_range(key, &range)?;
        let bytes = self.count(&self.traffic.gets, self.bucket.get(&self.full_key(key), range))?;
        self.traffic.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }

    /// The places lie end to end.
    pub fn get_pieces(
        &self,
        bundle: BundleId,
        places: &[Place],
        bytes_per_second: Option<u64>,
        take: TakePiece,
    ) -> Result<(), StoreError> {
        let (first, end) = (places[0], places[places.len() - 1].end());
        let (key, lengths) =
            (first.object.key(bundle), places.iter().map(|one| one.length as usize));
        self.check_range(&key, &(first.start..end))?;
        let got = self.bucket.get_pieces(
            &self.full_key(&key),
            first.start,
            lengths.collect(),
            bytes_per_second,
            take,
        );
        self.count(&self.traffic.gets, got)?;
        self.traffic.bytes_read.fetch_add(end - first.start, Ordering::Relaxed);
        Ok(())
    }

    fn check_range(&self, key: &str, range: &Range<u64>) -> Result<(), StoreError> {
        if range.is_empty() || range.end > OBJECT_BYTES_MAX {
            return Err(self.fault_in(key, Malformed::invalid("its size is impossible")));
        }
        Ok(())
    }

    pub fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        self.count(&self.traffic.lists, self.bucket.list(&self.full_key(folder), after, visit))
    }

    pub fn delete(&self, keys: impl Iterator<Item = String>) -> Vec<Result<(), StoreError>> {
        let keys: Vec<_> = keys.map(|key| self.full_key(&key)).collect();
        let results = if keys.is_empty() { Vec::new() } else { self.bucket.delete(&keys) };
        results.into_iter().map(|result| self.count(&self.traffic.deletes, result)).collect()
    }

    pub fn fault_in(&self, key: &str, fault: Malformed) -> StoreError {
        fault.within(format_args!("object {}", self.full_key(key)))
    }

    /// Names the object in what is found wrong with it.
    pub fn blame(&self, bundle: BundleId, id: ObjectId) -> impl Fn(Malformed) -> StoreError {
        move |fault| self.fault_in(&id.key(bundle), fault)
    }

    /// Reads the whole object whose trailer this is, and decodes it.
    pub fn load<T>(
        &self,
        bundle: BundleId,
        trailer: Place,
        decode: impl FnOnce(Bytes) -> Result<T, Malformed>,
    ) -> Result<T, StoreError> {
        let bytes = self.get(&trailer.object.key(bundle), 0..size_by(trailer))?;
        decode(bytes).map_err(self.blame(bundle, trailer.object))
    }

    pub fn load_node(&self, bundle: BundleId, node: &Branch) -> Result<Vec<Branch>, StoreError> {
        self.load(bundle, node.trailer, |bytes| decode_node(bundle, node, &bytes))
    }

    pub fn load_shard(&self, bundle: BundleId, trailer: Place) -> Result<Shard, StoreError> {
        self.load(bundle, trailer, |bytes| Shard::open(bundle, trailer, &bytes))
    }

    pub fn load_data(&self, bundle: BundleId, data: &Branch) -> Result<DataObject, StoreError> {
        self.load(bundle, data.trailer, |bytes| DataObject::open(bundle, data, bytes))
    }
}
