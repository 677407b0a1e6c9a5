//! The way to a cluster's ZooKeeper and bookies.

use std::sync::Arc;

use anyhow::Context;
use swarmlog_bookkeeper::{Bookie, BookieStore, bookies};
use swarmlog_server::{BookieFacts, ClusterOptions};
use swarmlog_zookeeper::{Keeper, ZooMetadata};
use tokio::runtime::Handle;

use swarmlog_settings::ClusterSettings;

pub struct Link {
    pub metadata: Arc<ZooMetadata>,
    /// BookKeeper's, which is usually the same.
    ledger_keeper: Arc<Keeper>,
}

/// The brokers' ZooKeeper and BookKeeper's. It writes nothing.
pub fn connect_to(settings: &ClusterSettings) -> anyhow::Result<Option<[Arc<Keeper>; 2]>> {
    let Some((own, ledgers)) = settings.places() else { return Ok(None) };
    let connect = |hosts: &str| {
        Keeper::connect(hosts, settings.session_timeout).map_err(|error| {
            anyhow::anyhow!(
                "{error}; start it, or correct metadataStoreUrl and bookkeeperMetadataServiceUri"
            )
        })
    };
    let own = own.hosts + &own.path;
    let keeper = connect(&own)?;
    let ledger_keeper =
        if own == ledgers.hosts { keeper.clone() } else { connect(&ledgers.hosts)? };
    Ok(Some([keeper, ledger_keeper]))
}

impl Link {
    /// `None` for a single node.
    pub fn connect(settings: &ClusterSettings) -> anyhow::Result<Option<Self>> {
        let Some([keeper, ledger_keeper]) = connect_to(settings)? else { return Ok(None) };
        Ok(Some(Self { metadata: Arc::new(ZooMetadata::open(keeper)?), ledger_keeper }))
    }

    pub fn ledgers(
        &self,
        settings: &ClusterSettings,
        runtime: &Handle,
    ) -> anyhow::Result<Arc<BookieStore>> {
        BookieStore::open(self.ledger_keeper.clone(), settings.bookies.clone(), runtime.clone())
            .context("cannot use BookKeeper")
    }

    pub fn options(&self, settings: &ClusterSettings) -> ClusterOptions {
        let (keeper, root) = (self.ledger_keeper.clone(), settings.bookies.ledgers_root.clone());
        let facts = |Bookie { id, address, is_writable }| BookieFacts { id, address, is_writable };
        ClusterOptions {
            metadata: self.metadata.clone(),
            list_bookies: Box::new(move || {
                Ok(bookies(&keeper, &root)?.into_iter().map(facts).collect())
            }),
            ensemble: settings.bookies.quorums.ensemble,
            balances: settings.balances,
        }
    }
}
