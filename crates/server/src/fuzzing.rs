//! The fuzzer's way to the parsers that no door leads to.

use swarmlog_model::encoding::Reader;
use swarmlog_model::{Answer, Reply};
use swarmlog_schema::History;

use crate::cluster::View;
use crate::cluster::messages::{Parcels, Request, Status, decode};
use crate::{catalog, rules};

/// Whether the bytes are something that a broker sends another, or keeps in the metadata store.
pub fn parses(bytes: &[u8]) -> bool {
    let reader = || Reader::new(bytes);
    let outcomes = [
        decode::<Request>(bytes).is_ok(),
        decode::<Status>(bytes).is_ok(),
        decode::<Vec<Answer<Reply>>>(bytes).is_ok(),
        decode::<Parcels>(bytes).is_ok_and(|parcels| parcels.unpack().is_ok()),
        View::decode(bytes).is_ok(),
        catalog::decode_ranges(&mut reader()).is_ok(),
        rules::decode(&mut reader()).is_ok(),
        History::decode(&mut reader()).is_ok(),
    ];
    outcomes.contains(&true)
}
