//! What a bundle reports of its topics and their clients.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Offset, SubscriptionName, SubscriptionType, TopicName, UnixMillis};

/// What a producer or a consumer says of itself.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct About {
    pub address: Arc<str>,
    pub version: Arc<str>,
    pub since: UnixMillis,
    pub metadata: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
    pub messages_per_second: f64,
    pub bytes_per_second: f64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.bytes += other.bytes;
        self.messages_per_second += other.messages_per_second;
        self.bytes_per_second += other.bytes_per_second;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TopicStats {
    pub inflow: Traffic,
    pub outflow: Traffic,
    pub stored_bytes: u64,
    pub archived_bytes: u64,
    pub producers: Vec<ClientStats>,
    pub subscriptions: Vec<SubscriptionStats>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubscriptionStats {
    pub name: SubscriptionName,
    pub is_durable: bool,
    /// Known while it has consumers.
    pub kind: Option<SubscriptionType>,
    pub backlog: u64,
    /// Those of them that are not yet due.
    pub delayed: u64,
    /// The consumer that receives, for the types that have one.
    pub active: Option<Arc<str>>,
    /// Its oldest message that is not acknowledged, and the consumer that has been sent that.
    pub floor: Offset,
    pub floor_holder: Option<Arc<str>>,
    /// From its oldest message on.
    pub backlog_bytes: u64,
    /// When that was published, and when it arrived.
    pub oldest: Option<(UnixMillis, UnixMillis)>,
    pub outflow: Traffic,
    pub consumers: Vec<ClientStats>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientStats {
    pub name: Arc<str>,
    pub about: Arc<About>,
    pub traffic: Traffic,
    /// These two are a consumer's.
    pub permits: i64,
    pub unacknowledged: u64,
}

/// Of a topic, a bundle or a namespace.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub topics: u64,
    pub subscriptions: u64,
    pub producers: u64,
    pub consumers: u64,
    pub inflow: Traffic,
    pub outflow: Traffic,
    pub stored_bytes: u64,
    pub backlog: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.topics += other.topics;
        self.subscriptions += other.subscriptions;
        self.producers += other.producers;
        self.consumers += other.consumers;
        self.inflow += other.inflow;
        self.outflow += other.outflow;
        self.stored_bytes += other.stored_bytes;
        self.backlog += other.backlog;
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub totals: Totals,
    pub busiest: Vec<(TopicName, Totals)>,
}

impl Summary {
    /// Keeps the topics with the most backlog, and then traffic.
    pub fn keep_busiest(&mut self, count: usize) {
        let order = |totals: &Totals| {
            let rate = totals.inflow.bytes_per_second + totals.outflow.bytes_per_second;
            std::cmp::Reverse((totals.backlog, rate as u64, totals.stored_bytes))
        };
        if self.busiest.len() > count {
            self.busiest.select_nth_unstable_by_key(count, |(_, totals)| order(totals));
            self.busiest.truncate(count);
        }
    }
}
