//! Deletes each sealed segment once all the ledgers in it have been given up.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use swarmlog_model::store::{LedgerId, StoreError};

use crate::segments::Segments;

/// Remembers the ledgers of each sealed segment, so that its contents are read only once.
#[derive(Default)]
pub(crate) struct Reclaimer(BTreeMap<u32, Vec<LedgerId>>);

impl Reclaimer {
    /// Calls `roll` if the segment being written holds nothing else, so that it can go too.
    pub fn release(
        &mut self,
        segments: &Segments,
        ledgers: &[LedgerId],
        roll: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let before = segments.released.lock().clone();
        let mut released = before.clone();
        released.ledgers.extend(ledgers);
        let given_up = released.ledgers.clone();
        let is_dead = |held: &[LedgerId]| held.iter().all(|ledger| given_up.contains(ledger));
        let (_, held) = segments.active_ledgers();
        if !held.is_empty() && is_dead(&held) {
            roll()?;
        }
        let (active, held) = segments.active_ledgers();
        let (mut still_held, mut knows_all) = (BTreeSet::from_iter(held), true);
        released.kept.clear();
        for number in before.segments_before(active) {
            match self.ledgers_in(segments, number) {
                Ok(held) if is_dead(held) => continue,
                Ok(held) => still_held.extend(held),
                Err(error @ StoreError::Io(_)) => return Err(error),
                // Unreadable never means empty.
                Err(_) => knows_all = false,
            }
            released.kept.insert(number);
        }
        released.through = active - 1;
        released.ledgers.retain(|ledger| !knows_all || still_held.contains(ledger));
        if released != before {
            released.store(&*segments.files)?;
        }
        self.0.retain(|number, _| released.kept.contains(number));
        segments.forget(released.clone());
        released.remove_files(&*segments.files).map(drop)
    }

    fn ledgers_in(&mut self, segments: &Segments, number: u32) -> Result<&[LedgerId], StoreError> {
        Ok(match self.0.entry(number) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(segments.sealed_contents(number)?.ledgers()),
        })
    }
}
