//! The job that gets parcels which the tail cache cannot give: it reads them, cuts them, or both.

use std::ops::ControlFlow;

use bytes::Bytes;
use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::{Slice, StoreError};
use swarmlog_model::{Parcel, Span, TopicId, number};

use crate::index::{Row, StoredIndex, Target};
use crate::job::Stores;
use crate::log::{Deframer, Record, spans_frames};
use crate::state::{State, SubscriptionId};

const FETCH_BYTES_MAX: usize = 1 << 20;
const FETCH_ENTRIES_MAX: usize = 8192;

number!(pub(super) FetchId(u64));

/// Admits entries until one of its limits is passed, and always the first.
pub(super) struct Allowance {
    wanted: Span,
    messages: u64,
    bytes: usize,
    entries: usize,
}

impl Allowance {
    pub fn new(wanted: Span, messages: u64) -> Self {
        Self { wanted, messages, bytes: FETCH_BYTES_MAX, entries: FETCH_ENTRIES_MAX }
    }

    fn admit(&mut self, span: Span, bytes: usize) -> bool {
        let is_first = self.entries == FETCH_ENTRIES_MAX;
        let has_room = self.messages > 0 && self.bytes > 0 && self.entries > 0;
        if !(is_first || (has_room && span.start < self.wanted.end)) {
            return false;
        }
        self.messages = self.messages.saturating_sub(span.count().into());
        self.bytes = self.bytes.saturating_sub(bytes);
        self.entries -= 1;
        true
    }

    fn admit_row(&mut self, row: &Row) -> bool {
        self.admit(row.span, row.place.length as usize)
    }
}

pub(super) enum Source {
    Cached(Vec<Parcel>),
    Recent(TopicId, Vec<Row>),
    Stored(StoredIndex, Allowance),
}

impl Source {
    pub fn of_cache<'a>(entries: impl Iterator<Item = &'a Parcel>, mut limit: Allowance) -> Self {
        let admitted =
            entries.take_while(|parcel| limit.admit(parcel.span(), parcel.entry.weight()));
        Self::Cached(admitted.cloned().collect())
    }

    pub fn of_log(state: &State, topic: TopicId, mut limit: Allowance) -> Self {
        match state.topics[&topic].index.recent_from(Target::Offset(limit.wanted.start)) {
            Some(rows) => {
                let admitted = rows.take_while(|row| limit.admit_row(row));
                Self::Recent(topic, admitted.copied().collect())
            }
            None => Self::Stored(state.stored_index(topic), limit),
        }
    }

    fn read(self, stores: &Stores, entries: &mut Vec<Parcel>) -> Result<(), StoreError> {
        match self {
            Self::Cached(cached) => entries.extend(cached),
            Self::Recent(topic, rows) => read_entries(stores, topic, &rows, entries)?,
            Self::Stored(index, mut limit) => {
                let (target, mut rows) = (Target::Offset(limit.wanted.start), Vec::new());
                let walked = index.walk(&*stores.ledgers, target, &mut |row| {
                    limit.admit_row(&row).then(|| rows.push(row)).is_some()
                });
                if rows.is_empty() {
                    return walked.and(Err(index.lacks(target)));
                }
                read_entries(stores, index.topic, &rows, entries)?;
            }
        }
        Ok(())
    }
}

pub(crate) struct Fetch {
    pub(super) id: FetchId,
    pub(super) subscription: SubscriptionId,
    pub(super) source: Source,
    pub(super) cuts_by_key: bool,
}

pub(crate) struct Fetched {
    pub(super) id: FetchId,
    pub(super) subscription: SubscriptionId,
    /// What lies before damage is delivered; the fetch that starts at the damage fails.
    pub(super) result: Result<Vec<Parcel>, StoreError>,
}

impl Fetch {
    pub fn run(self, stores: &Stores) -> Fetched {
        let mut entries = Vec::new();
        let result = match self.source.read(stores, &mut entries) {
            Err(error) if entries.is_empty() => Err(error),
            _ if self.cuts_by_key => Ok(stores.cut(entries)),
            _ => Ok(entries),
        };
        Fetched { id: self.id, subscription: self.subscription, result }
    }
}

/// Reads and verifies the entries of `rows` into `entries`, up to the first that fails.
pub(super) fn read_entries(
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
            let place = format_args!("entry {} of topic {topic}", row.span.start);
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
            if found == topic && parcel.span() == row.span =>
        {
            Ok(parcel)
        }
        Ok(_) => Err(Malformed::invalid("another record lies in its place")),
        // It was understood when it was applied, so this is damage and not a newer format.
        Err(Malformed::Unknown { .. }) => Err(Malformed::Checksum),
        Err(fault) => Err(fault),
    }
}
