//! The broker's side of one connection: frames become commands, and events become frames.

mod consumers;
mod header;
mod ids;
pub(crate) mod inspection;
mod login;
mod patterns;
mod producers;
mod replies;
mod rights;
mod schemas;

use std::sync::Arc;

use swarmlog_model::limits::{NAME_BYTES_MAX, SESSION_HANDLES_MAX};
use swarmlog_model::stats::About;
use swarmlog_model::{
    Answer, BundleId, Command, Entry, Event, NamespaceName, Proof, RefusalKind, RequestId, Right,
    SchemaQuestion, SchemaReply, SchemaVersion, Ticket, TopicName, UnixMillis,
};

use self::consumers::Consumers;
use self::login::Login;
pub use self::patterns::TopicFilter;
use self::producers::Producers;
pub use self::rights::COMMANDS;
use self::schemas::{Asker, Askers};
use crate::proto::{self, Body, PROTOCOL_VERSION};
use crate::wire::{FRAME_PADDING_BYTES, Fault, Frame, Inbox, Outbox};

/// Before it has connected, a client can claim only this much memory.
const CONNECT_BYTES_MAX: usize = 64 << 10;
const PROPERTIES_BYTES_MAX: usize = 4 << 10;
/// What a client with transactions asks about first.
const TRANSACTIONS_TOPIC: &str = "persistent://pulsar/system/transaction_coordinator_assign";
const PING: i32 = 18;
const PONG: i32 = 19;

/// What a session needs of the broker around it. Whatever takes a right checks it first.
pub trait Hub {
    /// Returns when the login expires. A second one must be for the same role.
    fn log_in(&mut self, proof: Option<Proof>) -> Answer<Option<UnixMillis>>;

    fn check(&self, topic: &TopicName, right: Right) -> Answer;

    /// Answered by [`Event::LookedUp`].
    fn look_up(&mut self, request: RequestId, topic: &TopicName, right: Right);

    /// Answered by [`Event::PartitionsCounted`].
    fn count_partitions(
        &mut self,
        request: RequestId,
        topic: TopicName,
        right: Right,
        may_create: bool,
    );

    /// Answered by [`Event::TopicsListed`], with each partition in place of its topic.
    fn list_topics(
        &mut self,
        request: RequestId,
        namespace: NamespaceName,
        right: Right,
        filter: TopicFilter,
    );

    /// Whether a client that brings no schema may open without asking the registry, which also waits
    /// for a topic that is being deleted or reshaped.
    fn opens_at_once(&self, topic: &TopicName, right: Right) -> bool;

    /// Answered by [`Event::SchemaAnswered`]. Until then, memory of this weight is held for it.
    fn ask_registry(
        &mut self,
        request: RequestId,
        topic: TopicName,
        right: Right,
        question_and_weight: (SchemaQuestion, usize),
    );

    /// Sends the command that opens a producer or consumer to the topic's bundle. `command` is
    /// told whether the broker lets clients create the topic.
    fn open(
        &mut self,
        topic: &TopicName,
        right: Right,
        command: impl FnOnce(bool) -> Command,
    ) -> Answer<BundleId>;

    fn publish(&mut self, bundle: BundleId, topic: &TopicName, ticket: Ticket, entry: Entry);

    fn send(&mut self, bundle: BundleId, command: Command);
}

/// What opening a producer or a consumer needs besides its command.
struct Opening<'a> {
    now: UnixMillis,
    right: Right,
    schema_version: Option<SchemaVersion>,
    peer: &'a Arc<str>,
    version: &'a Arc<str>,
}

impl Opening<'_> {
    fn about(&self, metadata: &[proto::KeyValue]) -> Answer<Arc<About>> {
        if metadata.iter().map(|pair| 64 + pair.key.len() + pair.value.len()).sum::<usize>()
            > PROPERTIES_BYTES_MAX
        {
            return Err(RefusalKind::NotAllowed
                .because(format!("the properties are over {PROPERTIES_BYTES_MAX} bytes")));
        }
        let metadata = metadata.iter().map(|pair| (pair.key.clone(), pair.value.clone())).collect();
        Ok(Arc::new(About {
            address: self.peer.clone(),
            version: self.version.clone(),
            since: self.now,
            metadata,
        }))
    }
}

pub struct SessionOptions {
    pub message_bytes_max: usize,
    /// What lookups answer for this broker, without and with TLS.
    pub broker_urls: [Option<String>; 2],
    /// Tells clients to go on dialling the address that they were given, which works behind any
    /// port mapping.
    pub keeps_service_url: bool,
    /// Starts the names of producers that bring none. Unique across sessions and restarts.
    pub name_prefix: String,
    /// Who is at the other end, for the log.
    pub peer: Arc<str>,
}

pub struct Session {
    pub inbox: Inbox,
    pub outbox: Outbox,
    options: SessionOptions,
    is_connected: bool,
    login: Login,
    version: Arc<str>,
    producers: Producers,
    consumers: Consumers,
    askers: Askers,
}

impl Session {
    pub fn new(options: SessionOptions, now: UnixMillis) -> Self {
        Self {
            inbox: Inbox::new(CONNECT_BYTES_MAX),
            outbox: Outbox::default(),
            producers: Producers::new(&options),
            consumers: Consumers::default(),
            askers: Askers::default(),
            options,
            is_connected: false,
            login: Login::new(now),
            version: Arc::default(),
        }
    }

    pub fn handle_frame(
        &mut self,
        now: UnixMillis,
        frame: Frame,
        hub: &mut impl Hub,
    ) -> Result<(), Fault> {
        let unexpected = |what| Err(Fault::Unexpected(format!("command {} {what}", frame.kind)));
        let Some(right) = rights::right_for(frame.kind) else {
            return unexpected("is not supported");
        };
        let command = match frame.command {
            Some(Body::Connect(connect)) if !self.is_connected => {
                self.login.connect(&connect, hub)?;
                self.connect(&connect);
                return Ok(());
            }
            _ if !self.is_connected => return unexpected("came before CONNECT"),
            Some(command) => command,
            // These two need no body.
            None if frame.kind == PING => Body::Ping(proto::Empty {}),
            None if frame.kind == PONG => return Ok(()),
            None => return unexpected("is not supported"),
        };
        if matches!(command, Body::CloseProducer(_) | Body::CloseConsumer(_)) {
            self.askers.cancel(&command).for_each(|refusal| self.outbox.push(refusal));
        }
        let reply = match command {
            Body::Send(send) => return self.producers.publish(&send, frame.rest, hub),
            Body::Flow(flow) => {
                self.consumers.flow(&flow, hub);
                None
            }
            Body::Ack(ack) => self.consumers.acknowledge(ack, hub)?,
            Body::Redeliver(redeliver) => self.consumers.redeliver(&redeliver, hub)?,
            Body::Ping(_) => Some(Body::Pong(proto::Empty {})),
            Body::Pong(_) => None,
            Body::AuthResponse(answer) => return self.login.renew(&answer, hub),
            Body::Lookup(lookup) => {
                let request = RequestId(lookup.request_id);
                let asked = TopicName::parse(&lookup.topic)
                    .map(|topic| hub.look_up(request, &topic, right));
                asked.err().map(|refusal| self.looked_up(request, Err(refusal)))
            }
            Body::PartitionedMetadata(ask) => count_partitions(&ask, right, hub),
            Body::GetTopicsOfNamespace(ask) => list_topics(&ask, right, hub),
            Body::Producer(open) => self.open(now, Asker::Producer(open), right, hub),
            Body::Subscribe(open) => self.open(now, Asker::Consumer(open), right, hub),
            Body::GetSchema(ask) => self.askers.add(Asker::Get(ask), right, hub),
            Body::GetOrCreateSchema(ask) => self.askers.add(Asker::GetOrCreate(ask), right, hub),
            Body::CloseProducer(close) => self.producers.close(&close, hub),
            Body::CloseConsumer(close) => self.consumers.close(&close, hub),
            Body::Unsubscribe(unsubscribe) => self.consumers.unsubscribe(&unsubscribe, hub),
            Body::Seek(seek) => self.consumers.seek(&seek, hub),
            Body::GetLastMessageId(ask) => self.consumers.get_last_message_id(&ask, hub),
            other => match replies::unsupported(&other) {
                None => return unexpected("is not one that a client may send now"),
                reply => reply,
            },
        };
        reply.into_iter().for_each(|reply| self.outbox.push(reply));
        Ok(())
    }

    fn open(
        &mut self,
        now: UnixMillis,
        asker: Asker,
        right: Right,
        hub: &mut impl Hub,
    ) -> Option<Body> {
        match asker.topic_without_schema().is_some_and(|topic| hub.opens_at_once(&topic, right)) {
            true => self.go_on(now, (asker, right), Ok(SchemaReply::default()), hub),
            false => self.askers.add(asker, right, hub),
        }
    }

    fn go_on(
        &mut self,
        now: UnixMillis,
        (asker, right): (Asker, Right),
        answer: Answer<SchemaReply>,
        hub: &mut impl Hub,
    ) -> Option<Body> {
        let Ok(SchemaReply { version: schema_version, .. }) = answer else {
            return Some(asker.reply(answer));
        };
        let opening = Opening {
            now,
            right,
            schema_version,
            peer: &self.options.peer,
            version: &self.version,
        };
        let has_room = self.producers.len() + self.consumers.len() < SESSION_HANDLES_MAX;
        match asker {
            Asker::Producer(open) if has_room => self.producers.open(&opening, &open, hub),
            Asker::Consumer(open) if has_room => self.consumers.open(&opening, &open, hub),
            Asker::Producer(_) | Asker::Consumer(_) => {
                let reason =
                    format!("a connection may have {SESSION_HANDLES_MAX} producers and consumers");
                Some(asker.reply(Err(RefusalKind::NotAllowed.because(reason))))
            }
            Asker::Get(_) | Asker::GetOrCreate(_) => Some(asker.reply(answer)),
        }
    }

    pub fn schema_answered(
        &mut self,
        now: UnixMillis,
        request: RequestId,
        answer: Answer<SchemaReply>,
        hub: &mut impl Hub,
    ) {
        let reply = self.askers.take(request).and_then(|asker| self.go_on(now, asker, answer, hub));
        reply.into_iter().for_each(|reply| self.outbox.push(reply));
    }

    pub fn handle_event(&mut self, event: Event) {
        let reply = match event {
            Event::Delivery(delivery) => return self.consumers.deliver(delivery, &mut self.outbox),
            Event::ProducerOpened { request, producer, answer } => {
                Some(self.producers.opened(request, producer, answer))
            }
            Event::LookedUp { request, answer } => Some(self.looked_up(request, answer)),
            Event::BundleGone { bundle } => {
                let replies =
                    self.producers.lose(bundle).into_iter().chain(self.consumers.lose(bundle));
                return replies.for_each(|reply| self.outbox.push(reply));
            }
            Event::ProducerQueued { request, producer } => self.producers.queued(request, producer),
            Event::TopicsListed { request, answer } => {
                Some(patterns::listed(request, answer, self.options.message_bytes_max))
            }
            Event::ProducerClosed { producer } => self.producers.closed(producer),
            Event::Subscribed { request, consumer, answer } => {
                Some(self.consumers.opened(request, consumer, answer))
            }
            Event::ConsumerClosed { consumer } => self.consumers.closed(consumer),
            Event::Unsubscribed { request, consumer, answer } => {
                Some(self.consumers.unsubscribed(request, consumer, answer))
            }
            Event::Progress { request, consumer, answer } => {
                Some(self.consumers.progress(request, consumer, answer))
            }
            stateless => replies::for_event(stateless),
        };
        reply.into_iter().for_each(|reply| self.outbox.push(reply));
    }

    /// When to call [`Self::pass_time`].
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.login.deadline
    }

    pub fn pass_time(&mut self, now: UnixMillis) -> Result<(), Fault> {
        self.login.pass_time(now)?.into_iter().for_each(|challenge| self.outbox.push(challenge));
        Ok(())
    }

    /// Fails if a producer or a consumer has lost its right.
    pub fn check_rights(&self, hub: &impl Hub) -> Result<(), Fault> {
        let producing = self.producers.topics().map(|topic| (topic, Right::Produce));
        let mut used =
            producing.chain(self.consumers.topics().map(|topic| (topic, Right::Consume)));
        used.try_for_each(|(topic, right)| hub.check(topic, right)).map_err(Fault::Refused)
    }

    pub fn ping(&mut self) {
        if self.is_connected {
            self.outbox.push(Body::Ping(proto::Empty {}));
        }
    }

    /// Tells the client why the connection is about to close.
    pub fn report(&mut self, fault: &Fault) {
        let kind = if let Fault::Refused(refusal) = fault {
            refusal.kind
        } else {
            RefusalKind::NotAllowed
        };
        let (error, message) = (replies::code(kind), fault.to_string());
        self.outbox.push(Body::Error(proto::Error {
            request_id: replies::UNASKED,
            error,
            message,
        }));
    }

    fn connect(&mut self, connect: &proto::Connect) {
        self.is_connected = true;
        let version = &connect.client_version;
        self.version = version[..version.floor_char_boundary(NAME_BYTES_MAX)].into();
        let is_client = |name| connect.client_version.starts_with(name);
        self.producers.ignores_send_errors = is_client("Pulsar-Go") || is_client("Pulsar-CPP");
        self.inbox.frame_bytes_max = self.options.message_bytes_max + FRAME_PADDING_BYTES;
        self.outbox.push(Body::Connected(proto::Connected {
            server_version: concat!("swarmlog ", env!("CARGO_PKG_VERSION")).into(),
            protocol_version: Some(connect.protocol_version().min(PROTOCOL_VERSION)),
            max_message_size: Some(self.options.message_bytes_max as i32),
            feature_flags: Some(proto::FeatureFlags {
                supports_auth_refresh: None,
                supports_get_partitioned_metadata_without_auto_creation: Some(true),
            }),
        }));
    }

    fn looked_up(&self, request: RequestId, answer: Answer<Option<[Option<String>; 2]>>) -> Body {
        let mut response = proto::LookupResponse { request_id: request.0, ..Default::default() };
        match answer {
            Ok(other) => {
                let [plain, tls] = other.unwrap_or_else(|| self.options.broker_urls.clone());
                response.response = Some(proto::LookupOutcome::Connect as i32);
                // Some clients want this one even under TLS.
                response.broker_service_url = plain.or_else(|| tls.clone());
                response.broker_service_url_tls = tls;
                response.authoritative = Some(true);
                response.proxy_through_service_url = Some(self.options.keeps_service_url);
            }
            Err(refusal) => {
                response.response = Some(proto::LookupOutcome::Failed as i32);
                (response.error, response.message) = replies::error_fields(Some(refusal));
            }
        }
        Body::LookupResponse(response)
    }
}

fn count_partitions(
    ask: &proto::PartitionedMetadata,
    right: Right,
    hub: &mut impl Hub,
) -> Option<Body> {
    let request = RequestId(ask.request_id);
    let topic = match ask.topic.as_str() {
        TRANSACTIONS_TOPIC => Err(replies::not_supported("transactions")),
        name => TopicName::parse(name),
    };
    match topic {
        Ok(topic) => {
            hub.count_partitions(
                request,
                topic,
                right,
                ask.metadata_auto_creation_enabled.unwrap_or(true),
            );
            None
        }
        Err(refusal) => {
            replies::for_event(Event::PartitionsCounted { request, answer: Err(refusal) })
        }
    }
}

fn list_topics(ask: &proto::GetTopics, right: Right, hub: &mut impl Hub) -> Option<Body> {
    let request = RequestId(ask.request_id);
    let asked = NamespaceName::parse(&ask.namespace)
        .map(|namespace| hub.list_topics(request, namespace, right, TopicFilter::new(ask)));
    asked.is_err().then(|| replies::outcome(request, asked))
}
