//! Publishing for doors whose clients have no producer: one request, answered once all is durable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use swarmlog_model::{Answer, Entry, Refusal, RefusalKind, TopicName};
use swarmlog_pulsar::packer::{Packer, Packing};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::allowance::{Allowance, Held, overloaded};
use crate::broker::{Broker, closing};
use crate::orders::Order;
use crate::port::Port;

const HELD_BYTES_MAX: usize = 192 << 20;
const ENTRIES_BYTES_MAX: usize = 128 << 20;
/// They share the threads of the bundles' jobs.
const WORKERS_MAX: usize = 8;
/// Well within the 10 s after which exporters give a batch up.
const QUEUE_TIME_MAX: Duration = Duration::from_secs(3);

/// What all such requests share.
pub struct Intake {
    /// For their bodies, and what is made of those.
    pub allowance: Arc<Allowance>,
    workers: Arc<Semaphore>,
}

impl Default for Intake {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = Arc::new(Semaphore::new(cores.min(WORKERS_MAX)));
        Self { allowance: Allowance::new(HELD_BYTES_MAX), workers }
    }
}

impl Intake {
    /// For work that would hold a connection's thread up.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Answer<T> {
        let turn = timeout(QUEUE_TIME_MAX, self.workers.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| overloaded())?;
        tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await.map_err(|_| closing())
    }
}

/// Who makes the messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Http,
    Otlp,
}

impl Broker {
    /// The caller has checked the right. Nothing is stored unless `fill` succeeds; after a later
    /// failure, some may be.
    pub async fn publish<T: Send + 'static, E: From<Refusal> + Send + 'static>(
        self: &Arc<Self>,
        topic: &TopicName,
        (source, mut held): (Source, Held),
        fill: impl FnOnce(&mut Packing) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        if !topic.is_persistent() {
            let reason = format!("{topic} keeps nothing, and this is answered only once durable");
            return Err(RefusalKind::InvalidName.because(reason).into());
        }
        self.charge_rates(topic, (0, 0))?;
        self.schema_for_producer(topic, None).await?;
        let packer = Packer {
            partitions: self.count_partitions(topic, true).await?.max(1),
            message_bytes_max: self.config.message_bytes_max,
            chunks: source == Source::Otlp,
            producer: if source == Source::Otlp { "otlp" } else { "http" },
            random: fastrand::u64(..),
            now: SystemTime::now().into(),
        };
        let pack = move || {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            let take = &mut |partition, entry: Entry| {
                bytes += entry.weight();
                if bytes > ENTRIES_BYTES_MAX {
                    let reason = format!("its messages take over {} MiB", ENTRIES_BYTES_MAX >> 20);
                    return Err(RefusalKind::NotAllowed.because(reason));
                }
                held.grow(entry.weight()).map(|()| entries.push((partition, entry)))
            };
            let mut packing = packer.begin(take);
            let made = fill(&mut packing)?;
            packing.seal_all()?;
            Ok::<_, E>((made, entries, held))
        };
        let (made, entries, _held) = self.intake.run(pack).await??;
        self.append_all(topic, entries).await?;
        Ok(made)
    }

    async fn append_all(self: &Arc<Self>, topic: &TopicName, entries: Vec<(u32, Entry)>) -> Answer {
        let amount = entries.iter().fold((0u32, 0), |(messages, bytes), (_, entry)| {
            (messages.saturating_add(entry.count), bytes + entry.body.len())
        });
        // Others may have run up a debt meanwhile. This request's own is the next one's to wait for.
        self.charge_rates(topic, (0, 0))?;
        drop(self.charge_rates(topic, amount));
        let partitions = BTreeSet::from_iter(entries.iter().map(|(partition, _)| *partition));
        let named = partitions.iter().map(|partition| Ok((topic.clone(), *partition))).collect();
        // It waits behind the log, so a stalled one is noticed before anything is stored.
        let facts = self.describe_partitions(named, self.config.creates_topics);
        let facts = timeout(QUEUE_TIME_MAX, facts).await.map_err(|_| overloaded())?;
        let ids = partitions.into_iter().zip(facts).map(|(partition, it)| Ok((partition, it?.id)));
        let ids: BTreeMap<_, _> = ids.collect::<Answer<_>>()?;
        let order = |(partition, entry)| {
            let id = ids[&partition];
            Ok((id.bundle(), Order::Append(id, entry)))
        };
        let answers = self.obey(entries.into_iter().map(order).collect()).await;
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// It fails if the rates are then in debt. A partitioned topic's is charged as one partition's.
    fn charge_rates(self: &Arc<Self>, topic: &TopicName, amount: (u32, usize)) -> Answer {
        let bundle = self.catalog.read().bundle_of(topic)?;
        let (mut port, _) = Port::open(self.clone());
        port.brake(bundle, || topic.namespace(), amount, || Some(topic.clone()));
        match port.paused_until() {
            Some(_) => Err(RefusalKind::Held.because(format!("{topic} is over its publish rate"))),
            None => Ok(()),
        }
    }
}
