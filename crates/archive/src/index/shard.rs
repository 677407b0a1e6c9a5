//! One object of a run: leaves of postings, and a trailer with a fence for each.

use bytes::Bytes;
use swarmlog_model::BundleId;
use swarmlog_model::encoding::{Malformed, Reader, block};
use swarmlog_model::store::Generation;

use super::Posting;
use crate::keys::{Kind, ObjectId};
use crate::page::{Assembly, Place, VERSION, open_trailer};

/// Points to a leaf, or to a shard's trailer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fence {
    pub last: Posting,
    pub place: Place,
}

impl Fence {
    pub(super) fn encode_list(fences: &[Self], out: &mut Vec<u8>) {
        Posting::encode_list(&Vec::from_iter(fences.iter().map(|fence| fence.last)), out);
        fences.iter().for_each(|fence| fence.place.encode(out));
    }

    pub(super) fn decode_list(reader: &mut Reader) -> Result<Vec<Self>, Malformed> {
        let lasts = Posting::decode_list(reader)?;
        let fence = |last| match Place::decode(reader)? {
            place if place.object.kind == Kind::Index => Ok(Self { last, place }),
            _ => Err(Malformed::invalid("its index points to another kind of object")),
        };
        lasts.into_iter().map(fence).collect()
    }
}

/// The leaves of a shard that is being filled. Encoded, postings take a quarter of the room.
#[derive(Default)]
pub(crate) struct ShardWriter {
    leaves: Vec<(Posting, Vec<u8>)>,
    pub postings: usize,
}

impl ShardWriter {
    pub fn add_leaf(&mut self, postings: &[Posting]) {
        let leaf =
            |last: &Posting| (*last, block(VERSION, |out| Posting::encode_list(postings, out)));
        self.leaves.extend(postings.last().map(leaf));
        self.postings += postings.len();
    }

    /// There is at least one posting.
    pub fn finish(self, bundle: BundleId, id: ObjectId) -> (Fence, Vec<Bytes>) {
        let mut assembly = Assembly::new(id);
        let fence = |(last, leaf)| Fence { last, place: assembly.add(leaf) };
        let leaves = Vec::from_iter(self.leaves.into_iter().map(fence));
        let assembled = assembly.finish(bundle, |out| Fence::encode_list(&leaves, out));
        (Fence { place: assembled.trailer, ..leaves[leaves.len() - 1] }, assembled.chunks)
    }
}

/// A shard that was read whole and checked. It yields its postings leaf by leaf.
#[derive(Default)]
pub(crate) struct Shard(std::vec::IntoIter<(Place, Bytes)>);

impl Iterator for Shard {
    type Item = Vec<Posting>;

    fn next(&mut self) -> Option<Vec<Posting>> {
        let (place, piece) = self.0.next()?;
        Some(Self::leaf(place, &piece).expect("it was decoded when the shard was opened"))
    }
}

impl Shard {
    pub fn open(bundle: BundleId, trailer: Place, object: &Bytes) -> Result<Self, Malformed> {
        let fences = Fence::decode_list(&mut open_trailer(bundle, trailer, object)?)?;
        let check = |Fence { place, .. }| {
            let piece = place.within(object)?;
            Self::leaf(place, &piece).map(|_| (place, piece))
        };
        Ok(Self(fences.into_iter().map(check).collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    pub(super) fn leaves(trailer: Place, piece: &[u8]) -> Result<Vec<Fence>, Malformed> {
        let reader = &mut trailer.open(piece)?;
        let _name = (BundleId(reader.number()?), Generation::decode(reader)?);
        Fence::decode_list(reader)
    }

    pub(super) fn leaf(place: Place, piece: &[u8]) -> Result<Vec<Posting>, Malformed> {
        Posting::decode_list(&mut place.open(piece)?)
    }
}
