//! A small client for any Pulsar broker, made for the command line, the load generator and the bus.
//!
//! It has no tasks and no threads. Sending only queues a frame, and [`Client::next`] does all the
//! reading and writing. It does not reconnect: a lost connection is an error.

mod chunks;
mod error;
mod link;
mod positions;
mod requests;
mod socket;
mod turn;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use swarmlog_model::UnixMillis;
use tokio::time::{Instant, sleep_until, timeout};
pub use tokio_rustls::rustls::ClientConfig;

pub use self::chunks::Joiner;
pub use self::error::ClientError;
use self::link::{Link, Target};
pub use self::positions::{Position, Progress};
pub use self::requests::Subscription;
pub use self::socket::{Socket, check_url, is_tls};
use self::turn::Turn;
use crate::message::Packed;
use crate::proto::{self, AckType, Body, MessageIdData, MessageMetadata};
use crate::wire::{Fault, Frame, verified_body};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_PONG_INTERVAL: Duration = Duration::from_secs(1);
const REQUESTS_IN_FLIGHT_MAX: usize = 500;

/// A producer or a consumer. Handles are numbered from 0 in the order in which they were opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub usize);

#[derive(Default)]
struct HandleState {
    link: usize,
    producer_name: Bytes,
    /// Of a Failover consumer.
    turn: Option<Turn>,
}

pub enum Notice {
    /// The producer's oldest entry in flight is stored.
    Receipt {
        producer: Handle,
    },
    Entry(Box<Received>),
    /// Only after [`Client::join`]. What this consumer has not acknowledged is sent anew, to
    /// whichever is active now.
    TurnEnded {
        consumer: Handle,
    },
}

pub struct Received {
    pub consumer: Handle,
    pub id: MessageIdData,
    /// As in an acknowledgement: if not empty, only messages with a set bit are still due.
    pub pending: Vec<i64>,
    pub entry: Packed,
}

impl Received {
    pub fn is_due(&self, index: usize) -> bool {
        let is_set = |word: &i64| word & (1 << (index % 64)) != 0;
        self.pending.is_empty() || self.pending.get(index / 64).is_some_and(is_set)
    }

    /// What it has taken of its consumer's permits.
    fn permits(&self) -> u32 {
        match self.pending.is_empty() {
            true => self.entry.count(),
            false => self.pending.iter().map(|word| word.count_ones()).sum(),
        }
    }

    /// The id that acknowledges all of the entry but the messages at these indices.
    pub fn id_without(&self, left: impl IntoIterator<Item = usize>) -> MessageIdData {
        let mut ack_set = Vec::new();
        for index in left {
            ack_set.resize(ack_set.len().max(index / 64 + 1), 0);
            ack_set[index / 64] |= 1 << (index % 64);
        }
        let batch_size = self.entry.metadata.num_messages_in_batch;
        MessageIdData { ack_set, batch_size, ..self.id.clone() }
    }
}

pub struct Client {
    token: Option<String>,
    tls: Option<Arc<ClientConfig>>,
    /// The first leads to the address that the user gave.
    links: Vec<Link>,
    /// Whether the first link serves every topic, whatever a lookup says.
    has_one_link: bool,
    next_link: usize,
    handles: Vec<HandleState>,
    next_request: u64,
    /// What arrived while a request waited. Permits and the callers' windows bound it.
    put_aside: VecDeque<Frame>,
    /// Kept here so that many short calls of [`Self::idle`] count as one long one.
    next_idle_pong: Instant,
}

impl Client {
    pub async fn connect(url: &str, token: Option<&str>) -> Result<Self, ClientError> {
        Self::connect_with(url, token, None).await
    }

    /// A `pulsar+ssl://` address needs `tls`.
    pub async fn connect_with(
        url: &str,
        token: Option<&str>,
        tls: Option<Arc<ClientConfig>>,
    ) -> Result<Self, ClientError> {
        let mut client = Self::new(token, tls);
        client.link_to(Target { url: url.into(), behind: None }).await?;
        Ok(client)
    }

    /// For a broker in this process.
    pub async fn over(socket: impl Socket + 'static) -> Result<Self, ClientError> {
        let target = Target { url: String::new(), behind: None };
        let link = Link::greet(target, Box::new(socket), None).await?;
        Ok(Self { links: vec![link], has_one_link: true, ..Self::new(None, None) })
    }

    fn new(token: Option<&str>, tls: Option<Arc<ClientConfig>>) -> Self {
        Self {
            token: token.map(Into::into),
            tls,
            links: Vec::new(),
            has_one_link: false,
            next_link: 0,
            handles: Vec::new(),
            next_request: 0,
            put_aside: VecDeque::new(),
            next_idle_pong: Instant::now() + IDLE_PONG_INTERVAL,
        }
    }

    pub fn message_bytes_max(&self) -> usize {
        self.links[0].message_bytes_max
    }

    /// Queues an entry, stamped with the producer's name, `sequence_id` and the time.
    pub fn publish(&mut self, producer: Handle, sequence_id: u64, entry: &Packed) {
        let state = &self.handles[producer.0];
        let highest_sequence_id = sequence_id + u64::from(entry.count()) - 1;
        let highest_sequence_id = (entry.count() > 1).then_some(highest_sequence_id);
        let metadata = MessageMetadata {
            producer_name: state.producer_name.clone(),
            sequence_id,
            highest_sequence_id,
            publish_time: UnixMillis::from(SystemTime::now()).0,
            ..entry.metadata.clone()
        };
        let head = Bytes::from(Packed::head(&metadata, 0));
        let checksum = crc32c::crc32c_append(crc32c::crc32c(&head), &entry.payload);
        let command = Body::Send(proto::Send {
            producer_id: producer.0 as u64,
            sequence_id,
            num_messages: metadata.num_messages_in_batch,
            highest_sequence_id,
        });
        self.links[state.link].outbox.push_entry(command, checksum, &[&head, &entry.payload]);
    }

    pub fn flow(&mut self, consumer: Handle, permits: u32) {
        let (consumer_id, turn) = (consumer.0 as u64, self.handles[consumer.0].turn.as_mut());
        let message_permits = turn.map_or(permits, |turn| turn.grant(permits));
        if message_permits > 0 {
            self.push(consumer, Body::Flow(proto::Flow { consumer_id, message_permits }));
        }
    }

    fn change_turn(&mut self, consumer: Handle, is_active: bool) {
        let turn = self.handles[consumer.0].turn.as_mut();
        if let consumer_epoch @ Some(_) = turn.and_then(|turn| turn.change(is_active)) {
            let (consumer_id, message_ids) = (consumer.0 as u64, Vec::new());
            let rewind = proto::Redeliver { consumer_id, message_ids, consumer_epoch };
            self.push(consumer, Body::Redeliver(rewind));
            self.flow(consumer, 0);
        }
    }

    pub fn acknowledge(&mut self, consumer: Handle, message_id: Vec<MessageIdData>) {
        self.push_ack(consumer, AckType::Individual, message_id);
    }

    /// Acknowledges an entry and all before it.
    pub fn acknowledge_through(&mut self, consumer: Handle, id: MessageIdData) {
        self.push_ack(consumer, AckType::Cumulative, vec![id]);
    }

    /// Closes a consumer without waiting for the answer. Entries on their way still arrive.
    pub fn abandon(&mut self, consumer: Handle) {
        let close =
            proto::HandleRequest { handle: consumer.0 as u64, request_id: self.next_request };
        self.next_request += 1;
        self.push(consumer, Body::CloseConsumer(close));
    }

    fn push_ack(&mut self, consumer: Handle, kind: AckType, message_id: Vec<MessageIdData>) {
        let (consumer_id, ack_type) = (consumer.0 as u64, kind as i32);
        let ack = proto::Ack { consumer_id, ack_type, message_id, ..Default::default() };
        self.push(consumer, Body::Ack(ack));
    }

    fn push(&mut self, handle: Handle, command: Body) {
        self.links[self.handles[handle.0].link].outbox.push(command);
    }

    /// Writes what is queued, and waits for a receipt or an entry. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Notice, ClientError> {
        loop {
            if let Some(notice) = self.next_put_aside()? {
                return Ok(notice);
            }
            let frame = self.next_frame().await?;
            self.put_aside.push_back(frame);
        }
    }

    /// Like [`Self::next`], but only for what arrived ahead of the answer to a request.
    pub fn next_put_aside(&mut self) -> Result<Option<Notice>, ClientError> {
        while let Some(frame) = self.put_aside.pop_front() {
            return Ok(Some(match frame.command {
                Some(Body::SendReceipt(receipt)) => {
                    Notice::Receipt { producer: self.known_handle(receipt.producer_id)? }
                }
                Some(Body::Message(message)) => {
                    let received = Received {
                        consumer: self.known_handle(message.consumer_id)?,
                        id: message.message_id,
                        pending: message.ack_set,
                        entry: Packed::from_body(verified_body(frame.rest)?.0)?,
                    };
                    let turn = self.handles[received.consumer.0].turn.as_ref();
                    if turn.is_some_and(|turn| !turn.admits(message.consumer_epoch)) {
                        self.flow(received.consumer, received.permits());
                        continue;
                    }
                    Notice::Entry(Box::new(received))
                }
                Some(Body::ActiveConsumerChange(change)) => {
                    let consumer = self.known_handle(change.consumer_id)?;
                    let had_turn =
                        self.handles[consumer.0].turn.as_ref().is_some_and(Turn::is_active);
                    self.change_turn(consumer, change.is_active());
                    if !had_turn {
                        continue;
                    }
                    Notice::TurnEnded { consumer }
                }
                None | Some(Body::Pong(_) | Body::Success(_)) => continue,
                other => return Err(ClientError::unexpected(other)),
            }));
        }
        Ok(None)
    }

    /// Writes what is queued and shows the brokers that we are alive, without taking anything in.
    pub async fn idle(&mut self) -> Result<Infallible, ClientError> {
        loop {
            for link in &mut self.links {
                link.flush().await?;
            }
            sleep_until(self.next_idle_pong).await;
            self.next_idle_pong = Instant::now() + IDLE_PONG_INTERVAL;
            self.links.iter_mut().for_each(|link| link.outbox.push(Body::Pong(proto::Empty {})));
        }
    }

    fn known_handle(&self, id: u64) -> Result<Handle, Fault> {
        let handle = usize::try_from(id).ok().filter(|id| *id < self.handles.len()).map(Handle);
        handle.ok_or_else(|| Fault::Unexpected(format!("the broker named an unknown id {id}")))
    }

    async fn next_frame(&mut self) -> Result<Frame, ClientError> {
        std::future::poll_fn(|context| {
            for _ in 0..self.links.len() {
                self.next_link = (self.next_link + 1) % self.links.len();
                if let Poll::Ready(frame) = self.links[self.next_link].poll_frame(context) {
                    return Poll::Ready(frame);
                }
            }
            Poll::Pending
        })
        .await
    }

    async fn link_to(&mut self, target: Target) -> Result<usize, ClientError> {
        let is_it = |link: &Link| self.has_one_link || link.target == target;
        if let Some(index) = self.links.iter().position(is_it) {
            return Ok(index);
        }
        let link = Link::open(target, self.token.as_deref(), self.tls.clone());
        let link = timeout(CONNECT_TIMEOUT, link).await;
        self.links.push(link.map_err(|_| ClientError::TimedOut)??);
        Ok(self.links.len() - 1)
    }

    /// Sends `count` requests and returns their responses in order. `request` gets the index and
    /// the request id, and returns the link and the command.
    async fn ask(
        &mut self,
        count: usize,
        request: impl Fn(usize, u64) -> (usize, Body),
    ) -> Result<Vec<Body>, ClientError> {
        let first_id = self.next_request;
        self.next_request += count as u64;
        let mut responses = vec![None; count];
        let (mut sent, mut answered) = (0, 0);
        while answered < count {
            while sent < count.min(answered + REQUESTS_IN_FLIGHT_MAX) {
                let (link, command) = request(sent, first_id + sent as u64);
                self.links[link].outbox.push(command);
                sent += 1;
            }
            let frame = timeout(REQUEST_TIMEOUT, self.next_frame()).await;
            let frame = frame.map_err(|_| ClientError::TimedOut)??;
            let id = match &frame.command {
                Some(Body::Error(_)) => return Err(ClientError::unexpected(frame.command)),
                Some(Body::Success(response)) => response.request_id,
                Some(Body::ProducerSuccess(response)) => response.request_id,
                Some(Body::LookupResponse(response)) => response.request_id,
                Some(Body::LastMessageIdResponse(response)) => response.request_id,
                Some(Body::PartitionedMetadataResponse(response)) => response.request_id,
                _ => {
                    self.put_aside.push_back(frame);
                    continue;
                }
            };
            if let Some(slot @ None) = responses.get_mut(id.wrapping_sub(first_id) as usize) {
                *slot = frame.command;
                answered += 1;
            }
        }
        Ok(responses.into_iter().flatten().collect())
    }
}
