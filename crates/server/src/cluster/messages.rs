//! What brokers ask each other, as CBOR in a POST to the web port.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::{BrokerId, BundleId, Parcel};

use crate::inspect::Look;
use crate::orders::Order;

pub const PEER_PATH: &str = "/internal/v1/peer";
pub const MESSAGE_BYTES_MAX: usize = 256 << 20;

/// Each is answered with an `Answer` of what is named here.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// `Vec<Answer<Reply>>`.
    Obey(Vec<(BundleId, Order)>),
    /// `Parcels`.
    Inspect(Look),
    /// `Status`.
    Status { revision: u64, wants_efforts: bool },
    /// `()`, once it has this view or a later one.
    Adopt(Bytes),
    /// `()`, once the catalog's changes are in force.
    CatchUp,
    /// `()`.
    HandOver(Vec<(BundleId, BrokerId)>),
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub is_ailing: bool,
    /// If it is newer than the asker's.
    pub view: Option<Bytes>,
    /// Messages and bytes since the broker's start, of each tenant and namespace that has a rate.
    pub used: Vec<(String, [u64; 2])>,
    /// Since they were last wanted.
    pub efforts: Vec<(BundleId, u64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Parcels(Bytes);

impl Parcels {
    pub fn pack(parcels: Vec<Parcel>) -> Self {
        let mut out = Vec::new();
        out.put_count(parcels.len());
        for parcel in parcels {
            parcel.encode_head(&mut out);
            out.put_number(parcel.entry.checksum);
            out.put_counted(&parcel.entry.body);
        }
        Self(out.into())
    }

    pub fn unpack(&self) -> Result<Vec<Parcel>, Malformed> {
        Reader::new(&self.0).list(|reader| {
            let mut parcel = Parcel::decode_head(reader)?;
            (parcel.entry.checksum, parcel.entry.body) =
                (reader.number()?, self.0.slice_ref(reader.counted()?));
            Ok(parcel)
        })
    }
}

pub fn encode(message: &impl Serialize) -> Bytes {
    let mut out = Vec::new();
    ciborium::into_writer(message, &mut out).expect("writing to memory cannot fail");
    out.into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    ciborium::from_reader(bytes).map_err(|error| format!("{:.200}", error.to_string()))
}

/// For serde.
pub mod travelling_entry {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use swarmlog_model::{Entry, Offset, Parcel};

    use super::Parcels;

    pub fn serialize<S: Serializer>(entry: &Entry, out: S) -> Result<S::Ok, S::Error> {
        Parcels::pack(vec![Parcel { offset: Offset(0), entry: entry.clone() }]).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Entry, D::Error> {
        let parcel = Parcels::deserialize(input)?.unpack().map_err(Error::custom)?.pop();
        parcel.map(|parcel| parcel.entry).ok_or_else(|| Error::missing_field("entry"))
    }
}

#[cfg(test)]
mod tests;
