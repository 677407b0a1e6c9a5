//! Pieces that were read from the bucket, or are on their way. Their bytes are counted before
//! they are asked for, and what has been read goes before what was read ahead.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use swarmlog_model::BundleId;
use swarmlog_model::store::StoreError;

use crate::archive::Spawn;
use crate::page::Place;
use crate::shelf::Shelf;

const SLOT_OVERHEAD_BYTES: usize = 256;
/// What was read ahead and not asked for within this time has lost its reader.
const AWAITED_AGE_MAX: Duration = Duration::from_secs(20);

type Key = (BundleId, Place);
type Cell = Arc<OnceLock<Result<Bytes, StoreError>>>;

struct Slot {
    cell: Cell,
    /// When it was read ahead, until it is first asked for.
    awaited_since: Option<Instant>,
    tick: u64,
}

#[derive(Default)]
struct Slots {
    by_key: FxHashMap<Key, Slot>,
    /// In the order of eviction: by whether it is awaited, then by tick.
    order: BTreeMap<(bool, u64), Key>,
    last_tick: u64,
    bytes: usize,
    awaited_bytes: usize,
}

fn weight((_, place): Key) -> usize {
    place.length as usize + SLOT_OVERHEAD_BYTES
}

impl Slots {
    fn remove(&mut self, key: Key) -> Option<Cell> {
        let slot = self.by_key.remove(&key)?;
        let is_awaited = slot.awaited_since.is_some();
        self.order.remove(&(is_awaited, slot.tick));
        self.bytes -= weight(key);
        self.awaited_bytes -= usize::from(is_awaited) * weight(key);
        Some(slot.cell)
    }

    fn insert(&mut self, key: Key, cell: Cell, awaited_since: Option<Instant>, limit: usize) {
        self.last_tick += 1;
        self.order.insert((awaited_since.is_some(), self.last_tick), key);
        self.bytes += weight(key);
        self.awaited_bytes += usize::from(awaited_since.is_some()) * weight(key);
        self.by_key.insert(key, Slot { cell, awaited_since, tick: self.last_tick });
        while self.bytes > limit
            && let Some((_, &oldest)) = self.order.first_key_value()
        {
            self.remove(oldest);
        }
    }

    fn drop_abandoned(&mut self) {
        while let Some((_, &key)) = self.order.range((true, 0)..).next()
            && self.by_key[&key].awaited_since.is_some_and(|at| at.elapsed() > AWAITED_AGE_MAX)
        {
            self.remove(key);
        }
    }
}

pub(crate) struct Cache {
    shelf: Arc<Shelf>,
    limit: usize,
    slots: Mutex<Slots>,
    spawn: Spawn,
    /// For each request that reads ahead.
    pub bytes_per_second: AtomicU64,
}

impl Cache {
    pub fn new(shelf: Arc<Shelf>, limit: usize, spawn: Spawn) -> Self {
        Self { shelf, limit, slots: Mutex::default(), spawn, bytes_per_second: u64::MAX.into() }
    }

    /// Returns a piece's bytes, unchecked.
    pub fn get(&self, bundle: BundleId, place: Place) -> Result<Bytes, StoreError> {
        let mut slots = self.slots.lock();
        // An earlier failure says nothing about now.
        let known =
            slots.remove((bundle, place)).filter(|cell| !matches!(cell.get(), Some(Err(_))));
        let cell = known.clone().unwrap_or_default();
        slots.insert((bundle, place), cell.clone(), None, self.limit);
        drop(slots);
        if known.is_none() {
            load(&self.shelf, bundle, &[(place, cell.clone())], None);
        }
        match cell.wait().clone() {
            // It shared a request with others, and may itself be sound.
            Err(StoreError::Damaged(_)) if known.is_some() => {
                self.shelf.get(&place.object.key(bundle), place.start..place.end())
            }
            loaded => loaded,
        }
    }

    /// For a piece that has failed its checks, or that its reader has finished with.
    pub fn forget(&self, bundle: BundleId, place: Place) {
        self.slots.lock().remove((bundle, place));
    }

    pub fn has(&self, bundle: BundleId, place: Place) -> bool {
        self.slots.lock().by_key.contains_key(&(bundle, place))
    }

    /// Returns a piece only if that needs no wait.
    pub fn peek(&self, bundle: BundleId, place: Place) -> Option<Bytes> {
        self.slots.lock().by_key.get(&(bundle, place))?.cell.get()?.clone().ok()
    }

    /// Starts one request for pieces that lie end to end, or for as many as there is room for.
    pub fn read_ahead(&self, bundle: BundleId, places: &[Place]) {
        let mut slots = self.slots.lock();
        let (limit, bytes) = (self.limit / 4 * 3, places.iter().map(|one| one.length as usize));
        if slots.awaited_bytes + bytes.sum::<usize>() > limit {
            slots.drop_abandoned();
        }
        let mut room = Some(limit.saturating_sub(slots.awaited_bytes));
        // Another reader may have taken one from their middle.
        let adjoin =
            |one: &Place, next: &Place| (one.object, one.end()) == (next.object, next.start);
        let places = places.chunk_by(adjoin).next().unwrap_or_default();
        let fits = |place: &&Place| {
            room = room.and_then(|room| room.checked_sub(weight((bundle, **place))));
            room.is_some() && !slots.by_key.contains_key(&(bundle, **place))
        };
        let wanted: Vec<_> =
            places.iter().take_while(fits).map(|one| (*one, Cell::default())).collect();
        if wanted.is_empty() {
            return;
        }
        for (place, cell) in &wanted {
            slots.insert((bundle, *place), cell.clone(), Some(Instant::now()), self.limit);
        }
        drop(slots);
        let (shelf, bytes_per_second) =
            (self.shelf.clone(), self.bytes_per_second.load(Ordering::Relaxed));
        (self.spawn)(Box::new(move || load(&shelf, bundle, &wanted, Some(bytes_per_second))));
    }
}

fn load(shelf: &Shelf, bundle: BundleId, wanted: &[(Place, Cell)], bytes_per_second: Option<u64>) {
    let (places, cells): (Vec<_>, Vec<_>) = wanted.iter().cloned().unzip();
    let mut cells = cells.into_iter();
    let fill = move |piece| drop(cells.next().map(|cell| cell.set(Ok(piece))));
    if let Err(error) = shelf.get_pieces(bundle, &places, bytes_per_second, Box::new(fill)) {
        wanted.iter().for_each(|(_, cell)| drop(cell.set(Err(error.clone()))));
    }
}
