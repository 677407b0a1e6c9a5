//! A bucket in memory, for the simulator and for tests.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_model::store::{Bucket, StoreError};

#[derive(Default)]
pub struct MemoryBucket {
    pub objects: Mutex<BTreeMap<String, Bytes>>,
}

impl fmt::Display for MemoryBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}

impl Bucket for MemoryBucket {
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError> {
        self.objects.lock().insert(key.into(), content.concat().into());
        Ok(())
    }

    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        match self.objects.lock().get(key) {
            Some(object) if range.end <= object.len() as u64 => {
                Ok(object.slice(range.start as usize..range.end as usize))
            }
            Some(_) => Err(StoreError::Damaged(format!("object {key} is cut short"))),
            None => Err(StoreError::Damaged(format!("object {key} is missing"))),
        }
    }

    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        let folder = format!("{folder}/");
        for (key, object) in self.objects.lock().range(folder.clone()..) {
            let Some(name) = key.strip_prefix(&folder) else { break };
            if Some(name) > after {
                visit(name, object.len() as u64);
            }
        }
        Ok(())
    }

    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>> {
        let mut objects = self.objects.lock();
        keys.iter().for_each(|key| drop(objects.remove(key)));
        vec![Ok(()); keys.len()]
    }
}
