//! Asking bundles on behalf of no producer or consumer, on whichever broker they run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swarmlog_broker::used_bundles;
use swarmlog_model::{
    Answer, BundleId, Command, Deletion, Entry, Event, Query, RefusalKind, Reply, RequestId,
    TopicId, TopicName,
};

use crate::broker::{Broker, closing};
use crate::port::Port;

#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Query(Query),
    Delete {
        topic: TopicName,
        how: Deletion,
    },
    Flush,
    /// Answered with the entry's offset.
    Append(TopicId, #[serde(with = "crate::cluster::travelling_entry")] Entry),
}

impl Order {
    /// Whether a second one, after one whose answer was lost, does no harm.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::Query(query) => query.is_repeatable(),
            Self::Delete { how, .. } => how.is_rehearsal(),
            Self::Flush => true,
            Self::Append(..) => false,
        }
    }

    fn into_command(self, request: RequestId) -> Command {
        match self {
            Self::Query(query) => Command::Query { request, query: Box::new(query) },
            Self::Delete { topic, how } => Command::DeleteTopic { request, topic, how },
            Self::Flush => Command::Flush { request },
            Self::Append(topic, entry) => Command::Append { request, topic, entry, sequence: None },
        }
    }
}

pub type Orders = Vec<Answer<(BundleId, Order)>>;

impl Broker {
    /// Returns once all that was acknowledged before is archived, and all that is due is deleted.
    pub async fn flush(self: &Arc<Self>) -> Answer {
        if !self.config.bundle.archives {
            return Err(
                RefusalKind::Unsupported.because("this cluster has no bucket to archive to")
            );
        }
        let bundles = self.on_metadata(used_bundles).await?;
        let answers =
            self.obey(bundles.into_iter().map(|bundle| Ok((bundle, Order::Flush))).collect());
        answers.await.into_iter().try_for_each(|answer| answer.map(drop))?;
        self.save_settings().await
    }

    pub async fn query_one(self: &Arc<Self>, bundle: BundleId, query: Query) -> Answer<Reply> {
        self.query([Ok((bundle, query))]).await.pop().expect("it is answered")
    }

    pub async fn query_bundles(
        self: &Arc<Self>,
        namespace: &str,
        query: Query,
    ) -> Vec<Answer<Reply>> {
        let bundles = self.used_bundles_of(namespace).await;
        self.obey(to_each(bundles, query)).await
    }

    pub async fn query_own_bundles(
        self: &Arc<Self>,
        namespace: &str,
        query: Query,
    ) -> Vec<Answer<Reply>> {
        self.obey_here(to_each(self.own_bundles_of(namespace), query)).await
    }

    pub fn query<Q: IntoIterator<Item = Answer<(BundleId, Query)>>>(
        self: &Arc<Self>,
        queries: Q,
    ) -> impl Future<Output = Vec<Answer<Reply>>> + use<Q> {
        let order = |(bundle, query)| (bundle, Order::Query(query));
        self.obey(queries.into_iter().map(|query| query.map(order)).collect())
    }

    /// Answers in order. The orders for this broker's bundles are with them when this returns.
    pub fn obey(
        self: &Arc<Self>,
        orders: Orders,
    ) -> impl Future<Output = Vec<Answer<Reply>>> + use<> {
        let copy = self.cluster.is_some().then(|| (self.clone(), orders.clone()));
        let answers = self.obey_here(orders);
        async move {
            let mut answers = answers.await;
            if let Some((broker, orders)) = copy {
                broker.pass_on(orders, &mut answers).await;
            }
            answers
        }
    }

    /// As [`Self::obey`], and refuses the orders for other brokers' bundles.
    pub fn obey_here(
        self: &Arc<Self>,
        orders: Orders,
    ) -> impl Future<Output = Vec<Answer<Reply>>> + use<> {
        let (broker, (mut port, mut batches)) = (self.clone(), Port::open(self.clone()));
        // With a bucket that hangs, each bundle would fail only after its own wait.
        let stops_at_failure = matches!(orders.first(), Some(Ok((_, Order::Flush))));
        let mut slots = Vec::new();
        for (order, request) in orders.into_iter().zip((0..).map(RequestId)) {
            slots.push(order.map_or_else(
                |refusal| Slot::Filled(Err(refusal)),
                |(bundle, order)| {
                    port.gather(bundle, order.into_command(request));
                    Slot::Awaits(bundle)
                },
            ));
        }
        port.flush();
        async move {
            let (_port, mut cause) = (port, None);
            let mut awaited = slots.iter().filter(|slot| matches!(slot, Slot::Awaits(_))).count();
            while awaited > 0 && cause.is_none() {
                let events = tokio::select! {
                    biased;
                    Some(batch) = batches.recv() => batch.events,
                    _ = broker.closed.wait() => break,
                };
                for (index, answer) in events
                    .into_iter()
                    .flat_map(|event| answers_in(event, &slots))
                    .collect::<Vec<_>>()
                {
                    if matches!(slots[index], Slot::Awaits(_)) {
                        let failure =
                            answer.as_ref().err().filter(|refusal| !refusal.is_about_ownership());
                        cause = cause.or(failure.filter(|_| stops_at_failure).cloned());
                        (slots[index], awaited) = (Slot::Filled(answer), awaited - 1);
                    }
                }
            }
            let answer = |slot| match slot {
                Slot::Filled(answer) => answer,
                Slot::Awaits(_) => Err(cause.clone().unwrap_or_else(closing)),
            };
            slots.into_iter().map(answer).collect()
        }
    }
}

enum Slot {
    Awaits(BundleId),
    Filled(Answer<Reply>),
}

/// Each with the index of its order.
fn answers_in(event: Event, slots: &[Slot]) -> Vec<(usize, Answer<Reply>)> {
    match event {
        Event::Answered { request, answer } => {
            vec![(request.0 as usize, answer.map(|reply| *reply))]
        }
        Event::Done { request, answer } => vec![(request.0 as usize, answer.map(|()| Reply::Done))],
        Event::Appended { request, answer } => {
            vec![(request.0 as usize, answer.map(|appended| Reply::Offset(Some(appended.offset))))]
        }
        Event::BundleGone { bundle } => {
            let lost = slots
                .iter()
                .enumerate()
                .filter(|(_, slot)| matches!(slot, Slot::Awaits(own) if *own == bundle));
            lost.map(|(index, _)| (index, Err(crate::driver::interrupted(bundle)))).collect()
        }
        _ => Vec::new(),
    }
}

fn to_each(bundles: Vec<BundleId>, query: Query) -> Orders {
    bundles.into_iter().map(|bundle| Ok((bundle, Order::Query(query.clone())))).collect()
}
