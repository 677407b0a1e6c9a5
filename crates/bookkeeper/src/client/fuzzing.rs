//! The fuzzer's way to this crate's parsers.

use bytes::{Bytes, BytesMut};
use swarmlog_model::store::LedgerId;

use super::{format, wire};
use crate::quorum::{Entry, Subject};

/// Whether the bytes are a bookie's answer, an entry, or a ledger's metadata.
pub fn parses(bytes: &[u8]) -> bool {
    let ledger = LedgerId(1);
    let subjects =
        [Subject::Add { entry: 0, position: 0 }, Subject::Fence, Subject::Read { entry: 0 }];
    let replies = subjects.map(|subject| {
        let response = wire::cut_response(&mut BytesMut::from(bytes)).ok()??;
        Some(response.into_reply(ledger, subject))
    });
    let metadata = format::decode(bytes).inspect(|metadata| drop(format::encode(metadata)));
    let entry = Entry::verify(ledger, &Bytes::copy_from_slice(bytes));
    replies[0].is_some() || metadata.is_ok() || entry.is_some()
}
