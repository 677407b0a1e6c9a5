//! Reads what is left of a ledger.

use std::ops::ControlFlow;

use swarmlog_model::store::{Slice, StoreError, unless_damaged};

use crate::durable::Ledger;
use crate::job::Stores;
use crate::log::Deframer;

pub(super) struct Extent {
    /// Up to the last that was found.
    pub frames: u64,
    /// Whatever is damaged or missing lies before this frame.
    pub damage_end: u64,
}

/// Visits each record with its last frame's number, unverified. In a damaged frame it goes only by
/// the records' lengths and never searches, since a payload could pass for a record.
pub(super) fn read_past_damage(
    ledger: &Ledger,
    stores: &Stores,
    mut visit: impl FnMut(u64, &[u8], Slice) -> Result<(), StoreError>,
) -> Result<Extent, StoreError> {
    let (mut found, mut deframer) = (Extent { frames: 0, damage_end: 0 }, Deframer::new(ledger.id));
    let (end, mut visited) = (ledger.frames.unwrap_or(u64::MAX), Ok(()));
    if end == 0 {
        return Ok(found);
    }
    let scanned = stores.ledgers.scan_past_damage(ledger.id, &mut |frame, is_intact| {
        if frame.sequence >= end {
            return Ok(ControlFlow::Break(()));
        }
        if frame.sequence != found.frames {
            (found.damage_end, deframer) = (frame.sequence, Deframer::new(ledger.id));
        }
        found.frames = frame.sequence + 1;
        let mut feed = |deframer: &mut Deframer| {
            deframer.feed(&frame, |bytes, place| {
                if visited.is_ok() {
                    visited = visit(frame.sequence, bytes, place);
                }
                Ok(())
            })
        };
        // What came before may have been taken for the start of a record in pieces.
        let was_within_record = deframer.is_within_record();
        let fed = feed(&mut deframer);
        if fed.is_err() && was_within_record {
            drop(feed(&mut deframer));
        }
        if fed.is_err() || !is_intact {
            found.damage_end = found.frames;
        }
        let is_over = visited.is_err() || found.frames == end;
        Ok(if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    let has_end = unless_damaged(scanned, &mut Vec::new())?.is_some();
    if found.frames < end && (ledger.frames.is_some() || !has_end) {
        found.damage_end = end;
    }
    visited.map(|()| found)
}
