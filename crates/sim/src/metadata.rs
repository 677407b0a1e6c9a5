//! A metadata store whose writes can fail before they happen, or after.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use swarmlog_model::store::{MetadataStore, StoreError, Version};

use crate::SimDisk;

/// Metadata is touched rarely, so its replies are lost far more often than the disk fails.
const LOST_REPLY_ODDS: u32 = 10;

pub struct SimMetadata {
    values: Mutex<BTreeMap<String, (Vec<u8>, Version)>>,
    /// Shares its faults.
    disk: Arc<SimDisk>,
}

impl SimMetadata {
    pub fn new(disk: Arc<SimDisk>) -> Self {
        Self { values: Mutex::default(), disk }
    }

    pub fn erase(&self) {
        self.values.lock().clear();
    }

    fn strike(&self) -> Result<(), StoreError> {
        self.disk.faults().strike().map_err(|error| StoreError::Io(error.to_string()))
    }
}

impl MetadataStore for SimMetadata {
    fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        self.strike().map(|()| self.values.lock().get(key).cloned())
    }

    fn put(&self, key: &str, value: &[u8], expected: Option<Version>) -> Result<(), StoreError> {
        self.strike()?;
        let mut values = self.values.lock();
        if values.get(key).map(|(_, version)| *version) != expected {
            return Err(StoreError::Conflict(key.into()));
        }
        values.insert(key.into(), (value.into(), Version(expected.map_or(0, |old| old.0 + 1))));
        self.strike()?;
        let mut faults = self.disk.faults();
        if faults.failure_odds.is_some() && faults.random.u32(..LOST_REPLY_ODDS) == 0 {
            return Err(StoreError::Io("the reply was lost".into()));
        }
        Ok(())
    }

    fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.strike().map(|()| drop(self.values.lock().remove(key)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        self.strike()?;
        let values = self.values.lock();
        let found = values.iter().filter(|(key, _)| key.starts_with(prefix));
        Ok(found.map(|(key, (value, _))| (key.clone(), value.clone())).collect())
    }
}
