//! Which tenants and namespaces exist, their rules, which bundle has a topic, and which topics are
//! partitioned.
//!
//! All of it is in memory, loaded from the metadata store at start. Plain topics are not here:
//! only their bundle knows them.

mod home;
mod stored;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use swarmlog_model::limits::NAMESPACE_PARTITIONS_MAX;
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_model::{Answer, BundleId, Event, NamespaceName, RefusalKind, SessionId, TopicName};
use tokio::sync::mpsc::UnboundedSender;

pub use self::home::Home;
pub use self::stored::*;
use crate::access::Resource;
use crate::brakes::{Brake, Brakes};
use crate::port::EventBatch;
use crate::rules::{Rules, Subject};

const DEFAULT_TENANT: &str = "public";

/// Each bundle with the ring position at which its range starts, in order from 0.
pub type Ranges = Vec<(u32, BundleId)>;

/// Those that work in a tenant, and must hear of lost rights.
pub type Sessions = Mutex<FxHashMap<SessionId, UnboundedSender<EventBatch>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// It exists once a client has created it in its bundle.
    Plain,
    /// It exists with its partitioned topic, and its bundle creates it on first use.
    Partition,
    Partitioned(u32),
}

#[derive(Default)]
struct Tenant {
    brake: Arc<Brake>,
    sessions: Arc<Sessions>,
    /// Changes whenever a right may have been lost, or a topic's name its id.
    generation: u64,
}

struct Namespace {
    ranges: Ranges,
    brakes: Arc<Brakes>,
}

#[derive(Default)]
pub struct Catalog {
    tenants: BTreeMap<String, Tenant>,
    namespaces: BTreeMap<String, Namespace>,
    rules: BTreeMap<String, Rules>,
    storage_quotas: BTreeMap<String, u64>,
    partitioned: HashMap<String, u32>,
    /// Their sum, by namespace.
    partitions: HashMap<String, u32>,
    last_bundle: u32,
    last_generation: u64,
    /// A whole topic or a namespace that is being changed. No topic in it may be created.
    pub reserved: Option<String>,
}

impl Catalog {
    /// On an empty store, creates the default namespace. The rules are set afterwards.
    pub fn load(store: &dyn MetadataStore, bundles: u32) -> Result<Self, StoreError> {
        let mut catalog = Self::default();
        if load_namespaces(store)?.is_empty() {
            let ranges = catalog.new_ranges(bundles).expect("no id is taken");
            store_namespace(store, NamespaceName::DEFAULT, &ranges)?;
        }
        catalog.set_rules(Resource::Tenant(DEFAULT_TENANT), Some(Rules::default()));
        catalog.last_bundle = last_bundle(store)?;
        for (name, count) in load_partitioned(store)? {
            let topic =
                TopicName::parse(&name).map_err(|fault| StoreError::Damaged(fault.to_string()))?;
            catalog.add_partitioned(&topic, count);
        }
        load_namespaces(store)?
            .into_iter()
            .for_each(|(name, ranges)| catalog.add_namespace(&name, ranges));
        Ok(catalog)
    }

    pub fn tenants(&self) -> Vec<String> {
        self.tenants.keys().cloned().collect()
    }

    pub fn namespaces_in(&self, resource: Resource) -> Vec<String> {
        if let Some(name) = resource.namespace() {
            return Vec::from_iter(self.namespaces.contains_key(name).then(|| name.into()));
        }
        let prefix = resource.tenant().map_or(String::new(), |tenant| format!("{tenant}/"));
        let names = self.namespaces.range(prefix.clone()..).map(|(name, _)| name);
        names.take_while(|name| name.starts_with(&prefix)).cloned().collect()
    }

    /// For a topic, it checks only the namespace.
    pub fn check_exists(&self, resource: Resource) -> Answer {
        let missing = match (resource.namespace(), resource.tenant()) {
            (Some(name), _) if !self.namespaces.contains_key(name) => Resource::Namespace(name),
            (None, Some(name)) if !self.tenants.contains_key(name) => resource,
            _ => return Ok(()),
        };
        Err(RefusalKind::TopicNotFound.because(format!("{missing} does not exist")))
    }

    /// Their ids are never given out again.
    pub fn new_ranges(&mut self, count: u32) -> Answer<Ranges> {
        let first = self.last_bundle + 1;
        // Pulsar's clients take a topic's id for a signed number.
        let last =
            self.last_bundle.checked_add(count).filter(|last| *last < i32::MAX.unsigned_abs());
        self.last_bundle =
            last.ok_or_else(|| RefusalKind::Unsupported.because("the bundles' ids are used up"))?;
        let range =
            |index| (((u64::from(index) << 32) / u64::from(count)) as u32, BundleId(first + index));
        Ok((0..count).map(range).collect())
    }

    pub fn note_taken(&mut self, ranges: &Ranges) {
        self.last_bundle =
            ranges.iter().map(|(_, bundle)| bundle.0).fold(self.last_bundle, u32::max);
    }

    pub fn add_namespace(&mut self, name: &str, ranges: Ranges) {
        if self.namespaces.get(name).is_some_and(|known| known.ranges == ranges) {
            return;
        }
        self.note_taken(&ranges);
        let resource = Resource::Namespace(name);
        let tenant = self.tenants.entry(resource.tenant().unwrap_or_default().into()).or_default();
        self.namespaces.insert(
            name.into(),
            Namespace { ranges, brakes: Brakes::within(tenant.brake.clone()) },
        );
        let rules = self.rules.remove(name);
        self.set_rules(resource, rules);
    }

    pub fn remove_namespace(&mut self, name: &str) {
        self.namespaces.remove(name);
        self.partitions.remove(name);
    }

    pub fn rules(&self, name: &str) -> Option<&Rules> {
        self.rules.get(name)
    }

    /// What has rules within a tenant or a namespace, itself last.
    pub fn ruled_within(&self, outer: Resource) -> Vec<Subject> {
        let name = outer.name();
        let below = ["persistent://", "non-persistent://", ""].into_iter().flat_map(|domain| {
            let prefix = format!("{domain}{name}/");
            let names = self.rules.range(prefix.clone()..).map(|(name, _)| name.as_str());
            names.take_while(move |name| name.starts_with(&prefix))
        });
        let within =
            below.chain(self.rules.contains_key(name).then_some(name)).flat_map(Subject::parse);
        // A tenant may be named `persistent:`.
        within.filter(|inner| inner.resource().tenant() == outer.tenant()).collect()
    }

    /// For a tenant, it also makes it exist or not.
    pub fn set_rules(&mut self, resource: Resource, rules: Option<Rules>) {
        let (name, exists, new) =
            (resource.name(), rules.is_some(), rules.clone().unwrap_or_default());
        let old = match rules {
            Some(rules) => self.rules.insert(name.into(), rules),
            None => self.rules.remove(name),
        };
        let (old, quota) = (old.unwrap_or_default(), new.quota);
        match quota.storage_bytes {
            Some(limit) => self.storage_quotas.insert(name.into(), limit),
            None => self.storage_quotas.remove(name),
        };
        if (old.admins, old.grants) != (new.admins, new.grants) {
            self.note_change(resource);
        }
        let brakes = resource.namespace().and_then(|name| self.brakes_of(name));
        if let Some(brakes) = &brakes {
            brakes.topic_rates.fetch_add(new.policy.publish_rate.iter().len(), Relaxed);
            brakes.topic_rates.fetch_sub(old.policy.publish_rate.iter().len(), Relaxed);
        }
        match (resource, brakes) {
            (Resource::Tenant(_), _) if !exists => drop(self.tenants.remove(name)),
            (Resource::Tenant(_), _) => {
                let tenant = self.tenants.entry(name.into()).or_default();
                tenant.brake.set(quota.messages_per_second, quota.bytes_per_second);
            }
            (Resource::Namespace(_), Some(brakes)) => {
                brakes.own.set(quota.messages_per_second, quota.bytes_per_second)
            }
            _ => {}
        }
    }

    /// Makes the tenant's connections check again what they may use.
    pub fn note_change(&mut self, resource: Resource) {
        self.last_generation += 1;
        if let Some(tenant) = resource.tenant().and_then(|name| self.tenants.get_mut(name)) {
            tenant.generation = self.last_generation;
            for session in tenant.sessions.lock().values() {
                drop(session.send(EventBatch { bundle: None, events: vec![Event::RightsChanged] }));
            }
        }
    }

    pub fn generation(&self, resource: Resource) -> Option<u64> {
        Some(self.tenants.get(resource.tenant()?)?.generation)
    }

    pub fn sessions(&self, resource: Resource) -> Option<&Arc<Sessions>> {
        Some(&self.tenants.get(resource.tenant()?)?.sessions)
    }

    pub fn brakes_of(&self, namespace: &str) -> Option<Arc<Brakes>> {
        Some(self.namespaces.get(namespace)?.brakes.clone())
    }

    /// Those of tenants and namespaces that have a rate, by name.
    pub fn shared_brakes(&self) -> impl Iterator<Item = (&str, &Brake)> {
        let of_tenants = self.tenants.iter().map(|(name, tenant)| (name.as_str(), &*tenant.brake));
        let of_namespaces =
            self.namespaces.iter().map(|(name, one)| (name.as_str(), &one.brakes.own));
        of_tenants.chain(of_namespaces).filter(|(_, brake)| brake.is_on())
    }

    pub fn namespace_of_each_bundle(&self) -> HashMap<BundleId, String> {
        let namespaces = self.namespaces.iter();
        namespaces
            .flat_map(|(name, one)| one.ranges.iter().map(|(_, bundle)| (*bundle, name.clone())))
            .collect()
    }

    pub fn storage_quotas(&self) -> BTreeMap<String, u64> {
        self.storage_quotas.clone()
    }

    pub fn bundle_of(&self, topic: &TopicName) -> Answer<BundleId> {
        self.bundle_at(topic.namespace(), topic.ring_position())
    }

    pub fn bundle_at(&self, namespace: &str, position: u32) -> Answer<BundleId> {
        let missing =
            || RefusalKind::TopicNotFound.because(format!("namespace {namespace} does not exist"));
        let ranges = &self.namespaces.get(namespace).ok_or_else(missing)?.ranges;
        Ok(ranges[ranges.partition_point(|(start, _)| *start <= position) - 1].1)
    }

    pub fn bundles_of(&self, namespace: &str) -> Vec<BundleId> {
        let ranges = self.namespaces.get(namespace).into_iter().flat_map(|found| &found.ranges);
        ranges.map(|(_, bundle)| *bundle).collect()
    }

    pub fn partitioned_in(&self, namespace: &str) -> impl Iterator<Item = TopicName> {
        let prefixes = TopicName::DOMAINS.map(|domain| format!("{domain}://{namespace}/"));
        let names = self
            .partitioned
            .keys()
            .filter(move |name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        names.flat_map(|name| TopicName::parse(name))
    }

    pub fn shape_of(&self, topic: &TopicName) -> Answer<Shape> {
        self.bundle_of(topic)?;
        let Some((parent, index)) = topic.as_partition() else {
            let count = self.partitioned.get(topic.as_str());
            return Ok(count.map_or(Shape::Plain, |count| Shape::Partitioned(*count)));
        };
        match self.partitioned.get(parent) {
            Some(count) if index < *count => Ok(Shape::Partition),
            _ => {
                let reason =
                    format!("there is no partitioned topic {parent} with a partition {index}");
                Err(RefusalKind::TopicNotFound.because(reason))
            }
        }
    }

    pub fn check_room(&self, topic: &TopicName, more_partitions: u32) -> Answer {
        match self.partitions.get(topic.namespace()).unwrap_or(&0) + more_partitions {
            ..=NAMESPACE_PARTITIONS_MAX => Ok(()),
            _ => Err(RefusalKind::NotAllowed
                .because(format!("a namespace can have {NAMESPACE_PARTITIONS_MAX} partitions"))),
        }
    }

    pub fn add_partitioned(&mut self, topic: &TopicName, partitions: u32) {
        self.remove_partitioned(topic);
        self.partitioned.insert(topic.to_string(), partitions);
        *self.partitions.entry(topic.namespace().into()).or_default() += partitions;
    }

    pub fn remove_partitioned(&mut self, topic: &TopicName) {
        let count = self.partitioned.remove(topic.as_str()).unwrap_or(0);
        self.partitions.entry(topic.namespace().into()).and_modify(|sum| *sum -= count);
    }

    pub fn is_reserved(&self, topic: &TopicName) -> bool {
        self.reserved
            .as_deref()
            .is_some_and(|name| name == topic.whole() || name == topic.namespace())
    }
}
