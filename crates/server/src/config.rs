use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use swarmlog_broker::BundleOptions;
use swarmlog_otlp::Mapping;

use crate::listener::{Door, Scheme};
use crate::{SchemaSettings, Security};

#[derive(Clone, Debug)]
pub struct Config {
    pub bind_address: IpAddr,
    /// Without one, clients are told to keep using the address that they dialled.
    pub advertised_address: Option<String>,
    /// `None` is off, and 0 is any free port.
    pub pulsar_port: Option<u16>,
    pub kafka_port: Option<u16>,
    pub http_port: Option<u16>,
    pub pulsar_tls_port: Option<u16>,
    pub kafka_tls_port: Option<u16>,
    pub http_tls_port: Option<u16>,
    pub otlp_grpc_port: Option<u16>,
    pub otlp_http_port: Option<u16>,
    pub otlp_grpc_tls_port: Option<u16>,
    /// The settings of ports that nobody has asked for. A Collector may well have those.
    pub optional_ports: Vec<&'static str>,
    pub otlp_mapping: Mapping,
    /// Of web pages elsewhere that may call the broker.
    pub allowed_origins: Vec<String>,
    pub security: Security,
    pub schemas: SchemaSettings,
    pub cluster_name: String,
    pub message_bytes_max: usize,
    pub creates_topics: bool,
    /// Whether a topic that a client creates is partitioned, into `default_partitions`.
    pub creates_partitioned_topics: bool,
    pub default_partitions: u32,
    /// Fixed when a namespace is created.
    pub namespace_bundles: u32,
    pub keep_alive: Duration,
    /// Of Pulsar, Kafka and OTLP clients and event streams together.
    pub client_connections_max: usize,
    pub http_connections_max: usize,
    /// For what all connections together have sent and is not yet durable.
    pub publish_buffer_bytes: usize,
    /// Changes of the archive that may run at once.
    pub uploads_max: usize,
    /// However slow publishes get, cold reads may have this much.
    pub cold_bytes_per_second_min: u64,
    /// Whether the policies of namespaces and topics are in force.
    pub applies_policies: bool,
    /// How often idle subscriptions and inactive topics are looked for.
    pub sweep_interval: Duration,
    pub deletes_inactive_partitioned_topics: bool,
    pub bundle: BundleOptions,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind_address: Ipv4Addr::LOCALHOST.into(),
            advertised_address: None,
            pulsar_port: Some(6650),
            kafka_port: Some(9092),
            http_port: Some(8080),
            pulsar_tls_port: None,
            kafka_tls_port: None,
            http_tls_port: None,
            otlp_grpc_port: Some(4317),
            otlp_http_port: Some(4318),
            otlp_grpc_tls_port: None,
            optional_ports: vec!["otlpGrpcPort", "otlpHttpPort"],
            otlp_mapping: Mapping::default(),
            allowed_origins: Vec::new(),
            security: Security::default(),
            schemas: SchemaSettings::default(),
            cluster_name: "standalone".into(),
            message_bytes_max: 5 << 20,
            creates_topics: true,
            creates_partitioned_topics: false,
            default_partitions: 1,
            namespace_bundles: 4,
            keep_alive: Duration::from_secs(30),
            client_connections_max: 100_000,
            http_connections_max: 1024,
            publish_buffer_bytes: 64 << 20,
            uploads_max: 4,
            cold_bytes_per_second_min: 112 << 20,
            applies_policies: true,
            sweep_interval: Duration::from_secs(60),
            deletes_inactive_partitioned_topics: false,
            bundle: BundleOptions::default(),
        }
    }
}

impl Config {
    /// Those that are on, each with its setting.
    pub fn ports(&self) -> Vec<(Scheme, u16, &'static str)> {
        let all = [
            (Door::Pulsar, false, self.pulsar_port, "brokerServicePort"),
            (Door::Http, false, self.http_port, "webServicePort"),
            (Door::Kafka, false, self.kafka_port, "kafkaServicePort"),
            (Door::Pulsar, true, self.pulsar_tls_port, "brokerServicePortTls"),
            (Door::Http, true, self.http_tls_port, "webServicePortTls"),
            (Door::Kafka, true, self.kafka_tls_port, "kafkaServicePortTls"),
            (Door::OtlpGrpc, true, self.otlp_grpc_tls_port, "otlpGrpcPortTls"),
            (Door::OtlpGrpc, false, self.otlp_grpc_port, "otlpGrpcPort"),
            (Door::OtlpHttp, false, self.otlp_http_port, "otlpHttpPort"),
        ];
        all.into_iter()
            .filter_map(|(door, has_tls, port, key)| Some((Scheme { door, has_tls }, port?, key)))
            .collect()
    }

    /// For a cluster, whose brokers must name each other.
    pub fn advertised_host(&self) -> String {
        match &self.advertised_address {
            Some(host) => host.clone(),
            None if self.bind_address.is_unspecified() => {
                rustix::system::uname().nodename().to_string_lossy().into()
            }
            None => self.bind_address.to_string(),
        }
    }

    /// With no round trips to overlap, a second upload needs cores to be worth its memory.
    pub fn upload_to_a_directory(&mut self) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.uploads_max = if cores > 2 { 2 } else { 1 };
    }

    pub fn close_ports(&mut self) {
        [self.pulsar_port, self.http_port, self.kafka_port] = [None; 3];
        [self.pulsar_tls_port, self.http_tls_port, self.kafka_tls_port] = [None; 3];
        [self.otlp_grpc_port, self.otlp_http_port, self.otlp_grpc_tls_port] = [None; 3];
    }
}
