//! What is set about schemas for the broker, a namespace or a topic.

use serde::{Deserialize, Serialize};
use swarmlog_schema::Strategy;

use crate::access::Resource;
use crate::broker::Broker;

#[derive(Clone, Copy, Debug)]
pub struct SchemaSettings {
    pub strategy: Strategy,
    /// Whether clients may add versions, and not only uploads.
    pub updates_automatically: bool,
    /// Whether a topic with a schema refuses publishes without one, except Kafka's.
    pub is_enforced: bool,
}

impl Default for SchemaSettings {
    fn default() -> Self {
        Self { strategy: Strategy::Full, updates_automatically: true, is_enforced: false }
    }
}

/// `None` leaves it to the namespace, or else to the broker.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaPolicy {
    pub strategy: Option<Strategy>,
    pub updates_automatically: Option<bool>,
    pub is_enforced: Option<bool>,
}

impl SchemaPolicy {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    fn over(self, outer: SchemaSettings) -> SchemaSettings {
        SchemaSettings {
            strategy: self.strategy.unwrap_or(outer.strategy),
            updates_automatically: self
                .updates_automatically
                .unwrap_or(outer.updates_automatically),
            is_enforced: self.is_enforced.unwrap_or(outer.is_enforced),
        }
    }
}

impl Broker {
    /// What is in force.
    pub fn schema_settings(&self, resource: Resource) -> SchemaSettings {
        let (catalog, own) = (self.catalog.read(), self.config.schemas);
        let places = resource.namespace().into_iter().chain([resource.name()]);
        let found = places
            .filter_map(|name| catalog.rules(name))
            .fold(own, |outer, rules| rules.schemas.over(outer));
        // As on Pulsar, no policy lifts what the broker enforces. Libraries send `false` unasked.
        SchemaSettings { is_enforced: own.is_enforced || found.is_enforced, ..found }
    }
}
