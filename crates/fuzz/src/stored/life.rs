//! One run of a bundle, on the caller's thread.

use std::sync::mpsc;
use std::time::Duration;

use swarmlog_broker::{Bundle, BundleOptions, Effect, Input, Stores};
use swarmlog_disk::Writer;
use swarmlog_kafka::batch::Codec;
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    Ack, AckScope, Bookmark, Bookmarks, BundleId, Command, ConsumerId, ConsumerRequest, Entry,
    Event, GroupChange, MessageId, Offset, Query, RequestId, Sequence, SessionId, Start, Subscribe,
    SubscriptionName, SubscriptionType, TermHash, TopicId, TopicName,
};
use swarmlog_sim::Node;

use crate::machine;
use crate::samples::{self, TIME};

pub const BUNDLE: BundleId = BundleId(1);
const REQUEST: RequestId = RequestId(0);
const CONSUMER: ConsumerId = ConsumerId(0);
const RUNS: u32 = 3;
const ENTRIES_PER_RUN: u32 = 3;
const ENTRY_MESSAGES: u32 = 2;
/// A bundle that needs more is going round in circles.
const TURNS_MAX: usize = 10_000;

type Outcome<T = ()> = Result<T, StoreError>;

pub struct Life {
    bundle: Bundle,
    stores: Stores,
    writer: Writer,
    events: Vec<Event>,
}

/// The first run's entries end up in the archive alone, the second's behind a checkpoint, and the
/// third's in a log that must be replayed.
pub fn make_history(machine: &Node) -> Outcome {
    for run in 0..RUNS {
        let mut life = Life::begin(machine)?;
        life.work(run)?;
        if run == 0 {
            life.obey(Command::Flush { request: REQUEST })?;
        }
        if run + 1 < RUNS {
            life.bundle.close();
            life.settle(Vec::new())?;
            life.writer.close()?;
        } else {
            life.writer.mark()?;
        }
    }
    Ok(())
}

impl Life {
    pub fn begin(machine: &Node) -> Outcome<Self> {
        let ((stores, writer), mut options) =
            (machine::open_stores(machine)?, BundleOptions::default());
        options.hot.age = Some(Duration::ZERO);
        Ok(Self {
            bundle: Bundle::open(BUNDLE, options, &stores)?,
            stores,
            writer,
            events: Vec::new(),
        })
    }

    fn work(&mut self, run: u32) -> Outcome {
        self.subscribe("kept", SubscriptionType::Shared)?;
        let topic = self.topic()?.expect("subscribing has made it");
        for index in 0..ENTRIES_PER_RUN {
            let first = (run * ENTRIES_PER_RUN + index) * ENTRY_MESSAGES;
            let due = if index == 0 { TIME + Duration::from_secs(9) } else { Default::default() };
            // So that the archive stores it as it is, where the fuzzer can change it.
            let entry = Entry { due, is_compressed: true, ..samples::kafka_entry(Codec::None) };
            let sequence = Some(Sequence { producer: 1, epoch: 0, first });
            self.obey(Command::Append { request: REQUEST, topic, entry, sequence })?;
            let id = MessageId { topic, offset: Offset(first.into()) };
            let acks = vec![Ack { id, pending: vec![index.into()] }];
            let request =
                ConsumerRequest::Ack { request: Some(REQUEST), scope: AckScope::Individual, acks };
            self.obey(Command::Consumer { consumer: CONSUMER, request })?;
        }
        let bookmark = Bookmark { topic, offset: run.into(), epoch: 0, note: "note".into() };
        let bookmarks = Bookmarks {
            kind: "consumer".into(),
            by_partition: [(("t".into(), 0), bookmark)].into(),
        };
        self.ask(Query::ChangeGroup { name: "g".into(), change: GroupChange::Commit(bookmarks) })
    }

    /// Returns whether every message came.
    pub fn read_everything(&mut self) -> Outcome<bool> {
        let Some(topic) = self.topic()? else { return Ok(false) };
        self.subscribe("new", SubscriptionType::Exclusive)?;
        let count = |event: &Event| {
            if let Event::Delivery(it) = event { u64::from(it.parcel.entry.count) } else { 0 }
        };
        let delivered: u64 = self.events.iter().map(count).sum();
        self.subscribe("kept", SubscriptionType::Shared)?;
        self.ask(Query::Time { topic, time: TIME })?;
        self.ask(Query::Find { topic, term: TermHash::of_key(b"a"), from: Offset(0) })?;
        self.ask(Query::Stats { topic, looks_up: true })?;
        self.obey(Command::Flush { request: REQUEST })?;
        Ok(delivered == u64::from(RUNS * ENTRIES_PER_RUN * ENTRY_MESSAGES))
    }

    fn topic(&mut self) -> Outcome<Option<TopicId>> {
        self.ask(Query::Topic {
            name: TopicName::parse("t").expect("it is valid"),
            create: false,
        })?;
        Ok(self.events.drain(..).rev().find_map(|event| match event {
            Event::Answered { answer: Ok(reply), .. } => Some(reply.into_topic().id),
            _ => None,
        }))
    }

    fn subscribe(&mut self, name: &str, kind: SubscriptionType) -> Outcome {
        self.obey(Command::Subscribe(Box::new(Subscribe {
            request: REQUEST,
            consumer: CONSUMER,
            topic: TopicName::parse("t").expect("it is valid"),
            create_topic: true,
            subscription: SubscriptionName::parse(name).expect("it is valid"),
            kind,
            durable: true,
            start: Start::Earliest,
            consumer_name: name.into(),
            about: Default::default(),
            epoch: None,
            wishes: Default::default(),
            doubts: false,
        })))?;
        self.obey(Command::Flow { consumer: CONSUMER, permits: 100 })
    }

    fn ask(&mut self, query: Query) -> Outcome {
        self.obey(Command::Query { request: REQUEST, query: query.into() })
    }

    fn obey(&mut self, command: Command) -> Outcome {
        let mut effects = Vec::new();
        self.bundle.handle(TIME, Input::Command(SessionId(1), command), &mut effects);
        self.settle(effects)
    }

    fn settle(&mut self, mut effects: Vec<Effect>) -> Outcome {
        for _ in 0..TURNS_MAX {
            self.bundle.settle(TIME, &mut effects);
            if effects.is_empty() {
                return Ok(());
            }
            for effect in std::mem::take(&mut effects) {
                if let Some(input) = self.carry_out(effect)? {
                    self.bundle.handle(TIME, input, &mut effects);
                }
            }
        }
        panic!("the bundle never comes to rest")
    }

    fn carry_out(&mut self, effect: Effect) -> Outcome<Option<Input>> {
        Ok(match effect {
            Effect::Send(_, event) => {
                self.events.push(event);
                None
            }
            Effect::Run(job) => Some(Input::Finished(job.run(&self.stores))),
            Effect::Append(frame) => {
                let (done, address) = mpsc::channel();
                self.stores
                    .ledgers
                    .append(frame, Box::new(move |outcome| drop(done.send(outcome))));
                self.writer.commit_group()?;
                Some(Input::Appended(address.try_recv().expect("it is committed")?))
            }
        })
    }
}
