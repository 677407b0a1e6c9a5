//! What a bundle tells a session. Events of one bundle arrive in order.

use crate::{
    ConsumerId, MessageId, Offset, Parcel, ProducerId, Refusal, RequestId, Span, Ticket, TopicId,
};

type Answer<T = ()> = Result<T, Refusal>;

#[derive(Debug)]
pub enum Event {
    ProducerOpened {
        request: RequestId,
        producer: ProducerId,
        answer: Answer,
    },
    /// With an id, the entry is durable.
    Published {
        ticket: Ticket,
        answer: Answer<MessageId>,
    },
    /// The broker has closed the producer, and stores nothing more from it.
    ProducerClosed {
        producer: ProducerId,
    },
    Subscribed {
        request: RequestId,
        consumer: ConsumerId,
        answer: Answer,
    },
    Delivery(Delivery),
    Acked {
        request: RequestId,
        consumer: ConsumerId,
        answer: Answer,
    },
    /// A Failover consumer became, or ceased to be, the one that receives.
    ActiveChanged {
        consumer: ConsumerId,
        active: bool,
    },
    /// The broker has closed the consumer, which may subscribe again.
    ConsumerClosed {
        consumer: ConsumerId,
    },
    Unsubscribed {
        request: RequestId,
        consumer: ConsumerId,
        answer: Answer,
    },
    Progress {
        request: RequestId,
        consumer: ConsumerId,
        answer: Answer<Progress>,
    },
    TopicFound {
        request: RequestId,
        answer: Answer<bool>,
    },
    /// From the catalog, not a bundle. 0 means that the topic is not partitioned.
    PartitionsCounted {
        request: RequestId,
        answer: Answer<u32>,
    },
    /// Answers a seek or a close.
    Done {
        request: RequestId,
        answer: Answer,
    },
}

#[derive(Debug)]
pub struct Delivery {
    pub consumer: ConsumerId,
    pub topic: TopicId,
    pub parcel: Parcel,
    /// Empty unless the parcel is partly acknowledged; then as in [`Ack`](crate::Ack).
    pub pending: Vec<u64>,
    pub redeliveries: u32,
    pub epoch: Option<u64>,
}

/// Where a topic ends, and how far a subscription has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub topic: TopicId,
    pub last: Option<LastEntry>,
    /// Everything below is acknowledged.
    pub floor: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastEntry {
    pub span: Span,
    pub is_batch: bool,
}
