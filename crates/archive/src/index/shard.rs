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

/// A shard that was read whole.
pub(crate) struct Shard {
    pub postings: Vec<Posting>,
}

impl Shard {
    /// There is at least one posting.
    pub fn encode(
        bundle: BundleId,
        id: ObjectId,
        postings: &[Posting],
        per_leaf: usize,
    ) -> (Fence, Vec<Bytes>) {
        let mut assembly = Assembly::new(id);
        let leaves = Vec::from_iter(postings.chunks(per_leaf).map(|leaf| {
            let place = assembly.add(block(VERSION, |out| Posting::encode_list(leaf, out)));
            Fence { last: leaf[leaf.len() - 1], place }
        }));
        let assembled = assembly.finish(bundle, |out| Fence::encode_list(&leaves, out));
        (Fence { last: postings[postings.len() - 1], place: assembled.trailer }, assembled.chunks)
    }

    pub fn open(bundle: BundleId, trailer: Place, object: &Bytes) -> Result<Self, Malformed> {
        let mut postings = Vec::new();
        for Fence { place, .. } in Fence::decode_list(&mut open_trailer(bundle, trailer, object)?)?
        {
            postings.extend(Self::leaf(place, &place.within(object)?)?);
        }
        Ok(Self { postings })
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
