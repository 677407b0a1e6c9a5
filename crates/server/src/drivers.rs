//! Which bundles run on this broker. A single node starts each on first use; in a cluster they
//! follow the view.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;
use swarmlog_broker::used_bundles;
use swarmlog_model::{BundleId, Query};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinHandle;

use crate::broker::Broker;
use crate::driver::{self, Message, Post};

const LIST_AGAIN_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Drivers(FxHashMap<BundleId, Running>);

struct Running {
    post: Post,
    task: JoinHandle<()>,
}

impl Drivers {
    fn start(&mut self, broker: &Arc<Broker>, bundle: BundleId, epoch: u32) -> &Post {
        let running = self.0.entry(bundle).or_insert_with(|| {
            let (inbox, messages) = unbounded_channel();
            let post = Post { bundle, epoch, inbox, effort: Arc::new(AtomicU64::new(0)) };
            Running {
                task: tokio::spawn(driver::run(broker.clone(), post.clone(), messages)),
                post,
            }
        });
        &running.post
    }

    /// Leaves running exactly these bundles, in these epochs.
    pub fn match_up(&mut self, broker: &Arc<Broker>, wanted: &FxHashMap<BundleId, u32>) {
        let is_unwanted =
            |bundle: &BundleId, one: &mut Running| wanted.get(bundle) != Some(&one.post.epoch);
        self.0
            .extract_if(is_unwanted)
            .for_each(|(_, one)| drop(one.post.inbox.send(Message::Abandon)));
        wanted.iter().for_each(|(bundle, epoch)| _ = self.start(broker, *bundle, *epoch));
    }

    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        self.0.values().map(|running| &running.post)
    }
}

impl Broker {
    /// `None` if the bundle is not this broker's, or the broker is closing.
    pub fn post_of(self: &Arc<Self>, bundle: BundleId) -> Option<Post> {
        let mut drivers = self.drivers.lock();
        match self.cluster {
            Some(_) => drivers.as_ref()?.0.get(&bundle).map(|running| running.post.clone()),
            None => Some(drivers.as_mut()?.start(self, bundle, 0).clone()),
        }
    }

    /// Opens the bundle anew, unless that driver has been replaced already.
    pub fn restart(self: &Arc<Self>, old: &Post) {
        let mut drivers = self.drivers.lock();
        let is_old = |now: &Running| now.post.inbox.same_channel(&old.inbox);
        if let Some(drivers) =
            drivers.as_mut().filter(|all| all.0.get(&old.bundle).is_some_and(is_old))
        {
            drop((drivers.0.remove(&old.bundle), old.inbox.send(Message::Abandon)));
            drivers.start(self, old.bundle, old.epoch);
        }
    }

    pub fn posts(&self) -> Vec<Post> {
        self.drivers.lock().iter().flat_map(Drivers::posts).cloned().collect()
    }

    /// Returns once every bundle has committed what it was given, or in a cluster has given up.
    pub async fn close(&self) {
        let drivers = self.drivers.lock().take().unwrap_or_default();
        let order = || if self.cluster.is_some() { Message::Abandon } else { Message::Close(None) };
        drivers.posts().for_each(|post| drop(post.inbox.send(order())));
        for running in drivers.0.into_values() {
            running.task.await.expect("drivers do not panic");
        }
        _ = self.closed.set(());
    }

    /// Opens the bundles that have been used, one after another, since their data must be
    /// archived and must expire whether or not a client asks for them.
    pub async fn open_used_bundles(self: Arc<Self>) {
        let bundles = loop {
            match self.on_metadata(used_bundles).await {
                Ok(bundles) => break bundles,
                Err(_) if self.closed.get().is_some() => return,
                Err(error) => tracing::error!(%error, "cannot list the bundles yet"),
            }
            tokio::time::sleep(LIST_AGAIN_AFTER).await;
        };
        for bundle in bundles {
            drop(self.query_one(bundle, Query::StoredBytes).await);
        }
        self.has_opened_used_bundles.store(true, Ordering::Release);
    }

    /// Those that run on this broker.
    pub fn own_bundles_of(&self, namespace: &str) -> Vec<BundleId> {
        let mut bundles = self.catalog.read().bundles_of(namespace);
        let drivers = self.drivers.lock();
        bundles.retain(|bundle| drivers.as_ref().is_some_and(|all| all.0.contains_key(bundle)));
        bundles
    }

    /// Those that may hold something, on whichever broker.
    pub async fn used_bundles_of(self: &Arc<Self>, namespace: &str) -> Vec<BundleId> {
        let mut bundles = self.catalog.read().bundles_of(namespace);
        match &self.cluster {
            Some(cluster) => {
                // Another broker may just have used one for the first time.
                if bundles.iter().any(|bundle| cluster.view().tenure(*bundle).is_none()) {
                    self.refresh_view_if_possible().await;
                }
                let view = cluster.view();
                bundles.retain(|bundle| view.tenure(*bundle).is_some());
                bundles
            }
            None if self.has_opened_used_bundles.load(Ordering::Acquire) => {
                self.own_bundles_of(namespace)
            }
            None => bundles,
        }
    }
}
