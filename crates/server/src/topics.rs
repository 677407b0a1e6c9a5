//! Operations on topics that span the catalog and the bundles.

use std::sync::Arc;

use swarmlog_model::limits::PARTITIONS_MAX;
use swarmlog_model::{Command, Deletion, Event, Refusal, RefusalKind, RequestId, TopicName};

use crate::broker::{Broker, closing};
use crate::catalog::{self, Shape};

impl Broker {
    /// The answer to [`Self::count_partitions`], if the catalog alone has it.
    pub fn known_partitions(
        &self,
        topic: &TopicName,
        may_create: bool,
    ) -> Option<Result<u32, Refusal>> {
        let config = &self.config;
        let is_made_plain =
            may_create && config.creates_topics && !config.creates_partitioned_topics;
        match self.catalog.read().shape_of(topic) {
            Ok(Shape::Partitioned(count)) => Some(Ok(count)),
            Ok(Shape::Partition) => Some(Ok(0)),
            Ok(Shape::Plain) => is_made_plain.then_some(Ok(0)),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    /// 0 means that the topic is not partitioned.
    pub async fn count_partitions(
        self: &Arc<Self>,
        topic: &TopicName,
        may_create: bool,
    ) -> Result<u32, Refusal> {
        loop {
            if let Some(known) = self.known_partitions(topic, may_create) {
                return known;
            }
            if self.has_plain_topic(topic).await? {
                return Ok(0);
            }
            if !(may_create && self.config.creates_topics) {
                return Err(
                    RefusalKind::TopicNotFound.because(format!("topic {topic} does not exist"))
                );
            }
            match self.create_partitioned(topic.clone(), self.config.default_partitions).await {
                Err(refusal) if refusal.kind != RefusalKind::TopicExists => return Err(refusal),
                _ => {}
            }
        }
    }

    pub async fn create_partitioned(
        self: &Arc<Self>,
        topic: TopicName,
        partitions: u32,
    ) -> Result<(), Refusal> {
        if !(1..=PARTITIONS_MAX).contains(&partitions) {
            let reason = format!("a topic can have from 1 to {PARTITIONS_MAX} partitions");
            return Err(RefusalKind::NotAllowed.because(reason));
        }
        if topic.as_partition().is_some() {
            let reason = "a partitioned topic cannot have the name of a partition";
            return Err(RefusalKind::InvalidName.because(reason));
        }
        topic.partition(partitions - 1)?;
        self.reshape(topic, async move |broker, topic| {
            let shape = broker.catalog.read().shape_of(&topic)?;
            if shape != Shape::Plain || broker.has_plain_topic(&topic).await? {
                let reason = format!("topic {topic} exists already");
                return Err(RefusalKind::TopicExists.because(reason));
            }
            let name = topic.clone();
            broker
                .on_metadata(move |store| catalog::store_partitioned(store, &name, partitions))
                .await?;
            broker.catalog.write().add_partitioned(&topic, partitions);
            Ok(())
        })
        .await
    }

    /// For a topic without partitions, or one partition, which then starts anew.
    pub async fn delete_topic(
        self: &Arc<Self>,
        topic: TopicName,
        how: Deletion,
    ) -> Result<(), Refusal> {
        if let Shape::Partitioned(_) = self.catalog.read().shape_of(&topic)? {
            let reason = format!("topic {topic} is partitioned; delete it with its partitions");
            return Err(RefusalKind::TopicExists.because(reason));
        }
        self.delete_each(vec![topic], how).await?.into_iter().collect()
    }

    pub async fn delete_partitioned(
        self: &Arc<Self>,
        topic: TopicName,
        how: Deletion,
    ) -> Result<(), Refusal> {
        self.reshape(topic, async move |broker, topic| {
            let Shape::Partitioned(count) = broker.catalog.read().shape_of(&topic)? else {
                let reason = format!("there is no partitioned topic {topic}");
                return Err(RefusalKind::TopicNotFound.because(reason));
            };
            let partitions: Vec<_> =
                (0..count).map(|index| topic.partition(index)).collect::<Result<_, _>>()?;
            // All go or none, so each is asked first.
            let rehearsal = (how != Deletion::Forced).then_some(Deletion::Rehearsal);
            for how in rehearsal.into_iter().chain([Deletion::Forced]) {
                let answers = broker.delete_each(partitions.clone(), how).await?;
                // A partition that was never used is not in its bundle.
                let mut refusals = answers.into_iter().filter_map(Result::err);
                refusals.find(|one| one.kind != RefusalKind::TopicNotFound).map_or(Ok(()), Err)?;
            }
            let name = topic.clone();
            broker.on_metadata(move |store| catalog::delete_partitioned(store, &name)).await?;
            broker.catalog.write().remove_partitioned(&topic);
            Ok(())
        })
        .await
    }

    async fn delete_each(
        self: &Arc<Self>,
        topics: Vec<TopicName>,
        how: Deletion,
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let command = |topic: TopicName| {
            let bundle = self.catalog.read().bundle_of(&topic)?;
            Ok((bundle, Command::DeleteTopic { request: RequestId(0), topic, how }))
        };
        let commands = topics.into_iter().map(command).collect::<Result<_, Refusal>>()?;
        Ok(self.carry_out(commands).await)
    }

    /// Runs `change` with the name reserved. It has a task of its own, so that a caller who hangs
    /// up cannot leave it so.
    async fn reshape<F: Future<Output = Result<(), Refusal>> + Send>(
        self: &Arc<Self>,
        topic: TopicName,
        change: impl FnOnce(Arc<Self>, TopicName) -> F + Send + 'static,
    ) -> Result<(), Refusal> {
        let broker = self.clone();
        let changed = tokio::spawn(async move {
            let _reshaping = broker.reshaping.lock().await;
            broker.catalog.write().reserved = Some(topic.clone());
            let changed = change(broker.clone(), topic).await;
            broker.catalog.write().reserved = None;
            // Should this fail, the next upload of any bundle does it.
            changed.map(|()| drop(broker.save_settings()))
        });
        changed.await.unwrap_or_else(|_| Err(closing()))
    }

    async fn has_plain_topic(self: &Arc<Self>, topic: &TopicName) -> Result<bool, Refusal> {
        let bundle = self.catalog.read().bundle_of(topic)?;
        let find = Command::FindTopic { request: RequestId(0), topic: topic.clone() };
        match self.ask([(bundle, find)]).await.pop() {
            Some(Event::TopicFound { answer, .. }) => answer,
            _ => Err(closing()),
        }
    }
}
