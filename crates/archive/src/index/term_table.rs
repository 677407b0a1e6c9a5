//! A hash table of terms that can fetch many slots side by side.
//!
//! Between two batches the slots leave the processor's cache. In a standard map each look-up then
//! waits for memory in turn, which takes almost as long as decompressing the batch.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use swarmlog_model::TermHash;

/// No term has it, since they have 48 bits.
const VACANT: TermHash = TermHash(u64::MAX);
const SLOTS_MIN: usize = 4;

/// With linear probing. The number of slots is a power of two.
#[derive(Default)]
pub(super) struct TermTable<V> {
    slots: Vec<(TermHash, V)>,
    count: usize,
    /// Clients choose the terms.
    hasher: RandomState,
}

impl<V: Copy + Default> TermTable<V> {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn prefetch(&self, terms: &[TermHash]) {
        let first_slots = terms.iter().filter_map(|term| self.slots.get(self.home_of(*term)));
        std::hint::black_box(first_slots.fold(0, |sum, (term, _)| sum ^ term.0));
    }

    pub fn get_or_insert(&mut self, term: TermHash, value: V) -> &mut V {
        if self.count >= self.slots.len() / 4 * 3 {
            self.grow();
        }
        let index = self.place_of(term);
        let slot = &mut self.slots[index];
        if slot.0 == VACANT {
            (*slot, self.count) = ((term, value), self.count + 1);
        }
        &mut slot.1
    }

    /// In no order.
    pub fn into_entries(self) -> impl Iterator<Item = (TermHash, V)> {
        self.slots.into_iter().filter(|(term, _)| *term != VACANT)
    }

    fn home_of(&self, term: TermHash) -> usize {
        self.hasher.hash_one(term) as usize & self.slots.len().wrapping_sub(1)
    }

    /// The term's slot, or the vacant one that it would take.
    fn place_of(&self, term: TermHash) -> usize {
        let mut index = self.home_of(term);
        while ![term, VACANT].contains(&self.slots[index].0) {
            index = (index + 1) & (self.slots.len() - 1);
        }
        index
    }

    fn grow(&mut self) {
        let empty = vec![(VACANT, V::default()); SLOTS_MIN.max(2 * self.slots.len())];
        for slot in std::mem::replace(&mut self.slots, empty) {
            if slot.0 != VACANT {
                let index = self.place_of(slot.0);
                self.slots[index] = slot;
            }
        }
    }
}

#[test]
fn it_agrees_with_a_standard_map() {
    use std::collections::BTreeMap;
    let (mut random, mut table, mut model) =
        (fastrand::Rng::with_seed(1), TermTable::default(), BTreeMap::new());
    for value in 0..20_000u64 {
        let term = TermHash(random.u64(..3000) << random.u32(..36));
        table.prefetch(&[term]);
        *table.get_or_insert(term, value) += 1;
        *model.entry(term).or_insert(value) += 1;
        assert_eq!(table.count(), model.len());
    }
    assert_eq!(BTreeMap::from_iter(table.into_entries()), model);
}
