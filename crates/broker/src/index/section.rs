//! The stored index. A section is one topic's pages of rows, followed by a head that lists those
//! pages and the section's children, which are the older sections that it leads to.

use std::ops::Range;
use std::sync::Arc;

use swarmlog_model::encoding::{Malformed, Reader, Writer, put_block};
use swarmlog_model::store::{
    BlobId, BlobKind, FrameAddress, Generation, LedgerId, LedgerStore, Slice, StoreError,
};
use swarmlog_model::{BundleId, Offset, Reach, Target, TopicId};

use super::{Row, TopicIndex, reach_of, rows_from};
use crate::tier::HotStart;

const VERSION: u8 = 1;

/// Some bytes of an index blob, and how far the rows in or behind them reach.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Page {
    reach: Reach,
    bytes: Range<u64>,
}

/// Points to a section's head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Section {
    pub reach: Reach,
    bytes: Range<u64>,
    generation: Generation,
    /// The section and its descendants are two to this power.
    height: u8,
}

impl Page {
    fn encode(&self, out: &mut Vec<u8>) {
        self.reach.encode(Reach::default(), out);
        out.put_number(self.bytes.start);
        out.put_number(self.bytes.end);
    }

    fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let reach = Reach::decode(Reach::default(), reader)?;
        Ok(Self { reach, bytes: reader.number()?..reader.number()? })
    }
}

impl Section {
    /// Stands for entries that only the archive has. No blob has so low a generation.
    pub fn archived(reach: Reach) -> Self {
        Self { reach, bytes: 0..0, generation: Generation::default(), height: 0 }
    }

    pub fn encode_list(sections: &[Self], out: &mut Vec<u8>) {
        out.put_count(sections.len());
        for section in sections {
            Page { reach: section.reach, bytes: section.bytes.clone() }.encode(out);
            section.generation.encode(out);
            out.put_number(section.height);
        }
    }

    pub fn decode_list(reader: &mut Reader) -> Result<Vec<Self>, Malformed> {
        reader.list(|reader| {
            let Page { reach, bytes } = Page::decode(reader)?;
            let generation = Generation::decode(reader)?;
            Ok(Self { reach, bytes, generation, height: reader.number()? })
        })
    }
}

/// Builds the index blob of one checkpoint.
pub(crate) struct IndexBlob {
    pub generation: Generation,
    pub hot_start: HotStart,
    pub content: Vec<u8>,
}

impl IndexBlob {
    /// Moves the recent rows into a new section, which becomes the last root.
    pub fn absorb(&mut self, topic: TopicId, index: &mut TopicIndex) {
        let store = |rows: Arc<Vec<Row>>| Page {
            reach: reach_of(&rows),
            bytes: self.add_block(topic, |out| encode_rows(&rows, out)),
        };
        let pages: Vec<_> = index.pages.drain(..).map(store).collect();
        let Some(&Page { reach, .. }) = pages.last() else { return };
        // Of the roots that have left the hot tier, the newest says where that begins.
        let left = index.roots.partition_point(|root| root.generation < self.hot_start.index);
        index.roots.drain(..left.saturating_sub(1));
        // As in counting in binary: the trees of height 0, 1, 2... carry over into the new one.
        let carried = index.roots.iter().rev().zip(0..).take_while(|(root, at)| root.height == *at);
        let height = carried.count();
        let children = index.roots.split_off(index.roots.len() - height);
        let bytes = self.add_block(topic, |out| {
            Section::encode_list(&children, out);
            out.put_count(pages.len());
            pages.iter().for_each(|page| page.encode(out));
        });
        index.roots.reserve_exact(1);
        index.roots.push(Section {
            reach,
            bytes,
            generation: self.generation,
            height: height as u8,
        });
    }

    fn add_block(&mut self, topic: TopicId, fill: impl FnOnce(&mut Vec<u8>)) -> Range<u64> {
        let start = self.content.len() as u64;
        put_block(&mut self.content, VERSION, |out| {
            out.put_number(topic.0);
            fill(out);
        });
        start..self.content.len() as u64
    }
}

fn encode_rows(rows: &[Row], out: &mut Vec<u8>) {
    out.put_count(rows.len());
    let (mut earlier, mut ledger, mut frame) = (Reach::default(), 0, 0);
    for row in rows {
        let Slice { skip, length, .. } = row.place;
        row.reach.encode(std::mem::replace(&mut earlier, row.reach), out);
        for (number, earlier) in
            [(row.place.ledger.0, &mut ledger), (row.place.frame.0, &mut frame)]
        {
            out.put_number(number.wrapping_sub(std::mem::replace(earlier, number)));
        }
        [row.span().count(), skip, length].into_iter().for_each(|number| out.put_number(number));
    }
}

fn decode_rows(reader: &mut Reader) -> Result<Vec<Row>, Malformed> {
    let (mut reach, mut ledger, mut frame) = (Reach::default(), LedgerId(0), FrameAddress(0));
    reader.list(|reader| {
        reach = Reach::decode(reach, reader)?;
        ledger.0 = ledger.0.wrapping_add(reader.number()?);
        frame.0 = frame.0.wrapping_add(reader.number()?);
        let start = Offset(reach.end.0.saturating_sub(reader.number::<u32>()?.into()));
        let place = Slice { ledger, frame, skip: reader.number()?, length: reader.number()? };
        Ok(Row { start, reach, place })
    })
}

/// How a walk has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Walked {
    ToTheEnd,
    Stopped,
    /// No row was visited: the target has left the hot tier, as has all before this offset.
    Left(Offset),
}

/// All that a job needs to read one topic's stored index.
#[derive(Debug)]
pub(crate) struct StoredIndex {
    pub bundle: BundleId,
    pub topic: TopicId,
    pub roots: Vec<Section>,
    pub hot_start: HotStart,
}

impl StoredIndex {
    /// Visits the rows from `target` on, in order, until `visit` returns false or they end.
    pub fn walk(
        &self,
        store: &dyn LedgerStore,
        target: Target,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<Walked, StoreError> {
        self.walk_sections(store, &self.roots, target, visit)
    }

    /// The error for a target that the roots promise and no row answers.
    pub fn lacks(&self, target: Target) -> StoreError {
        StoreError::Damaged(format!("the index of topic {} lacks {target:?}", self.topic))
    }

    fn walk_sections(
        &self,
        store: &dyn LedgerStore,
        sections: &[Section],
        target: Target,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<Walked, StoreError> {
        for section in sections.iter().filter(|section| !target.is_beyond(section.reach)) {
            if section.generation < self.hot_start.index {
                return Ok(Walked::Left(section.reach.end));
            }
            let (children, pages) = self.read(store, section, &section.bytes, |reader| {
                let children = Section::decode_list(reader)?;
                if children.iter().any(|child| child.height >= section.height) {
                    return Err(Malformed::invalid("a section is as high as its parent"));
                }
                Ok((children, reader.list(Page::decode)?))
            })?;
            match self.walk_sections(store, &children, target, visit)? {
                Walked::ToTheEnd => {}
                walked => return Ok(walked),
            }
            for page in pages.iter().filter(|page| !target.is_beyond(page.reach)) {
                let rows = self.read(store, section, &page.bytes, decode_rows)?;
                let rows = rows_from(&rows, target);
                if let Some(left) =
                    rows.iter().rfind(|row| row.place.ledger < self.hot_start.ledger)
                {
                    return Ok(Walked::Left(left.reach.end));
                }
                if !rows.iter().all(|row| visit(*row)) {
                    return Ok(Walked::Stopped);
                }
            }
        }
        Ok(Walked::ToTheEnd)
    }

    fn read<T>(
        &self,
        store: &dyn LedgerStore,
        section: &Section,
        bytes: &Range<u64>,
        decode: impl FnOnce(&mut Reader) -> Result<T, Malformed>,
    ) -> Result<T, StoreError> {
        let id =
            BlobId { bundle: self.bundle, generation: section.generation, kind: BlobKind::Index };
        let block = store.read_blob(id, Some(bytes.clone()))?;
        let decoded = Reader::of_block(&block, VERSION).and_then(|mut reader| {
            if TopicId(reader.number()?) != self.topic {
                return Err(Malformed::invalid("it belongs to another topic"));
            }
            decode(&mut reader)
        });
        decoded.map_err(|fault| fault.within(format_args!("blob {id} at byte {}", bytes.start)))
    }
}
