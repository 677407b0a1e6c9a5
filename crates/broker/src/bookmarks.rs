//! The bookmarks of the consumer groups whose names hash to this bundle.

use std::collections::BTreeMap;
use std::sync::Arc;

use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::limits::BUNDLE_BOOKMARK_BYTES_MAX;
use swarmlog_model::{Bookmarks, GroupChange, Refusal, RefusalKind};

/// A copy shares each group until that changes.
#[derive(Clone, Default)]
pub(crate) struct GroupBookmarks {
    by_name: BTreeMap<Arc<str>, Arc<Bookmarks>>,
    weight: usize,
}

impl GroupBookmarks {
    /// The one with this name, or else all.
    pub fn select(&self, name: Option<Arc<str>>) -> Vec<(Arc<str>, Arc<Bookmarks>)> {
        let named = name.map(|name| self.by_name.range(name.clone()..=name));
        let selected = named.unwrap_or_else(|| self.by_name.range::<Arc<str>, _>(..));
        selected.map(|(name, group)| (name.clone(), group.clone())).collect()
    }

    /// At the limit, groups may still move the bookmarks that they have.
    pub fn check_room(&self, name: &str, change: &GroupChange) -> Result<(), Refusal> {
        let GroupChange::Commit(new) = change else { return Ok(()) };
        let grows = || {
            new.by_partition.iter().any(|(partition, bookmark)| {
                let old = self.by_name.get(name).and_then(|old| old.by_partition.get(partition));
                old.is_none_or(|old| old.note.len() < bookmark.note.len())
            })
        };
        if self.weight >= BUNDLE_BOOKMARK_BYTES_MAX && grows() {
            let reason = "the bundle has no room for more committed offsets; delete unused groups";
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        Ok(())
    }

    /// A group exists as long as it has a bookmark.
    pub fn apply(&mut self, name: &Arc<str>, change: &GroupChange) {
        let mut shared = self.by_name.remove(name).unwrap_or_default();
        self.weight -= overhead(name, &shared);
        if *change == GroupChange::Delete {
            return self.weight -= shared.weight();
        }
        let group = Arc::make_mut(&mut shared);
        match change {
            GroupChange::Commit(new) => {
                if !new.kind.is_empty() {
                    group.kind = new.kind.clone();
                }
                self.weight += new.weight();
                for (partition, bookmark) in &new.by_partition {
                    let old = group.by_partition.insert(partition.clone(), bookmark.clone());
                    self.weight -= old.map_or(0, |old| old.weight(partition));
                }
            }
            GroupChange::Forget(partitions) => {
                for (partition, topic) in partitions {
                    if group.by_partition.get(partition).is_some_and(|old| old.topic == *topic) {
                        let old = group.by_partition.remove(partition);
                        self.weight -= old.map_or(0, |old| old.weight(partition));
                    }
                }
            }
            GroupChange::Delete => {}
        }
        self.weight += overhead(name, group);
        if !group.by_partition.is_empty() {
            self.by_name.insert(name.clone(), shared);
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for (name, group) in &self.by_name {
            out.put_counted(name.as_bytes());
            group.encode(out);
        }
    }

    /// Reads to the end.
    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut groups = Self::default();
        while !reader.rest().is_empty() {
            groups.apply(&reader.text()?.into(), &GroupChange::Commit(Bookmarks::decode(reader)?));
        }
        Ok(groups)
    }
}

fn overhead(name: &str, group: &Bookmarks) -> usize {
    if group.by_partition.is_empty() { 0 } else { 1024 + name.len() + group.kind.len() }
}

#[cfg(test)]
mod tests {
    use swarmlog_model::{Bookmark, TopicId};

    use super::*;

    #[test]
    fn a_full_bundle_lets_bookmarks_move_but_not_grow() {
        let commit = |partition, note: &str| {
            let bookmark = Bookmark { topic: TopicId(1), offset: 0, epoch: 0, note: note.into() };
            let by_partition = [(("t".into(), partition), bookmark)].into();
            GroupChange::Commit(Bookmarks { by_partition, ..Bookmarks::default() })
        };
        let mut groups = GroupBookmarks::default();
        groups.apply(&"g".into(), &commit(0, "note"));
        assert!(groups.check_room("g", &commit(1, "")).is_ok());
        groups.weight = BUNDLE_BOOKMARK_BYTES_MAX;
        let changes = [commit(0, "same"), commit(0, "longer"), commit(1, ""), GroupChange::Delete];
        assert_eq!(
            changes.map(|change| groups.check_room("g", &change).is_ok()),
            [true, false, false, true]
        );
    }
}
