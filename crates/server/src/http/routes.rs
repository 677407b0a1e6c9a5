//! Every route, with the right that it needs on what its path names. Only brokers have another way in.

use std::pin::Pin;

use hyper::{Method, StatusCode};
use swarmlog_model::Right;

use super::call::{Call, Failure, Outcome};
use super::policies::Policy::*;
use super::schema_policies::Setting::{AutoUpdate, Compatibility, Enforcement, OldCompatibility};
use super::{
    brokers, console, messages, namespaces, overview, peek, permissions, policies, quotas,
    schema_policies, schemas, stats, subscriptions, tenants, topics, traces,
};

pub const METRICS: &str = "/metrics";
/// Its routes are about a topic that the query names.
pub const TRACES: &str = "/api/v1/traces/";

pub struct Route {
    method: &'static str,
    pub path: &'static str,
    pub right: Right,
    pub handle: fn(Call) -> Pin<Box<dyn Future<Output = Outcome> + Send>>,
}

macro_rules! table {
    ($($base:literal { $($method:ident $path:literal $right:ident $module:ident::$handler:ident $(($policy:ident))?;)* })*) => {
        &[$($(Route {
            method: stringify!($method),
            path: concat!($base, $path),
            right: Right::$right,
            handle: |call| Box::pin($module::$handler(call $(, $policy)?)),
        },)*)*]
    };
}

/// The first that matches is taken.
static ROUTES: &[Route] = table! {
    "" {
        GET "" Open console::page;
        GET "/console/{file}" Open console::file;
        GET "/metrics" Super brokers::metrics;
        GET "/lookup/v2/topic/persistent/{tenant}/{namespace}/{topic}" Lookup topics::look_up;
        GET "/lookup/v2/topic/non-persistent/{tenant}/{namespace}/{topic}" Lookup topics::look_up;
    }
    "/api/v1" {
        GET "/overview" Login overview::of_broker;
        GET "/topics/{tenant}/{namespace}" Consume overview::of_namespace;
        GET "/topics/{tenant}/{namespace}/{topic}" Consume overview::of_topic;
        GET "/topics/{tenant}/{namespace}/{topic}/messages" Consume messages::read;
        POST "/topics/{tenant}/{namespace}/{topic}/messages" Produce messages::publish;
        GET "/traces/{tenant}/{namespace}" Consume traces::list;
        GET "/traces/{tenant}/{namespace}/{trace}" Consume traces::get;
        POST "/archive/flush" Super brokers::flush;
        GET "/bundles" Super brokers::bundles;
        GET "/quotas/{tenant}" Admin quotas::get;
        PUT "/quotas/{tenant}" Super quotas::set;
        DELETE "/quotas/{tenant}" Super quotas::remove;
        GET "/quotas/{tenant}/{namespace}" Admin quotas::get;
        PUT "/quotas/{tenant}/{namespace}" Super quotas::set;
        DELETE "/quotas/{tenant}/{namespace}" Super quotas::remove;
    }
    "/admin/v2" {
        GET "/brokers/health" Open brokers::health;
        GET "/brokers/version" Login brokers::version;
        GET "/brokers/leaderBroker" Super brokers::leader;
        GET "/brokers" Super brokers::list;
        GET "/brokers/{cluster}" Super brokers::list;
        GET "/bookies/all" Super brokers::bookies;
        GET "/clusters" Login brokers::clusters;
        GET "/clusters/{cluster}" Super brokers::cluster;
        GET "/tenants" Super tenants::list;
        GET "/tenants/{tenant}" Admin tenants::get;
        PUT "/tenants/{tenant}" Super tenants::create;
        POST "/tenants/{tenant}" Super tenants::update;
        DELETE "/tenants/{tenant}" Super tenants::delete;
        GET "/namespaces/{tenant}" Admin namespaces::list;
        GET "/persistent/{tenant}/{namespace}" Consume topics::list;
        GET "/persistent/{tenant}/{namespace}/partitioned" Consume topics::list_partitioned;
        GET "/non-persistent/{tenant}/{namespace}" Consume topics::list;
        GET "/non-persistent/{tenant}/{namespace}/partitioned" Consume topics::list_partitioned;
    }
    "/admin/v2/namespaces/{tenant}/{namespace}" {
        GET "" Admin namespaces::get;
        PUT "" Admin namespaces::create;
        DELETE "" Admin tenants::delete;
        GET "/topics" Consume topics::list;
        GET "/replication" Admin namespaces::clusters;
        PUT "/unload" Admin namespaces::unload;
        POST "/clearBacklog" Admin namespaces::clear_backlog;
        POST "/clearBacklog/{subscription}" Admin namespaces::clear_backlog;
        GET "/permissions" Admin permissions::get;
        POST "/permissions/{role}" Admin permissions::grant;
        DELETE "/permissions/{role}" Admin permissions::revoke;
        GET "/retention" Admin policies::get(Retention);
        POST "/retention" Admin policies::set(Retention);
        DELETE "/retention" Admin policies::remove(Retention);
        GET "/messageTTL" Admin policies::get(Ttl);
        POST "/messageTTL" Admin policies::set(Ttl);
        DELETE "/messageTTL" Admin policies::remove(Ttl);
        GET "/backlogQuotaMap" Admin policies::get(Backlog);
        POST "/backlogQuota" Admin policies::set(Backlog);
        DELETE "/backlogQuota" Admin policies::remove(Backlog);
        GET "/deduplication" Admin policies::get(Deduplication);
        POST "/deduplication" Admin policies::set(Deduplication);
        DELETE "/deduplication" Admin policies::remove(Deduplication);
        GET "/publishRate" Admin policies::get(PublishRate);
        POST "/publishRate" Super policies::set(PublishRate);
        DELETE "/publishRate" Super policies::remove(PublishRate);
        GET "/dispatchRate" Admin policies::get(DispatchRate);
        POST "/dispatchRate" Super policies::set(DispatchRate);
        DELETE "/dispatchRate" Super policies::remove(DispatchRate);
        GET "/maxUnackedMessagesPerConsumer" Admin policies::get(ConsumerUnacked);
        POST "/maxUnackedMessagesPerConsumer" Admin policies::set(ConsumerUnacked);
        DELETE "/maxUnackedMessagesPerConsumer" Admin policies::remove(ConsumerUnacked);
        GET "/maxUnackedMessagesPerSubscription" Admin policies::get(SubscriptionUnacked);
        POST "/maxUnackedMessagesPerSubscription" Admin policies::set(SubscriptionUnacked);
        DELETE "/maxUnackedMessagesPerSubscription" Admin policies::remove(SubscriptionUnacked);
        GET "/subscriptionExpirationTime" Admin policies::get(SubscriptionExpiry);
        POST "/subscriptionExpirationTime" Admin policies::set(SubscriptionExpiry);
        DELETE "/subscriptionExpirationTime" Admin policies::remove(SubscriptionExpiry);
        GET "/inactiveTopicPolicies" Admin policies::get(InactiveTopics);
        POST "/inactiveTopicPolicies" Admin policies::set(InactiveTopics);
        DELETE "/inactiveTopicPolicies" Admin policies::remove(InactiveTopics);
        GET "/schemaCompatibilityStrategy" Admin schema_policies::get(Compatibility);
        PUT "/schemaCompatibilityStrategy" Admin schema_policies::set(Compatibility);
        GET "/schemaAutoUpdateCompatibilityStrategy" Admin schema_policies::get(OldCompatibility);
        PUT "/schemaAutoUpdateCompatibilityStrategy" Admin schema_policies::set(OldCompatibility);
        GET "/isAllowAutoUpdateSchema" Admin schema_policies::get(AutoUpdate);
        POST "/isAllowAutoUpdateSchema" Admin schema_policies::set(AutoUpdate);
        GET "/schemaValidationEnforced" Admin schema_policies::get(Enforcement);
        POST "/schemaValidationEnforced" Admin schema_policies::set(Enforcement);
    }
    "/admin/v2/schemas/{tenant}/{namespace}/{topic}" {
        GET "/schema" Lookup schemas::get;
        GET "/schema/{version}" Lookup schemas::get;
        GET "/schemas" Lookup schemas::list;
        GET "/metadata" Lookup schemas::metadata;
        POST "/version" Lookup schemas::find_version;
        POST "/compatibility" Admin schemas::check_compatibility;
        POST "/schema" Produce schemas::upload;
        DELETE "/schema" Admin schemas::delete;
    }
    "/admin/v2/non-persistent/{tenant}/{namespace}/{topic}" {
        PUT "" Admin topics::create;
        DELETE "" Admin topics::delete;
        GET "/partitions" Lookup topics::count_partitions;
        PUT "/partitions" Admin topics::create_partitioned;
        POST "/partitions" Admin topics::grow;
        DELETE "/partitions" Admin topics::delete_partitioned;
        PUT "/unload" Admin topics::unload;
        GET "/stats" Consume stats::of_topic;
        GET "/partitioned-stats" Consume stats::of_partitioned;
        GET "/permissions" Admin permissions::get;
        POST "/permissions/{role}" Admin permissions::grant;
        DELETE "/permissions/{role}" Admin permissions::revoke;
    }
    "/admin/v2/persistent/{tenant}/{namespace}/{topic}" {
        PUT "" Admin topics::create;
        DELETE "" Admin topics::delete;
        GET "/partitions" Lookup topics::count_partitions;
        PUT "/partitions" Admin topics::create_partitioned;
        POST "/partitions" Admin topics::grow;
        DELETE "/partitions" Admin topics::delete_partitioned;
        PUT "/unload" Admin topics::unload;
        POST "/terminate" Admin topics::terminate;
        POST "/terminate/partitions" Admin topics::terminate_partitioned;
        GET "/stats" Consume stats::of_topic;
        GET "/partitioned-stats" Consume stats::of_partitioned;
        GET "/lastMessageId" Consume topics::last_id;
        GET "/ledger/{ledger}/entry/{entry}" Consume peek::by_id;
        GET "/permissions" Admin permissions::get;
        POST "/permissions/{role}" Admin permissions::grant;
        DELETE "/permissions/{role}" Admin permissions::revoke;
        GET "/retention" Admin policies::get(Retention);
        POST "/retention" Admin policies::set(Retention);
        DELETE "/retention" Admin policies::remove(Retention);
        GET "/messageTTL" Admin policies::get(Ttl);
        POST "/messageTTL" Admin policies::set(Ttl);
        DELETE "/messageTTL" Admin policies::remove(Ttl);
        GET "/backlogQuotaMap" Admin policies::get(Backlog);
        POST "/backlogQuota" Admin policies::set(Backlog);
        DELETE "/backlogQuota" Admin policies::remove(Backlog);
        GET "/deduplicationEnabled" Admin policies::get(Deduplication);
        POST "/deduplicationEnabled" Admin policies::set(Deduplication);
        DELETE "/deduplicationEnabled" Admin policies::remove(Deduplication);
        GET "/publishRate" Admin policies::get(PublishRate);
        POST "/publishRate" Admin policies::set(PublishRate);
        DELETE "/publishRate" Admin policies::remove(PublishRate);
        GET "/dispatchRate" Admin policies::get(DispatchRate);
        POST "/dispatchRate" Admin policies::set(DispatchRate);
        DELETE "/dispatchRate" Admin policies::remove(DispatchRate);
        GET "/maxUnackedMessagesOnConsumer" Admin policies::get(ConsumerUnacked);
        POST "/maxUnackedMessagesOnConsumer" Admin policies::set(ConsumerUnacked);
        DELETE "/maxUnackedMessagesOnConsumer" Admin policies::remove(ConsumerUnacked);
        GET "/maxUnackedMessagesOnSubscription" Admin policies::get(SubscriptionUnacked);
        POST "/maxUnackedMessagesOnSubscription" Admin policies::set(SubscriptionUnacked);
        DELETE "/maxUnackedMessagesOnSubscription" Admin policies::remove(SubscriptionUnacked);
        GET "/inactiveTopicPolicies" Admin policies::get(InactiveTopics);
        POST "/inactiveTopicPolicies" Admin policies::set(InactiveTopics);
        DELETE "/inactiveTopicPolicies" Admin policies::remove(InactiveTopics);
        GET "/schemaCompatibilityStrategy" Admin schema_policies::get(Compatibility);
        PUT "/schemaCompatibilityStrategy" Admin schema_policies::set(Compatibility);
        DELETE "/schemaCompatibilityStrategy" Admin schema_policies::remove(Compatibility);
        GET "/schemaValidationEnforced" Admin schema_policies::get(Enforcement);
        POST "/schemaValidationEnforced" Admin schema_policies::set(Enforcement);
        DELETE "/schemaValidationEnforced" Admin schema_policies::remove(Enforcement);
        GET "/subscriptions" Consume subscriptions::list;
        POST "/all_subscription/expireMessages/{seconds}" Consume subscriptions::expire;
    }
    "/admin/v2/persistent/{tenant}/{namespace}/{topic}/subscription/{subscription}" {
        PUT "" Consume subscriptions::create;
        DELETE "" Consume subscriptions::delete;
        POST "/skip_all" Consume subscriptions::clear;
        POST "/skip/{count}" Consume subscriptions::skip;
        POST "/resetcursor" Consume subscriptions::reset_to_id;
        POST "/resetcursor/{time}" Consume subscriptions::reset_to_time;
        POST "/expireMessages/{seconds}" Consume subscriptions::expire;
        GET "/position/{position}" Consume peek::by_position;
    }
};

/// Each route's method, path and right.
pub fn routes() -> impl Iterator<Item = (&'static str, &'static str, Right)> {
    let shown = |path: &'static str| if path.is_empty() { "/" } else { path };
    let routes = ROUTES.iter().map(move |route| (route.method, shown(route.path), route.right));
    routes.chain([("POST", super::otlp::PATH, Right::Produce)])
}

type Segments<'a> = Vec<(&'static str, &'a str)>;

pub fn find<'a>(method: &Method, path: &'a str) -> Outcome<(&'static Route, Segments<'a>)> {
    // A client turns a subscription named `..` into its topic's path with a slash at the end.
    let trimmed = path.strip_suffix('/').filter(|_| method != Method::DELETE).unwrap_or(path);
    let wanted = if method == Method::HEAD { "GET" } else { method.as_str() };
    let mut status = StatusCode::NOT_FOUND;
    for route in ROUTES {
        match capture(route.path, trimmed) {
            Some(segments) if route.method == wanted => return Ok((route, segments)),
            Some(_) => status = StatusCode::METHOD_NOT_ALLOWED,
            None => {}
        }
    }
    Err(Failure(status, format!("swarmlog does not support {method} {path:.500}")))
}

fn capture<'a>(pattern: &'static str, path: &'a str) -> Option<Segments<'a>> {
    let (mut given, mut segments) = (path.split('/'), Vec::new());
    for expected in pattern.split('/') {
        let text = given.next()?;
        match expected.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if !text.is_empty() => segments.push((name, text)),
            None if text == expected => {}
            _ => return None,
        }
    }
    given.next().is_none().then_some(segments)
}
