//! Every key that swarmlog knows, and what it does with it.

use std::time::Duration;

use swarmlog_broker::CacheBudget;
use swarmlog_model::limits::{MESSAGE_BYTES_MAX, NAMESPACE_BUNDLES_MAX, PARTITIONS_MAX};

use self::Handling::{Unsupported, Value, ValueOrEmpty};
use super::values::{
    age_bound, bound, connections, copies, count, delay, delete_mode, duration, flag, host,
    ip_address, list, log_format, megabytes, number, origins, period, port, some, strategy,
    topic_type,
};
use super::{Settings, archive, cluster};

type Apply = fn(&mut Settings, &str) -> anyhow::Result<()>;

pub enum Handling {
    /// An empty value leaves the default.
    Value(Apply),
    ValueOrEmpty(Apply),
    /// Going on without it would break what the user relies on, so turning it on stops the start.
    Unsupported(&'static str),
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

pub const RETENTION_TIME: &str = "defaultRetentionTimeInMinutes";
pub const RETENTION_SIZE: &str = "defaultRetentionSizeInMB";
const HOT_BYTES: &str = "managedLedgerOffloadAutoTriggerSizeThresholdBytes";
const HOT_AGE: &str = "managedLedgerOffloadThresholdInSeconds";
pub const OBJECT_SIZE: &str = "s3ManagedLedgerOffloadMaxBlockSizeInBytes";
pub const UPLOADS: &str = "managedLedgerOffloadMaxThreads";

/// Other spellings that are in use, each with the usual one.
pub const ALIASES: &[(&str, &str)] = &[
    ("managedLedgerOffloadThresholdInBytes", HOT_BYTES),
    ("managedLedgerOffloadTimeInMinutes", HOT_AGE),
    ("managedLedgerMaxActiveOffloadOperations", UPLOADS),
];

pub const KEYS: &[(&str, Handling)] = &[
    ("bindAddress", Value(set!(server.bind_address, ip_address))),
    ("advertisedAddress", Value(set!(server.advertised_address, |text| host(text).map(Some)))),
    ("brokerServicePort", ValueOrEmpty(set!(server.pulsar_port, port))),
    ("kafkaServicePort", ValueOrEmpty(set!(server.kafka_port, port))),
    ("webServicePort", ValueOrEmpty(set!(server.http_port, port))),
    ("brokerMaxConnections", Value(set!(server.client_connections_max, connections))),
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
        Value(set!(server.namespace_bundles, |text| number(text, 1..=NAMESPACE_BUNDLES_MAX))),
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
    (RETENTION_TIME, Value(set!(server.bundle.retention.age, |text| age_bound(text, 60)))),
    (RETENTION_SIZE, Value(set!(server.bundle.retention.topic_bytes, |text| bound(text, 1 << 20)))),
    (
        "ttlDurationDefaultInSeconds",
        Value(set!(server.bundle.retention.ttl, |text| Ok(
            age_bound(text, 1)?.filter(|ttl| !ttl.is_zero())
        ))),
    ),
    (
        "retentionCheckIntervalInSeconds",
        Value(set!(server.bundle.retention.check_interval, |text| duration(text, 1))),
    ),
    ("maxUnackedMessagesPerConsumer", Value(set!(server.bundle.consumer_unacked_max, count))),
    (
        "maxUnackedMessagesPerSubscription",
        Value(set!(server.bundle.subscription_unacked_max, count)),
    ),
    (
        "subscriptionExpirationTimeMinutes",
        Value(set!(server.bundle.subscription_idle_max, |text| delay(text, 60_000))),
    ),
    ("brokerDeleteInactiveTopicsEnabled", Value(set!(server.bundle.inactivity.deletes, flag))),
    (
        "brokerDeleteInactiveTopicsMode",
        Value(set!(server.bundle.inactivity.takes_subscriptions, delete_mode)),
    ),
    (
        "brokerDeleteInactiveTopicsMaxInactiveDurationSeconds",
        Value(set!(server.bundle.inactivity.millis, |text| Ok(u64::from(count(text)?) * 1000))),
    ),
    (
        "brokerDeleteInactiveTopicsFrequencySeconds",
        Value(set!(server.sweep_interval, |text| duration(text, 1))),
    ),
    (
        "brokerDeleteInactivePartitionedTopicMetadataEnabled",
        Value(set!(server.deletes_inactive_partitioned_topics, flag)),
    ),
    ("managedLedgerOffloadDriver", Value(set!(archive.driver, archive::driver))),
    ("fileSystemURI", Value(set!(archive.directory, |text| archive::directory(text).map(Some)))),
    ("s3ManagedLedgerOffloadBucket", Value(set!(archive.bucket, some))),
    ("s3ManagedLedgerOffloadRegion", Value(set!(archive.region, some))),
    ("s3ManagedLedgerOffloadServiceEndpoint", Value(set!(archive.endpoint, some))),
    // Pulsar's names for OSS. Its own file leaves whichever are unused empty, so they are no aliases.
    ("managedLedgerOffloadBucket", Value(set!(archive.bucket, some))),
    ("managedLedgerOffloadServiceEndpoint", Value(set!(archive.endpoint, some))),
    ("s3ManagedLedgerOffloadUseInstanceRole", Value(set!(archive.uses_role, flag))),
    (
        OBJECT_SIZE,
        Value(set!(archive.options.object_bytes_max, |text| number(text, 1 << 10..=1 << 30))),
    ),
    (HOT_BYTES, Value(set!(server.bundle.hot.bytes, |text| bound(text, 1)))),
    (
        "managedLedgerOffloadThresholdInBytes",
        Value(set!(server.bundle.hot.bytes, |text| bound(text, 1))),
    ),
    (HOT_AGE, Value(set!(server.bundle.hot.age, |text| age_bound(text, 1)))),
    (
        "managedLedgerOffloadTimeInMinutes",
        Value(set!(server.bundle.hot.age, |text| age_bound(text, 60))),
    ),
    (
        "managedLedgerOffloadDeletionLagMs",
        Value(set!(server.bundle.hot.deletion_lag, |text| delay(text, 1))),
    ),
    (UPLOADS, Value(set!(server.uploads_max, |text| number(text, 1..=256)))),
    (
        "managedLedgerMaxActiveOffloadOperations",
        Value(set!(server.uploads_max, |text| number(text, 1..=256))),
    ),
    ("archivePrefix", Value(set!(archive.options.prefix, archive::prefix))),
    (
        "archivePurgeDelaySeconds",
        Value(set!(archive.options.purge_delay, |text| delay(text, 1000))),
    ),
    (
        "archiveCacheSizeMB",
        Value(set!(archive.options.cache_bytes, |text| Ok(megabytes(text, 0)? as usize))),
    ),
    (
        "coldReadMinMBPerSecond",
        Value(set!(server.cold_bytes_per_second_min, |text| megabytes(text, 1))),
    ),
    ("brokerDeduplicationEnabled", Value(set!(server.bundle.deduplicates, flag))),
    ("schemaCompatibilityStrategy", Value(set!(server.schemas.strategy, strategy))),
    ("isAllowAutoUpdateSchemaEnabled", Value(set!(server.schemas.updates_automatically, flag))),
    ("isSchemaValidationEnforced", Value(set!(server.schemas.is_enforced, flag))),
    ("logFormat", Value(set!(logs_json, log_format))),
    ("authenticationEnabled", Value(set!(server.security.authenticates, flag))),
    ("authorizationEnabled", Value(set!(server.security.authorizes, flag))),
    (
        "authenticationProviders",
        Value(set!(server.security.takes_certificates, |text| Ok(
            text.contains("AuthenticationProviderTls")
        ))),
    ),
    (
        "authorizationProvider",
        Value(|_, text| {
            anyhow::ensure!(
                text.ends_with(".PulsarAuthorizationProvider"),
                "only Pulsar's own provider is supported"
            );
            Ok(())
        }),
    ),
    ("authenticateMetricsEndpoint", Value(set!(server.security.guards_metrics, flag))),
    ("superUserRoles", Value(set!(server.security.super_users, list))),
    ("anonymousUserRole", Value(set!(server.security.anonymous_role, some))),
    ("basicAuthConf", Value(set!(server.security.password_file, some))),
    ("tokenSecretKey", Value(set!(server.security.tokens.secret_key, some))),
    ("tokenPublicKey", Value(set!(server.security.tokens.public_key, some))),
    (
        "tokenPublicAlg",
        Value(set!(server.security.tokens.public_algorithm, |text| Ok(text.into()))),
    ),
    ("tokenAuthClaim", Value(set!(server.security.tokens.role_claim, |text| Ok(text.into())))),
    ("tokenAudience", Value(set!(server.security.tokens.audience, some))),
    ("tokenIssuer", Value(set!(server.security.tokens.issuer, some))),
    ("brokerServicePortTls", ValueOrEmpty(set!(server.pulsar_tls_port, port))),
    ("kafkaServicePortTls", ValueOrEmpty(set!(server.kafka_tls_port, port))),
    ("webServicePortTls", ValueOrEmpty(set!(server.http_tls_port, port))),
    ("tlsCertificateFilePath", Value(set!(server.security.tls.certificate, some))),
    ("tlsKeyFilePath", Value(set!(server.security.tls.key, some))),
    ("tlsTrustCertsFilePath", Value(set!(server.security.tls.trusted, some))),
    (
        "tlsRequireTrustedClientCertOnConnect",
        Value(set!(server.security.tls.requires_client_certificate, flag)),
    ),
    ("metadataStoreUrl", Value(set!(cluster.metadata, cluster::metadata_url))),
    ("bookkeeperMetadataServiceUri", Value(set!(cluster.ledgers, cluster::ledgers_uri))),
    (
        "metadataStoreSessionTimeoutMillis",
        Value(set!(cluster.session_timeout, |text| number(text, 500..=600_000)
            .map(Duration::from_millis))),
    ),
    ("managedLedgerDefaultEnsembleSize", Value(set!(cluster.bookies.quorums.ensemble, copies))),
    ("managedLedgerDefaultWriteQuorum", Value(set!(cluster.bookies.quorums.write, copies))),
    ("managedLedgerDefaultAckQuorum", Value(set!(cluster.bookies.quorums.ack, copies))),
    (
        "bookkeeperClientTimeoutInSeconds",
        Value(|settings, text| {
            let bookies = &mut settings.cluster.bookies;
            [bookies.add_timeout, bookies.read_timeout] = [duration(text, 1)?; 2];
            Ok(())
        }),
    ),
    ("loadBalancerEnabled", Value(set!(cluster.balances, flag))),
    ("zookeeperServers", Unsupported("this old name for metadataStoreUrl")),
    ("otlpGrpcPort", ValueOrEmpty(set!(server.otlp_grpc_port, port))),
    ("otlpHttpPort", ValueOrEmpty(set!(server.otlp_http_port, port))),
    ("otlpGrpcPortTls", ValueOrEmpty(set!(server.otlp_grpc_tls_port, port))),
    ("otlpSessionAttributes", ValueOrEmpty(set!(server.otlp_mapping.session, list))),
    ("otlpAgentAttributes", ValueOrEmpty(set!(server.otlp_mapping.agent, list))),
    ("otlpKindAttributes", ValueOrEmpty(set!(server.otlp_mapping.kind, list))),
    ("otlpModelAttributes", ValueOrEmpty(set!(server.otlp_mapping.model, list))),
    ("corsAllowedOrigins", Value(set!(server.allowed_origins, origins))),
];
