//! One of several brokers that share bookies and a ZooKeeper.
//!
//! Who serves what is one [`View`] in ZooKeeper, which any broker may change. It is only a hint:
//! a broker that is wrong about a bundle finds its ledger sealed, and acknowledges nothing.

mod balance;
mod catalog;
mod forwarding;
mod membership;
pub mod messages;
mod peers;
mod placement;
mod survey;
mod view;
mod watching;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use swarmlog_model::store::StoreError;
use swarmlog_model::{BrokerId, BundleId};
use swarmlog_zookeeper::{Keeper, Presence, ZooMetadata};
use tokio::sync::{Semaphore, SetOnce, watch};

pub use self::forwarding::answer_peer;
pub use self::messages::{MESSAGE_BYTES_MAX, PEER_PATH, travelling_entry};
use self::peers::Peers;
pub use self::survey::Survey;
pub use self::view::{Fencing, Tenure, View};
use crate::broker::Broker;
use crate::listener::Site;

const BROKERS: &str = "/swarmlog/brokers";
const VIEW: &str = "/swarmlog/view";
/// What a takeover may take, once ZooKeeper has given a broker up.
const TAKEOVER_TIME: Duration = Duration::from_secs(2);
/// The pulse is taken three times as often.
const STALL_MIN: Duration = Duration::from_millis(1500);
/// The other job threads are left to the bundles that run.
const OPENINGS_AT_ONCE_MAX: usize = 32;

pub struct BookieFacts {
    pub id: String,
    pub address: String,
    pub is_writable: bool,
}

pub struct ClusterOptions {
    pub metadata: Arc<ZooMetadata>,
    /// It blocks.
    pub list_bookies: Box<dyn Fn() -> Result<Vec<BookieFacts>, StoreError> + Send + Sync>,
    /// The writable bookies that a new ledger needs.
    pub ensemble: usize,
    /// Whether bundles move by load, and not only when a broker leaves.
    pub balances: bool,
}

pub struct Cluster {
    pub options: ClusterOptions,
    /// Tells this run of the broker from any other.
    run: u64,
    site: Site,
    presence: Presence,
    id: SetOnce<BrokerId>,
    view: watch::Sender<Arc<View>>,
    peers: Peers,
    /// For changing the view, and for taking the catalog's lock.
    view_turn: tokio::sync::Mutex<()>,
    lock_turn: tokio::sync::Mutex<()>,
    leaving: SetOnce<()>,
    /// When the process was last seen to run, and how often it had stood still before.
    pulse: Mutex<(Duration, u64)>,
    /// When it last gave a bundle away because it could not open it.
    ailed_at: Mutex<Option<Instant>>,
    pub openings: Semaphore,
    pub fencings: AtomicU64,
    pub handovers: AtomicU64,
}

impl Cluster {
    pub async fn new(options: ClusterOptions, site: Site) -> Result<Self, StoreError> {
        let (keeper, run) = (options.metadata.keeper().clone(), u64::from_le_bytes(random()?));
        Ok(Self {
            peers: Peers::new(&keeper).await?,
            presence: Presence::new(keeper, format!("{BROKERS}/{run:016x}")),
            options,
            run,
            site,
            id: SetOnce::new(),
            view: watch::Sender::default(),
            view_turn: Default::default(),
            lock_turn: Default::default(),
            leaving: SetOnce::new(),
            pulse: Mutex::new((uptime(), 0)),
            ailed_at: Mutex::new(None),
            openings: Semaphore::new(OPENINGS_AT_ONCE_MAX),
            fencings: AtomicU64::new(0),
            handovers: AtomicU64::new(0),
        })
    }

    /// 0 until it has joined.
    pub fn id(&self) -> BrokerId {
        self.id.get().copied().unwrap_or_default()
    }

    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    pub fn owns(&self, bundle: BundleId) -> bool {
        self.view.borrow().tenure(bundle).is_some_and(|tenure| tenure.broker == self.id())
    }

    /// Why a load balancer should send it no new clients.
    pub fn ailment(&self) -> Option<&'static str> {
        match self.view().members.get(&self.id()) {
            _ if self.leaving.initialized() => Some("this broker is leaving the cluster"),
            None => {
                Some("this broker has lost its place in the cluster, and needs ZooKeeper to rejoin")
            }
            Some(_) => None,
        }
    }

    /// Rises whenever the process has stood still for long enough to have lost its bundles. Their
    /// ledgers may be deleted by now, and then bookies may have forgotten that they were sealed.
    pub fn stalls(&self) -> u64 {
        let ((last, count), now) = (&mut *self.pulse.lock(), uptime());
        let gap = now.saturating_sub(std::mem::replace(last, now));
        *count += u64::from(gap > STALL_MIN.max(self.keeper().session_timeout() / 2));
        *count
    }

    fn keeper(&self) -> &Keeper {
        self.options.metadata.keeper()
    }

    /// How long a broker that does not answer is waited for.
    pub fn patience(&self) -> Duration {
        self.keeper().session_timeout() + TAKEOVER_TIME
    }
}

impl Broker {
    /// For the code that runs only in a cluster.
    fn membership(&self) -> &Cluster {
        self.cluster.as_ref().expect("it is in a cluster")
    }
}

/// Unlike `Instant`, it goes on while the machine is suspended.
fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    let filled = getrandom::getrandom(&mut bytes);
    filled.map(|()| bytes).map_err(|error| StoreError::Io(format!("no random numbers: {error}")))
}
