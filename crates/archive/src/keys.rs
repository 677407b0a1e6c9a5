//! The names of objects. They hold numbers only, and sort in the order of their writing.

use swarmlog_model::BundleId;
use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::store::Generation;

pub(crate) const HEADS_FOLDER: &str = "heads";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Data = 0,
    Node = 1,
    Head = 2,
    Index = 3,
}

impl Kind {
    /// The heads of all bundles lie together, so that one listing finds them.
    pub fn folder(self, bundle: BundleId) -> String {
        match self {
            Self::Data => format!("data/{bundle}"),
            Self::Node => format!("catalog/{bundle}"),
            Self::Index => format!("index/{bundle}"),
            Self::Head => HEADS_FOLDER.into(),
        }
    }
}

/// Names an object of one bundle. An object's generation is higher than those it points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub(crate) kind: Kind,
    pub generation: Generation,
}

impl ObjectId {
    pub(crate) fn key(self, bundle: BundleId) -> String {
        format!("{}/{}", self.kind.folder(bundle), name_of(bundle, self.generation))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.kind as u8);
        self.generation.encode(out);
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let kind = match reader.number()? {
            0 => Kind::Data,
            1 => Kind::Node,
            2 => Kind::Head,
            3 => Kind::Index,
            value => return Err(Malformed::Unknown { what: "object kind", value }),
        };
        Ok(Self { kind, generation: Generation::decode(reader)? })
    }
}

pub(crate) fn name_of(bundle: BundleId, Generation { epoch, serial }: Generation) -> String {
    format!("{bundle}-{epoch:010}-{serial:010}")
}

/// `None` for a name that we cannot have given.
pub(crate) fn parse_name(name: &str) -> Option<(BundleId, Generation)> {
    let mut numbers = name.split('-').map(|number| number.parse().ok());
    let bundle = BundleId(numbers.next()??);
    let generation = Generation { epoch: numbers.next()??, serial: numbers.next()?? };
    (name_of(bundle, generation) == name).then_some((bundle, generation))
}
