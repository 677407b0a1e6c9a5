//! Adding and deleting versions. A change is decided on what the store holds, and is written only
//! if the store still holds that.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use swarmlog_model::store::Version;
use swarmlog_model::{Answer, Refusal, RefusalKind, Schema, SchemaVersion, TopicName};
use swarmlog_schema::{Fault, History};

use super::{owner_of, stored};
use crate::access::Resource;
use crate::broker::{Broker, closing};
use crate::catalog::Shape;

const ATTEMPTS_MAX: usize = 8;
/// The archive gets all metadata at once, so a burst of changes shares one copy. An upload of
/// messages does not wait for this: it saves the metadata first.
const SAVING_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Client,
    /// Is not bound by the policy on automatic updates, and need not wait for the topic to exist.
    Upload,
}

impl Broker {
    pub async fn upload_schema(
        self: &Arc<Self>,
        topic: &TopicName,
        schema: Arc<Schema>,
    ) -> Answer<SchemaVersion> {
        // The owner's name is stored, and must be read back as the same.
        if TopicName::parse(owner_of(topic))?.as_partition().is_some() {
            return Err(RefusalKind::InvalidName.because("a partition has no partitions"));
        }
        self.add_schema(topic, schema, Author::Upload).await
    }

    /// A schema that is there already keeps its version.
    pub(super) async fn add_schema(
        self: &Arc<Self>,
        topic: &TopicName,
        schema: Arc<Schema>,
        author: Author,
    ) -> Answer<SchemaVersion> {
        self.with_turn(topic, async move |broker, topic| {
            for _ in 0..ATTEMPTS_MAX {
                if let Some(version) = broker.try_adding(&topic, schema.clone(), author).await? {
                    return Ok(version);
                }
            }
            Err(contended(&topic))
        })
        .await
    }

    /// `None` if another writer came first.
    async fn try_adding(
        self: &Arc<Self>,
        topic: &TopicName,
        schema: Arc<Schema>,
        author: Author,
    ) -> Answer<Option<SchemaVersion>> {
        let (old, expected) = self.reload_schemas(topic).await?;
        let settings = self.schema_settings(Resource::Topic(topic));
        let decide = move || {
            if let Some(version) = old.find(&schema)? {
                return Ok((version, None));
            }
            if author == Author::Client && !settings.updates_automatically {
                let why = "with the policy: it is not registered, and automatic updates are off";
                return Err(Fault::Incompatible(why.into()));
            }
            old.check_successor(&schema, settings.strategy)?;
            let mut new = History::clone(&old);
            Ok((new.push(&schema, SystemTime::now().into())?, Some(new)))
        };
        let (version, new) = self.schemas.check(decide).await??;
        let Some(new) = new else { return Ok(Some(version)) };
        self.schemas.check_room(topic, &new)?;
        match author {
            Author::Client => self.provide_topic(topic).await?,
            Author::Upload => self.check_namespace_stays(topic)?,
        }
        Ok(self.store_schemas(topic, new, expected).await?.then_some(version))
    }

    /// Creates it as the client's open would, so that the version has a topic to be deleted with.
    async fn provide_topic(self: &Arc<Self>, topic: &TopicName) -> Answer {
        if let Shape::Partitioned(_) = self.catalog.read().shape_of(topic)? {
            let reason = format!("topic {topic} is partitioned; use its partitions");
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        let wanted = vec![Ok((topic.clone(), 0))];
        self.describe_partitions(wanted, self.config.creates_topics).await.remove(0).map(drop)
    }

    fn check_namespace_stays(&self, topic: &TopicName) -> Answer {
        let (catalog, namespace) = (self.catalog.read(), topic.namespace());
        if catalog.reserved.as_deref() == Some(namespace) {
            let reason = format!("namespace {namespace} is being deleted");
            return Err(RefusalKind::TopicNotFound.because(reason));
        }
        catalog.check_exists(Resource::Topic(topic))
    }

    /// Later versions go on counting. Returns the deletion's own number, if there was a schema.
    pub async fn clear_schemas(
        self: &Arc<Self>,
        topic: &TopicName,
    ) -> Answer<Option<SchemaVersion>> {
        self.with_turn(topic, async move |broker, topic| {
            for _ in 0..ATTEMPTS_MAX {
                let (old, expected) = broker.reload_schemas(&topic).await?;
                if old.is_empty() {
                    return Ok(None);
                }
                let mut new = History::clone(&old);
                let version = new.clear();
                if broker.store_schemas(&topic, new, expected).await? {
                    return Ok(Some(version));
                }
            }
            Err(contended(&topic))
        })
        .await
    }

    /// Leaves nothing, so the next version is 0.
    pub async fn remove_schemas(self: &Arc<Self>, topic: &TopicName) -> Answer {
        self.with_turn(topic, async move |broker, topic| {
            // Most topics have none, and a read is far cheaper than a deletion.
            if broker.reload_schemas(&topic).await?.1.is_some() {
                let name = topic.clone();
                broker.on_metadata(move |store| stored::delete(store, &name)).await?;
                broker.schemas.set(&topic, None);
                broker.save_settings_after(SAVING_DELAY);
            }
            Ok(())
        })
        .await
    }

    /// For a topic that has been deleted. Its namesake of the other domain still needs the versions.
    pub async fn release_schemas(self: &Arc<Self>, topic: &TopicName) -> Answer {
        if self.schemas.get(topic).is_some() && self.exists(&topic.namesake()).await? {
            return Ok(());
        }
        self.remove_schemas(topic).await
    }

    /// Call it with the namespace reserved, and its topics deleted.
    pub async fn remove_schemas_in(self: &Arc<Self>, namespace: &str) -> Answer {
        for topic in self.schemas.topics_in(namespace).await {
            self.remove_schemas(&topic).await?;
        }
        Ok(())
    }

    /// After another broker has changed them.
    pub async fn refresh_schemas(&self, topic: &TopicName) -> Answer {
        let _turn = self.schemas.turn_of(topic).await;
        self.reload_schemas(topic).await.map(drop)
    }

    /// Call it with the topic's turn.
    pub(super) async fn reload_schemas(
        &self,
        topic: &TopicName,
    ) -> Answer<(Arc<History>, Option<Version>)> {
        let name = topic.clone();
        let (history, version) = self.on_metadata(move |it| stored::get(it, &name)).await?.unzip();
        let history = history.map(Arc::new);
        self.schemas.set(topic, history.clone());
        Ok((history.unwrap_or_default(), version))
    }

    /// Returns false if another writer came first.
    async fn store_schemas(
        self: &Arc<Self>,
        topic: &TopicName,
        history: History,
        expected: Option<Version>,
    ) -> Answer<bool> {
        let (name, history) = (topic.clone(), Arc::new(history));
        let copy = history.clone();
        let is_stored = self.on_metadata(move |it| stored::put(it, &name, &copy, expected)).await?;
        if is_stored {
            self.schemas.set(topic, Some(history));
            self.save_settings_after(SAVING_DELAY);
        }
        Ok(is_stored)
    }

    /// `change` has a task of its own, so that a caller who hangs up cannot leave it half done.
    async fn with_turn<T: Send + 'static, F: Future<Output = Answer<T>> + Send>(
        self: &Arc<Self>,
        topic: &TopicName,
        change: impl FnOnce(Arc<Self>, TopicName) -> F + Send + 'static,
    ) -> Answer<T> {
        let (broker, topic) = (self.clone(), topic.clone());
        let changed = tokio::spawn(async move {
            let (turn, had_any) =
                (broker.schemas.turn_of(&topic).await, broker.schemas.get(&topic).is_some());
            let changed = change(broker.clone(), topic.clone()).await;
            drop(turn);
            if had_any || broker.schemas.get(&topic).is_some() {
                broker.tell_peers_of_changes().await;
            }
            changed
        });
        changed.await.unwrap_or_else(|_| Err(closing()))
    }
}

fn contended(topic: &TopicName) -> Refusal {
    RefusalKind::Storage.because(format!("others keep changing the schema of {topic}; try again"))
}
