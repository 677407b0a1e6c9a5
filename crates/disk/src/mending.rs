//! Damage to the journal that belongs to no one ledger, and so keeps the store from being used.

use std::collections::BTreeSet;
use std::sync::Arc;

use swarmlog_model::store::{LedgerId, StoreError, unless_damaged};

use crate::contents::Contents;
use crate::file_system::{Doing, FileSystem};
use crate::journal::{JournalOptions, create_segment, last_segment, missing};
use crate::recovery::Survey;
use crate::released::{PATH as RELEASED_PATH, Released};
use crate::segment::{Segment, path_of};
use crate::store::first_segment_of;

/// `listed` are all the ledgers that may still be in use. Each fault names its file.
pub fn find_journal_faults(
    files: &dyn FileSystem,
    listed: &BTreeSet<LedgerId>,
) -> Result<Vec<String>, StoreError> {
    let mut faults = Vec::new();
    let Some(released) = unless_damaged(Released::load(files), &mut faults)? else {
        return Ok(faults);
    };
    let last = unless_damaged(last_segment(files, &released), &mut faults)?.flatten();
    // A segment may be unsealed for as long as nothing has been written behind it.
    let (mut may_be_unsealed, mut held) = (true, BTreeSet::new());
    for number in released.remove_files(files)?.into_iter().rev() {
        let is_empty = Segment::open(files, number).and_then(|segment| {
            let contents = match table_of(&segment)? {
                Some(_) if Some(number) == last => return Err(missing(number.saturating_add(1))),
                Some(contents) => contents,
                None if may_be_unsealed => {
                    let survey = Survey::take(Arc::new(segment))?;
                    held.extend(survey.ledgers());
                    return Ok(survey.is_empty());
                }
                None => Survey::take(Arc::new(segment))?.complete_contents()?,
            };
            held.extend(contents.ledgers());
            Ok(false)
        });
        may_be_unsealed = unless_damaged(is_empty, &mut faults)? == Some(true);
    }
    // Each bundle lists its newest ledger, so this one was never released.
    if let Some(unknown) = held.last().filter(|newest| Some(*newest) > listed.last()) {
        let fault = format!("the metadata is older than the journal, which has ledger {unknown}");
        return Err(StoreError::Denied(fault));
    }
    if held.difference(listed).any(|ledger| !released.ledgers.contains(ledger)) {
        faults.push(format!("{RELEASED_PATH} is missing or old"));
    }
    Ok(faults)
}

/// Gives up what cannot be read. Any ledger may lose frames by that, its last ones too, and the
/// store will no longer say so.
pub fn mend_journal(
    files: &dyn FileSystem,
    listed: &BTreeSet<LedgerId>,
    options: JournalOptions,
) -> Result<(), StoreError> {
    let old = unless_damaged(Released::load(files), &mut Vec::new())?.unwrap_or_default();
    let numbers = old.remove_files(files)?;
    // No ledger's id may be given out again, whatever segments are missing at the end.
    let used = listed.iter().copied().map(first_segment_of).chain(numbers.iter().copied());
    let mut new = Released { through: used.fold(old.through, u32::max), ..Released::default() };
    let exhausted = || StoreError::Denied("segment numbers have run out".into());
    create_segment(files, new.through.checked_add(1).ok_or_else(exhausted)?, options)?;
    for number in numbers {
        let Some(segment) = unless_damaged(Segment::open(files, number), &mut Vec::new())? else {
            // It may still hold something that a person can get out.
            let path = path_of(number);
            files.rename(&path, &format!("{path}.unreadable")).doing("set aside", &path)?;
            continue;
        };
        let held = match table_of(&segment)? {
            Some(contents) => contents.ledgers(),
            None => {
                let survey = Survey::take_past_damage(Arc::new(segment))?;
                let held = survey.ledgers();
                survey.seal(files).map(|()| held)?
            }
        };
        new.ledgers.extend(held.into_iter().filter(|ledger| !listed.contains(ledger)));
        new.kept.insert(number);
    }
    new.store(files)
}

fn table_of(segment: &Segment) -> Result<Option<Contents>, StoreError> {
    Ok(unless_damaged(segment.contents(), &mut Vec::new())?.flatten())
}
