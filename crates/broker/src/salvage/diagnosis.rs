//! Reads a bundle as its broker would, and lists what that would fail on.

use std::ops::ControlFlow;

use bytes::Bytes;
use swarmlog_archive::Catalog;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{BlobKind, StoreError, unless_damaged};
use swarmlog_model::{BundleId, Target};

use crate::durable::{Ledger, Manifest, load_checkpoint};
use crate::index::Walked;
use crate::job::Stores;
use crate::log::{Deframer, LogPosition, Record};
use crate::lookup::View;
use crate::state::State;

/// What a replay can start from.
pub(super) enum Base {
    Checkpoint(Box<State>, LogPosition),
    Beginning,
    /// The log has lost its beginning, and no checkpoint is left.
    Nothing,
}

pub(super) struct Diagnosis {
    pub faults: Vec<String>,
    pub base: Base,
    /// The newest, if it can be read.
    pub catalog: Option<Catalog>,
    pub is_archive_intact: bool,
}

impl Diagnosis {
    pub fn of(bundle: BundleId, manifest: &Manifest, stores: &Stores) -> Result<Self, StoreError> {
        let mut faults = stores.archive.verify(bundle, Vec::new(), &mut drop)?.faults;
        let is_archive_intact = faults.is_empty();
        let catalog =
            unless_damaged(stores.archive.newest_catalog(bundle), &mut Vec::new())?.flatten();

        let mut base = if manifest.is_trimmed { Base::Nothing } else { Base::Beginning };
        for (generation, _) in &manifest.checkpoints {
            let loaded = load_checkpoint(manifest.blob(*generation, BlobKind::Checkpoint), stores);
            if let Some((state, position, _)) = unless_damaged(loaded, &mut faults)? {
                base = Base::Checkpoint(Box::new(state), position);
            }
        }
        let mut reached = None;
        match &mut base {
            Base::Checkpoint(state, position) => {
                reached = Some(*position);
                state.tiers.trimmed_to(manifest.hot_start());
                check_index(state, stores, &mut faults)?;
            }
            Base::Beginning => {}
            Base::Nothing => faults.push(format!("bundle {bundle} has no checkpoint left")),
        }
        for ledger in &manifest.ledgers {
            let reached = reached.filter(|position| position.ledger == ledger.id);
            let frames_min = ledger.frames.or(reached.map(|position| position.frames));
            unless_damaged(check_ledger(ledger, frames_min.unwrap_or(0), stores), &mut faults)?;
        }
        faults.dedup();
        Ok(Self { faults, base, catalog, is_archive_intact })
    }
}

fn check_index(state: &State, stores: &Stores, faults: &mut Vec<String>) -> Result<(), StoreError> {
    for (id, topic) in &state.topics {
        let (index, mut from) = (View::of(state, *id).index, topic.start.offset);
        while let Some(Walked::Left(end)) = unless_damaged(
            index.walk(&*stores.ledgers, Target::Offset(from), &mut |_| true),
            faults,
        )? && end > from
        {
            from = end;
        }
    }
    Ok(())
}

fn check_ledger(ledger: &Ledger, frames_min: u64, stores: &Stores) -> Result<(), StoreError> {
    let fault_at = |sequence: u64, fault: Malformed| {
        fault.within(format_args!("frame {sequence} of ledger {}", ledger.id))
    };
    let missing = |sequence| fault_at(sequence, Malformed::invalid("it is missing"));
    let (mut next, mut deframer) = (0, Deframer::new(ledger.id));
    match ledger.frames {
        None => stores.ledgers.seal(ledger.id)?,
        Some(0) => return Ok(()),
        Some(_) => {}
    }
    stores.ledgers.scan(ledger.id, None, &mut |frame| {
        if frame.sequence != next {
            return Err(missing(next));
        }
        let fed =
            deframer.feed(&frame, |bytes, _| Record::decode(bytes, |_| Bytes::new()).map(drop));
        fed.map_err(|fault| fault_at(next, fault))?;
        next += 1;
        Ok(if ledger.frames == Some(next) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    if next < frames_min { Err(missing(next)) } else { Ok(()) }
}
