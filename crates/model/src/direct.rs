//! Access by topic id and offset, for clients that open no producers and keep their own positions.

use crate::store::FileRange;
use crate::{Format, Offset, Parcel, Refusal, Span, TopicId};

/// Numbers an idempotent producer's entry by its first message. The numbers wrap at 2^31.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub producer: u64,
    pub epoch: u16,
    pub first: u32,
}

/// An entry that is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub offset: Offset,
    pub topic_start: Offset,
}

#[derive(Debug)]
pub struct Read {
    /// Entries of another format are converted.
    pub format: Format,
    /// For all that is found at once. Like each part's limit, one entry may pass it.
    pub bytes_max: usize,
    pub usage: Use,
    pub parts: Vec<ReadPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Its pieces may be ranges of files.
    SendFiles,
    Send,
    /// It is no traffic, and no rate holds it back.
    Inspect,
    /// As `Inspect`, and entries come as they are stored, whatever the format that is asked for.
    Scan,
}

impl Use {
    pub fn is_traffic(self) -> bool {
        matches!(self, Self::SendFiles | Self::Send)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReadPart {
    pub topic: TopicId,
    pub from: Offset,
    /// With 0, nothing is read.
    pub bytes_max: usize,
}

#[derive(Debug)]
pub struct PartRead {
    /// The offsets that can be read.
    pub kept: Span,
    pub pieces: Vec<Piece>,
    pub sequel: Sequel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// The topic does not have the offset.
    Outside,
    /// There is more, for a later read.
    More,
    /// [`Event::ReadLater`](crate::Event) follows.
    Later,
    /// The topic's end is reached. [`Event::Changed`](crate::Event) follows when that is no longer
    /// so, or its start has moved, or it is deleted.
    Watched,
}

/// An entry for a reader.
#[derive(Clone, Debug)]
pub enum Piece {
    Memory(Parcel),
    /// Its body has not been checked against `checksum`.
    File {
        span: Span,
        checksum: u32,
        body: FileRange,
    },
}

impl Piece {
    pub fn span(&self) -> Span {
        match self {
            Self::Memory(parcel) => parcel.span(),
            Self::File { span, .. } => *span,
        }
    }

    pub fn body_bytes(&self) -> usize {
        match self {
            Self::Memory(parcel) => parcel.entry.body.len(),
            Self::File { body, .. } => (body.bytes.end - body.bytes.start) as usize,
        }
    }
}

pub type Answer<T = ()> = Result<T, Refusal>;
