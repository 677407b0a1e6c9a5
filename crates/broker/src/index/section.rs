//! The stored index. A section is one topic's pages of rows, followed by a head that lists those
//! pages and the section's children, which are the older sections that it leads to.

use std::ops::Range;
use std::sync::Arc;

use swarmlog_model::encoding::{Malformed, Reader, Writer, put_block};
use swarmlog_model::store::{
    BlobId, BlobKind, FrameAddress, Generation, LedgerId, LedgerStore, Slice, StoreError,
};
use swarmlog_model::{BundleId, Offset, Span, TopicId, UnixMillis};

use super::{Reach, Row, Target, TopicIndex, reach_of, rows_from};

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
        for number in [self.reach.end.0, self.reach.latest_time.0, self.bytes.start, self.bytes.end]
        {
            out.put_number(number);
        }
    }

    fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let (end, latest_time) = (Offset(reader.number()?), UnixMillis(reader.number()?));
        Ok(Self { reach: Reach { end, latest_time }, bytes: reader.number()?..reader.number()? })
    }
}

impl Section {
    pub fn encode_list(sections: &[Self], out: &mut Vec<u8>) {
        out.put_count(sections.len());
        for section in sections {
            Page { reach: section.reach, bytes: section.bytes.clone() }.encode(out);
            out.put_number(section.generation.epoch);
            out.put_number(section.generation.serial);
            out.put_number(section.height);
        }
    }

    pub fn decode_list(reader: &mut Reader) -> Result<Vec<Self>, Malformed> {
        reader.list(|reader| {
            let Page { reach, bytes } = Page::decode(reader)?;
            let generation = Generation { epoch: reader.number()?, serial: reader.number()? };
            Ok(Self { reach, bytes, generation, height: reader.number()? })
        })
    }
}

/// Builds the index blob of one checkpoint.
pub(crate) struct IndexBlob {
    pub generation: Generation,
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

fn row_fields(row: &Row) -> [u64; 4] {
    [row.span.start.0, row.latest_time.0, row.place.ledger.0, row.place.frame.0]
}

fn encode_rows(rows: &[Row], out: &mut Vec<u8>) {
    out.put_count(rows.len());
    let mut previous = [0; 4];
    for row in rows {
        for (field, previous) in row_fields(row).into_iter().zip(&mut previous) {
            out.put_number(field.wrapping_sub(std::mem::replace(previous, field)));
        }
        for number in [row.span.count(), row.place.skip, row.place.length] {
            out.put_number(number);
        }
    }
}

fn decode_rows(reader: &mut Reader) -> Result<Vec<Row>, Malformed> {
    let mut fields = [0u64; 4];
    reader.list(|reader| {
        for field in &mut fields {
            *field = field.wrapping_add(reader.number()?);
        }
        let [offset, time, ledger, frame] = fields;
        let span = Span::new(Offset(offset), reader.number()?);
        let (ledger, frame) = (LedgerId(ledger), FrameAddress(frame));
        let place = Slice { ledger, frame, skip: reader.number()?, length: reader.number()? };
        Ok(Row { span, latest_time: UnixMillis(time), place })
    })
}

/// All that a job needs to read one topic's stored index.
#[derive(Debug)]
pub(crate) struct StoredIndex {
    pub bundle: BundleId,
    pub topic: TopicId,
    pub roots: Vec<Section>,
}

impl StoredIndex {
    /// Visits the rows from `target` on, in order, until `visit` returns false or they end.
    pub fn walk(
        &self,
        store: &dyn LedgerStore,
        target: Target,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<(), StoreError> {
        self.walk_sections(store, &self.roots, target, visit).map(drop)
    }

    /// The error for a target that the roots promise and no row answers.
    pub fn lacks(&self, target: Target) -> StoreError {
        StoreError::Damaged(format!("the index of topic {} lacks {target:?}", self.topic))
    }

    /// Returns whether to go on.
    fn walk_sections(
        &self,
        store: &dyn LedgerStore,
        sections: &[Section],
        target: Target,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Result<bool, StoreError> {
        for section in sections.iter().filter(|section| !target.is_beyond(section.reach)) {
            let (children, pages) = self.read(store, section, &section.bytes, |reader| {
                let children = Section::decode_list(reader)?;
                if children.iter().any(|child| child.height >= section.height) {
                    return Err(Malformed::invalid("a section is as high as its parent"));
                }
                Ok((children, reader.list(Page::decode)?))
            })?;
            if !self.walk_sections(store, &children, target, visit)? {
                return Ok(false);
            }
            for page in pages.iter().filter(|page| !target.is_beyond(page.reach)) {
                let rows = self.read(store, section, &page.bytes, decode_rows)?;
                if !rows_from(&rows, target).iter().all(|row| visit(*row)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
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
