//! What a door asks of a bundle.

use std::sync::Arc;

use crate::{
    ConsumerId, Entry, Offset, ProducerId, Refusal, RequestId, SubscriptionName, TopicId,
    TopicName, UnixMillis,
};

#[derive(Debug)]
pub enum Command {
    OpenProducer(Box<OpenProducer>),
    Publish {
        ticket: Ticket,
        entry: Entry,
    },
    /// A publish that the door refused. The answer waits its turn behind earlier receipts.
    Reject {
        ticket: Ticket,
        refusal: Refusal,
    },
    CloseProducer {
        request: RequestId,
        producer: ProducerId,
    },
    Subscribe(Box<Subscribe>),
    Flow {
        consumer: ConsumerId,
        permits: u32,
    },
    /// Answered once durable, if there is a `request`.
    Ack {
        request: Option<RequestId>,
        consumer: ConsumerId,
        scope: AckScope,
        acks: Vec<Ack>,
    },
    /// No `ids` means everything that the consumer holds.
    Redeliver {
        consumer: ConsumerId,
        ids: Vec<MessageId>,
        epoch: Option<u64>,
    },
    Seek {
        request: RequestId,
        consumer: ConsumerId,
        to: Start,
    },
    GetProgress {
        request: RequestId,
        consumer: ConsumerId,
    },
    Unsubscribe {
        request: RequestId,
        consumer: ConsumerId,
        force: bool,
    },
    CloseConsumer {
        request: RequestId,
        consumer: ConsumerId,
    },
    FindTopic {
        request: RequestId,
        topic: TopicName,
    },
    /// The session has written deliveries of this [weight](Entry::weight) to its socket.
    Drained {
        weight: usize,
    },
    Disconnect,
}

impl Command {
    /// The memory that this command holds until it is carried out, for budgets.
    pub fn weight(&self) -> usize {
        match self {
            Self::Publish { entry, .. } => entry.weight() + 128,
            Self::Ack { acks, .. } => {
                128 + acks.iter().map(|ack| 64 + ack.pending.len() * 8).sum::<usize>()
            }
            Self::Redeliver { ids, .. } => 128 + ids.len() * 32,
            _ => 1024,
        }
    }
}

#[derive(Debug)]
pub struct OpenProducer {
    pub request: RequestId,
    pub producer: ProducerId,
    pub topic: TopicName,
    pub create_topic: bool,
    pub name: Arc<str>,
    /// A durable subscription to create first, so that it misses nothing.
    pub initial_subscription: Option<SubscriptionName>,
}

/// Identifies a publish to its producer. The bundle only hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub producer: ProducerId,
    pub sequence: u64,
    pub highest_sequence: u64,
}

#[derive(Debug)]
pub struct Subscribe {
    pub request: RequestId,
    pub consumer: ConsumerId,
    pub topic: TopicName,
    pub create_topic: bool,
    pub subscription: SubscriptionName,
    pub kind: SubscriptionType,
    /// A subscription that is not durable lasts as long as it has consumers.
    pub durable: bool,
    /// Used only if the subscription is new.
    pub start: Start,
    pub consumer_name: Arc<str>,
    /// Stamped on deliveries, so that the client can drop those from before a rewind.
    pub epoch: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubscriptionType {
    Exclusive,
    Failover,
    Shared,
    KeyShared,
}

/// Names a parcel by its first offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId {
    pub topic: TopicId,
    pub offset: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// Message `index` of the entry at `id`. An id that starts no entry means the next entry.
    At {
        id: MessageId,
        index: u32,
    },
    /// The first entry published at or after this time.
    Time(UnixMillis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckScope {
    Individual,
    /// Covers everything before the named parcel too.
    Cumulative,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ack {
    pub id: MessageId,
    /// A set bit leaves that message of the parcel unacknowledged; lowest bit first.
    pub pending: Vec<u64>,
}
