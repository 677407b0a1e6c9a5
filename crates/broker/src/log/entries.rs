//! Reads entries back from the places that the index gives.

use std::ops::ControlFlow;

use bytes::Bytes;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{Slice, StoreError};
use swarmlog_model::{Parcel, TopicId};

use super::framing::spans_frames;
use super::{Deframer, Record};
use crate::index::Row;
use crate::job::Stores;

/// Reads and verifies the entries of `rows` into `entries`, up to the first that fails.
pub(crate) fn read_entries(
    stores: &Stores,
    topic: TopicId,
    rows: &[Row],
    entries: &mut Vec<Parcel>,
) -> Result<(), StoreError> {
    let is_small = |row: &Row| !spans_frames(row.place);
    for rows in rows.chunk_by(|row, next| is_small(row) && is_small(next)) {
        let records = if is_small(&rows[0]) {
            stores.ledgers.read(&rows.iter().map(|row| row.place).collect::<Vec<_>>())?
        } else {
            vec![read_pieces(stores, rows[0].place)?]
        };
        for (row, record) in rows.iter().zip(records) {
            let place = format_args!("entry {} of topic {topic}", row.start);
            entries.push(verify(topic, row, &record).map_err(|fault| fault.within(place))?);
        }
    }
    Ok(())
}

fn read_pieces(stores: &Stores, place: Slice) -> Result<Bytes, StoreError> {
    let (mut deframer, mut record) = (Deframer::new(place.ledger), Bytes::new());
    stores.ledgers.scan(place.ledger, Some(place.frame), &mut |frame| {
        let fed = deframer.feed(&frame, |bytes, _| {
            record = Bytes::copy_from_slice(bytes);
            Ok(())
        });
        fed.map_err(|fault| fault.within(format_args!("ledger {}", place.ledger)))?;
        Ok(if deframer.is_within_record() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(record)
}

/// Checks the topic too: in a shared log, a wrong index must not leak a neighbour's data.
fn verify(topic: TopicId, row: &Row, record: &Bytes) -> Result<Parcel, Malformed> {
    match Record::decode(record, |body| record.slice_ref(body)) {
        Ok(Record::Entry { topic: found, parcel, .. })
            if found == topic && parcel.span() == row.span() =>
        {
            Ok(parcel)
        }
        Ok(_) => Err(Malformed::invalid("another record lies in its place")),
        // It was understood when it was applied, so this is damage and not a newer format.
        Err(Malformed::Unknown { .. }) => Err(Malformed::Checksum),
        Err(fault) => Err(fault),
    }
}
