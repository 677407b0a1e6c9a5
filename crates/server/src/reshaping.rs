//! Changes of the catalog run one at a time, also across a cluster.

use std::pin::pin;
use std::sync::Arc;

use swarmlog_model::{Answer, TopicName};

use crate::broker::{Broker, closing};

impl Broker {
    /// Runs `change` with the name reserved.
    pub async fn reshape<F: Future<Output = Answer> + Send>(
        self: &Arc<Self>,
        topic: TopicName,
        change: impl FnOnce(Arc<Self>, TopicName) -> F + Send + 'static,
    ) -> Answer {
        self.exclusively(async move |broker| {
            let changed = change(broker.clone(), topic.clone());
            broker.reserving(topic.whole(), changed).await
        })
        .await
    }

    /// `change` has a task of its own, so that a caller who hangs up cannot leave it half done.
    pub async fn exclusively<F: Future<Output = Answer> + Send>(
        self: &Arc<Self>,
        change: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Answer {
        let broker = self.clone();
        let changed = tokio::spawn(async move {
            let changed = change(broker.clone());
            if broker.cluster.is_some() {
                broker.with_cluster_lock(changed).await?;
            } else {
                let _reshaping = broker.reshaping.lock().await;
                changed.await?;
            }
            broker.save_settings_in_background();
            Ok(())
        });
        changed.await.unwrap_or_else(|_| Err(closing()))
    }

    /// While `change` runs, no broker creates a topic under this name of a topic or a namespace.
    /// Call it [exclusively](Self::exclusively).
    pub async fn reserving(
        self: &Arc<Self>,
        name: &str,
        change: impl Future<Output = Answer>,
    ) -> Answer {
        self.set_reserved(Some(name.into()));
        let changed = match self.announce_reservation(name, true).await {
            Ok(()) => change.await,
            refused => refused,
        };
        self.set_reserved(None);
        // Should that fail, whoever has the lock next ends it.
        drop(self.announce_reservation(name, false).await);
        changed
    }

    pub fn set_reserved(&self, name: Option<String>) {
        self.catalog.write().reserved = name;
        self.reservation_ended.notify_waiters();
    }

    pub async fn wait_until_unreserved(&self, topic: &TopicName) {
        let ended = pin!(self.reservation_ended.notified());
        if self.catalog.read().is_reserved(topic) {
            ended.await;
        }
    }
}
