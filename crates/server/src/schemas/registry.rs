//! Every topic's versions in memory, like the catalog, so that no client's open reads the store.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::RwLock;
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_model::{Answer, TopicName};
use swarmlog_schema::{Fault, History};
use tokio::sync::{Mutex, MutexGuard, oneshot};

use super::{owner_of, stored};
use crate::access::Resource;
use crate::broker::closing;
use crate::pool::Pool;

/// All of it is also in each copy of the metadata that goes to the archive.
const BROKER_BYTES_MAX: usize = 256 << 20;
pub(super) const TENANT_BYTES_MAX: usize = 64 << 20;
/// Besides the name, which the store has three times over.
const TOPIC_OVERHEAD_BYTES: usize = 128;
const TURNS: usize = 64;
const CHECK_THREADS_MAX: usize = 2;

pub struct Registry {
    known: RwLock<Known>,
    /// A topic's versions are read from the store, and changed, only with its turn.
    turns: [Mutex<()>; TURNS],
    hasher: RandomState,
    checks: Pool,
}

#[derive(Default)]
struct Known {
    /// By [`owner_of`].
    topics: HashMap<Box<str>, Arc<History>>,
    tenant_bytes: HashMap<String, usize>,
    bytes: usize,
}

impl Registry {
    pub fn load(store: &dyn MetadataStore) -> Result<Self, StoreError> {
        let registry = Self {
            known: RwLock::default(),
            turns: std::array::from_fn(|_| Mutex::new(())),
            hasher: RandomState::new(),
            checks: Pool::new("schema-check", CHECK_THREADS_MAX),
        };
        for (topic, history) in stored::list(store)? {
            registry.set(&topic, Some(Arc::new(history)));
        }
        Ok(registry)
    }

    /// It may be empty, after a deletion that kept the count.
    pub fn get(&self, topic: &TopicName) -> Option<Arc<History>> {
        self.known.read().topics.get(owner_of(topic)).cloned()
    }

    pub(super) fn set(&self, topic: &TopicName, history: Option<Arc<History>>) {
        let (mut known, added) = (self.known.write(), weigh(topic, history.as_deref()));
        let old = match history {
            Some(history) => known.topics.insert(owner_of(topic).into(), history),
            None => known.topics.remove(owner_of(topic)),
        };
        let (removed, tenant) = (weigh(topic, old.as_deref()), tenant_of(topic));
        known.bytes = known.bytes + added - removed;
        match known.tenant_bytes.get(tenant).unwrap_or(&0) + added - removed {
            0 => known.tenant_bytes.remove(tenant),
            bytes => known.tenant_bytes.insert(tenant.into(), bytes),
        };
    }

    /// Changes that run at once can pass a limit together, by one schema each.
    pub(super) fn check_room(&self, topic: &TopicName, history: &History) -> Result<(), Fault> {
        let known = self.known.read();
        let old = weigh(topic, known.topics.get(owner_of(topic)).map(Arc::as_ref));
        let more = weigh(topic, Some(history)).saturating_sub(old);
        let of_tenant = *known.tenant_bytes.get(tenant_of(topic)).unwrap_or(&0);
        for (owner, used, limit) in
            [("tenant", of_tenant, TENANT_BYTES_MAX), ("broker", known.bytes, BROKER_BYTES_MAX)]
        {
            if more > 0 && used + more > limit {
                return Err(Fault::NoRoom(format!("a {owner}'s can take {limit} bytes")));
            }
        }
        Ok(())
    }

    pub(super) async fn turn_of(&self, topic: &TopicName) -> MutexGuard<'_, ()> {
        self.turns[self.hasher.hash_one(owner_of(topic)) as usize % TURNS].lock().await
    }

    /// Waits for the changes that have begun, so that it misses none of them.
    pub(super) async fn topics_in(&self, namespace: &str) -> Vec<TopicName> {
        for turn in &self.turns {
            drop(turn.lock().await);
        }
        let (known, prefix) = (self.known.read(), format!("{namespace}/"));
        let names = known.topics.keys().filter(|name| name.starts_with(&prefix));
        names.flat_map(|name| TopicName::parse(name)).collect()
    }

    /// For whatever reads a definition, which can take seconds.
    pub async fn check<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Answer<T> {
        let (done, result) = oneshot::channel();
        self.checks.run(move || {
            if !done.is_closed() {
                drop(done.send(work()));
            }
        });
        result.await.map_err(|_| closing())
    }
}

fn weigh(topic: &TopicName, history: Option<&History>) -> usize {
    history.map_or(0, |history| TOPIC_OVERHEAD_BYTES + 3 * owner_of(topic).len() + history.bytes())
}

fn tenant_of(topic: &TopicName) -> &str {
    Resource::Topic(topic).tenant().unwrap_or_default()
}
