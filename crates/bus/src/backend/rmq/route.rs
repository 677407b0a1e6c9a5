//! Which queues a topic has, where they are, and which of them a key or a member gets.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::frame::Malformed;

/// Each queue costs a consumer a pull in flight.
const QUEUES_MAX: usize = 1024;
/// Brokers that create topics on a send have this one, and copy it.
pub const TEMPLATE_TOPIC: &str = "TBW102";
/// What stock clients ask for when a send creates a topic.
pub const NEW_TOPIC_QUEUES: u32 = 4;

const PERMIT_WRITE: u32 = 2;
const PERMIT_READ: u32 = 4;
const MASTER: &str = "0";

/// Ordered as stock clients order them, which selection and allocation both rest on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Queue {
    #[serde(rename = "brokerName")]
    pub broker: String,
    #[serde(rename = "queueId")]
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The address of each broker's master, if it has one.
    pub masters: BTreeMap<String, String>,
    pub writable: Vec<Queue>,
    pub readable: Vec<Queue>,
    /// The topic does not exist yet.
    pub is_inherited: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RouteData {
    broker_datas: Vec<BrokerData>,
    queue_datas: Vec<QueueData>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BrokerData {
    broker_name: String,
    broker_addrs: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueueData {
    broker_name: String,
    perm: u32,
    read_queue_nums: u32,
    write_queue_nums: u32,
}

impl Route {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let data: RouteData = serde_json::from_slice(&quote_numeric_keys(body))
            .map_err(|_| Malformed("a route that is not valid"))?;
        let mut route = Self::default();
        for mut broker in data.broker_datas {
            route
                .masters
                .extend(broker.broker_addrs.remove(MASTER).map(|a| (broker.broker_name, a)));
        }
        for queues in data.queue_datas {
            if queues.broker_name.len() > 255 {
                return Err(Malformed("a broker's name of more than 255 bytes"));
            }
            let queue = |index| Queue { broker: queues.broker_name.clone(), index };
            if queues.perm & PERMIT_WRITE != 0 && route.masters.contains_key(&queues.broker_name) {
                route.writable.extend((0..queues.write_queue_nums).take(QUEUES_MAX + 1).map(queue));
            }
            if queues.perm & PERMIT_READ != 0 {
                route.readable.extend((0..queues.read_queue_nums).take(QUEUES_MAX + 1).map(queue));
            }
            if route.writable.len().max(route.readable.len()).max(route.masters.len()) > QUEUES_MAX
            {
                return Err(Malformed("a route of more than 1,024 queues"));
            }
        }
        route.writable.sort();
        route.readable.sort();
        Ok(route)
    }

    /// The route that a topic will have once each broker has made it from this template.
    pub fn inherited(mut self) -> Self {
        self.writable.retain(|queue| queue.index < NEW_TOPIC_QUEUES);
        self.readable.clear();
        Self { is_inherited: true, ..self }
    }
}

/// Name servers before 4.9.4 write `{0:"host:port"}`.
fn quote_numeric_keys(json: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for &byte in json {
        if escaped {
            escaped = false;
        } else if byte == b'"' {
            in_string = !in_string;
        } else if in_string {
            escaped = byte == b'\\';
        } else if byte == b':' {
            let digits = out.iter().rev().take_while(|byte: &&u8| byte.is_ascii_digit()).count();
            if digits > 0 {
                out.insert(out.len() - digits, b'"');
                out.push(b'"');
            }
        }
        out.push(byte);
    }
    out
}

/// FNV-1a, as in the Go client's hash selector.
pub fn hash(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The averaged allocation: runs of equal length, and one more for each of the first members.
///
/// A member is listed twice until the broker drops its old connection, and then takes both runs.
pub fn share(queues: usize, members: &[String], me: &str) -> Range<usize> {
    let listings = members.iter().filter(|member| *member == me).count();
    if listings == 0 {
        return 0..0;
    }
    let rank = members.iter().filter(|member| member.as_str() < me).count();
    let start = |rank: usize| rank * (queues / members.len()) + rank.min(queues % members.len());
    start(rank)..start(rank + listings)
}
