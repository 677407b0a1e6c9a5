//! One task follows a partition for all who listen to it, so each entry is opened once.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swarmlog_model::{Answer, Offset, Parcel, Term, TermHash, TopicId};
use tokio::sync::Notify;

use super::opening::{Form, Found, Log, whole};
use super::{Readers, off_thread};
use crate::broker::Broker;
use crate::inspect::{Look, Scanner};

/// A listener that leaves more waiting is dropped, and catches up by reading.
const QUEUE_BYTES_MAX: usize = 1 << 20;
const READ_BYTES: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Tails(Mutex<HashMap<TopicId, Arc<Tail>>>);

struct Tail {
    /// Locked while entries are handed out. `None` once the task has ended.
    audience: Arc<tokio::sync::Mutex<Option<Audience>>>,
    /// All before it has been handed out.
    position: Mutex<Offset>,
}

/// By their terms, each with the index that it has for this partition.
#[derive(Default)]
struct Audience(HashMap<Option<TermHash>, Vec<(Weak<Ear>, usize)>>);

struct Ear {
    term: Option<Term>,
    queue: Mutex<Queue>,
    has_news: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<(usize, Found)>,
    bytes: usize,
    /// Something has been left out behind these messages.
    is_broken: bool,
}

/// What lies behind the messages that were taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Nothing,
    Waiting,
    /// The listener hears no more.
    LeftOut,
}

/// Gets the messages that arrive in some partitions.
pub struct Listener {
    ear: Arc<Ear>,
    tails: Vec<Arc<Tail>>,
}

impl Listener {
    /// Takes each partition with an offset at its end, and returns from where on each is heard.
    pub async fn attach(
        broker: &Arc<Broker>,
        ends: impl IntoIterator<Item = (Log, Offset)>,
        term: Option<Term>,
    ) -> (Self, Vec<Offset>) {
        let hash = term.as_ref().map(Term::hash);
        let ear = Arc::new(Ear { term, queue: Mutex::default(), has_news: Notify::new() });
        let (mut tails, mut starts) = (Vec::new(), Vec::new());
        for (index, (log, end)) in ends.into_iter().enumerate() {
            while tails.len() == index {
                let tail = broker.readers.tails.of(broker, log, end);
                if let Some(audience) = &mut *tail.audience.lock().await {
                    audience.0.entry(hash).or_default().push((Arc::downgrade(&ear), index));
                    starts.push(*tail.position.lock());
                    tails.push(tail.clone());
                }
            }
        }
        (Self { ear, tails }, starts)
    }

    /// Returns once [`Self::take`] may have something. It is safe to cancel.
    pub async fn news(&self) {
        self.ear.has_news.notified().await;
    }

    /// To be read before a take. If that leaves nothing, all before them has been taken.
    pub fn positions(&self) -> Vec<Offset> {
        self.tails.iter().map(|tail| *tail.position.lock()).collect()
    }

    /// One message may pass `bytes_max`.
    pub fn take(&self, bytes_max: usize) -> (Vec<(usize, Found)>, Rest) {
        let (mut queue, mut taken, mut bytes) = (self.ear.queue.lock(), Vec::new(), 0);
        while let Some(message) = queue.messages.pop_front_if(|_| bytes < bytes_max) {
            bytes += weight(&message.1);
            taken.push(message);
        }
        queue.bytes -= bytes;
        if !queue.messages.is_empty() {
            return (taken, Rest::Waiting);
        }
        queue.messages.shrink_to_fit();
        (taken, if queue.is_broken { Rest::LeftOut } else { Rest::Nothing })
    }

    /// Leaves out what is waiting.
    pub fn shed(&self) {
        let mut queue = self.ear.queue.lock();
        if !queue.messages.is_empty() {
            *queue = Queue { is_broken: true, ..Queue::default() };
        }
    }
}

fn weight(found: &Found) -> usize {
    size_of::<Found>() + found.text.len()
}

impl Ear {
    /// `None` stands for a message that is left out.
    fn hear(&self, index: usize, found: Option<Found>) {
        let mut queue = self.queue.lock();
        match found.filter(|_| !queue.is_broken && queue.bytes < QUEUE_BYTES_MAX) {
            Some(found) => {
                queue.bytes += weight(&found);
                queue.messages.push_back((index, found));
            }
            None => queue.is_broken = true,
        }
        self.has_news.notify_one();
    }
}

impl Tails {
    fn of(&self, broker: &Arc<Broker>, log: Log, end: Offset) -> Arc<Tail> {
        let start = || {
            let audience = Arc::new(Some(Audience::default()).into());
            let tail = Arc::new(Tail { audience, position: Mutex::new(end) });
            tokio::spawn(tail.clone().run(broker.clone(), log));
            tail
        };
        self.0.lock().entry(log.topic).or_insert_with(start).clone()
    }
}

impl Tail {
    /// Whatever ends it, its listeners meet again when they read on.
    async fn run(self: Arc<Self>, broker: Arc<Broker>, log: Log) {
        drop(self.follow(&broker, log).await);
        let mut audience = self.audience.lock().await;
        broker.readers.tails.0.lock().remove(&log.topic);
        let ears = audience.take().into_iter().flat_map(|all| all.0.into_values().flatten());
        ears.filter_map(|(ear, _)| ear.upgrade()).for_each(|ear| ear.hear(0, None));
    }

    async fn follow(self: &Arc<Self>, broker: &Arc<Broker>, log: Log) -> Answer {
        let (mut scanner, mut swept_at) = (Scanner::new(broker), Instant::now());
        loop {
            let (topic, from) = (log.topic, *self.position.lock());
            let look = Look { topic, from, format: None, bytes_max: READ_BYTES, waits: true };
            let (mut parcels, mut end) = (Vec::new(), from);
            for parcel in scanner.read(look).await? {
                let is_chunk = parcel.entry.chunk.is_some();
                end = parcel.span().end;
                parcels.extend(whole(&mut scanner, topic, parcel).await?);
                if is_chunk {
                    break;
                }
            }
            let (tail, broker) = (self.clone(), broker.clone());
            let mut locked = self.audience.clone().lock_owned().await;
            if swept_at.elapsed() >= SWEEP_INTERVAL {
                swept_at = Instant::now();
                if !locked.as_mut().is_some_and(Audience::sweep) {
                    return Ok(());
                }
            }
            let hand_out = move || {
                if let Some(audience) = &*locked {
                    audience.hand_out(&broker.readers, log, parcels);
                }
                *tail.position.lock() = end;
            };
            off_thread(hand_out).await?;
        }
    }
}

impl Audience {
    /// Returns whether anybody is left.
    fn sweep(&mut self) -> bool {
        self.0.retain(|_, ears| {
            ears.retain(|(ear, _)| ear.strong_count() > 0);
            !ears.is_empty()
        });
        !self.0.is_empty()
    }

    fn hand_out(&self, readers: &Readers, log: Log, parcels: Vec<Parcel>) {
        let is_heard = |term| self.0.contains_key(&Some(term));
        let parcels = parcels.into_iter();
        for parcel in
            parcels.filter(|it| self.0.contains_key(&None) || readers.may_have(it, is_heard))
        {
            readers.open(log, parcel, |_, message, render| {
                let (mut terms, mut found) =
                    (Vec::from_iter(message.terms().map(Some).chain([None])), None);
                terms.sort_unstable();
                terms.dedup();
                for term in terms {
                    for (ear, index) in
                        self.0.get(&term.as_ref().map(Term::hash)).into_iter().flatten()
                    {
                        if let Some(ear) = ear.upgrade().filter(|ear| ear.term == term) {
                            let render =
                                || (!readers.allowance.is_spent()).then(|| render(Form::Json));
                            ear.hear(*index, found.get_or_insert_with(render).clone());
                        }
                    }
                }
                true
            });
        }
    }
}
