//! What is set for a tenant, a namespace or a topic: who may do what, quotas and policies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swarmlog_auth::ROLE_BYTES_MAX;
use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_model::{
    Answer, NamespaceName, Query, RefusalKind, TenantName, TopicName, TopicPolicy,
};

use crate::access::Resource;
use crate::broker::Broker;
use crate::catalog::{VERSION, key_of, load_all, put_value};
use crate::schemas::SchemaPolicy;

pub const RULES: &str = "rules/";
const ROLES_MAX: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Produce,
    Consume,
}

pub type Grants = BTreeMap<String, BTreeSet<Action>>;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Quota {
    pub messages_per_second: Option<u64>,
    pub bytes_per_second: Option<u64>,
    pub storage_bytes: Option<u64>,
}

/// A field that is not known may be a restriction, so it stops the start.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub admins: BTreeSet<String>,
    pub grants: Grants,
    pub quota: Quota,
    pub policy: TopicPolicy,
    #[serde(skip_serializing_if = "SchemaPolicy::is_unset")]
    pub schemas: SchemaPolicy,
}

/// What has rules. A tenant exists as long as it has any, even if they are empty.
#[derive(Clone)]
pub enum Subject {
    Tenant(TenantName),
    Namespace(NamespaceName),
    Topic(TopicName),
}

impl Subject {
    pub fn resource(&self) -> Resource<'_> {
        match self {
            Self::Tenant(name) => Resource::Tenant(name.as_str()),
            Self::Namespace(name) => Resource::Namespace(name.as_str()),
            Self::Topic(name) => Resource::Topic(name),
        }
    }

    pub fn parse(name: &str) -> Answer<Self> {
        match name.matches('/').count() {
            0 => TenantName::parse(name).map(Self::Tenant),
            1 => NamespaceName::parse(name).map(Self::Namespace),
            _ => TopicName::parse(name).map(Self::Topic),
        }
    }
}

pub fn load(store: &dyn MetadataStore) -> Result<HashMap<String, Rules>, StoreError> {
    load_all(store.list(RULES)?, decode)
}

pub fn decode(reader: &mut Reader) -> Result<Rules, Malformed> {
    serde_json::from_slice(reader.counted()?).map_err(Malformed::invalid)
}

fn store(store: &dyn MetadataStore, name: &str, rules: Option<&Rules>) -> Result<(), StoreError> {
    let key = key_of(RULES, name);
    let Some(rules) = rules else { return store.delete(&key) };
    let value = block(VERSION, |out| {
        out.put_counted(name.as_bytes());
        out.put_counted(&serde_json::to_vec(rules).expect("its keys are text"));
    });
    put_value(store, &key, &value)
}

impl Rules {
    fn check(&self) -> Answer {
        let is_bad = |role: &&String| {
            role.trim().is_empty()
                || role.len() > ROLE_BYTES_MAX
                || role.contains(char::is_control)
                || matches!(role.as_str(), "." | "..")
        };
        if let Some(role) = self.admins.iter().chain(self.grants.keys()).find(is_bad) {
            let reason = format!(
                "{role:.80?} is no role: one has up to {ROLE_BYTES_MAX} bytes of printable text"
            );
            return Err(RefusalKind::InvalidName.because(reason));
        }
        if self.admins.len() + self.grants.len() > ROLES_MAX {
            return Err(
                RefusalKind::Unsupported.because(format!("there is room for {ROLES_MAX} roles"))
            );
        }
        Ok(())
    }
}

impl Broker {
    pub fn rules_of(&self, resource: Resource) -> Rules {
        self.catalog.read().rules(resource.name()).cloned().unwrap_or_default()
    }

    pub async fn check_exists(self: &Arc<Self>, subject: &Subject) -> Answer {
        match subject {
            Subject::Topic(topic) => self.count_partitions(topic, false).await.map(drop),
            _ => self.catalog.read().check_exists(subject.resource()),
        }
    }

    /// It is in force, and durable, once this returns.
    pub async fn change_rules(
        self: &Arc<Self>,
        subject: Subject,
        change: impl FnOnce(&mut Rules) -> Answer + Send + 'static,
    ) -> Answer {
        self.exclusively(async move |broker| {
            broker.check_exists(&subject).await?;
            let mut rules = broker.rules_of(subject.resource());
            change(&mut rules)?;
            let is_kept = matches!(subject, Subject::Tenant(_)) || rules != Rules::default();
            broker.set_rules(subject.resource(), is_kept.then_some(rules)).await
        })
        .await
    }

    /// Call it [exclusively](Self::exclusively).
    pub async fn set_rules(
        self: &Arc<Self>,
        resource: Resource<'_>,
        rules: Option<Rules>,
    ) -> Answer {
        let old = self.catalog.read().rules(resource.name()).cloned();
        if old == rules {
            return Ok(());
        }
        rules.as_ref().map_or(Ok(()), Rules::check)?;
        let (name, copy) = (resource.name().to_owned(), rules.clone());
        self.on_metadata(move |metadata| store(metadata, &name, copy.as_ref())).await?;
        self.enforce_rules(resource, rules).await;
        Ok(())
    }

    /// For rules that are stored.
    pub async fn enforce_rules(self: &Arc<Self>, resource: Resource<'_>, rules: Option<Rules>) {
        let (old, new) = (self.rules_of(resource), rules.clone().unwrap_or_default());
        self.install_rules(resource, rules);
        if let Some(namespace) = resource.namespace().filter(|_| old.policy != new.policy) {
            self.query_own_bundles(namespace, Query::Review).await;
        }
        if old.quota.storage_bytes != new.quota.storage_bytes {
            self.check_storage().await;
        }
    }

    pub fn install_rules(&self, resource: Resource, rules: Option<Rules>) {
        if let Some(namespace) = resource.namespace().filter(|_| self.config.applies_policies) {
            let policy = rules.as_ref().map(|rules| rules.policy).unwrap_or_default();
            self.config.bundle.policies.set(namespace, resource.name(), policy);
        }
        self.catalog.write().set_rules(resource, rules);
    }
}

#[test]
fn a_role_is_no_longer_than_a_login_can_prove() {
    let check = |length| Rules { admins: ["r".repeat(length)].into(), ..Rules::default() }.check();
    assert_eq!(check(256), Ok(()));
    assert_eq!(check(257).unwrap_err().kind, RefusalKind::InvalidName);
}

/// They are stored under the names of their fields, so none may be renamed.
#[test]
fn stored_rules_read_back_whole() {
    let stored = serde_json::json!({
        "admins": ["boss"],
        "grants": { "worker": ["produce", "consume"] },
        "quota": { "messagesPerSecond": 1, "bytesPerSecond": 2, "storageBytes": 3 },
        "policy": {
            "retention_millis": 4, "retention_bytes": 5, "ttl_millis": 6, "deduplicates": true,
            "backlog_bytes": { "limit": 7, "action": "consumer_backlog_eviction" },
            "backlog_millis": { "limit": 8, "action": "producer_request_hold" },
            "publish_rate": { "messages": 9, "bytes": null, "seconds": 1 },
            "dispatch_rate": { "messages": null, "bytes": 10, "seconds": 2 },
            "consumer_unacked_max": 11, "subscription_unacked_max": 12,
            "subscription_idle_millis": 13,
            "inactivity": { "deletes": true, "takes_subscriptions": false, "millis": 14 },
        },
        "schemas": { "strategy": "FULL", "updates_automatically": false, "is_enforced": true },
    });
    let actions = ["producer_request_hold", "producer_exception"];
    let strategies = "ALWAYS_INCOMPATIBLE ALWAYS_COMPATIBLE BACKWARD FORWARD FULL \
        BACKWARD_TRANSITIVE FORWARD_TRANSITIVE FULL_TRANSITIVE";
    for (index, strategy) in strategies.split(' ').enumerate() {
        let mut stored = stored.clone();
        stored["schemas"]["strategy"] = strategy.into();
        stored["policy"]["backlog_millis"]["action"] = actions[index % 2].into();
        let mut bytes = Vec::new();
        bytes.put_counted(stored.to_string().as_bytes());
        let rules = decode(&mut Reader::new(&bytes)).unwrap();
        assert_eq!(serde_json::to_value(rules).unwrap(), stored);
    }
}
