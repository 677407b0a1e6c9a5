//! The chain of segments: opening it, committing groups of frames, and keeping room.
//!
//! A segment is created before its predecessor is sealed, and written to only after that. So a
//! sealed segment at the chain's end proves that a file is missing.

use std::io;
use std::sync::Arc;

use swarmlog_model::store::{Frame, FrameAddress, StoreError};

use crate::contents::Contents;
use crate::file_system::{Access, Doing, FileSystem, JOURNAL_FOLDER};
use crate::recovery::Survey;
use crate::released::Released;
use crate::segment::{
    FIRST_FRAME, FRAME_HEADER_BYTES, SEGMENT_BYTES_MAX, Segment, address_of, path_of, place_of,
};
use crate::segment_writer::SegmentWriter;
use crate::segments::{Active, Segments};

/// The next segment, allocated ahead. On a full disk it is the room for acknowledgements.
const SPARE_PATH: &str = "journal/spare";
/// Never allocated to a segment, so that a seal and the metadata still find room.
const SLACK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct JournalOptions {
    /// Off, frames are reported before they are durable, and a power loss can take them.
    pub sync: bool,
    pub segment_bytes: usize,
    /// With less free space than this, the store is full.
    pub reserve_bytes: u64,
}

impl JournalOptions {
    /// The defaults, which shrink to fit a small disk.
    pub fn for_disk(files: &dyn FileSystem) -> Result<Self, StoreError> {
        let share = files.space().doing("measure", "the disk")?.total_bytes / 16;
        Ok(Self {
            sync: true,
            segment_bytes: (share >> 20).clamp(4, 64) as usize * (1 << 20),
            reserve_bytes: share.min(256 << 20),
        })
    }
}

pub(crate) struct Journal {
    pub segments: Arc<Segments>,
    options: JournalOptions,
    writer: SegmentWriter,
    has_spare: bool,
}

impl Journal {
    /// Recovers the chain, and starts a new segment.
    pub fn open(files: Arc<dyn FileSystem>, options: JournalOptions) -> Result<Self, StoreError> {
        assert!(options.segment_bytes <= SEGMENT_BYTES_MAX / 2);
        let released = Released::load(&*files)?;
        let last = last_segment(&*files, &released)?;
        let survey = last.map(|last| survey_end(&*files, last, &released)).transpose()?;
        // On a full disk, this is the room for the new segment.
        survey.as_ref().map(Survey::free_unused).transpose()?;
        let segment = create_segment(&*files, last.unwrap_or(0) + 1, options)?;
        if let Some(survey) = survey {
            survey.seal(&*files)?;
        }
        Ok(Self {
            writer: SegmentWriter::resume(segment.clone(), FIRST_FRAME, options.segment_bytes)?,
            segments: Arc::new(Segments::new(files, segment, released)),
            options,
            has_spare: false,
        })
    }

    /// Writes the frames and syncs once. After an error the journal must not be used again.
    pub fn commit(&mut self, frames: &[Frame]) -> Result<Vec<FrameAddress>, StoreError> {
        let mut addresses = Vec::with_capacity(frames.len());
        let mut listed = 0;
        for (index, frame) in frames.iter().enumerate() {
            let end = self.writer.end() + FRAME_HEADER_BYTES + frame.size();
            // The table of contents needs a little room too.
            if end > self.options.segment_bytes / 128 * 127 && self.writer.end() > FIRST_FRAME {
                self.finish(&frames[listed..index], &addresses[listed..])?;
                listed = index;
                self.roll()?;
            }
            let position = self.writer.push(frame.ledger, frame.sequence, &frame.chunks)?;
            addresses.push(address_of(self.writer.segment.number, position));
        }
        self.finish(&frames[listed..], &addresses[listed..])?;
        Ok(addresses)
    }

    fn finish(&mut self, frames: &[Frame], addresses: &[FrameAddress]) -> Result<(), StoreError> {
        if frames.is_empty() {
            return Ok(());
        }
        self.writer.write()?;
        if self.options.sync {
            self.writer.sync()?;
        }
        let mut active = self.segments.active.lock();
        for (frame, &address) in frames.iter().zip(addresses) {
            let (_, start) = place_of(address);
            active.contents.add(frame.ledger, start..start + FRAME_HEADER_BYTES + frame.size());
        }
        Ok(())
    }

    pub fn mark(&mut self) -> Result<(), StoreError> {
        self.writer.mark(|| self.segments.active.lock().contents.outline())
    }

    pub fn roll(&mut self) -> Result<(), StoreError> {
        self.mark()?;
        let number = self.writer.segment.number + 1;
        let segment = create_segment(&*self.segments.files, number, self.options)?;
        self.has_spare = false;
        let contents = self.segments.active.lock().contents.encode();
        self.writer.roll(&contents, segment.clone())?;
        *self.segments.active.lock() = Active { segment, contents: Contents::default() };
        Ok(())
    }

    pub fn has_spare(&self) -> bool {
        self.has_spare
    }

    /// Allocates the spare segment if it is missing, and says whether there is room to publish.
    pub fn secure_room(&mut self) -> bool {
        let files = &*self.segments.files;
        let size = self.options.segment_bytes as u64;
        if !self.has_spare {
            let spare = open_spare(files);
            self.has_spare = spare.is_ok_and(|spare| {
                spare.size().is_ok_and(|found| found >= size)
                    || (available_bytes(files) >= size + SLACK_BYTES
                        && spare.allocate(size).is_ok())
            });
        }
        self.has_spare && available_bytes(files) >= self.options.reserve_bytes
    }
}

/// A disk that cannot be measured counts as full.
fn available_bytes(files: &dyn FileSystem) -> u64 {
    files.space().map_or(0, |space| space.available_bytes)
}

fn open_spare(files: &dyn FileSystem) -> io::Result<Arc<dyn crate::File>> {
    match files.open(SPARE_PATH, Access::Direct) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            files.create(SPARE_PATH, Access::Direct)
        }
        opened => opened,
    }
}

pub(crate) fn create_segment(
    files: &dyn FileSystem,
    number: u32,
    options: JournalOptions,
) -> Result<Arc<Segment>, StoreError> {
    let spare = open_spare(files).doing("create", SPARE_PATH)?;
    // Short of room, it takes most of what there is, which may still carry the acknowledgements.
    let size =
        (options.segment_bytes as u64).min(available_bytes(files).saturating_sub(SLACK_BYTES));
    if let Some(Err(error)) = (size > 0).then(|| spare.allocate(size)) {
        tracing::warn!(%error, "cannot allocate a segment");
    }
    let segment = Segment::format(spare, number, files.salt())?;
    files.rename(SPARE_PATH, &segment.path).doing("create", &segment.path)?;
    files.sync_folder(JOURNAL_FOLDER).doing("sync", JOURNAL_FOLDER)?;
    Ok(Arc::new(segment))
}

pub(crate) fn last_segment(
    files: &dyn FileSystem,
    released: &Released,
) -> Result<Option<u32>, StoreError> {
    let numbers = released.remove_files(files)?;
    // The segment that was being written is never among those deleted.
    let least = (released.through > 0).then(|| released.through.saturating_add(1));
    let last = numbers.last().copied().max(least);
    let mut expected = released.segments_before(last.map_or(0, |last| last.saturating_add(1)));
    expected.find(|number| !numbers.contains(number)).map_or(Ok(last), |lost| Err(missing(lost)))
}

/// Surveys the last segment, after finishing a roll that was cut short.
fn survey_end(
    files: &dyn FileSystem,
    last: u32,
    released: &Released,
) -> Result<Survey, StoreError> {
    let segment = Segment::open(files, last)?;
    if segment.contents()?.is_some() {
        return Err(missing(last + 1));
    }
    let survey = Survey::take(Arc::new(segment))?;
    if survey.is_empty() && last > 1 && !released.has_deleted(last - 1) {
        let previous = Segment::open(files, last - 1)?;
        match previous.contents() {
            Ok(Some(_)) => previous.sync()?,
            Ok(None) | Err(StoreError::Damaged(_)) => {
                Survey::take(Arc::new(previous))?.seal(files)?
            }
            Err(error) => return Err(error),
        }
    }
    Ok(survey)
}

pub(crate) fn missing(number: u32) -> StoreError {
    StoreError::Damaged(format!("{} is missing", path_of(number)))
}
