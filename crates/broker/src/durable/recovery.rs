//! Opening a bundle: the newest intact checkpoint, then every record behind it.

use std::ops::ControlFlow;

use bytes::Bytes;
use swarmlog_model::BundleId;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{BlobKind, LedgerId, StoreError, StoredFrame};

use super::checkpoint::{WriteCheckpoint, load_checkpoint};
use super::manifest::{Manifest, Owner};
use crate::job::Stores;
use crate::log::{Deframer, LogPosition, Record};
use crate::state::State;

pub(crate) struct Recovered {
    pub state: State,
    pub owner: Owner,
    /// New, and listed in the manifest.
    pub ledger: LedgerId,
    pub checkpoint_bytes: u64,
    pub has_leftovers: bool,
}

struct Base {
    state: State,
    /// `None` is the log's beginning.
    position: Option<LogPosition>,
    checkpoint_bytes: u64,
}

pub(crate) fn recover(
    bundle: BundleId,
    stores: &Stores,
    confirm: impl FnOnce() -> Result<(), StoreError>,
) -> Result<Recovered, StoreError> {
    let mut manifest = Manifest::load(bundle, &*stores.metadata)?;
    confirm()?;
    manifest.delete_released(stores);
    let Base { mut state, position, checkpoint_bytes } = load_base(bundle, &mut manifest, stores)?;
    let first = position.map_or(Some(0), |position| {
        manifest.ledgers.iter().position(|ledger| ledger.id == position.ledger)
    });
    let first = first.ok_or_else(|| {
        StoreError::Damaged(format!("bundle {bundle} has a checkpoint in an unlisted ledger"))
    })?;
    // In order, and before any is read: the last owner may still be writing to the first of them.
    for ledger in manifest.ledgers.iter().filter(|ledger| ledger.frames.is_none()) {
        stores.ledgers.seal(ledger.id)?;
    }
    for ledger in &mut manifest.ledgers[first..] {
        let from = position.filter(|position| position.ledger == ledger.id);
        let from = from.unwrap_or(LogPosition::start_of(ledger.id));
        ledger.frames = Some(replay(&mut state, from, ledger.frames, stores)?);
    }
    let owner = manifest.take_over();
    let ledger = manifest.add_ledger(stores)?;
    state.tiers.trimmed_to(manifest.hot_start());
    manifest.store(stores)?;
    Ok(Recovered {
        state,
        owner,
        ledger,
        checkpoint_bytes,
        has_leftovers: manifest.has_leftovers(),
    })
}

/// Makes `state` the bundle's beginning, on a node that has never served it.
pub(crate) fn install(state: &State, epoch: u32, stores: &Stores) -> Result<(), StoreError> {
    let mut manifest = Manifest::load(state.bundle, &*stores.metadata)?;
    let (owner, ledger) = (manifest.reset(epoch), manifest.add_ledger(stores)?);
    manifest.store(stores)?;
    start_afresh(state, owner, ledger, stores)
}

/// In one step, puts `state` in the place of all that lies before `ledger`, which is empty.
pub(crate) fn start_afresh(
    state: &State,
    owner: Owner,
    ledger: LedgerId,
    stores: &Stores,
) -> Result<(), StoreError> {
    // Twice, since there is no log to fall back on.
    [true, false].into_iter().try_for_each(|is_first| {
        let position = LogPosition::start_of(ledger);
        let mut write = WriteCheckpoint::new(owner, state, position, Vec::new(), ledger);
        write.is_fresh_start = is_first;
        write.run(stores).map(drop)
    })
}

/// Falls back one step if the newest checkpoint cannot be read. The log behind both is kept.
fn load_base(
    bundle: BundleId,
    manifest: &mut Manifest,
    stores: &Stores,
) -> Result<Base, StoreError> {
    let load_newest = |manifest: &Manifest| {
        let Some(&(generation, _)) = manifest.checkpoints.last() else {
            if manifest.is_trimmed {
                return Err(StoreError::Damaged(format!("bundle {bundle} has no checkpoint")));
            }
            return Ok(Base { state: State::new(bundle), position: None, checkpoint_bytes: 0 });
        };
        let (state, position, checkpoint_bytes) =
            load_checkpoint(manifest.blob(generation, BlobKind::Checkpoint), stores)?;
        Ok(Base { state, position: Some(position), checkpoint_bytes })
    };
    let has_fallback = manifest.checkpoints.len() > usize::from(manifest.is_trimmed);
    match load_newest(manifest) {
        Err(error @ (StoreError::Damaged(_) | StoreError::Io(_))) if has_fallback => {
            tracing::error!(%bundle, %error, "replaying from before the newest checkpoint");
            manifest.release_checkpoint(manifest.checkpoints.len() - 1);
            load_newest(manifest)
        }
        loaded => loaded,
    }
}

/// Applies one ledger's records from `from` on, and returns how many frames the ledger has.
fn replay(
    state: &mut State,
    from: LogPosition,
    known_frames: Option<u64>,
    stores: &Stores,
) -> Result<u64, StoreError> {
    let (bundle, ledger) = (state.bundle, from.ledger);
    let fault_at = |sequence: u64, fault: Malformed| {
        fault.within(format_args!("frame {sequence} of ledger {ledger} in bundle {bundle}"))
    };
    let missing = |sequence| fault_at(sequence, Malformed::invalid("it is missing"));
    // Starting one frame early proves that the log still reaches the checkpoint.
    let mut next = from.frames.saturating_sub(1);
    let mut deframer = Deframer::new(ledger);
    let mut visit = |frame: StoredFrame| {
        if frame.sequence != next {
            return Err(missing(next));
        }
        if frame.sequence >= from.frames {
            let applied = deframer.feed(&frame, |bytes, place| {
                state.apply(&Record::decode(bytes, |_| Bytes::new())?, Some(place))
            });
            applied.map_err(|fault| fault_at(frame.sequence, fault))?;
        }
        next += 1;
        let is_last = known_frames == Some(next);
        Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    if known_frames != Some(0) {
        stores.ledgers.scan(ledger, from.last_frame, &mut visit)?;
    }
    if next < known_frames.unwrap_or(from.frames) {
        return Err(missing(next));
    }
    Ok(next)
}
