//! A producer. It splits each batch by queue, and has one request in flight for each queue,
//! because a broker may store the requests of one connection in any order.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::Rmq;
use super::frame::{Command, request, response};
use super::link::{Answer, Brokers};
use super::message::{self, FLAG_COMPRESSED};
use super::route::{self, NEW_TOPIC_QUEUES, Queue, Route, TEMPLATE_TOPIC};
use crate::Error;
use crate::batch::Batch;
use crate::outbox::{Outbox, Terms};

const PRODUCER_GROUP: &str = "swarmlog-bus";
/// The default of a broker's `maxMessageSize`.
const MESSAGE_BYTES_MAX: usize = 4 << 20;
/// Brokers of the 4.x line hold a batch to that limit as it is stored, with up to 250 bytes more
/// for each message.
const PARCEL_BYTES_MAX: usize = 2 << 20;
const PARCEL_MESSAGES_MAX: usize = 4096;
/// A broker hangs up after 120 s of silence.
const REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// After a broker has stored a message and not synced or replicated it. Each try leaves a copy.
const PAUSE_AFTER_COPY: Duration = Duration::from_secs(60);

pub async fn produce(rmq: &Rmq, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
    let (mut name_servers, mut brokers) = (rmq.name_servers(), Brokers::new(rmq.login.clone()));
    let mut route = name_servers.route(topic).await?;
    let heartbeat = json!({
        "clientID": format!("swarmlog@{:016x}", fastrand::u64(..)),
        "producerDataSet": [{ "groupName": PRODUCER_GROUP }],
        "consumerDataSet": [],
    });
    let heartbeat = Command::new(request::HEARTBEAT).with_body(heartbeat.to_string());
    let mut turn = fastrand::usize(..);
    loop {
        if route.writable.is_empty() {
            return Err(Error::unavailable(format!("no broker takes writes to the topic {topic}")));
        }
        brokers.follow(&route).await?;
        // It also shows a wrong login before anything is sent.
        brokers.tell_all(heartbeat.clone(), "a heartbeat").await?;
        outbox.begin(Terms {
            window: 1,
            bytes_max: MESSAGE_BYTES_MAX,
            takes_empty_payloads: false,
            watches_itself: true,
        });
        let refresh_at = Instant::now() + REFRESH_INTERVAL;
        loop {
            let batch = tokio::select! {
                biased;
                () = sleep_until(refresh_at) => break,
                batch = outbox.next() => batch?,
            };
            turn = turn.wrapping_add(1);
            let parcels = pack(batch, &route.writable, turn, rmq.compresses)?;
            send(&brokers, topic, parcels, outbox).await?;
            outbox.confirm()?;
        }
        // Brokers go on working while the name servers are away.
        if let Ok(latest) = name_servers.route(topic).await
            && !is_still_being_created(&route, &latest)
        {
            route = latest;
        }
    }
}

/// A new topic is only on the brokers that were sent to so far. To follow that would move keys.
fn is_still_being_created(used: &Route, latest: &Route) -> bool {
    used.is_inherited
        && latest.writable.len() < used.writable.len()
        && latest.writable.iter().all(|queue| used.writable.contains(queue))
}

/// One request's messages.
#[derive(Debug, PartialEq, Eq)]
pub enum Parcel {
    Single { body: Vec<u8>, properties: String, flags: u32 },
    Batch { body: Vec<u8>, count: usize },
}

pub type Parcels<'a> = BTreeMap<&'a Queue, VecDeque<Parcel>>;

/// Messages without a key go to the queue whose turn it is.
pub fn pack<'a>(
    batch: &Batch,
    queues: &'a [Queue],
    turn: usize,
    compresses: bool,
) -> Result<Parcels<'a>, Error> {
    let mut parcels = Parcels::new();
    for (key, payload) in batch.messages() {
        let queue = &queues[key.map_or(turn, |key| route::hash(key) as usize) % queues.len()];
        let (parcels, properties) = (parcels.entry(queue).or_default(), message::properties(key)?);
        let size = payload.len() + properties.len();
        // Stock clients compress no batch, so such a message goes alone.
        if compresses && let Some(body) = message::compress(payload) {
            parcels.push_back(Parcel::Single { body, properties, flags: FLAG_COMPRESSED });
        } else if batch.count() == 1 || size > PARCEL_BYTES_MAX {
            parcels.push_back(Parcel::Single { body: payload.into(), properties, flags: 0 });
        } else if let Some(Parcel::Batch { body, count }) = parcels.back_mut()
            && *count < PARCEL_MESSAGES_MAX
            && body.len() + size <= PARCEL_BYTES_MAX
        {
            message::append_to_batch(body, payload, &properties);
            *count += 1;
        } else {
            let mut body = Vec::new();
            message::append_to_batch(&mut body, payload, &properties);
            parcels.push_back(Parcel::Batch { body, count: 1 });
        }
    }
    Ok(parcels)
}

async fn send(
    brokers: &Brokers,
    topic: &str,
    mut parcels: Parcels<'_>,
    outbox: &mut Outbox,
) -> Result<(), Error> {
    loop {
        let mut answers = Vec::new();
        for (queue, parcels) in &mut parcels {
            if let Some(parcel) = parcels.pop_front() {
                answers.push(brokers.link(&queue.broker)?.ask(request_for(parcel, topic, queue)));
            }
        }
        if answers.is_empty() {
            return Ok(());
        }
        // All are awaited, so that none is stored after what the next connection sends.
        let (mut outcome, mut has_left_a_copy) = (Ok(()), false);
        for answer in answers {
            let answer = answer.await.inspect(|it| has_left_a_copy |= is_stored_unsafely(it));
            outcome = outcome.and(answer.and_then(check));
        }
        if has_left_a_copy && let Err(error) = &outcome {
            outbox.note(error.clone());
            sleep(PAUSE_AFTER_COPY).await;
        }
        outcome?;
    }
}

/// The second version of this header has letters for names.
fn request_for(parcel: Parcel, topic: &str, queue: &Queue) -> Command {
    let (code, body, properties, flags) = match parcel {
        Parcel::Single { body, properties, flags } => (request::SEND, body, properties, flags),
        Parcel::Batch { body, .. } => (request::SEND_BATCH, body, String::new(), 0),
    };
    Command::new(code)
        .with("a", PRODUCER_GROUP)
        .with("b", topic)
        .with("c", TEMPLATE_TOPIC)
        .with("d", NEW_TOPIC_QUEUES)
        .with("e", queue.index)
        .with("f", flags)
        .with("g", UNIX_EPOCH.elapsed().unwrap_or_default().as_millis())
        .with("h", 0)
        // A broker that syncs or replicates is to do so before it answers.
        .with("i", properties + "WAIT\x01true\x02")
        .with("j", 0)
        .with("m", code == request::SEND_BATCH)
        .with("n", &queue.broker)
        .with_body(body)
}

fn is_stored_unsafely(answer: &Answer) -> bool {
    use response::{FLUSH_DISK_TIMEOUT, FLUSH_SLAVE_TIMEOUT, SLAVE_NOT_AVAILABLE};
    matches!(answer.command.code, FLUSH_DISK_TIMEOUT | SLAVE_NOT_AVAILABLE | FLUSH_SLAVE_TIMEOUT)
}

fn check(answer: Answer) -> Result<(), Error> {
    let Command { code, remark, .. } = &answer.command;
    // A batch that is too large is an exception in the broker, and has no code of its own.
    let is_too_large = *code == response::SYSTEM_ERROR && remark.contains("size exceeded");
    if *code == response::MESSAGE_ILLEGAL || is_too_large {
        return Err(Error::rejected(answer.refusal("a message")));
    }
    answer.success("a message").map(drop)
}
