//! Every key that swarmlog knows, and what it does with it.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use swarmlog_broker::CacheBudget;
use swarmlog_model::limits::{MESSAGE_BYTES_MAX, PARTITIONS_MAX};

use self::Handling::{Ignored, Unsupported, Value, ValueOrEmpty};
use super::Settings;

type Apply = fn(&mut Settings, &str) -> anyhow::Result<()>;

pub enum Handling {
    /// An empty value leaves the default.
    Value(Apply),
    ValueOrEmpty(Apply),
    /// Going on without it would break what the user relies on, so turning it on stops the start.
    Unsupported(&'static str),
    /// For a feature that this version lacks and can do without; says what happens instead.
    Ignored(&'static str),
}

macro_rules! set {
    ($($field:ident).+, $parse:expr) => {
        |settings, text| {
            let parse: fn(&str) -> anyhow::Result<_> = $parse;
            settings.$($field).+ = parse(text)?;
            Ok(())
        }
    };
}

pub const KEYS: &[(&str, Handling)] = &[
    ("bindAddress", Value(set!(server.bind_address, ip_address))),
    ("advertisedAddress", Value(set!(server.advertised_address, |text| host(text).map(Some)))),
    ("brokerServicePort", ValueOrEmpty(set!(server.pulsar_port, port))),
    ("webServicePort", ValueOrEmpty(set!(server.http_port, port))),
    ("brokerMaxConnections", Value(set!(server.pulsar_connections_max, connections))),
    ("keepAliveIntervalSeconds", Value(set!(server.keep_alive, |text| duration(text, 1)))),
    ("numIOThreads", Value(set!(io_threads, |text| number(text, 1..=1024).map(Some)))),
    ("clusterName", Value(set!(server.cluster_name, host))),
    (
        "maxMessageSize",
        Value(set!(server.message_bytes_max, |text| number(text, 1024..=MESSAGE_BYTES_MAX))),
    ),
    ("allowAutoTopicCreation", Value(set!(server.creates_topics, flag))),
    ("allowAutoTopicCreationType", Value(set!(server.creates_partitioned_topics, topic_type))),
    (
        "defaultNumPartitions",
        Value(set!(server.default_partitions, |text| number(text, 1..=PARTITIONS_MAX))),
    ),
    (
        "defaultNumberOfNamespaceBundles",
        Value(set!(server.namespace_bundles, |text| number(text, 1..=1024))),
    ),
    ("journalSyncData", Value(set!(syncs_journal, flag))),
    ("diskReserveMB", Value(set!(disk_reserve_bytes, |text| megabytes(text, 0).map(Some)))),
    ("managedLedgerDefaultMarkDeleteRateLimit", Value(set!(server.bundle.ack_delay_max, period))),
    (
        "managedLedgerMaxSizePerLedgerMbytes",
        Value(set!(server.bundle.ledger_bytes_max, |text| megabytes(text, 1))),
    ),
    (
        "managedLedgerMaxLedgerRolloverTimeMinutes",
        Value(set!(server.bundle.ledger_age_max, |text| duration(text, 60))),
    ),
    (
        "managedLedgerCacheSizeMB",
        Value(set!(server.bundle.cache, |text| Ok(CacheBudget::new(megabytes(text, 0)? as usize)))),
    ),
    (
        "maxMessagePublishBufferSizeInMB",
        Value(set!(server.publish_buffer_bytes, |text| Ok(megabytes(text, 1)? as usize))),
    ),
    ("authenticationEnabled", Unsupported("logins")),
    ("authorizationEnabled", Unsupported("logins")),
    ("brokerServicePortTls", Unsupported("TLS")),
    ("webServicePortTls", Unsupported("TLS")),
    ("brokerDeduplicationEnabled", Unsupported("deduplication")),
    ("metadataStoreUrl", Unsupported("running as a cluster")),
    ("bookkeeperMetadataServiceUri", Unsupported("running as a cluster")),
    ("defaultRetentionTimeInMinutes", Ignored("it keeps every message")),
    ("defaultRetentionSizeInMB", Ignored("it keeps every message")),
    ("managedLedgerOffloadDriver", Ignored("it keeps all data in the data directory")),
    ("kafkaServicePort", Ignored("it has no Kafka listener")),
    ("otlpGrpcPort", Ignored("it has no OTLP listener")),
    ("otlpHttpPort", Ignored("it has no OTLP listener")),
];

pub fn is_off(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("false")
}

fn number<N: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<N>,
) -> anyhow::Result<N> {
    let parsed = text.parse().ok().filter(|number| range.contains(number));
    parsed.with_context(|| {
        format!("expected a whole number from {} to {}, found {text:?}", range.start(), range.end())
    })
}

fn megabytes(text: &str, least: u64) -> anyhow::Result<u64> {
    number(text, least..=u32::MAX.into()).map(|megabytes| megabytes << 20)
}

fn duration(text: &str, unit_seconds: u64) -> anyhow::Result<Duration> {
    number(text, 1..=1_000_000).map(|count: u64| Duration::from_secs(count * unit_seconds))
}

fn port(text: &str) -> anyhow::Result<Option<u16>> {
    (!text.is_empty()).then(|| number(text, 0..=u16::MAX)).transpose()
}

/// Pulsar's 0 is no limit; here that is the highest limit.
fn connections(text: &str) -> anyhow::Result<usize> {
    const HIGHEST: usize = 10_000_000;
    number(text, 0..=HIGHEST).map(|limit| if limit == 0 { HIGHEST } else { limit })
}

/// The time between two events at a rate per second, where 0 is no limit.
fn period(text: &str) -> anyhow::Result<Duration> {
    match text.parse::<f64>() {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(rate @ 0.001..) => Ok(Duration::from_secs_f64(1.0 / rate)),
        _ => bail!("expected 0, or a rate per second of at least 0.001, found {text:?}"),
    }
}

fn flag(text: &str) -> anyhow::Result<bool> {
    let parsed = text.to_ascii_lowercase().parse().ok();
    parsed.with_context(|| format!("expected true or false, found {text:?}"))
}

fn topic_type(text: &str) -> anyhow::Result<bool> {
    match text.to_ascii_lowercase().replace('_', "-").as_str() {
        "partitioned" => Ok(true),
        "non-partitioned" => Ok(false),
        _ => bail!("expected partitioned or non-partitioned, found {text:?}"),
    }
}

fn ip_address(text: &str) -> anyhow::Result<IpAddr> {
    let parsed =
        if text == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { text.parse().ok() };
    parsed.with_context(|| format!("expected an IP address, found {text:?}"))
}

fn host(text: &str) -> anyhow::Result<String> {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(
        text.len() <= 253 && (is_name || text.parse::<IpAddr>().is_ok()),
        "expected a name of letters, digits and ._- or an IP address, found {text:?}"
    );
    Ok(text.into())
}
