//! The job that looks up offsets or a time in the stored index.

use swarmlog_model::store::StoreError;
use swarmlog_model::{Span, TopicId};

use super::Waiter;
use super::fetch::read_entries;
use super::positions::{Known, parcel_within};
use crate::index::{Row, StoredIndex, Target};
use crate::job::Stores;
use crate::state::State;

/// After this many rows without a target, starting again from the roots is cheaper.
const MISSES_MAX: usize = 1024;

pub(super) struct Query {
    index: StoredIndex,
    /// In order.
    stored_targets: Vec<Target>,
    found: Vec<(Target, Row)>,
    cuts_by_key: bool,
}

impl Query {
    pub fn new(state: &State, topic: TopicId, targets: Vec<Target>, cuts_by_key: bool) -> Self {
        let (mut stored_targets, mut found) = (Vec::new(), Vec::new());
        for target in targets {
            match state.topics[&topic].index.recent_from(target) {
                Some(mut rows) => found.extend(rows.next().map(|row| (target, *row))),
                None => stored_targets.push(target),
            }
        }
        Self { index: state.stored_index(topic), stored_targets, found, cuts_by_key }
    }

    fn answer(mut self, stores: &Stores) -> Result<Known, StoreError> {
        let mut targets = self.stored_targets.into_iter().peekable();
        while let Some(&first) = targets.peek() {
            let mut misses = 0;
            self.index.walk(&*stores.ledgers, first, &mut |row| {
                misses += 1;
                while let Some(target) = targets.next_if(|target| row.answers(*target)) {
                    self.found.push((target, row));
                    misses = 0;
                }
                misses < MISSES_MAX && targets.peek().is_some()
            })?;
            if targets.peek() == Some(&first) {
                return Err(self.index.lacks(first));
            }
        }
        let mut known = Known::new();
        for (target, row) in self.found {
            let parcel = match target {
                Target::Time(_) => Some(row.span),
                Target::Offset(offset) => parcel_within(row.span, offset, self.cuts_by_key),
            };
            let parcel = parcel.map_or_else(|| first_cut(stores, self.index.topic, row), Ok)?;
            known.insert(target, parcel);
        }
        Ok(known)
    }
}

fn first_cut(stores: &Stores, topic: TopicId, row: Row) -> Result<Span, StoreError> {
    let mut entries = Vec::new();
    read_entries(stores, topic, &[row], &mut entries)?;
    Ok(stores.cut(entries).first().map_or(row.span, |parcel| parcel.span()))
}

pub(crate) struct Locate {
    query: Query,
    waiter: Waiter,
}

pub(crate) struct Located {
    pub(super) waiter: Waiter,
    pub(super) result: Result<Known, StoreError>,
}

impl Locate {
    pub(super) fn new(query: Query, waiter: Waiter) -> Self {
        Self { query, waiter }
    }

    pub fn run(self, stores: &Stores) -> Located {
        Located { waiter: self.waiter, result: self.query.answer(stores) }
    }
}
