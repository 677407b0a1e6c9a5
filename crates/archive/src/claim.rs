//! Whose archive it is, and the settings that are stored with it.
//!
//! A broker deletes what its own catalog does not name, so two must never share an archive. The
//! newest settings object names the owner. A restore writes a newer one, and so takes over.

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BUNDLE_KEYS, MetadataStore, StoreError};

use crate::archive::Archive;
use crate::keys::{HEADS_FOLDER, Kind};
use crate::page::VERSION;

const OWNER_KEY: &str = "archive";
const SETTINGS_FOLDER: &str = "settings";
const PROBE_KEY: &str = "probe/probe";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The id is stored on the node before it is written to the bucket.
    Chosen = 0,
    Confirmed = 1,
    Restoring = 2,
}

/// Stored on the node.
#[derive(Clone, Copy)]
struct Owner {
    id: u64,
    stage: Stage,
}

impl Owner {
    fn load(metadata: &dyn MetadataStore) -> Result<Option<Self>, StoreError> {
        let Some((bytes, _)) = metadata.get(OWNER_KEY)? else { return Ok(None) };
        let decoded = Reader::of_block(&bytes, VERSION).and_then(|mut reader| {
            let (id, value) = (reader.number()?, reader.number()?);
            let stages = [Stage::Chosen, Stage::Confirmed, Stage::Restoring];
            let stage = stages.into_iter().find(|stage| *stage as u64 == value);
            Ok(Self { id, stage: stage.ok_or(Malformed::Unknown { what: "stage", value })? })
        });
        decoded.map(Some).map_err(|fault| fault.within(format_args!("metadata key {OWNER_KEY}")))
    }

    fn store(self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let value = block(VERSION, |out| {
            out.put_number(self.id);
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
        Owner { id: self.id, stage: Stage::Confirmed }.store(metadata)
    }
}

impl Archive {
    /// Checks at a broker's start that the archive is this node's, or is free, and can be used.
    /// A node that has had it before starts even while the bucket is down.
    pub fn claim(&self, metadata: &dyn MetadataStore, new_id: u64) -> Result<(), StoreError> {
        let known = Owner::load(metadata)?;
        if known.is_some_and(|owner| owner.stage == Stage::Restoring) {
            let refusal = "a restore was cut short; run `swarmlog archive restore` again";
            return Err(StoreError::Denied(refusal.into()));
        }
        if known.is_some_and(|owner| owner.stage == Stage::Confirmed) {
            return match self.check_owner(metadata).and_then(|()| self.probe()) {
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
        self.probe()?;
        Owner { id, stage: Stage::Chosen }.store(metadata)?;
        if newest.is_none() {
            let content = encode_settings(metadata)?;
            let first = Settings { term: 0, serial: 0, owner: id, hash: hash_of(&content) };
            self.shelf.put(&first.key(), vec![content.into()])?;
        }
        Owner { id, stage: Stage::Confirmed }.store(metadata)
    }

    /// Fails unless the archive is this node's.
    pub fn check_owner(&self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        self.own_settings(metadata).map(drop)
    }

    /// Checks the owner, and stores the node's namespaces and the like if they have changed.
    pub fn save_settings(&self, metadata: &dyn MetadataStore) -> Result<(), StoreError> {
        let _saving = self.saving.lock();
        let (newest, mut older) = self.own_settings(metadata)?;
        let content = encode_settings(metadata)?;
        if hash_of(&content) != newest.hash {
            let serial = newest.serial.saturating_add(1);
            let next = Settings { serial, hash: hash_of(&content), ..newest };
            self.shelf.put(&next.key(), vec![content.into()])?;
            older.push(newest);
        }
        // What is left is tried again the next time.
        drop(self.shelf.delete(older.into_iter().map(Settings::key)));
        Ok(())
    }

    /// Makes the archive this node's, which has never served, and copies its settings here.
    pub fn take_over(
        &self,
        metadata: &dyn MetadataStore,
        new_id: u64,
    ) -> Result<Takeover, StoreError> {
        let known = Owner::load(metadata)?;
        // The claim of an attempt that timed out may yet arrive, and must then be ours.
        let id = known.map_or(new_id, |owner| owner.id);
        if known.is_some_and(|owner| owner.stage == Stage::Confirmed) {
            let refusal = "the data directory is in use already; restore into an empty one";
            return Err(StoreError::Denied(refusal.into()));
        }
        let (newest, size) = self.newest_settings()?;
        let content = self.shelf.get(&newest.key(), 0..size)?;
        let settings = decode_settings(&content, newest.hash);
        let settings = settings.map_err(|fault| self.shelf.fault_in(&newest.key(), fault))?;
        let claim =
            Settings { term: newest.term.saturating_add(1), serial: 0, owner: id, ..newest };
        Owner { id, stage: Stage::Restoring }.store(metadata)?;
        self.shelf.put(&claim.key(), vec![content.clone()])?;
        settings.into_iter().try_for_each(|(key, value)| overwrite(metadata, key, value))?;
        Ok(Takeover { id, term: claim.term })
    }

    /// Fails unless there is an archive here whose settings can be read.
    pub fn check_settings(&self) -> Result<(), StoreError> {
        let check = |(newest, size): (Settings, u64)| {
            let content = self.shelf.get(&newest.key(), 0..size)?;
            let decoded = decode_settings(&content, newest.hash).map(drop);
            decoded.map_err(|fault| self.shelf.fault_in(&newest.key(), fault))
        };
        // A running broker may have replaced them since they were listed.
        check(self.newest_settings()?).or_else(|_| check(self.newest_settings()?))
    }

    pub fn is_empty(&self) -> Result<bool, StoreError> {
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

    fn probe(&self) -> Result<(), StoreError> {
        self.shelf.put(PROBE_KEY, vec!["Written and deleted at each start.\n".into()])?;
        self.shelf.delete([PROBE_KEY.into()].into_iter()).into_iter().collect()
    }

    /// The newest, and the others.
    fn own_settings(
        &self,
        metadata: &dyn MetadataStore,
    ) -> Result<(Settings, Vec<Settings>), StoreError> {
        let mut all: Vec<_> = self.list_settings()?.into_iter().map(|(name, _)| name).collect();
        match (all.pop(), Owner::load(metadata)?) {
            (Some(newest), Some(owner)) if newest.owner == owner.id => Ok((newest, all)),
            (Some(_), _) => Err(StoreError::Denied(format!(
                "{self} belongs to another data directory, such as one that was restored from it"
            ))),
            (None, _) => Err(StoreError::Denied(format!(
                "{self} does not hold this data directory's archive; set the place where it was, \
                 or copy all of it here"
            ))),
        }
    }

    fn newest_settings(&self) -> Result<(Settings, u64), StoreError> {
        let absent = || StoreError::Denied(format!("there is no archive in {self}"));
        self.list_settings()?.pop().ok_or_else(absent)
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
    Ok(block(VERSION, |out| {
        out.put_count(settings.len());
        for (key, value) in &settings {
            out.put_counted(key.as_bytes());
            out.put_counted(value);
        }
    }))
}

fn decode_settings(content: &[u8], hash: u64) -> Result<Vec<(&str, &[u8])>, Malformed> {
    let mut reader = Reader::of_block(content, VERSION)?;
    let settings = reader.list(|reader| Ok((reader.text()?, reader.counted()?)))?;
    if hash_of(content) != hash || !settings.iter().all(|(key, _)| is_setting(key)) {
        return Err(Malformed::invalid("it does not hold what its name says"));
    }
    Ok(settings)
}
