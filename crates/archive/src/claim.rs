//! Whose archive it is, and the settings that are stored with it.
//!
//! A broker deletes what its own catalog does not name, so two must never share an archive. The
//! newest settings object names the owner. A restore writes a newer one, and so takes over.

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BUNDLE_KEYS, MetadataStore, Pairs, StoreError};

use crate::archive::Archive;
use crate::keys::{HEADS_FOLDER, Kind};
use crate::page::VERSION;

const OWNER_KEY: &str = "archive";
const SETTINGS_FOLDER: &str = "settings";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The id is stored on the node before it is written to the bucket.
    Chosen = 0,
    Confirmed = 1,
    Restoring = 2,
}

/// Stored on the node.
#[derive(Clone, Copy)]
struct Holder {
    id: u64,
    stage: Stage,
    /// Raised before each write of the settings, so only an old copy finds a higher one there.
    serial: u64,
}

impl Holder {
    fn load(metadata: &dyn MetadataStore) -> Result<Option<Self>, StoreError> {
        let Some((bytes, _)) = metadata.get(OWNER_KEY)? else { return Ok(None) };
        let decoded = Reader::of_block(&bytes, VERSION).and_then(|mut reader| {
            let (id, serial, value) = (reader.number()?, reader.number()?, reader.number()?);
            let stages = [Stage::Chosen, Stage::Confirmed, Stage::Restoring];
            let stage = stages.into_iter().find(|stage| *stage as u64 == value);
            Ok(Self {
                id,
                serial,
                stage: stage.ok_or(Malformed::Unknown { what: "stage", value })?,
            })
        });
        decoded.map(Some).map_err(|fault| fault.within(format_args!("metadata key {OWNER_KEY}")))
    }

    fn store(self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let value = block(VERSION, |out| {
            out.put_number(self.id);
            out.put_number(self.serial);
            out.put_number(self.stage as u8);
        });
        overwrite(metadata, OWNER_KEY, &value)
    }
}

fn overwrite(metadata: &dyn MetadataStore, key: &str, value: &[u8]) -> Result<(), StoreError> {
    metadata.put(key, value, metadata.get(key)?.map(|(_, version)| version))
}

/// The name of a settings object, which tells all that most callers need.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Settings {
    /// Rises with each restore.
    term: u64,
    serial: u64,
    owner: u64,
    hash: u64,
}

impl Settings {
    fn key(self) -> String {
        let Self { term, serial, owner, hash } = self;
        format!("{SETTINGS_FOLDER}/{term:08x}-{serial:08x}-{owner:016x}-{hash:016x}")
    }

    fn parse(name: &str) -> Option<Self> {
        let mut numbers = name.split('-').map(|number| u64::from_str_radix(number, 16).ok());
        let mut next = || numbers.next().flatten();
        let settings = Self { term: next()?, serial: next()?, owner: next()?, hash: next()? };
        settings.key().ends_with(&format!("/{name}")).then_some(settings)
    }
}

fn hash_of(content: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(content).as_bytes().first_chunk().expect("it has 32 bytes"))
}

/// A restore that has claimed the archive. The node may serve once it is finished.
pub struct Takeover {
    id: u64,
    /// Higher than that of any earlier attempt.
    pub term: u64,
}

impl Takeover {
    pub fn finish(self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        Holder { id: self.id, stage: Stage::Confirmed, serial: 0 }.store(metadata)
    }
}

impl Archive {
    /// Checks at a broker's start that the archive is this node's, or is free, and can be used.
    /// A node that has had it before starts even while the bucket is down.
    pub fn claim(&self, metadata: &dyn MetadataStore, new_id: u64) -> Result<(), StoreError> {
        let known = Holder::load(metadata)?;
        if known.is_some_and(|owner| owner.stage == Stage::Restoring) {
            let refusal = "a restore was cut short; run `swarmlog archive restore` again";
            return Err(StoreError::Denied(refusal.into()));
        }
        if known.is_some_and(|owner| owner.stage == Stage::Confirmed) {
            return match self.probe(metadata) {
                Err(StoreError::Io(error)) => {
                    tracing::warn!(error, "the archive cannot be used; new data waits on disk");
                    Ok(())
                }
                checked => checked,
            };
        }
        let id = known.map_or(new_id, |owner| owner.id);
        let newest = self.list_settings()?.pop();
        if newest.map_or(!self.newest_heads()?.is_empty(), |(newest, _)| newest.owner != id) {
            return Err(StoreError::Denied(format!(
                "{self} holds the archive of another data directory; bring that back with \
                 `swarmlog archive restore`, or choose another place or archivePrefix"
            )));
        }
        Holder { id, stage: Stage::Chosen, serial: 0 }.store(metadata)?;
        if newest.is_none() {
            let content = encode_settings(metadata)?;
            let first = Settings { term: 0, serial: 0, owner: id, hash: hash_of(&content) };
            self.shelf.put(&first.key(), vec![content.into()])?;
        }
        Holder { id, stage: Stage::Confirmed, serial: 0 }.store(metadata)?;
        self.probe(metadata)
    }

    /// Fails unless the archive is this node's.
    pub fn check_owner(&self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        self.own_settings(metadata).map(drop)
    }

    /// Checks the owner, and stores the node's namespaces and the like if they have changed.
    pub fn save_settings(&self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let (mut all, _) = self.own_settings(metadata)?;
        if all.last().is_some_and(|newest| {
            Ok(newest.hash) == encode_settings(metadata).map(|content| hash_of(&content))
        }) {
            all.pop();
        } else {
            all = self.replace_settings(metadata)?;
        }
        // What is left is tried again the next time.
        drop(self.shelf.delete(all.into_iter().map(Settings::key)));
        Ok(())
    }

    /// Stores the settings anew, and so tries each kind of request.
    fn probe(&self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let replaced = self.replace_settings(metadata)?;
        self.shelf.delete(replaced.into_iter().map(Settings::key)).into_iter().collect()
    }

    /// Returns those that are no longer needed.
    fn replace_settings(&self, metadata: &dyn MetadataStore) -> Result<Vec<Settings>, StoreError> {
        let _saving = self.saving.lock();
        let ((all, holder), content) = (self.own_settings(metadata)?, encode_settings(metadata)?);
        let serial = holder.serial.saturating_add(1);
        Holder { serial, ..holder }.store(metadata)?;
        let next = Settings { serial, hash: hash_of(&content), ..all[all.len() - 1] };
        self.shelf.put(&next.key(), vec![content.into()]).map(|()| all)
    }

    /// Makes the archive this node's, which has never served, and copies its settings here.
    pub fn take_over(
        &self,
        metadata: &dyn MetadataStore,
        new_id: u64,
    ) -> Result<Takeover, StoreError> {
        let known = Holder::load(metadata)?;
        // The claim of an attempt that timed out may yet arrive, and must then be ours.
        let id = known.map_or(new_id, |owner| owner.id);
        if known.is_some_and(|owner| owner.stage == Stage::Confirmed) {
            let refusal = "the data directory is in use already; restore into an empty one";
            return Err(StoreError::Denied(refusal.into()));
        }
        let (newest, settings) = self.read_settings()?;
        let claim =
            Settings { term: newest.term.saturating_add(1), serial: 0, owner: id, ..newest };
        Holder { id, stage: Stage::Restoring, serial: 0 }.store(metadata)?;
        self.shelf.put(&claim.key(), vec![encode(&settings).into()])?;
        settings.iter().try_for_each(|(key, value)| overwrite(metadata, key, value))?;
        Ok(Takeover { id, term: claim.term })
    }

    /// The metadata that a restore would start from.
    pub fn settings(&self) -> Result<Pairs, StoreError> {
        // A running broker may have replaced them since they were listed.
        self.read_settings().or_else(|_| self.read_settings()).map(|(_, settings)| settings)
    }

    /// Whether no node has claimed this place.
    pub fn is_unclaimed(&self) -> Result<bool, StoreError> {
        Ok(self.list_settings()?.is_empty())
    }

    /// Copies all of `source` here, its settings last, and then disowns it.
    pub fn move_from(&self, source: &Self) -> Result<(), StoreError> {
        let folders = source.bundles()?.into_iter();
        let folders = folders.flat_map(|bundle| [Kind::Data, Kind::Node].map(|k| k.folder(bundle)));
        for folder in folders.chain([HEADS_FOLDER, SETTINGS_FOLDER].map(Into::into)) {
            let mut objects = Vec::new();
            source.shelf.list(&folder, None, &mut |name, size| {
                objects.push((format!("{folder}/{name}"), size));
            })?;
            for (key, size) in objects {
                self.shelf.put(&key, vec![source.shelf.get(&key, 0..size)?])?;
            }
        }
        let settings = source.list_settings()?.into_iter().map(|(settings, _)| settings.key());
        source.shelf.delete(settings).into_iter().collect()
    }

    /// At least one, the newest last.
    fn own_settings(
        &self,
        metadata: &dyn MetadataStore,
    ) -> Result<(Vec<Settings>, Holder), StoreError> {
        let all: Vec<_> = self.list_settings()?.into_iter().map(|(name, _)| name).collect();
        match (all.last(), Holder::load(metadata)?) {
            (Some(newest), Some(holder)) if newest.owner == holder.id => {
                let stale = format!(
                    "the data directory is an old copy, and {self} has moved on; use `swarmlog \
                     archive restore` in its place"
                );
                (newest.serial <= holder.serial)
                    .then_some((all, holder))
                    .ok_or(StoreError::Denied(stale))
            }
            (Some(_), _) => Err(StoreError::Denied(format!(
                "{self} belongs to another data directory, such as one that was restored from it"
            ))),
            (None, _) => Err(StoreError::Denied(format!(
                "{self} does not hold this data directory's archive; set the place where it was, \
                 or copy all of it here"
            ))),
        }
    }

    fn read_settings(&self) -> Result<(Settings, Pairs), StoreError> {
        let absent = || {
            StoreError::Damaged(format!("the object in {SETTINGS_FOLDER}/ is missing from {self}"))
        };
        let (newest, size) = self.list_settings()?.pop().ok_or_else(absent)?;
        let decoded = decode_settings(&self.shelf.get(&newest.key(), 0..size)?, newest.hash);
        Ok((newest, decoded.map_err(|fault| self.shelf.fault_in(&newest.key(), fault))?))
    }

    /// With their sizes, the newest last.
    fn list_settings(&self) -> Result<Vec<(Settings, u64)>, StoreError> {
        let mut found = Vec::new();
        self.shelf.list(SETTINGS_FOLDER, None, &mut |name, size| {
            found.extend(Settings::parse(name).map(|settings| (settings, size)));
        })?;
        found.sort_unstable();
        Ok(found)
    }
}

fn is_setting(key: &str) -> bool {
    key != OWNER_KEY && !key.starts_with(BUNDLE_KEYS)
}

fn encode_settings(metadata: &dyn MetadataStore) -> Result<Vec<u8>, StoreError> {
    let mut settings = metadata.list("")?;
    settings.retain(|(key, _)| is_setting(key));
    Ok(encode(&settings))
}

fn encode(settings: &Pairs) -> Vec<u8> {
    block(VERSION, |out| {
        out.put_count(settings.len());
        for (key, value) in settings {
            out.put_counted(key.as_bytes());
            out.put_counted(value);
        }
    })
}

fn decode_settings(content: &[u8], hash: u64) -> Result<Pairs, Malformed> {
    let mut reader = Reader::of_block(content, VERSION)?;
    let settings: Pairs =
        reader.list(|reader| Ok((reader.text()?.into(), reader.counted()?.into())))?;
    if hash_of(content) != hash || !settings.iter().all(|(key, _)| is_setting(key)) {
        return Err(Malformed::invalid("it does not hold what its name says"));
    }
    Ok(settings)
}
