//! A data object: for each topic its blocks and a page of their rows, then one row per topic.

use std::collections::BTreeMap;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::{BundleId, Extent, TopicId};

use crate::block::{BLOCK_BYTES, Block, Draft, LoggedEntry, Standing};
use crate::keys::ObjectId;
use crate::node::{Branch, Contents};
use crate::page::{Assembly, Row, decode_table, encode_table, open_trailer, size_by};
use crate::spares::Spares;

/// Room that is given ahead is not counted, so only this many get a whole block's at each seal.
const FEW_TOPICS: usize = 8;

#[derive(Default)]
struct TopicBlocks {
    sealed: Vec<(Extent, Bytes)>,
    draft: Option<Draft>,
    largest_bytes: usize,
}

/// Gathers entries in any order of topics.
#[derive(Default)]
pub(crate) struct DataWriter {
    topics: BTreeMap<TopicId, TopicBlocks>,
    /// Drafts count in full, and sealed blocks as they will be stored.
    pub held_bytes: usize,
    contents: Contents,
    /// Of the last object, each topic's largest block. Growing to that anew would copy it twice.
    /// Together they are at most what that object held.
    usual_bytes: FxHashMap<TopicId, usize>,
    pub spares: Spares,
}

impl DataWriter {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn topic_count(&self) -> usize {
        self.topics.len()
    }

    /// Adds the entry that follows `standing`, and moves that on.
    pub fn push(&mut self, topic: TopicId, standing: &mut Standing, entry: &LoggedEntry) {
        let are_few = self.topics.len() <= FEW_TOPICS;
        let blocks = self.topics.entry(topic).or_default();
        let draft = blocks.draft.get_or_insert_with(|| {
            let so_far = if are_few { blocks.largest_bytes } else { 0 };
            let usual = self.usual_bytes.remove(&topic).unwrap_or(so_far);
            Draft::new(*standing, entry, self.spares.buffer_for(usual))
        });
        self.held_bytes -= draft.size();
        draft.push(standing, entry, &mut self.spares);
        self.held_bytes += draft.size();
        blocks.largest_bytes = blocks.largest_bytes.max(draft.size());
        self.contents.messages += u64::from(entry.parcel.entry.count);
        self.contents.log_bytes += u64::from(entry.log_bytes);
        // Sealed before the next entry of this size would outgrow the draft's buffer.
        if draft.size() + entry.body.len() >= BLOCK_BYTES {
            self.seal(topic);
        }
    }

    pub fn seal(&mut self, topic: TopicId) {
        if let Some(blocks) = self.topics.get_mut(&topic)
            && let Some(draft) = blocks.draft.take()
        {
            self.held_bytes -= draft.size();
            let (extent, piece) = draft.seal(topic, &mut self.spares);
            self.held_bytes += piece.len();
            blocks.sealed.push((extent, piece));
        }
    }

    /// Leaves it empty, for the next object.
    pub fn finish(&mut self, bundle: BundleId, id: ObjectId) -> (Branch, Vec<Bytes>) {
        let (mut assembly, mut table) = (Assembly::new(id), Vec::new());
        self.usual_bytes.clear();
        let mut room = self.held_bytes;
        for (topic, blocks) in std::mem::take(&mut self.topics) {
            let TopicBlocks { sealed, draft, largest_bytes } = blocks;
            if let Some(left) = room.checked_sub(largest_bytes) {
                self.usual_bytes.insert(topic, largest_bytes);
                room = left;
            }
            let last = draft.map(|draft| draft.seal(topic, &mut self.spares));
            let blocks = sealed.into_iter().chain(last);
            let add = |(extent, piece)| Row { extent, is_block: true, place: assembly.add(piece) };
            let page = [(topic, blocks.map(add).collect::<Vec<_>>())];
            // A quiet topic's one block is pointed to directly, which saves its reader a request.
            let row = match page[0].1[..] {
                [only] => only,
                ref rows => Row::over(rows, assembly.add_page(&page)),
            };
            table.push((topic, vec![row]));
        }
        let assembled = assembly.finish(bundle, |out| encode_table(&table, out));
        let trailer = assembled.trailer;
        let contents = Contents { objects: 1, stored_bytes: size_by(trailer), ..self.contents };
        (self.held_bytes, self.contents) = Default::default();
        let rows = table.into_iter().map(|(topic, rows)| (topic, rows[0])).collect();
        (Branch::new(trailer, 0, contents, rows), assembled.chunks)
    }
}

/// A data object that was read whole.
pub(crate) struct DataObject(pub Bytes);

impl DataObject {
    pub fn open(bundle: BundleId, branch: &Branch, bytes: Bytes) -> Result<Self, Malformed> {
        let table = decode_table(&mut open_trailer(bundle, branch.trailer, &bytes)?)?;
        let listed = table.iter().flat_map(|(topic, rows)| rows.iter().map(|row| (*topic, *row)));
        if !listed.eq(branch.rows.iter().copied()) {
            return Err(Malformed::invalid("it does not hold what the catalog says"));
        }
        Ok(Self(bytes))
    }

    /// Visits the blocks that a row of the object's branch leads to.
    pub fn visit_blocks(
        &self,
        topic: TopicId,
        row: &Row,
        mut visit: impl FnMut(&Block) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.block_rows(topic, row)?.iter().try_for_each(|row| visit(&self.block(topic, row)?))
    }

    pub fn block(&self, topic: TopicId, row: &Row) -> Result<Block, Malformed> {
        Block::open(topic, row, &row.place.within(&self.0)?)
    }

    pub fn block_rows(&self, topic: TopicId, row: &Row) -> Result<Vec<Row>, Malformed> {
        let mut rows = vec![*row];
        if !row.is_block {
            let page = decode_table(&mut row.place.open(&row.place.within(&self.0)?)?)?;
            rows = page.into_iter().find(|(of, _)| *of == topic).unwrap_or_default().1;
            let is_local = |block: &Row| block.is_block && block.place.object == row.place.object;
            if rows.is_empty() || Row::over(&rows, row.place) != *row || !rows.iter().all(is_local)
            {
                return Err(Malformed::invalid("a page in it does not hold what its index says"));
            }
        }
        Ok(rows)
    }
}
