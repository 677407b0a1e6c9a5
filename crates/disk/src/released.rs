//! The record of what has been given up, so that a segment that is missing is told from one that
//! was deleted. It is stored before any file goes.

use std::collections::BTreeSet;
use std::io;

use swarmlog_model::encoding::{Reader, Writer, block};
use swarmlog_model::store::{LedgerId, StoreError};

use crate::file_system::{Access, Doing, FileSystem, JOURNAL_FOLDER, write_durably};
use crate::segment::{number_of, path_of};

const VERSION: u8 = 1;
pub(crate) const PATH: &str = "journal/released";
const DRAFT_NAME: &str = "released.new";
const FILE_BYTES_MAX: u64 = 64 << 20;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Released {
    /// Of the segments up to this one, only those in `kept` exist.
    pub through: u32,
    pub kept: BTreeSet<u32>,
    /// Those that were given up, and still share a segment with one that was not.
    pub ledgers: BTreeSet<LedgerId>,
}

impl Released {
    pub fn load(files: &dyn FileSystem) -> Result<Self, StoreError> {
        // The last run may have died between naming a file and syncing the name.
        files.sync_folder(JOURNAL_FOLDER).doing("sync", JOURNAL_FOLDER)?;
        let file = match files.open(PATH, Access::Cached) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened.doing("open", PATH)?,
        };
        let mut bytes = vec![0; file.size().doing("measure", PATH)?.min(FILE_BYTES_MAX) as usize];
        file.read_at(&mut bytes, 0).doing("read", PATH)?;
        let decoded = Reader::of_block(&bytes, VERSION).and_then(|mut reader| {
            Ok(Self {
                through: reader.number()?,
                kept: reader.list(Reader::number)?.into_iter().collect(),
                ledgers: reader.list(Reader::number)?.into_iter().map(LedgerId).collect(),
            })
        });
        decoded.map_err(|fault| fault.within(PATH))
    }

    pub fn store(&self, files: &dyn FileSystem) -> Result<(), StoreError> {
        let content = block(VERSION, |out| {
            out.put_number(self.through);
            out.put_count(self.kept.len());
            self.kept.iter().for_each(|number| out.put_number(*number));
            out.put_count(self.ledgers.len());
            self.ledgers.iter().for_each(|ledger| out.put_number(ledger.0));
        });
        write_durably(files, JOURNAL_FOLDER, DRAFT_NAME, &content)?;
        files.rename(&format!("{JOURNAL_FOLDER}/{DRAFT_NAME}"), PATH).doing("replace", PATH)?;
        files.sync_folder(JOURNAL_FOLDER).doing("sync", JOURNAL_FOLDER)
    }

    pub fn has_deleted(&self, segment: u32) -> bool {
        segment <= self.through && !self.kept.contains(&segment)
    }

    /// The segments before `end` that must exist, in order.
    pub fn segments_before(&self, end: u32) -> impl Iterator<Item = u32> {
        self.kept.iter().copied().chain(self.through.saturating_add(1)..end)
    }

    /// Removes the files of deleted segments, and returns the numbers of the others.
    pub fn remove_files(&self, files: &dyn FileSystem) -> Result<BTreeSet<u32>, StoreError> {
        let names = files.list(JOURNAL_FOLDER).doing("list", JOURNAL_FOLDER)?;
        let numbers = names.iter().filter_map(|name| number_of(name));
        let (deleted, others): (BTreeSet<_>, _) = numbers.partition(|n| self.has_deleted(*n));
        for path in deleted.into_iter().map(path_of) {
            files.remove(&path).doing("delete", &path)?;
        }
        Ok(others)
    }
}
