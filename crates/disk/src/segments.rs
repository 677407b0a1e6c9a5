//! Reads ledgers out of the shared segments, beside the writer.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_model::store::{FileRange, FrameAddress, LedgerId, Slice, StoreError, StoredFrame};

use crate::contents::{Contents, GAP_BYTES_MAX};
use crate::file_system::{Doing, FileSystem};
use crate::page_cache;
use crate::recovery::Survey;
use crate::released::Released;
use crate::segment::{FRAME_HEADER_BYTES, Segment, address_of, place_of};
use crate::window::Window;

const OPEN_SEGMENTS_MAX: usize = 32;
const READ_BYTES_MAX: usize = 1 << 20;

/// The segment being written, and its committed frames. All earlier segments are sealed.
pub(crate) struct Active {
    pub segment: Arc<Segment>,
    pub contents: Contents,
}

/// What a walk along a ledger comes to.
pub(crate) enum Met<'a> {
    /// With the damage to its content, if it has any.
    Frame(StoredFrame<'a>, Option<StoreError>),
    /// Damage that may hide frames of this ledger, or only of others.
    Hole(StoreError),
}

pub(crate) struct Segments {
    pub files: Arc<dyn FileSystem>,
    pub active: Mutex<Active>,
    pub released: Mutex<Released>,
    /// The most recently opened come last.
    open: Mutex<VecDeque<Arc<Segment>>>,
}

impl Segments {
    pub fn new(files: Arc<dyn FileSystem>, segment: Arc<Segment>, released: Released) -> Self {
        let active = Mutex::new(Active { segment, contents: Contents::default() });
        Self { files, active, released: Mutex::new(released), open: Mutex::default() }
    }

    /// The number of the segment being written, and its ledgers.
    pub fn active_ledgers(&self) -> (u32, Vec<LedgerId>) {
        let active = self.active.lock();
        (active.segment.number, active.contents.ledgers())
    }

    /// Closes the segments that are deleted, since an open file keeps its space.
    pub fn forget(&self, released: Released) {
        let mut open = self.open.lock();
        let (closed, kept) = open.drain(..).partition(|one| released.has_deleted(one.number));
        *open = kept;
        *self.released.lock() = released;
        drop(open);
        drop::<VecDeque<_>>(closed);
    }

    fn segment(&self, number: u32) -> Result<Arc<Segment>, StoreError> {
        if let Some(segment) = self.open.lock().iter().find(|segment| segment.number == number) {
            return Ok(segment.clone());
        }
        let segment = Arc::new(Segment::open(&*self.files, number)?);
        let mut open = self.open.lock();
        if self.released.lock().has_deleted(number) {
            return Ok(segment);
        }
        if open.len() == OPEN_SEGMENTS_MAX {
            open.pop_front();
        }
        open.push_back(segment.clone());
        Ok(segment)
    }

    /// Where the ledger lies in a segment. One that is deleted had none of a ledger that is not.
    fn runs(&self, number: u32, ledger: LedgerId) -> Result<Vec<Range<usize>>, StoreError> {
        let active = self.active.lock();
        if active.segment.number == number {
            return Ok(active.contents.runs_of(ledger));
        }
        drop(active);
        let is_deleted = || self.released.lock().has_deleted(number);
        match (!is_deleted()).then(|| self.sealed_contents(number)) {
            Some(contents) if !is_deleted() => Ok(contents?.runs_of(ledger)),
            _ => Ok(Vec::new()),
        }
    }

    pub fn sealed_contents(&self, number: u32) -> Result<Contents, StoreError> {
        let segment = self.segment(number)?;
        match segment.contents() {
            Ok(Some(contents)) => Ok(contents),
            // The table is derived data, and its loss must not close every bundle.
            _ => {
                tracing::error!(segment = segment.path, "the table of contents is damaged");
                Survey::take(segment)?.complete_contents()
            }
        }
    }

    pub fn walk(
        &self,
        ledger: LedgerId,
        from: FrameAddress,
        mut visit: impl FnMut(Met) -> Result<ControlFlow<()>, StoreError>,
    ) -> Result<(), StoreError> {
        let (first, first_position) = place_of(from);
        let last = self.active.lock().segment.number;
        let older = Vec::from_iter(self.released.lock().segments_before(last));
        for number in older.into_iter().chain([last]).filter(|number| *number >= first) {
            let runs = match self.runs(number, ledger) {
                Err(damage @ StoreError::Damaged(_)) => {
                    visit(Met::Hole(damage)).map(|_| Vec::new())
                }
                runs => runs,
            };
            let runs = runs?;
            if runs.is_empty() {
                continue;
            }
            let segment = self.segment(number)?;
            let mut window = Window::new(&segment, READ_BYTES_MAX);
            for run in runs {
                let start = run.start.max(if number == first { first_position } else { 0 });
                if walk_run(&segment, &mut window, ledger, start..run.end, &mut visit)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Neighbouring slices share one read. Each is copied out, so that it pins no large buffer.
    pub fn read(&self, slices: &[Slice]) -> Result<Vec<Bytes>, StoreError> {
        let places: Vec<_> = slices.iter().map(place_of_slice).collect();
        let mut found = Vec::with_capacity(slices.len());
        for neighbours in places.chunk_by(|(number, bytes), (next_number, next_bytes)| {
            number == next_number
                && (bytes.end..=bytes.end + GAP_BYTES_MAX).contains(&next_bytes.start)
        }) {
            let (number, first) = &neighbours[0];
            let extent = neighbours[neighbours.len() - 1].1.end - first.start;
            let segment = self.segment(*number)?;
            let mut window = Window::new(&segment, extent.min(READ_BYTES_MAX));
            for (_, bytes) in neighbours {
                found.push(Bytes::copy_from_slice(window.bytes(bytes.start, bytes.len())?));
            }
        }
        Ok(found)
    }

    pub fn load_files(
        &self,
        slices: &[Slice],
        head_bytes: usize,
    ) -> Result<Vec<(Vec<u8>, FileRange)>, StoreError> {
        let mut ranges = Vec::with_capacity(slices.len());
        for (number, bytes) in slices.iter().map(place_of_slice) {
            let segment = self.segment(number)?;
            let Some(file) = segment.shared(&*self.files)? else { return Ok(Vec::new()) };
            let range = FileRange { file, bytes: bytes.start as u64..bytes.end as u64 };
            page_cache::request(&range);
            ranges.push((segment, range));
        }
        let load = |(segment, range): (Arc<Segment>, FileRange)| {
            Ok((page_cache::wait_for(&range, head_bytes).doing("read", &segment.path)?, range))
        };
        ranges.into_iter().map(load).collect()
    }
}

fn walk_run(
    segment: &Segment,
    window: &mut Window,
    ledger: LedgerId,
    Range { start: mut position, end }: Range<usize>,
    mut visit: impl FnMut(Met) -> Result<ControlFlow<()>, StoreError>,
) -> Result<ControlFlow<()>, StoreError> {
    window.confine(end);
    while position < end {
        let Some(header) = window.header(position)? else {
            _ = visit(Met::Hole(segment.damage_at(position)))?;
            position = window.find_header(position..end)?.unwrap_or(end);
            continue;
        };
        if header.ledger == ledger {
            let (content, is_intact) = window.content(position, header)?;
            let address = address_of(segment.number, position);
            let frame = StoredFrame { address, sequence: header.sequence, content };
            if visit(Met::Frame(frame, (!is_intact).then(|| segment.damage_at(position))))?
                .is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        position += header.frame_size();
    }
    Ok(ControlFlow::Continue(()))
}

fn place_of_slice(slice: &Slice) -> (u32, Range<usize>) {
    let (number, position) = place_of(slice.frame);
    let start = position + FRAME_HEADER_BYTES + slice.skip as usize;
    (number, start..start + slice.length as usize)
}
