//! The head: the root of a bundle's tree, with its topics and cursors.

use std::collections::BTreeMap;

use bytes::Bytes;
use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::store::Generation;
use swarmlog_model::{BundleId, LastEntry, Reach, TopicId};

use crate::block::Standing;
use crate::index::Index;
use crate::keys::ObjectId;
use crate::node::{Branch, Contents, Pages, decode_children, encode_children, table_of};
use crate::page::{Assembly, Place, open_trailer};
use crate::snapshot::Snapshot;

/// Topics share the head's pages, so that a [`Head`] need not name each one.
const PAGE_ROWS_MIN: usize = 128;
const PAGES_MAX: usize = 1024;

/// Points to a head, and is enough to find any entry below it. Its size is bounded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub bundle: BundleId,
    pub contents: Contents,
    pub(crate) trailer: Place,
    pages: Pages,
    /// The page that leads to the index, unless that is empty.
    pub(crate) index: Option<Place>,
}

impl Head {
    pub fn generation(&self) -> Generation {
        self.trailer.object.generation
    }

    /// The only page that can have the topic's rows.
    pub(crate) fn page_of(&self, topic: TopicId) -> Option<Place> {
        self.pages[..self.pages.partition_point(|(first, _)| *first <= topic)].last().map(|p| p.1)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_number(self.bundle.0);
        self.contents.encode(out);
        self.trailer.encode(out);
        out.put_count(self.pages.len());
        for (topic, place) in &self.pages {
            out.put_number(topic.0);
            place.encode(out);
        }
        Place::encode_optional(self.index, out);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            bundle: BundleId(reader.number()?),
            contents: Contents::decode(reader)?,
            trailer: Place::decode(reader)?,
            pages: reader.list(|reader| Ok((TopicId(reader.number()?), Place::decode(reader)?)))?,
            index: Place::decode_optional(reader)?,
        })
    }
}

/// How far a topic is archived.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArchivedTopic {
    pub(crate) standing: Standing,
    pub last: Option<LastEntry>,
}

impl ArchivedTopic {
    pub fn reach(&self) -> Reach {
        self.standing.reach
    }
}

/// What archiving has taken since the bundle began, counted as it was done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub heads: u64,
    /// Data objects made from the log, without those that merges and rewrites made.
    pub uploads: u64,
    /// PUT and LIST, which cost the same.
    pub writes: u64,
    pub reads: u64,
}

/// A whole head.
pub struct Catalog {
    pub head: Head,
    pub content: HeadContent,
}

/// A head's content.
#[derive(Default)]
pub struct HeadContent {
    pub snapshot: Snapshot,
    /// For the topics that have had entries.
    pub archived: BTreeMap<TopicId, ArchivedTopic>,
    pub tally: Tally,
    /// Heights never rise along it.
    pub(crate) children: Vec<Branch>,
    pub(crate) index: Index,
}

impl HeadContent {
    fn contents(&self, trailer: Place) -> Contents {
        let index = Contents { stored_bytes: self.index.stored_bytes(), ..Contents::default() };
        [Contents::over(&self.children, trailer), index].into_iter().sum()
    }

    pub(crate) fn encode(&self, bundle: BundleId, id: ObjectId) -> (Head, Vec<Bytes>) {
        let (mut assembly, table) = (Assembly::new(id), table_of(&self.children));
        let all_rows: usize = table.iter().map(|(_, rows)| rows.len()).sum();
        let (page_rows, mut rows) = (PAGE_ROWS_MIN.max(all_rows.div_ceil(PAGES_MAX)), 0);
        let pages = table.split_inclusive(|(_, own)| {
            rows = if rows >= page_rows { 0 } else { rows } + own.len();
            rows >= page_rows
        });
        let pages: Pages = pages.map(|page| (page[0].0, assembly.add_page(page))).collect();
        let places: Vec<_> = pages.iter().map(|(_, place)| *place).collect();
        let index = self.index.page().map(|page| assembly.add(page));
        let assembled = assembly.finish(bundle, |out| {
            encode_children(&self.children, &places, out);
            Place::encode_optional(index, out);
            self.index.encode_shares(out);
            out.put_count(self.archived.len());
            for (id, topic) in &self.archived {
                out.put_number(id.0);
                topic.standing.encode(out);
                LastEntry::encode(topic.last, out);
            }
            let Tally { heads, uploads, writes, reads } = self.tally;
            [heads, uploads, writes, reads].into_iter().for_each(|count| out.put_number(count));
            self.snapshot.encode(out);
        });
        let trailer = assembled.trailer;
        (Head { bundle, contents: self.contents(trailer), trailer, pages, index }, assembled.chunks)
    }
}

impl Catalog {
    pub(crate) fn decode(
        bundle: BundleId,
        trailer: Place,
        object: &Bytes,
    ) -> Result<Self, Malformed> {
        let reader = &mut open_trailer(bundle, trailer, object)?;
        let (children, pages) = decode_children(reader, trailer.object, object)?;
        let index_page = Place::decode_optional(reader)?;
        let mut index = match index_page {
            Some(page) => Index::of_page(page, &page.within(object)?)?,
            None => Index::default(),
        };
        index.decode_shares(reader)?;
        let archived = reader.list(|reader| {
            let (id, standing) = (TopicId(reader.number()?), Standing::decode(reader)?);
            Ok((id, ArchivedTopic { standing, last: LastEntry::decode(reader)? }))
        })?;
        let (heads, uploads) = (reader.number()?, reader.number()?);
        let tally = Tally { heads, uploads, writes: reader.number()?, reads: reader.number()? };
        let (snapshot, archived) = (Snapshot::decode(reader)?, archived.into_iter().collect());
        let content = HeadContent { snapshot, archived, tally, children, index };
        let contents = content.contents(trailer);
        Ok(Self { head: Head { bundle, contents, trailer, pages, index: index_page }, content })
    }
}
