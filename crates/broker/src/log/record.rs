//! Everything that can be in a bundle's log, and its format.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use swarmlog_archive::LoggedEntry;
use swarmlog_model::encoding::{self, Malformed, Reader, Writer};
use swarmlog_model::{
    GroupChange, Mark, Offset, Parcel, Reach, Sequence, Span, SubscriptionName, TopicId, TopicName,
    UnixMillis,
};

use crate::sequences::Stamp;
use crate::state::SubscriptionId;
use crate::tier::{Archived, Collected};

const PREFIX_BYTES: usize = 8;
/// Of the record of an entry that is no chunk, all that precedes the body.
pub(super) const HEAD_BYTES_MAX: usize = 96;

const ENTRY: u8 = 1;
const TOPIC_CREATED: u8 = 2;
const SUBSCRIPTION_CREATED: u8 = 3;
const SUBSCRIPTION_DELETED: u8 = 4;
const ACKNOWLEDGED: u8 = 5;
const RETURNED: u8 = 6;
const CURSOR_RESET: u8 = 7;
const TOPIC_DELETED: u8 = 8;
const EXPIRED: u8 = 9;
const ARCHIVED: u8 = 10;
const COLLECTED: u8 = 11;
const SEQUENCED_ENTRY: u8 = 12;
const TRUNCATED: u8 = 13;
const GROUP_CHANGED: u8 = 14;
const NUMBERED_ENTRY: u8 = 15;
const TERMINATED: u8 = 16;
const EPOCH_RAISED: u8 = 17;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    Entry {
        topic: TopicId,
        parcel: Parcel,
        broker_time: UnixMillis,
        stamp: Option<Stamp>,
    },
    /// Has no effect if the name is taken, so racing clients need no coordination.
    TopicCreated {
        topic: TopicId,
        name: TopicName,
    },
    /// Has no effect if the name is taken.
    SubscriptionCreated {
        id: SubscriptionId,
        topic: TopicId,
        name: SubscriptionName,
        floor: Offset,
    },
    SubscriptionDeleted {
        id: SubscriptionId,
    },
    /// The spans are in order, and do not overlap.
    Acknowledged {
        id: SubscriptionId,
        spans: Vec<Span>,
    },
    /// Parcels that came back unacknowledged. The spans are in order, and do not overlap.
    Returned {
        id: SubscriptionId,
        spans: Vec<Span>,
    },
    CursorReset {
        id: SubscriptionId,
        floor: Offset,
    },
    TopicDeleted {
        topic: TopicId,
    },
    /// Has no effect if a subscription has meanwhile gone back before `start`.
    Expired {
        topic: TopicId,
        start: Mark,
        /// Of the entry at `start`, if there is one.
        first: Reach,
    },
    Truncated {
        topic: TopicId,
        before: Offset,
    },
    Terminated {
        topic: TopicId,
    },
    /// A producer has been given the topic to itself.
    EpochRaised {
        topic: TopicId,
        epoch: u64,
    },
    GroupChanged {
        name: Arc<str>,
        change: Box<GroupChange>,
    },
    Archived(Box<Archived>),
    Collected(Collected),
}

impl Record {
    /// Writes all but an entry's body to the empty `head`, and returns the bytes that follow it.
    pub fn encode(&self, head: &mut Vec<u8>) -> Option<&Bytes> {
        head.put_bytes(0, PREFIX_BYTES);
        self.encode_fields(head);
        let entry = match self {
            Self::Entry { parcel, .. } => Some(&parcel.entry),
            _ => None,
        };
        let (body_length, body_checksum) = entry.map_or((0, 0), |e| (e.body.len(), e.checksum));
        // The body comes first in the checksum, so that the door's pass over it is the only one.
        let checksum = encoding::checksum_after(body_checksum, &head[PREFIX_BYTES..]);
        let length = head.len() - PREFIX_BYTES + body_length;
        let mut prefix = &mut head[..PREFIX_BYTES];
        prefix.put_u32_le(length as u32);
        prefix.put_u32_le(checksum);
        entry.map(|entry| &entry.body)
    }

    fn encode_fields(&self, out: &mut Vec<u8>) {
        let mut start = |kind, subject: u64| {
            out.put_u8(kind);
            out.put_number(subject);
        };
        match self {
            Self::Entry { topic, parcel, broker_time, stamp } => {
                let kind = match stamp {
                    None => ENTRY,
                    Some(Stamp::Idempotent(_)) => SEQUENCED_ENTRY,
                    Some(Stamp::Named { .. }) => NUMBERED_ENTRY,
                };
                start(kind, topic.0);
                parcel.encode_head(out);
                out.put_number(broker_time.0);
                stamp.inspect(|stamp| out.put_u64_le(stamp.producer()));
                match *stamp {
                    Some(Stamp::Idempotent(Sequence { epoch, first, .. })) => {
                        out.put_number(epoch);
                        out.put_number(first);
                    }
                    Some(Stamp::Named { id, .. }) => out.put_number(id),
                    None => {}
                }
            }
            Self::Terminated { topic } => start(TERMINATED, topic.0),
            Self::EpochRaised { topic, epoch } => {
                start(EPOCH_RAISED, topic.0);
                out.put_number(*epoch);
            }
            Self::TopicCreated { topic, name } => {
                start(TOPIC_CREATED, topic.0);
                out.put_counted(name.as_str().as_bytes());
            }
            Self::SubscriptionCreated { id, topic, name, floor } => {
                start(SUBSCRIPTION_CREATED, id.0);
                out.put_number(topic.0);
                out.put_counted(name.as_str().as_bytes());
                out.put_number(floor.0);
            }
            Self::SubscriptionDeleted { id } => start(SUBSCRIPTION_DELETED, id.0),
            Self::Acknowledged { id, spans } => {
                start(ACKNOWLEDGED, id.0);
                Span::encode_list(spans, out);
            }
            Self::Returned { id, spans } => {
                start(RETURNED, id.0);
                Span::encode_list(spans, out);
            }
            Self::CursorReset { id, floor } => {
                start(CURSOR_RESET, id.0);
                out.put_number(floor.0);
            }
            Self::TopicDeleted { topic } => start(TOPIC_DELETED, topic.0),
            Self::Expired { topic, start: mark, first } => {
                start(EXPIRED, topic.0);
                mark.encode(out);
                first.encode(Reach::default(), out);
            }
            Self::Truncated { topic, before } => {
                start(TRUNCATED, topic.0);
                out.put_number(before.0);
            }
            Self::GroupChanged { name, change } => {
                start(GROUP_CHANGED, 0);
                out.put_counted(name.as_bytes());
                change.encode(out);
            }
            Self::Archived(archived) => {
                start(ARCHIVED, 0);
                archived.encode(out);
            }
            Self::Collected(collected) => {
                start(COLLECTED, 0);
                collected.encode(out);
            }
        }
    }

    /// Takes the bytes of the next record.
    pub fn split_off<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
        let length = Reader::new(reader.rest()).u32_le()?;
        reader.take(PREFIX_BYTES + length as usize)
    }

    /// Reads and verifies one record. `keep` turns an entry's body into the bytes to hold on to.
    pub fn decode<'a>(
        bytes: &'a [u8],
        keep: impl FnOnce(&'a [u8]) -> Bytes,
    ) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let (length, checksum) = (reader.u32_le()?, reader.u32_le()?);
        let content = reader.take(length as usize)?;
        let mut fields = Reader::new(content);
        let mut record = Self::decode_fields(&mut fields)?;
        let body = fields.rest();
        let body_checksum = encoding::checksum(body);
        if encoding::checksum_after(body_checksum, &content[..content.len() - body.len()])
            != checksum
        {
            return Err(Malformed::Checksum);
        }
        if let Self::Entry { parcel, .. } = &mut record {
            parcel.entry.checksum = body_checksum;
            parcel.entry.body = keep(body);
        }
        Ok(record)
    }

    /// As [`Self::decode`], for the archive. `None` if it is no entry.
    pub fn decode_logged_entry(
        bytes: &[u8],
    ) -> Result<Option<(TopicId, LoggedEntry<'_>)>, Malformed> {
        let mut body = &[][..];
        let record = Self::decode(bytes, |found| {
            body = found;
            Bytes::new()
        })?;
        let Self::Entry { topic, parcel, broker_time, .. } = record else { return Ok(None) };
        Ok(Some((topic, LoggedEntry { parcel, body, broker_time, log_bytes: bytes.len() as u32 })))
    }

    /// Reads a record from its first bytes, unverified, and returns where an entry's body starts.
    /// The entry's checksum comes out right only if all of these bytes are.
    pub(super) fn decode_head(head: &[u8]) -> Result<(Self, usize), Malformed> {
        let mut reader = Reader::new(head);
        let (_length, checksum) = (reader.u32_le()?, reader.u32_le()?);
        let mut record = Self::decode_fields(&mut reader)?;
        let body_start = head.len() - reader.rest().len();
        if let Self::Entry { parcel, .. } = &mut record {
            parcel.entry.checksum =
                encoding::checksum_before(checksum, &head[PREFIX_BYTES..body_start]);
        }
        Ok((record, body_start))
    }

    fn decode_fields(fields: &mut Reader) -> Result<Self, Malformed> {
        let (kind, subject) = (fields.byte()?, fields.number()?);
        let id = SubscriptionId(subject);
        Ok(match kind {
            ENTRY | SEQUENCED_ENTRY | NUMBERED_ENTRY => Self::Entry {
                topic: TopicId(subject),
                parcel: Parcel::decode_head(fields)?,
                broker_time: UnixMillis(fields.number()?),
                stamp: match kind {
                    ENTRY => None,
                    NUMBERED_ENTRY => {
                        Some(Stamp::Named { producer: fields.u64_le()?, id: fields.number()? })
                    }
                    _ => Some(Stamp::Idempotent(Sequence {
                        producer: fields.u64_le()?,
                        epoch: fields.number()?,
                        first: fields.number()?,
                    })),
                },
            },
            TERMINATED => Self::Terminated { topic: TopicId(subject) },
            EPOCH_RAISED => Self::EpochRaised { topic: TopicId(subject), epoch: fields.number()? },
            TOPIC_CREATED => Self::TopicCreated {
                topic: TopicId(subject),
                name: TopicName::parse(fields.text()?)?,
            },
            SUBSCRIPTION_CREATED => Self::SubscriptionCreated {
                id,
                topic: TopicId(fields.number()?),
                name: SubscriptionName::parse(fields.text()?)?,
                floor: Offset(fields.number()?),
            },
            SUBSCRIPTION_DELETED => Self::SubscriptionDeleted { id },
            ACKNOWLEDGED => Self::Acknowledged { id, spans: Span::decode_list(fields)? },
            RETURNED => Self::Returned { id, spans: Span::decode_list(fields)? },
            CURSOR_RESET => Self::CursorReset { id, floor: Offset(fields.number()?) },
            TOPIC_DELETED => Self::TopicDeleted { topic: TopicId(subject) },
            EXPIRED => Self::Expired {
                topic: TopicId(subject),
                start: Mark::decode(fields)?,
                first: Reach::decode(Reach::default(), fields)?,
            },
            TRUNCATED => {
                Self::Truncated { topic: TopicId(subject), before: Offset(fields.number()?) }
            }
            GROUP_CHANGED => Self::GroupChanged {
                name: fields.text()?.into(),
                change: Box::new(GroupChange::decode(fields)?),
            },
            ARCHIVED => Self::Archived(Box::new(Archived::decode(fields)?)),
            COLLECTED => Self::Collected(Collected::decode(fields)?),
            _ => return Err(Malformed::Unknown { what: "record kind", value: kind.into() }),
        })
    }
}
