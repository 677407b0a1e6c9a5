//! A bucket whose requests fail before they happen or after, and whose uploads can land late.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use swarmlog_archive::MemoryBucket;
use swarmlog_model::store::{Bucket, StoreError};

use crate::{Plant, SimDisk};

#[derive(Default)]
pub struct BucketFaults {
    pub is_down: bool,
    /// One in this many requests fails, and as many replies are lost.
    pub failure_odds: Option<u32>,
    /// Uploads that timed out, and are still on their way.
    late: Vec<(String, Vec<Bytes>)>,
    written: BTreeSet<String>,
    /// The data objects since the last but one head.
    newest: [Vec<String>; 2],
    pub lost_replies: u64,
}

pub struct SimBucket {
    pub memory: MemoryBucket,
    faults: Mutex<BucketFaults>,
    /// The machine can die between any two requests.
    disk: Arc<SimDisk>,
    plant: Plant,
}

impl SimBucket {
    pub fn new(disk: Arc<SimDisk>, plant: Plant) -> Self {
        Self { memory: MemoryBucket::default(), faults: Mutex::default(), disk, plant }
    }

    pub fn faults(&self) -> MutexGuard<'_, BucketFaults> {
        self.faults.lock()
    }

    pub fn land_late_uploads(&self) {
        for (key, content) in std::mem::take(&mut self.faults().late) {
            self.memory.put(&key, content).expect("memory does not fail");
        }
    }

    pub fn restarted(&self) {
        if self.plant == Plant::CleanUpAfterCrash {
            drop(self.memory.delete(&self.faults().newest.concat()));
        }
    }

    /// The keys in a folder and below it.
    pub fn keys(&self, folder: &str) -> Vec<String> {
        let objects = self.memory.objects.lock();
        objects.keys().filter(|key| key.starts_with(folder)).cloned().collect()
    }

    fn is_unlucky(&self) -> bool {
        let odds = self.faults().failure_odds;
        odds.is_some_and(|odds| self.disk.faults().random.u32(..odds) == 0)
    }

    fn request<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let is_down = self.faults().is_down;
        if self.disk.faults().strike().is_err() || is_down || self.is_unlucky() {
            return Err(StoreError::Io("the bucket did not answer".into()));
        }
        let done = work();
        if self.disk.faults().strike().is_err() || self.is_unlucky() {
            self.faults().lost_replies += 1;
            return Err(StoreError::Io("the bucket's reply was lost".into()));
        }
        done
    }
}

impl fmt::Display for SimBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated bucket")
    }
}

impl Bucket for SimBucket {
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError> {
        self.request(|| {
            let is_new = self.faults().written.insert(key.into());
            // A claim that is tried again has the same bytes.
            assert!(is_new || key.starts_with("settings/"), "{key} again");
            let mut faults = self.faults();
            match key.split('/').next() {
                Some("data") => faults.newest[1].push(key.into()),
                Some("heads") => {
                    faults.newest = [std::mem::take(&mut faults.newest[1]), Vec::new()]
                }
                _ => {}
            }
            drop(faults);
            if self.is_unlucky() {
                self.faults().late.push((key.into(), content));
                return Err(StoreError::Io("the upload timed out".into()));
            }
            self.memory.put(key, content)
        })
    }

    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.request(|| self.memory.get(key, range))
    }

    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        self.request(|| self.memory.list(folder, after, visit))
    }

    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>> {
        let delete = |key: &String| {
            self.request(|| match self.plant {
                Plant::SilentFailedDelete if key.starts_with("data/") => Ok(()),
                _ => self.memory.delete(std::slice::from_ref(key)).remove(0),
            })
        };
        keys.iter().map(delete).collect()
    }
}
