//! The job that looks up offsets or a time for a consumer's request.

use super::Waiter;
use crate::job::{Finished, Lane, Stores, Work};
use crate::lookup::Lookup;

pub(crate) struct Locate {
    pub(super) lookup: Lookup,
    pub(super) waiter: Waiter,
}

impl Locate {
    pub(super) fn new(lookup: Lookup, waiter: Waiter) -> Self {
        Self { lookup, waiter }
    }

    pub fn lane(&self) -> Lane {
        self.lookup.lane()
    }

    pub fn run(mut self, stores: &Stores) -> Finished {
        self.lookup.search(stores);
        match self.lookup.is_done() {
            true => Finished::Locate(self),
            false => Finished::Continue(Work::Locate(self)),
        }
    }
}
