//! Finds where an unsealed segment ends, and tells a torn tail from damage.

use std::sync::Arc;

use swarmlog_model::store::{LedgerId, StoreError};

use crate::aligned::{BLOCK_BYTES, block_end, block_start};
use crate::contents::Contents;
use crate::file_system::{Doing, FileSystem, TORN_FOLDER, write_durably};
use crate::segment::{FIRST_FRAME, FRAME_HEADER_BYTES, OwnFrame, Segment};
use crate::segment_writer::SegmentWriter;
use crate::window::Window;

const STEP_BYTES: usize = 1 << 20;

/// What lies behind the last intact frame.
enum Tail {
    Zeros,
    /// Bytes up to `end`, from a write that was never reported as durable.
    Torn {
        end: usize,
    },
    /// A frame whose header proves that the broken one had been synced.
    Committed,
}

pub(crate) struct Survey {
    segment: Arc<Segment>,
    contents: Contents,
    end: usize,
    durable_end: usize,
    torn_end: Option<usize>,
}

impl Survey {
    /// Reads the whole segment, and changes nothing. Damage whose owner is known is left for that
    /// ledger's readers to find, so that the other ledgers can be served.
    pub fn take(segment: Arc<Segment>) -> Result<Self, StoreError> {
        Self::take_with(segment, Err)
    }

    /// As [`Self::take`], but it leaves out frames that have lost their owner too.
    pub fn take_past_damage(segment: Arc<Segment>) -> Result<Self, StoreError> {
        Self::take_with(segment, |_| Ok(()))
    }

    fn take_with(
        segment: Arc<Segment>,
        judge: fn(StoreError) -> Result<(), StoreError>,
    ) -> Result<Self, StoreError> {
        let (marked_end, mut outline) = (segment.marked_end()?.unwrap_or(0), segment.outline()?);
        let mut window = Window::new(&segment, STEP_BYTES);
        let mut contents = Contents::default();
        let (mut end, mut durable_end) = (FIRST_FRAME, FIRST_FRAME);
        let torn_end = loop {
            let mut header = window.frame(end)?.map(|(header, _)| header);
            if header.is_none() {
                if let Some(outlined) = outline.take_if(|(outlined_end, _)| *outlined_end > end) {
                    tracing::error!(error = %segment.damage_at(end));
                    (durable_end, (end, contents)) = (outlined.0, outlined);
                    continue;
                }
                match examine_tail(&segment, &mut window, end)? {
                    Tail::Zeros if marked_end <= end => break None,
                    Tail::Torn { end: torn_end } if marked_end <= end => break Some(torn_end),
                    _ => tracing::error!(error = %segment.damage_at(end)),
                }
                header = window.header(end)?;
            }
            match header {
                // An interrupted seal, which is done again.
                Some(header) if header.is(OwnFrame::Contents) => break None,
                Some(header) => {
                    contents.add(header.ledger, end..end + header.frame_size());
                    durable_end = header.durable_end as usize;
                    end += header.frame_size();
                }
                None => {
                    judge(segment.damage_at(end))?;
                    let Some(next) = window.find_header(end..usize::MAX)? else { break None };
                    end = next;
                }
            }
        };
        Ok(Self { segment, contents, end, durable_end, torn_end })
    }

    pub fn ledgers(&self) -> Vec<LedgerId> {
        self.contents.ledgers()
    }

    pub fn is_empty(&self) -> bool {
        self.end == FIRST_FRAME && self.torn_end.is_none()
    }

    /// The table of contents, if the mark shows that no frame is missing from it.
    pub fn complete_contents(self) -> Result<Contents, StoreError> {
        match self.segment.marked_end()? {
            Some(marked) if marked == self.end => Ok(self.contents),
            _ => Err(self.segment.damage_at(self.end)),
        }
    }

    /// Gives back the space that was allocated and never written.
    pub fn free_unused(&self) -> Result<(), StoreError> {
        let used = block_end(self.torn_end.unwrap_or(self.end)).min(self.segment.size()?);
        self.segment.file.truncate(used as u64).doing("truncate", &self.segment.path)
    }

    /// Cuts a torn tail, of which it keeps a copy, and seals the segment.
    pub fn seal(self, files: &dyn FileSystem) -> Result<(), StoreError> {
        let Self { segment, contents, end, durable_end, torn_end } = self;
        let mut window = Window::new(&segment, 0);
        if let Some(torn_end) = torn_end {
            let name = format!("{:010}-{end}", segment.number);
            let kept = write_durably(files, TORN_FOLDER, &name, window.bytes(end, torn_end - end)?);
            // A full disk must not prevent the start, and nothing in the tail was acknowledged.
            let copy = kept.map_or_else(|error| error.to_string(), |()| format!("torn/{name}"));
            tracing::warn!(segment = segment.path, position = end, copy, "cut a torn tail");
        }
        // After a failed sync, caches can hold bytes that they will never write by themselves.
        for start in (block_start(durable_end)..end).step_by(STEP_BYTES) {
            let length = STEP_BYTES.min(block_end(end) - start);
            let blocks = window.bytes(start, length)?;
            segment.write_at(&blocks[..block_start(blocks.len())], start)?;
        }
        segment.sync()?;
        segment.mark(end, &contents.outline())?;
        SegmentWriter::resume(segment.clone(), end, STEP_BYTES)?.seal(&contents.encode())
    }
}

fn examine_tail(segment: &Segment, window: &mut Window, broken: usize) -> Result<Tail, StoreError> {
    static ZEROS: [u8; BLOCK_BYTES + FRAME_HEADER_BYTES] = [0; _];
    let mut tail = Tail::Zeros;
    for start in (broken..segment.size()?).step_by(BLOCK_BYTES) {
        let bytes = window.bytes(start, ZEROS.len())?;
        if bytes == &ZEROS[..bytes.len()] {
            continue;
        }
        let mut headers = (0..bytes.len().min(BLOCK_BYTES))
            .filter_map(|skip| segment.decode_header(&bytes[skip..], start + skip));
        if headers.any(|header| header.durable_end as usize > broken) {
            return Ok(Tail::Committed);
        }
        tail = Tail::Torn { end: start + bytes.len() };
    }
    Ok(tail)
}
