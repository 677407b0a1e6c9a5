//! Copies the tenants, policies and schemas to the archive, where a restore finds them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use swarmlog_broker::Stores;
use swarmlog_model::{Answer, RefusalKind};
use tokio::sync::oneshot;

use crate::broker::{Broker, closing};

const RETRY_AFTER: Duration = Duration::from_secs(10);

impl Broker {
    /// Starts at once, whether or not anybody waits.
    pub fn save_settings(&self) -> impl Future<Output = Answer> + use<> {
        let (Stores { archive, metadata, .. }, (done, saved)) =
            (self.stores.clone(), oneshot::channel());
        match self.config.bundle.archives {
            true => {
                self.lanes.uploads.run(move || drop(done.send(archive.save_settings(&*metadata))))
            }
            false => drop(done.send(Ok(()))),
        }
        async {
            saved.await.map_err(|_| closing())?.map_err(|error| RefusalKind::Storage.because(error))
        }
    }

    /// Tries until it succeeds, since an idle broker has no upload that would do it.
    pub fn save_settings_in_background(self: &Arc<Self>) {
        let (saved, broker) = (self.save_settings(), Arc::downgrade(self));
        tokio::spawn(async move {
            if let (Err(error), Some(broker)) = (saved.await, broker.upgrade()) {
                tracing::warn!(%error, "cannot save the settings in the archive yet");
                broker.save_settings_after(RETRY_AFTER);
            }
        });
    }

    /// Calls that come meanwhile share the saving.
    pub fn save_settings_after(self: &Arc<Self>, delay: Duration) {
        if self.is_saving_due.swap(true, Ordering::AcqRel) {
            return;
        }
        let broker = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            if let Some(broker) = broker.upgrade().filter(|it| it.closed.get().is_none()) {
                broker.is_saving_due.store(false, Ordering::Release);
                broker.save_settings_in_background();
            }
        });
    }
}
