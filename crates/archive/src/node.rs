//! The catalog's tree. A node lists its children in the order of their entries, and has a page
//! for each topic with one row per child that holds some of it.

use std::collections::BTreeMap;
use std::iter::Sum;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::{BundleId, TopicId, UnixMillis};

use crate::keys::{Kind, ObjectId};
use crate::page::{Assembly, Place, Row, Table, decode_table, open_trailer, size_by};

/// What an object holds, with all below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Data objects only.
    pub objects: u64,
    pub stored_bytes: u64,
    /// What the entries took in the log.
    pub log_bytes: u64,
    pub messages: u64,
}

impl Sum for Contents {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            objects: sum.objects.saturating_add(part.objects),
            stored_bytes: sum.stored_bytes.saturating_add(part.stored_bytes),
            log_bytes: sum.log_bytes.saturating_add(part.log_bytes),
            messages: sum.messages.saturating_add(part.messages),
        })
    }
}

impl Contents {
    /// Of the object with these children and this trailer.
    pub(crate) fn over(children: &[Branch], trailer: Place) -> Self {
        let own = Self { stored_bytes: size_by(trailer), ..Self::default() };
        children.iter().map(|child| child.contents).chain([own]).sum()
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        for number in [self.objects, self.stored_bytes, self.log_bytes, self.messages] {
            out.put_number(number);
        }
    }

    pub(crate) fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let (objects, stored_bytes) = (reader.number()?, reader.number()?);
        Ok(Self { objects, stored_bytes, log_bytes: reader.number()?, messages: reader.number()? })
    }
}

/// All that a parent knows of one child.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub trailer: Place,
    /// 0 is a data object.
    pub height: u8,
    pub contents: Contents,
    /// For a node: whether it can take no more children.
    pub is_full: bool,
    /// For a data object: when it was first seen to hold expired or deleted entries.
    pub tainted_at: Option<UnixMillis>,
    /// For a node: its dead bytes when it was last tidied, and when that is due again.
    pub tidied: Option<(u64, UnixMillis)>,
    /// One for each of its topics, in their order.
    pub rows: Vec<(TopicId, Row)>,
}

impl Branch {
    pub fn new(trailer: Place, height: u8, contents: Contents, rows: Vec<(TopicId, Row)>) -> Self {
        Self { trailer, height, contents, is_full: false, tainted_at: None, tidied: None, rows }
    }

    pub fn id(&self) -> ObjectId {
        self.trailer.object
    }
}

/// Turns the rows of each child into those of each topic.
pub(crate) fn table_of(children: &[Branch]) -> Table {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (topic, row) in children.iter().flat_map(|child| &child.rows) {
        topics.entry(*topic).or_default().push(*row);
    }
    topics.into_iter().collect()
}

pub(crate) fn encode_node(
    bundle: BundleId,
    id: ObjectId,
    children: &[Branch],
) -> (Branch, Vec<Bytes>) {
    let (mut assembly, table) = (Assembly::new(id), table_of(children));
    let add =
        |page: &[(TopicId, Vec<Row>)]| (page[0].0, Row::over(&page[0].1, assembly.add_page(page)));
    let rows: Vec<_> = table.chunks(1).map(add).collect();
    let pages: Vec<_> = rows.iter().map(|(_, row)| row.place).collect();
    let assembled = assembly.finish(bundle, |out| encode_children(children, &pages, out));
    let contents = Contents::over(children, assembled.trailer);
    (Branch::new(assembled.trailer, children[0].height + 1, contents, rows), assembled.chunks)
}

pub(crate) fn decode_node(
    bundle: BundleId,
    branch: &Branch,
    object: &Bytes,
) -> Result<Vec<Branch>, Malformed> {
    let mut trailer = open_trailer(bundle, branch.trailer, object)?;
    let (children, pages) = decode_children(&mut trailer, branch.id(), object)?;
    let found = table_of(&children).into_iter().zip(&pages);
    let found = found.map(|((topic, rows), (_, place))| (topic, Row::over(&rows, *place)));
    let is_lower = |child: &Branch| child.height.checked_add(1) == Some(branch.height);
    if !found.eq(branch.rows.iter().copied()) || !children.iter().all(is_lower) {
        return Err(Malformed::invalid("it does not hold what its parent says"));
    }
    Ok(children)
}

pub(crate) fn encode_children(children: &[Branch], pages: &[Place], out: &mut Vec<u8>) {
    out.put_count(children.len());
    for child in children {
        child.trailer.encode(out);
        out.put_number(child.height);
        child.contents.encode(out);
        if child.height == 0 {
            out.put_number(child.tainted_at.unwrap_or_default().0);
        } else {
            let (dead_bytes, due_at) = child.tidied.unwrap_or_default();
            [child.is_full.into(), dead_bytes, due_at.0]
                .into_iter()
                .for_each(|n| out.put_number(n));
        }
    }
    out.put_count(pages.len());
    pages.iter().for_each(|page| page.encode(out));
}

/// The first topic of each page, and where the page lies.
pub(crate) type Pages = Vec<(TopicId, Place)>;

/// Reads the children from the trailer, and their rows from the pages of `object`.
pub(crate) fn decode_children(
    trailer: &mut Reader,
    id: ObjectId,
    object: &Bytes,
) -> Result<(Vec<Branch>, Pages), Malformed> {
    let mut children = trailer.list(|reader| {
        let (place, height) = (Place::decode(reader)?, reader.number()?);
        let mut child = Branch::new(place, height, Contents::decode(reader)?, Vec::new());
        if height == 0 {
            child.tainted_at = Some(UnixMillis(reader.number()?)).filter(|time| time.0 > 0);
        } else {
            child.is_full = reader.byte()? == 1;
            child.tidied =
                Some((reader.number()?, UnixMillis(reader.number()?))).filter(|one| one.0 > 0);
        }
        let kind = if height == 0 { Kind::Data } else { Kind::Node };
        if child.id().kind != kind || child.id().generation >= id.generation {
            return Err(Malformed::invalid("it has a child that cannot be its own"));
        }
        Ok(child)
    })?;
    let indexes: FxHashMap<_, _> = children.iter().map(Branch::id).zip(0..).collect();
    let mut last_topic = None;
    let pages = trailer.list(|reader| {
        let place = Place::decode(reader)?;
        let table = decode_table(&mut place.open(&place.within(object)?)?)?;
        for (topic, rows) in &table {
            if last_topic.replace(*topic) >= Some(*topic) {
                return Err(Malformed::invalid("its pages are out of order"));
            }
            for row in rows {
                let index = indexes.get(&row.place.object);
                let index: usize =
                    *index.ok_or(Malformed::invalid("a row in it names no child"))?;
                children[index].rows.push((*topic, *row));
            }
        }
        Ok((table.first().ok_or(Malformed::Truncated)?.0, place))
    })?;
    Ok((children, pages))
}
