//! Runs each file in `tests/scripts`: commands, `---`, and what the bundle must say.
//!
//! `UPDATE_GOLDENFILES=1` writes what it does say into the files, to be read in the diff.
//!
//! ```text
//! publish TOPIC KEY... [time=] [bytes=]       one key is a message, several are a batch
//!     [delay=MILLIS] [sequence=] [chunk= of=]       chunks of one key are one message
//! open NAME TOPIC [access=] [epoch=] [as=] [doubts=true]      a producer, for `publish NAME`
//! subscribe NAME TOPIC SUBSCRIPTION [type=] [from=latest] [at=] [reader=true] [permits=]
//!     [priority=] [range=FIRST-LAST] [doubts=true]
//! alive NAME               read TOPIC OFFSET    as Kafka's clients do
//! flow NAME PERMITS        drain NAME         progress NAME
//! ack NAME OFFSET... [pending=BITS] [cumulative=true] [receipt=false]
//! redeliver NAME [OFFSET...] [epoch=]         seek NAME at= [index=] | time=
//! close NAME               disconnect NAME    unsubscribe NAME [force=true]
//! stall    resume          wait MILLIS        disk full|free    restart    power_loss
//! flush    restore    delete TOPIC [force=true]    bucket [down|up]    hot
//! limits [age=] [bytes=] [ttl=] [hot_age=] [purge=]       in seconds and bytes; restarts
//!     [unacked=] [all_unacked=] [dedup=true] [idle=] [inactive=]      sweep
//!     [topics=] [subscriptions=] [timers=]
//! ```

mod operator;
mod producers;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::Write;

use goldenscript::ArgumentConsumer;
use swarmlog_archive::ArchiveOptions;
use swarmlog_broker::BundleOptions;
use swarmlog_disk::JournalOptions;
use swarmlog_model::{
    Ack, AckScope, Command, ConsumerId, ConsumerRequest, Delivery, Event, MessageId, Offset,
    Opened, Piece, Refusal, Reply, RequestId, SessionId, Start, Subscribe, SubscriptionName,
    SubscriptionType, TopicId, TopicName, UnixMillis, Wishes,
};
use swarmlog_sim::payload;
use swarmlog_sim::{Node, NodeOptions, Plant};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const REQUEST: RequestId = RequestId(0);
const CONSUMER: ConsumerId = ConsumerId(0);

#[test]
fn scripts() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts");
    let paths: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        println!("{}", path.display());
        goldenscript::run(&mut Script::new(), path).unwrap();
    }
}

/// A consumer, or a topic's producer. Each has a session, whose id is its index.
struct Client {
    name: String,
    topic: String,
    is_open: bool,
    undrained: usize,
}

struct Script {
    node: Node,
    clients: Vec<Client>,
    topic_ids: BTreeMap<String, TopicId>,
    is_stalled: bool,
    said: String,
}

impl goldenscript::Runner for Script {
    fn run(&mut self, command: &goldenscript::Command) -> Outcome<String> {
        let mut words = command.consume_args();
        match command.name.as_str() {
            "publish" => self.publish(&mut words)?,
            "open" => self.open(&mut words)?,
            "subscribe" => self.subscribe(&mut words)?,
            "stall" => self.is_stalled = true,
            "resume" => self.is_stalled = false,
            "wait" => {
                self.node.sleep_until(UnixMillis(self.node.now.0 + next::<u64>(&mut words)?))?
            }
            "disk" => {
                self.node.disk.set_full(next::<String>(&mut words)? == "full");
                self.node.tend_journal()?;
            }
            "restart" | "power_loss" => {
                match command.name.as_str() {
                    "restart" => self.node.stop()?,
                    _ => self.node.disk.lose_power(),
                }
                self.node.start()?;
                self.clients.clear();
                self.is_stalled = false;
            }
            verb if operator::VERBS.contains(&verb) => self.act_as_operator(verb, &mut words)?,
            verb => self.act_as_consumer(verb, &mut words)?,
        }
        words.reject_rest()?;
        self.listen()?;
        Ok(std::mem::take(&mut self.said))
    }
}

fn next<T: std::str::FromStr<Err: std::fmt::Display>>(words: &mut ArgumentConsumer) -> Outcome<T> {
    words.next_pos().ok_or("a word is missing")?.parse()
}

impl Script {
    fn new() -> Self {
        let journal = JournalOptions { sync: true, segment_bytes: 1 << 20, reserve_bytes: 1 };
        let (bundle, archive) = (BundleOptions::default(), ArchiveOptions::default());
        let options = NodeOptions { bundle_count: 1, bundle, journal, archive };
        let mut node = Node::new(fastrand::Rng::with_seed(0), options, Plant::Nothing);
        node.start().unwrap();
        let (clients, topic_ids, said) = Default::default();
        Self { node, clients, topic_ids, is_stalled: false, said }
    }

    fn connect(&mut self, name: &str, topic: &str) -> SessionId {
        let client =
            Client { name: name.into(), topic: topic.into(), is_open: false, undrained: 0 };
        self.clients.push(client);
        SessionId(self.clients.len() as u64 - 1)
    }

    fn id(&self, topic: &str, offset: u64) -> MessageId {
        MessageId { topic: self.topic_ids[topic], offset: Offset(offset) }
    }

    fn subscribe(&mut self, words: &mut ArgumentConsumer) -> Outcome {
        let [name, topic, subscription]: [String; 3] = [next(words)?, next(words)?, next(words)?];
        let subscribe = Subscribe {
            request: REQUEST,
            consumer: CONSUMER,
            topic: TopicName::parse(&topic)?,
            create_topic: true,
            subscription: SubscriptionName::parse(&subscription)?,
            kind: match words.lookup("type").map(|kind| kind.value.as_str()) {
                None => SubscriptionType::Exclusive,
                Some("failover") => SubscriptionType::Failover,
                Some("shared") => SubscriptionType::Shared,
                Some("key_shared") => SubscriptionType::KeyShared,
                Some(other) => return Err(format!("unknown type {other}").into()),
            },
            durable: words.lookup("reader").is_none(),
            start: self.start(&topic, words)?,
            about: Default::default(),
            consumer_name: name.as_str().into(),
            epoch: None,
            wishes: Wishes {
                priority: words.lookup_parse("priority")?.unwrap_or(0),
                sticky_ranges: match words
                    .lookup("range")
                    .and_then(|word| word.value.split_once('-'))
                {
                    Some((first, last)) => vec![first.parse()?..=last.parse()?],
                    None => Vec::new(),
                },
                allows_disorder: false,
            },
            doubts: words.lookup("doubts").is_some(),
        };
        let session = self.connect(&name, &topic);
        self.node.command(0, session, Command::Subscribe(Box::new(subscribe)));
        self.listen()?;
        let permits = words.lookup_parse("permits")?.unwrap_or(100);
        self.node.command(0, session, Command::Flow { consumer: CONSUMER, permits });
        Ok(())
    }

    fn start(&self, topic: &str, words: &mut ArgumentConsumer) -> Outcome<Start> {
        let index = words.lookup_parse("index")?.unwrap_or(0);
        Ok(match (words.lookup_parse("at")?, words.lookup_parse("time")?, words.lookup("from")) {
            (Some(offset), ..) => Start::At { id: self.id(topic, offset), index },
            (_, Some(time), _) => Start::Time(UnixMillis(time)),
            (.., Some(_)) => Start::Latest,
            _ => Start::Earliest,
        })
    }

    fn act_as_consumer(&mut self, verb: &str, words: &mut ArgumentConsumer) -> Outcome {
        let name: String = next(words)?;
        let index = self.clients.iter().rposition(|client| client.name == name).ok_or("who?")?;
        let command = match verb {
            "flow" => Command::Flow { consumer: CONSUMER, permits: next(words)? },
            "drain" => {
                Command::Drained { weight: std::mem::take(&mut self.clients[index].undrained) }
            }
            "alive" => Command::Alive,
            "disconnect" => Command::Disconnect,
            _ => {
                let request = self.request(verb, &self.clients[index].topic, words)?;
                Command::Consumer { consumer: CONSUMER, request }
            }
        };
        self.node.command(0, SessionId(index as u64), command);
        Ok(())
    }

    fn request(
        &self,
        verb: &str,
        topic: &str,
        words: &mut ArgumentConsumer,
    ) -> Outcome<ConsumerRequest> {
        let offsets = words.rest_pos().into_iter();
        let ids =
            offsets.map(|word| Ok(self.id(topic, word.parse()?))).collect::<Outcome<Vec<_>>>()?;
        Ok(match verb {
            "ack" => {
                let bits = words
                    .lookup("pending")
                    .map(|bits| bits.value.chars().rev().collect::<String>());
                let pending =
                    Vec::from_iter(bits.map(|bits| u64::from_str_radix(&bits, 2)).transpose()?);
                ConsumerRequest::Ack {
                    request: words.lookup("receipt").is_none().then_some(REQUEST),
                    scope: words
                        .lookup("cumulative")
                        .map_or(AckScope::Individual, |_| AckScope::Cumulative),
                    acks: ids.into_iter().map(|id| Ack { id, pending: pending.clone() }).collect(),
                }
            }
            "redeliver" => ConsumerRequest::Redeliver { ids, epoch: words.lookup_parse("epoch")? },
            "seek" => ConsumerRequest::Seek { request: REQUEST, to: self.start(topic, words)? },
            "progress" => ConsumerRequest::GetProgress { request: REQUEST },
            "close" => ConsumerRequest::Close { request: Some(REQUEST) },
            "unsubscribe" => ConsumerRequest::Unsubscribe {
                request: REQUEST,
                force: words.lookup("force").is_some(),
            },
            _ => return Err(format!("unknown verb {verb}").into()),
        })
    }

    /// Lets the node work, and writes down what it says.
    fn listen(&mut self) -> Outcome {
        match self.is_stalled {
            true => self.node.settle(),
            false => self.node.run_until_idle()?,
        }
        while let Some((session, event)) = self.node.events.pop_front() {
            let client = &mut self.clients[session.0 as usize];
            let words = match event {
                Event::ProducerOpened { answer: Ok(opened), .. } => {
                    client.is_open = true;
                    match opened {
                        Opened { epoch: Some(epoch), .. } => format!("has epoch {epoch}"),
                        Opened { last_sequence: Some(last), .. } => format!("goes on after {last}"),
                        _ => continue,
                    }
                }
                Event::ProducerQueued { .. } => "waits".into(),
                Event::Duplicate { .. } => "duplicate".into(),
                Event::Read(_) => continue,
                Event::ReadLater { answer, .. } => describe_pieces(&answer?),
                Event::Answered { answer, .. } => match *answer? {
                    Reply::Topics(topics) => {
                        format!("{:?}", BTreeSet::from_iter(topics.iter().map(TopicName::local)))
                    }
                    other => format!("{other:?}"),
                },
                Event::Published { answer: Ok(id), .. } => {
                    self.topic_ids.insert(client.topic.clone(), id.topic);
                    format!("stored at {}", id.offset)
                }
                Event::Delivery(delivery) => {
                    client.undrained += delivery.parcel.entry.weight();
                    describe(&delivery)
                }
                Event::ProducerClosed { .. } | Event::ConsumerClosed { .. } => {
                    client.is_open = false;
                    "closed by the broker".into()
                }
                Event::ActiveChanged { active, .. } => {
                    if active { "active" } else { "standby" }.into()
                }
                Event::Progress { answer: Ok(progress), .. } => {
                    let last = progress.last.map_or("none".into(), |last| last.span.to_string());
                    format!("floor {}, last entry {last}", progress.floor)
                }
                Event::ProducerOpened { answer, .. } => verdict("opened", answer.map(drop)),
                Event::Subscribed { answer, .. } => verdict("subscribed", answer),
                Event::Acked { answer, .. } => verdict("receipt", answer),
                Event::Unsubscribed { answer, .. } | Event::Done { answer, .. } => {
                    verdict("done", answer)
                }
                other => format!("{other:?}"),
            };
            writeln!(self.said, "{}: {words}", client.name)?;
        }
        Ok(())
    }
}

fn verdict(success: &str, answer: Result<(), Refusal>) -> String {
    answer.map_or_else(|refusal| format!("refused, {refusal}"), |()| success.into())
}

fn describe_pieces(pieces: &[Piece]) -> String {
    let describe = |piece: &Piece| {
        let Piece::Memory(parcel) = piece else { unreachable!("no files were asked for") };
        let message = payload::messages_of(&parcel.entry)[0];
        let joined = message.id.to_be_bytes().into_iter().filter(|key| *key > 0);
        format!(
            "{} {}",
            parcel.span(),
            String::from_iter([message.key].into_iter().chain(joined).map(char::from))
        )
    };
    Vec::from_iter(pieces.iter().map(describe)).join(", ")
}

fn describe(delivery: &Delivery) -> String {
    let keys = payload::messages_of(&delivery.parcel.entry).into_iter().map(|one| one.key as char);
    let mut words = format!("gets {} {}", delivery.parcel.span(), keys.collect::<String>());
    if let Some(word) = delivery.pending.first() {
        let bits = (0..delivery.parcel.entry.count).map(|bit| (word >> bit & 1).to_string());
        words += &format!(" pending={}", bits.collect::<String>());
    }
    if delivery.redeliveries > 0 {
        words += &format!(" redeliveries={}", delivery.redeliveries);
    }
    words + &delivery.epoch.map_or(String::new(), |epoch| format!(" epoch={epoch}"))
}
