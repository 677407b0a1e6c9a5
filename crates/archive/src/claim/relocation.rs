//! Moves a node's archive to another place. A move that is cut short goes on where it was.

use std::collections::BTreeSet;

use swarmlog_model::store::{MetadataStore, StoreError};

use super::settings::{SETTINGS_FOLDER, Settings};
use crate::archive::Archive;
use crate::keys::{HEADS_FOLDER, Kind};

/// Holds the id of the node that is moving in, until its settings have arrived.
const MOVER_FOLDER: &str = "moving";

impl Archive {
    /// Copies all of `source` here, its settings last, and then disowns it.
    pub fn move_from(&self, source: &Self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let (settings, holder) = source.own_settings(metadata)?;
        let marker = format!("{MOVER_FOLDER}/{:016x}", holder.id);
        if self.objects_in(MOVER_FOLDER)?.is_empty() && self.newest_heads()?.is_empty() {
            self.shelf.put(&marker, vec!["An archive is being moved here.\n".into()])?;
        }
        if !self.objects_in(MOVER_FOLDER)?.iter().map(|(key, _)| key).eq([&marker]) {
            drop(self.shelf.delete([marker].into_iter()));
            return Err(self.taken());
        }
        let bundles = source.bundles()?.into_iter();
        let folders = bundles
            .flat_map(|id| [Kind::Data, Kind::Index, Kind::Node].map(|kind| kind.folder(id)));
        for folder in folders.chain([HEADS_FOLDER, SETTINGS_FOLDER].map(Into::into)) {
            let (all, moved) = (source.objects_in(&folder)?, self.objects_in(&folder)?);
            tracing::info!(folder, objects = all.len(), "moving");
            for (key, size) in all.difference(&moved) {
                self.shelf.put(key, vec![source.shelf.get(key, 0..*size)?])?;
            }
        }
        let disowned = source.shelf.delete(settings.into_iter().map(Settings::key));
        disowned.into_iter().chain(self.shelf.delete([marker].into_iter())).collect()
    }

    /// Each key with its size.
    fn objects_in(&self, folder: &str) -> Result<BTreeSet<(String, u64)>, StoreError> {
        let mut objects = BTreeSet::new();
        self.shelf.list(folder, None, &mut |name, size| {
            objects.insert((format!("{folder}/{name}"), size));
        })?;
        Ok(objects)
    }
}
