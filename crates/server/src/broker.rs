//! What all doors share: the catalog, the bundles' drivers, and the operations that span both.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use swarmlog_broker::Stores;
use swarmlog_model::limits::PARTITIONS_MAX;
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    BundleId, Command, Event, Refusal, RefusalKind, RequestId, SessionId, TopicName,
};
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinHandle;

use crate::Config;
use crate::budget::Budget;
use crate::catalog::{self, Catalog, Shape};
use crate::driver::{self, Message};
use crate::port::Port;

pub struct Broker {
    pub config: Config,
    pub stores: Stores,
    pub budget: Arc<Budget>,
    pub catalog: RwLock<Catalog>,
    /// Set when the log can no longer be written.
    pub failure: SetOnce<StoreError>,
    /// `None` once the broker is closing.
    drivers: Mutex<Option<FxHashMap<BundleId, Driver>>>,
    /// Partitioned topics are created one at a time.
    creating: tokio::sync::Mutex<()>,
    last_session: AtomicU64,
}

struct Driver {
    inbox: mpsc::UnboundedSender<Message>,
    task: JoinHandle<()>,
}

impl Broker {
    pub fn new(config: Config, stores: Stores) -> Result<Arc<Self>, StoreError> {
        Ok(Arc::new(Self {
            catalog: RwLock::new(Catalog::load(&*stores.metadata, config.namespace_bundles)?),
            budget: Budget::new(config.publish_buffer_bytes, config.message_bytes_max),
            config,
            stores,
            failure: SetOnce::new(),
            drivers: Mutex::new(Some(FxHashMap::default())),
            creating: tokio::sync::Mutex::new(()),
            last_session: AtomicU64::new(0),
        }))
    }

    pub fn next_session(&self) -> SessionId {
        SessionId(self.last_session.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Starts the bundle's driver on first use. `None` once the broker is closing.
    pub fn inbox_of(self: &Arc<Self>, bundle: BundleId) -> Option<mpsc::UnboundedSender<Message>> {
        let mut drivers = self.drivers.lock();
        let driver = drivers.as_mut()?.entry(bundle).or_insert_with(|| {
            let (inbox, messages) = mpsc::unbounded_channel();
            let task = tokio::spawn(driver::run(self.clone(), bundle, inbox.clone(), messages));
            Driver { inbox, task }
        });
        Some(driver.inbox.clone())
    }

    /// Returns once every bundle has committed what it was given.
    pub async fn close(&self) {
        let drivers = self.drivers.lock().take().unwrap_or_default();
        drivers.values().for_each(|driver| drop(driver.inbox.send(Message::Close)));
        for driver in drivers.into_values() {
            driver.task.await.expect("drivers do not panic");
        }
    }

    /// The answer to [`Self::count_partitions`], if the catalog alone has it.
    pub fn known_partitions(
        &self,
        topic: &TopicName,
        may_create: bool,
    ) -> Option<Result<u32, Refusal>> {
        let config = &self.config;
        let is_made_plain =
            may_create && config.creates_topics && !config.creates_partitioned_topics;
        match self.catalog.read().shape_of(topic) {
            Ok(Shape::Partitioned(count)) => Some(Ok(count)),
            Ok(Shape::Partition) => Some(Ok(0)),
            Ok(Shape::Plain) => is_made_plain.then_some(Ok(0)),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    /// 0 means that the topic is not partitioned.
    pub async fn count_partitions(
        self: &Arc<Self>,
        topic: &TopicName,
        may_create: bool,
    ) -> Result<u32, Refusal> {
        loop {
            if let Some(known) = self.known_partitions(topic, may_create) {
                return known;
            }
            if self.has_plain_topic(topic).await? {
                return Ok(0);
            }
            if !(may_create && self.config.creates_topics) {
                return Err(
                    RefusalKind::TopicNotFound.because(format!("topic {topic} does not exist"))
                );
            }
            match self.create_partitioned(topic.clone(), self.config.default_partitions).await {
                Err(refusal) if refusal.kind != RefusalKind::TopicExists => return Err(refusal),
                _ => {}
            }
        }
    }

    pub async fn create_partitioned(
        self: &Arc<Self>,
        topic: TopicName,
        partitions: u32,
    ) -> Result<(), Refusal> {
        if !(1..=PARTITIONS_MAX).contains(&partitions) {
            let reason = format!("a topic can have from 1 to {PARTITIONS_MAX} partitions");
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        if topic.as_partition().is_some() {
            let reason = "a partitioned topic cannot have the name of a partition";
            return Err(RefusalKind::InvalidName.because(reason));
        }
        topic.partition(partitions - 1)?;
        let broker = self.clone();
        // In a task of its own, so that a caller who hangs up cannot leave the name reserved.
        let created = tokio::spawn(async move {
            let _creating = broker.creating.lock().await;
            broker.catalog.write().reserved = Some(topic.clone());
            let stored = broker.store_partitioned(&topic, partitions).await;
            let mut catalog = broker.catalog.write();
            catalog.reserved = None;
            stored.map(|()| catalog.add_partitioned(&topic, partitions))
        });
        created.await.unwrap_or_else(|_| Err(closing()))
    }

    async fn store_partitioned(
        self: &Arc<Self>,
        topic: &TopicName,
        count: u32,
    ) -> Result<(), Refusal> {
        let shape = self.catalog.read().shape_of(topic)?;
        if shape != Shape::Plain || self.has_plain_topic(topic).await? {
            return Err(RefusalKind::TopicExists.because(format!("topic {topic} exists already")));
        }
        let (store, topic) = (self.stores.metadata.clone(), topic.clone());
        let stored =
            tokio::task::spawn_blocking(move || catalog::store_partitioned(&*store, &topic, count));
        stored.await.map_err(|_| closing())?.map_err(|error| RefusalKind::Storage.because(error))
    }

    async fn has_plain_topic(self: &Arc<Self>, topic: &TopicName) -> Result<bool, Refusal> {
        let bundle = self.catalog.read().bundle_of(topic)?;
        let (mut port, mut events) = Port::open(self.clone());
        port.gather(bundle, Command::FindTopic { request: RequestId(0), topic: topic.clone() });
        port.flush();
        match events.recv().await.and_then(|mut batch| batch.events.pop()) {
            Some(Event::TopicFound { answer, .. }) => answer,
            _ => Err(closing()),
        }
    }
}

fn closing() -> Refusal {
    RefusalKind::Storage.because("the broker is shutting down")
}
