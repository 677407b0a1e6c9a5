//! One broker's copy of the catalog, and bringing it up to date.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{Pairs, StoreError, Version};
use zookeeper_client::Client;

use super::{CATALOG, VERSION, path_of, unwrap};
use crate::keeper::unless_absent;
use crate::{Keeper, Node};

/// Its version counts the changes of the catalog.
pub const CHANGES: &str = "/swarmlog/changes";
/// A copy that is further behind is read anew. A key has up to 3 KiB.
const RECENT_KEYS_MAX: usize = 16;
const READS_AT_ONCE: usize = 256;

/// Each key with its value, unless it has been deleted.
pub type Changes = Vec<(String, Option<Vec<u8>>)>;

#[derive(Default)]
pub struct Copy {
    pub pairs: BTreeMap<String, (Vec<u8>, Version)>,
    /// Of the node of changes. `None` until it has been read.
    version: Option<i32>,
    /// Newest first.
    recent: Vec<String>,
    changed: BTreeSet<String>,
}

impl Copy {
    pub async fn catch_up(&mut self, keeper: &Keeper, changes: Node) -> Result<(), StoreError> {
        let behind = self.version.map(|own| usize::try_from(changes.version.wrapping_sub(own)));
        if matches!(behind, Some(Ok(0) | Err(_))) {
            return Ok(());
        }
        let recent = decode(&changes.data).map_err(|fault| fault.within(CHANGES))?;
        let keys = match behind.and_then(Result::ok).and_then(|behind| recent.get(..behind)) {
            Some(keys) => BTreeSet::from_iter(keys.iter().cloned()),
            None => {
                let stored =
                    keeper.children(CATALOG).await?.into_iter().map(|name| name.replace(':', "/"));
                stored.chain(self.pairs.keys().cloned()).collect()
            }
        };
        let keys = Vec::from_iter(keys);
        for (found, key) in read_all(keeper, &keys).await?.into_iter().zip(keys) {
            if self.pairs.get(&key) != found.as_ref() {
                self.changed.insert(key.clone());
            }
            match found {
                Some(found) => self.pairs.insert(key, found),
                None => self.pairs.remove(&key),
            };
        }
        (self.version, self.recent) = (Some(changes.version), recent);
        Ok(())
    }

    pub fn take_changes(&mut self) -> Changes {
        let with_value = |key: String| {
            let value = self.pairs.get(&key).map(|(value, _)| value.clone());
            (key, value)
        };
        std::mem::take(&mut self.changed).into_iter().map(with_value).collect()
    }

    pub fn select(&self, is_wanted: impl Fn(&str) -> bool) -> Pairs {
        let wanted = self.pairs.iter().filter(|(key, _)| is_wanted(key));
        wanted.map(|(key, (value, _))| (key.clone(), value.clone())).collect()
    }

    /// The node of changes after one of `key`, and the version that it replaces.
    pub fn changes_with(&self, key: &str) -> (Vec<u8>, i32) {
        let earlier = &self.recent[..self.recent.len().min(RECENT_KEYS_MAX - 1)];
        let data = block(VERSION, |out| {
            out.put_number(fastrand::u64(..));
            out.put_count(1 + earlier.len());
            out.put_counted(key.as_bytes());
            earlier.iter().for_each(|key| out.put_counted(key.as_bytes()));
        });
        (data, self.version.unwrap_or_default())
    }
}

fn decode(data: &[u8]) -> Result<Vec<String>, Malformed> {
    if data.is_empty() {
        return Ok(Vec::new());
    }
    let mut reader = Reader::of_block(data, VERSION)?;
    let _write = reader.number::<u64>()?;
    reader.list(|reader| Ok(reader.text()?.into()))
}

pub async fn read_all(
    keeper: &Keeper,
    keys: &[String],
) -> Result<Vec<Option<(Vec<u8>, Version)>>, StoreError> {
    let mut values = Vec::new();
    for keys in keys.chunks(READS_AT_ONCE) {
        let read = |client: Client| async move {
            client.sync(CATALOG).await?;
            try_join_all(
                keys.iter()
                    .map(|key| async { unless_absent(client.get_data(&path_of(key)).await) }),
            )
            .await
        };
        for (key, found) in keys.iter().zip(keeper.call(CATALOG, read).await?) {
            values.push(found.map(|(data, stat)| unwrap(key, &data, stat.version)).transpose()?);
        }
    }
    Ok(values)
}

#[test]
fn changes_of_version_1_open() {
    let stored = block(1, |out| out.extend(b"\x81\x01\x02\x03new\x03old"));
    assert_eq!(decode(&stored).unwrap(), ["new", "old"]);
}
