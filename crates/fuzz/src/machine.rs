//! The real stores, on the simulator's disk and bucket.

use std::sync::Arc;

use swarmlog_broker::Stores;
use swarmlog_disk::{JournalOptions, LocalStore, Writer};
use swarmlog_model::store::StoreError;
use swarmlog_server::Translator;
use swarmlog_sim::{Node, NodeOptions, Plant};

pub const JOURNAL: JournalOptions =
    JournalOptions { sync: true, segment_bytes: 64 << 10, reserve_bytes: 1 };

/// It is never started: only its disk, metadata and bucket are used.
pub fn empty() -> Node {
    let (bundle, archive) = Default::default();
    let options = NodeOptions { bundle_count: 1, bundle, journal: JOURNAL, archive };
    Node::new(fastrand::Rng::with_seed(0), options, Plant::Nothing)
}

/// The caller does the work of the journal's thread.
pub fn open_stores(machine: &Node) -> Result<(Stores, Writer), StoreError> {
    let (ledgers, writer) = LocalStore::open(machine.disk.clone(), JOURNAL)?;
    let (metadata, archive) = (machine.metadata.clone(), Arc::new(machine.archive()));
    archive.claim(&*metadata, 1)?;
    Ok((
        Stores { ledgers, metadata, archive, converter: Arc::new(Translator::new(1 << 20)) },
        writer,
    ))
}
