//! Work that waits for a store or opens entries, and so runs off the bundle's task.

use std::fmt;
use std::sync::Arc;

use swarmlog_archive::Archive;
use swarmlog_model::store::{LedgerId, LedgerStore, MetadataStore, StoreError};
use swarmlog_model::{Converter, Hits, Parcel, TopicId};

use crate::consume::{Fetch, Fetched, Locate};
use crate::durable::{Checkpointed, Owner, WriteCheckpoint};
use crate::lookup::Shape;
use crate::query::{FindTerm, FindTime};
use crate::stats::Survey;
use crate::tier::{TierDone, TierWork};

const RESHAPED_BYTES_MAX: usize = 2 << 20;

#[derive(Clone)]
pub struct Stores {
    pub ledgers: Arc<dyn LedgerStore>,
    pub metadata: Arc<dyn MetadataStore>,
    pub archive: Arc<Archive>,
    pub converter: Arc<dyn Converter>,
}

impl Stores {
    /// Gives the first of `entries` the shape, and more until the new parcels outweigh a limit.
    pub(crate) fn reshape(
        &self,
        topic: TopicId,
        entries: Vec<Parcel>,
        shape: Shape,
    ) -> Vec<Parcel> {
        let (mut parcels, mut weight) = (Vec::with_capacity(entries.len()), 0);
        for entry in entries {
            if shape.fits(&entry.entry) {
                parcels.push(entry);
                continue;
            }
            let first_new = parcels.len();
            let converted = match shape.format.filter(|format| *format != entry.entry.format) {
                Some(format) => self.converter.convert(topic, entry, format),
                None => vec![entry],
            };
            for parcel in converted {
                match shape.fits(&parcel.entry) {
                    true => parcels.push(parcel),
                    false => parcels.extend(self.converter.cut_by_key(parcel)),
                }
            }
            weight += parcels[first_new..].iter().map(|part| part.entry.weight()).sum::<usize>();
            if weight >= RESHAPED_BYTES_MAX {
                break;
            }
        }
        parcels
    }
}

pub(crate) enum Work {
    Fetch(Fetch),
    Locate(Locate),
    FindTime(FindTime),
    FindTerm(FindTerm),
    Survey(Survey),
    Checkpoint(WriteCheckpoint),
    AddLedger(Owner),
    Tiering(TierWork),
}

pub(crate) enum Finished {
    Fetch(Fetched),
    Locate(Locate),
    FindTime(FindTime),
    FindTerm(FindTerm, Result<Hits, StoreError>),
    Survey(Survey),
    Checkpoint(Result<Checkpointed, StoreError>),
    AddLedger(Result<LedgerId, StoreError>),
    Tiering(TierDone),
    /// The rest belongs in another lane.
    Continue(Work),
}

/// Jobs of one lane may wait for each other, but must never hold up those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Live traffic waits for these.
    Prompt,
    /// Reads of the hot log.
    Log,
    /// Reads of the archive.
    Archive,
    /// Changes of the archive.
    Upload,
}

pub struct Job(Box<Work>);

/// What a job found or did; only its bundle can read it.
pub struct Outcome(pub(crate) Box<Finished>);

impl Outcome {
    /// What it has read for consumers from the log or the archive, for a rate limit.
    pub fn cold_bytes(&self) -> usize {
        match &*self.0 {
            Finished::Fetch(fetched) => fetched.cold_bytes,
            _ => 0,
        }
    }

    /// Shows that another broker has taken the bundle over.
    pub fn conflict(&self) -> Option<&StoreError> {
        match &*self.0 {
            Finished::Checkpoint(Err(error @ StoreError::Conflict(_)))
            | Finished::AddLedger(Err(error @ StoreError::Conflict(_))) => Some(error),
            _ => None,
        }
    }
}

impl Job {
    pub(crate) fn new(work: Work) -> Self {
        Self(Box::new(work))
    }

    pub fn lane(&self) -> Lane {
        match &*self.0 {
            Work::Fetch(fetch) => fetch.lane(),
            Work::Locate(locate) => locate.lane(),
            Work::FindTime(find) => find.lane(),
            Work::FindTerm(_) => Lane::Archive,
            Work::Survey(survey) => survey.lane(),
            Work::Checkpoint(_) | Work::AddLedger(_) => Lane::Prompt,
            Work::Tiering(work) => work.lane(),
        }
    }

    /// Blocks until the stores have answered.
    pub fn run(self, stores: &Stores) -> Outcome {
        Outcome(Box::new(match *self.0 {
            Work::Fetch(fetch) => fetch.run(stores),
            Work::Locate(locate) => locate.run(stores),
            Work::FindTime(find) => find.run(stores),
            Work::FindTerm(find) => find.run(stores),
            Work::Survey(survey) => survey.run(stores),
            Work::Checkpoint(checkpoint) => Finished::Checkpoint(checkpoint.run(stores)),
            Work::AddLedger(owner) => Finished::AddLedger(owner.add_ledger(stores)),
            Work::Tiering(work) => work.run(stores),
        }))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self.0 {
            Work::Fetch(_) => "fetch",
            Work::Locate(_) | Work::FindTime(_) | Work::FindTerm(_) | Work::Survey(_) => "locate",
            Work::Checkpoint(_) => "checkpoint",
            Work::AddLedger(_) => "add ledger",
            Work::Tiering(_) => "tiering",
        })
    }
}
