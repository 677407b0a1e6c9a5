//! What all doors share: the catalog and the bundles' drivers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use swarmlog_broker::Stores;
use swarmlog_buffers::Buffers;
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_model::{Answer, Refusal, RefusalKind, SessionId};
use tokio::sync::{Notify, SetOnce};

use crate::Config;
use crate::access::Access;
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::cluster::Cluster;
use crate::drivers::Drivers;
use crate::lanes::Lanes;
use crate::latency::Latencies;
use crate::listener::{Scheme, Site};
use crate::places::Places;
use crate::publish::Intake;
use crate::reading::Readers;
use crate::rules::{self, Subject};
use crate::schemas::Registry;

const BUFFER_SHARE_BYTES: usize = 64 << 20;

pub struct Broker {
    pub config: Config,
    pub stores: Stores,
    pub cluster: Option<Cluster>,
    pub budget: Arc<Budget>,
    pub buffers: Arc<Buffers>,
    pub lanes: Lanes,
    pub intake: Intake,
    pub readers: Readers,
    pub latencies: Latencies,
    pub catalog: RwLock<Catalog>,
    pub schemas: Registry,
    /// Set when a single node's log can no longer be written, or a cluster's catalog not be read.
    pub failure: SetOnce<StoreError>,
    /// `None` once the broker is closing.
    pub drivers: Mutex<Option<Drivers>>,
    pub closed: SetOnce<()>,
    /// What is in the catalog changes one topic at a time.
    pub reshaping: tokio::sync::Mutex<()>,
    pub reservation_ended: Notify,
    pub storage_check: tokio::sync::Mutex<()>,
    pub access: Access,
    pub addresses: Vec<(Scheme, SocketAddr)>,
    /// For the connections of Pulsar and Kafka clients.
    pub clients: Places,
    last_session: AtomicU64,
    /// From then on, a bundle without a driver is empty.
    pub has_opened_used_bundles: AtomicBool,
    pub is_saving_due: AtomicBool,
}

impl Broker {
    pub fn new(
        config: Config,
        stores: Stores,
        cluster: Option<Cluster>,
        access: Access,
        addresses: Vec<(Scheme, SocketAddr)>,
    ) -> Result<Arc<Self>, StoreError> {
        let broker = Arc::new(Self {
            clients: Places::new(config.client_connections_max),
            catalog: RwLock::new(Catalog::load(&*stores.metadata, config.namespace_bundles)?),
            schemas: Registry::load(&*stores.metadata)?,
            budget: Budget::new(config.publish_buffer_bytes, config.message_bytes_max),
            buffers: Buffers::new(BUFFER_SHARE_BYTES),
            lanes: Lanes::new(&config),
            intake: Intake::default(),
            readers: Readers::new(config.message_bytes_max),
            latencies: Latencies::default(),
            config,
            stores,
            cluster,
            failure: SetOnce::new(),
            drivers: Mutex::new(Some(Drivers::default())),
            closed: SetOnce::new(),
            reshaping: tokio::sync::Mutex::new(()),
            reservation_ended: Notify::new(),
            storage_check: tokio::sync::Mutex::new(()),
            access,
            addresses,
            last_session: AtomicU64::new(0),
            has_opened_used_bundles: AtomicBool::new(false),
            is_saving_due: AtomicBool::new(false),
        });
        for (name, rules) in rules::load(&*broker.stores.metadata)? {
            let subject =
                Subject::parse(&name).map_err(|fault| StoreError::Damaged(fault.to_string()))?;
            broker.install_rules(subject.resource(), Some(rules));
        }
        Ok(broker)
    }

    pub fn address_of(&self, scheme: Scheme) -> Option<SocketAddr> {
        self.addresses.iter().find(|(own, _)| *own == scheme).map(|(_, address)| *address)
    }

    /// For a client that has reached us at `local`.
    pub fn site(&self, local: SocketAddr) -> Site {
        let dialled = || local.ip().to_canonical().to_string();
        Site::new(self.config.advertised_address.clone().unwrap_or_else(dialled), &self.addresses)
    }

    pub fn next_session(&self) -> SessionId {
        SessionId(self.last_session.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub async fn on_metadata<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn MetadataStore) -> Result<T, StoreError> + Send + 'static,
    ) -> Answer<T> {
        let store = self.stores.metadata.clone();
        let done = tokio::task::spawn_blocking(move || work(&*store)).await;
        done.map_err(|_| closing())?.map_err(|error| RefusalKind::Storage.because(error))
    }
}

pub fn closing() -> Refusal {
    RefusalKind::Storage.because("the broker is shutting down")
}
