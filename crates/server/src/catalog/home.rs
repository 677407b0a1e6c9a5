//! A bundle's place in its namespace, for commands that run without a broker.

use std::collections::HashMap;
use std::ops::Range;

use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_model::{BundleId, TopicName};

use super::load_namespaces;

/// Enough to hit a range that is a ten-thousandth of the ring.
const NAMES_TRIED_MAX: u32 = 1 << 20;

pub struct Home {
    pub namespace: String,
    ring: Range<u64>,
}

impl Home {
    /// Of the bundles of every namespace that is not deleted.
    pub fn load_all(store: &dyn MetadataStore) -> Result<HashMap<BundleId, Self>, StoreError> {
        let mut homes = HashMap::new();
        for (namespace, ranges) in load_namespaces(store)? {
            let mut end = 1 << u32::BITS;
            for (start, bundle) in ranges.into_iter().rev() {
                let ring = start.into()..std::mem::replace(&mut end, start.into());
                homes.insert(bundle, Self { namespace: namespace.clone(), ring });
            }
        }
        Ok(homes)
    }

    /// A name that starts with `stem`, and belongs in this bundle.
    pub fn name_like(&self, stem: &str) -> Option<TopicName> {
        let name = |number| TopicName::parse(&format!("{}/{stem}-{number}", self.namespace)).ok();
        (0..NAMES_TRIED_MAX)
            .map_while(name)
            .find(|name| self.ring.contains(&name.ring_position().into()))
    }
}
