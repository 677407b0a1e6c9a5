//! Namespaces.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use swarmlog_model::limits::NAMESPACE_BUNDLES_MAX;
use swarmlog_model::{Query, Right, SubscriptionName};

use super::call::{Call, Failure, Outcome, done, show};
use super::permissions::parse_actions;
use super::policies::{Policy, inherited, typed};
use super::schema_policies;
use crate::rules::{Rules, Subject};

/// The fields of Pulsar's `Policies` that hold what is enforced here.
const FIELDS: [(&str, Policy); 8] = [
    ("retention_policies", Policy::Retention),
    ("message_ttl_in_seconds", Policy::Ttl),
    ("backlog_quota_map", Policy::Backlog),
    ("deduplicationEnabled", Policy::Deduplication),
    ("max_unacked_messages_per_consumer", Policy::ConsumerUnacked),
    ("max_unacked_messages_per_subscription", Policy::SubscriptionUnacked),
    ("subscription_expiration_time_minutes", Policy::SubscriptionExpiry),
    ("inactive_topic_policies", Policy::InactiveTopics),
];

/// These hold one for each cluster.
const RATE_FIELDS: [(&str, Policy); 2] =
    [("publishMaxMessageRate", Policy::PublishRate), ("topicDispatchRate", Policy::DispatchRate)];

pub async fn list(call: Call) -> Outcome {
    call.rules().await?;
    show(call.broker.catalog.read().namespaces_in(call.resource()))
}

pub async fn get(call: Call) -> Outcome {
    let (rules, cluster) = (call.rules().await?, &call.broker.config.cluster_name);
    let bundles = call.broker.catalog.read().bundles_of(call.resource().name()).len() as u64;
    let starts = (0..bundles).map(|index| (index << 32) / bundles);
    let boundaries: Vec<_> =
        starts.chain([u32::MAX.into()]).map(|at| format!("{at:#010x}")).collect();
    let mut fields = json!({
        "auth_policies": { "namespace_auth": rules.grants, "destination_auth": {}, "subscription_auth_roles": {} },
        "replication_clusters": [cluster],
        "bundles": { "boundaries": boundaries, "numBundles": bundles },
    });
    let value = |policy: Policy| policy.show(rules.policy, inherited(&call));
    for (field, policy) in FIELDS {
        fields[field] = json!(value(policy));
    }
    for (field, policy) in RATE_FIELDS {
        fields[field] = value(policy).map(|rate| (cluster, rate)).into_iter().collect();
    }
    for (field, setting) in schema_policies::FIELDS {
        fields[field] = setting.show(rules.schemas);
    }
    show(fields)
}

pub async fn create(call: Call) -> Outcome {
    let Subject::Namespace(name) = call.subject() else { unreachable!("the route names one") };
    let (mut rules, mut bundles) = (Rules::default(), call.broker.config.namespace_bundles);
    let fields = call.json::<Option<Map<String, Value>>>()?.unwrap_or_default();
    for (field, mut value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let find = |fields: &[(&str, Policy)]| {
            fields.iter().find(|(own, _)| *own == field).map(|(_, policy)| *policy)
        };
        if let Some(policy) = find(&FIELDS) {
            rules.policy = policy.parse(value)?.or(rules.policy);
        } else if let Some(policy) = find(&RATE_FIELDS) {
            for (cluster, rate) in typed::<Map<_, _>>(value)? {
                call.check(Right::Super)?;
                call.check_clusters([&cluster])?;
                rules.policy = policy.parse(rate)?.or(rules.policy);
            }
        } else if let Some((_, setting)) =
            schema_policies::FIELDS.iter().find(|(own, _)| *own == field)
        {
            setting.copy(setting.parse(value)?, &mut rules.schemas);
        } else if field == "bundles" {
            bundles = parse_bundles(&value)?.unwrap_or(bundles);
        } else if field == "replication_clusters" || field == "allowed_clusters" {
            call.check_clusters(&typed::<Vec<_>>(value)?)?;
        } else {
            if let Some(grants) =
                value.get_mut("namespace_auth").filter(|_| field == "auth_policies")
            {
                for (role, actions) in
                    typed::<Option<BTreeMap<_, _>>>(grants.take())?.unwrap_or_default()
                {
                    rules.grants.insert(role, parse_actions(actions)?);
                }
            }
            if !asks_nothing(&field, &value) {
                return Err(Failure::refused(format!("the policy {field:.80?} is not supported")));
            }
        }
    }
    done(call.broker.create_namespace(name, bundles, rules).await)
}

/// The libraries send every field, with what means "not set" to them.
fn asks_nothing(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_on) => !is_on,
        Value::Number(number) => number.as_i64().is_some_and(|number| number <= 0),
        Value::String(text) => {
            matches!(text.as_str(), "" | "None" | "UNDEFINED")
                || (field, text.as_str()) == ("schema_auto_update_compatibility_strategy", "Full")
        }
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => {
            fields.values().all(|inner| inner.is_null() || *inner == json!({}))
        }
    }
}

/// They are always of equal width.
fn parse_bundles(value: &Value) -> Outcome<Option<u32>> {
    let by_boundaries = value["boundaries"].as_array().map_or(0, |all| all.len().saturating_sub(1));
    match typed::<Option<i64>>(value["numBundles"].clone())?
        .filter(|count| *count != 0)
        .unwrap_or(by_boundaries as i64)
    {
        0 => Ok(None),
        count if (1..=NAMESPACE_BUNDLES_MAX.into()).contains(&count) => Ok(Some(count as u32)),
        _ => Err(Failure::refused(format!(
            "a namespace can have from 1 to {NAMESPACE_BUNDLES_MAX} bundles"
        ))),
    }
}

pub async fn clusters(call: Call) -> Outcome {
    call.rules().await?;
    show([&call.broker.config.cluster_name])
}

pub async fn unload(call: Call) -> Outcome {
    tell_bundles(&call, Query::Unload { topic: None }).await
}

pub async fn clear_backlog(call: Call) -> Outcome {
    let subscription = call.segment("subscription").map(SubscriptionName::parse).transpose()?;
    tell_bundles(&call, Query::ClearBacklog { subscription }).await
}

async fn tell_bundles(call: &Call, query: Query) -> Outcome {
    call.rules().await?;
    let replies = call.broker.query_bundles(call.resource().name(), query).await;
    done(replies.into_iter().try_for_each(|reply| reply.map(drop)))
}
