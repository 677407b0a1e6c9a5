//! What the console shows of the broker, a namespace and a topic.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use swarmlog_model::stats::{SubscriptionStats, Summary, TopicStats, Totals, Traffic};
use swarmlog_model::{Answer, Query, Reply, Right, TopicFacts, TopicName};

use super::call::{Call, Outcome, show};
use crate::access::{Resource, permits};
use crate::rules::Subject;

const NAMESPACES_MAX: usize = 200;
const PARTS_MAX: usize = 300;

pub async fn of_broker(call: Call) -> Outcome {
    let (broker, caller) = (&call.broker, call.caller.as_ref().expect("the route needs a login"));
    let (is_super, mut names, topics) = {
        let catalog = broker.catalog.read();
        let may_read = |resource: Resource| permits(&catalog, caller, Right::Consume, resource);
        let (names, others): (Vec<_>, Vec<_>) =
            (catalog.namespaces_in(Resource::Broker).into_iter())
                .partition(|name| may_read(Resource::Namespace(name)));
        let ruled = others.iter().flat_map(|name| catalog.ruled_within(Resource::Namespace(name)));
        let granted =
            ruled.filter(|one| matches!(one, Subject::Topic(_)) && may_read(one.resource()));
        let topics =
            Vec::from_iter(granted.take(PARTS_MAX).map(|one| one.resource().name().to_owned()));
        (permits(&catalog, caller, Right::Super, Resource::Broker), names, topics)
    };
    names.sort();
    let mut namespaces = Vec::new();
    for name in names.iter().take(NAMESPACES_MAX) {
        namespaces.push(with(json!({ "name": name }), &summary(&call, name, 0).await.totals));
    }
    show(json!({
        "cluster": broker.config.cluster_name,
        "version": env!("CARGO_PKG_VERSION"),
        "isClustered": broker.cluster.is_some(),
        "role": broker.config.security.authenticates.then(|| caller.role()),
        "isSuper": is_super,
        "namespaceCount": names.len(),
        "namespaces": namespaces,
        "grantedTopics": topics,
        "connections": is_super.then(|| broker.clients.taken()),
        "commitLatency": is_super.then(|| Vec::from_iter(broker.latencies.buckets())),
        "doors": BTreeMap::from_iter(broker.addresses.iter().map(|(scheme, at)| (scheme.to_string(), at.port()))),
    }))
}

/// The topics with the most backlog, and then traffic.
pub async fn of_namespace(call: Call) -> Outcome {
    call.broker.check_exists(&call.subject()).await?;
    let Summary { totals, busiest } = summary(&call, call.resource().name(), PARTS_MAX).await;
    let busiest = Vec::from_iter(busiest.into_iter().filter(|(name, _)| name.is_persistent()));
    let named = busiest.iter().map(|(name, _)| Ok((name.clone(), 0))).collect();
    let facts = call.broker.describe_partitions(named, false).await;
    let stats = |facts: Answer<TopicFacts>| {
        facts.map(|it| (it.id.bundle(), Query::Stats { topic: it.id, looks_up: true }))
    };
    let stats = call.broker.query(Vec::from_iter(facts.into_iter().map(stats))).await;
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for ((name, _), stats) in busiest.iter().zip(stats) {
        topics.entry(name.whole()).or_default().extend(stats.map(Reply::into_stats));
    }
    let topics =
        topics.iter().filter_map(|(name, parts)| Some(topic(&TopicName::parse(name).ok()?, parts)));
    let fields =
        json!({ "list": Vec::from_iter(topics), "isComplete": totals.topics <= PARTS_MAX as u64 });
    show(with(fields, &totals))
}

pub async fn of_topic(call: Call) -> Outcome {
    let facts = call.parts().await?;
    let replies = call.ask(&facts, |topic| Query::Stats { topic, looks_up: true }).await?;
    let parts = Vec::from_iter(replies.into_iter().map(Reply::into_stats));
    let mut subscriptions = BTreeMap::<_, Vec<_>>::new();
    for (index, part) in parts.iter().enumerate() {
        part.subscriptions
            .iter()
            .for_each(|it| subscriptions.entry(&it.name).or_default().push((index, it)));
    }
    let mut fields = topic(&call.topic(), &parts);
    fields["messages"] = facts.iter().map(|it| it.kept.end.0 - it.kept.start.0).sum::<u64>().into();
    fields["list"] = subscriptions.values().map(|parts| subscription(parts)).collect();
    show(fields)
}

async fn summary(call: &Call, namespace: &str, topics_max: usize) -> Summary {
    let (replies, mut all) = (
        call.broker.query_bundles(namespace, Query::Summary { topics_max }).await,
        Summary::default(),
    );
    for Summary { totals, busiest } in replies.into_iter().flatten().map(Reply::into_summary) {
        all.totals += totals;
        all.busiest.extend(busiest);
        all.keep_busiest(topics_max);
    }
    all
}

fn topic(name: &TopicName, parts: &[TopicStats]) -> Value {
    let mut totals = Totals::default();
    for TopicStats { inflow, outflow, stored_bytes, producers, subscriptions, .. } in parts {
        totals += Totals {
            topics: 1,
            subscriptions: 0,
            producers: producers.len() as u64,
            consumers: subscriptions.iter().map(|one| one.consumers.len() as u64).sum(),
            inflow: *inflow,
            outflow: *outflow,
            stored_bytes: *stored_bytes,
            backlog: subscriptions.iter().filter(|one| one.is_durable).map(|one| one.backlog).sum(),
        };
        totals.subscriptions = totals.subscriptions.max(subscriptions.len() as u64);
    }
    let archived: u64 = parts.iter().map(|part| part.archived_bytes).sum();
    let hot = totals.stored_bytes.saturating_sub(archived);
    with(json!({ "name": name.local(), "archivedBytes": archived, "hotBytes": hot }), &totals)
}

/// Each part has its partition's index.
fn subscription(parts: &[(usize, &SubscriptionStats)]) -> Value {
    let all = || parts.iter().map(|(_, part)| part);
    let waiting = parts.iter().filter_map(|(index, part)| Some((part.oldest?, index, part)));
    let oldest = waiting.min_by_key(|((_, arrived), ..)| *arrived).map(|((_, arrived), index, part)| {
        let holder = part.floor_holder.as_deref();
        json!({ "partition": index, "offset": part.floor, "arrivedAt": arrived, "holder": holder })
    });
    let consumers = all().flat_map(|part| &part.consumers).map(|one| {
        let (name, address, outflow) = (&one.name, &one.about.address, traffic(one.traffic));
        json!({ "name": name, "address": address, "unacknowledged": one.unacknowledged, "out": outflow })
    });
    let mut outflow = Traffic::default();
    all().for_each(|part| outflow += part.outflow);
    json!({
        "name": parts[0].1.name.as_str(),
        "type": all().find_map(|part| part.kind),
        "isDurable": all().any(|part| part.is_durable),
        "backlog": all().map(|part| part.backlog).sum::<u64>(),
        "backlogBytes": all().map(|part| part.backlog_bytes).sum::<u64>(),
        "out": traffic(outflow),
        "oldest": oldest,
        "consumers": Vec::from_iter(consumers),
    })
}

fn with(mut fields: Value, totals: &Totals) -> Value {
    for (name, count) in [
        ("parts", totals.topics),
        ("subscriptions", totals.subscriptions),
        ("producers", totals.producers),
        ("consumers", totals.consumers),
        ("storedBytes", totals.stored_bytes),
        ("backlog", totals.backlog),
    ] {
        fields[name] = count.into();
    }
    (fields["in"], fields["out"]) = (traffic(totals.inflow), traffic(totals.outflow));
    fields
}

fn traffic(Traffic { messages, bytes, messages_per_second, bytes_per_second }: Traffic) -> Value {
    json!({
        "messages": messages,
        "bytes": bytes,
        "messagesPerSecond": messages_per_second,
        "bytesPerSecond": bytes_per_second,
    })
}
