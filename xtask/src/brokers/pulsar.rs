//! Installs and starts Apache Pulsar, standalone or on bookies, from the files in `bench/pulsar`.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use swarmlog_rig::Rig;

use super::jvm::Project;
use super::{Broker, Server, free_address};
use crate::process::Run;

const SETTINGS_FILE: &str = "standalone.conf";

/// The limits of Pulsar's own start script. The heap is not reserved up front, so that peak memory
/// shows what Pulsar used.
pub const JVM_OPTIONS: [&str; 3] = ["-Xmx2g", "-XX:MaxDirectMemorySize=4g", "-XX:+UseG1GC"];

const JVM_PROPERTIES: [&str; 2] =
    ["-Dio.netty.tryReflectionSetAccessible=true", "-Dio.netty.leakDetection.level=disabled"];

const OPENED_PACKAGES: [&str; 8] = [
    "java.base/java.io",
    "java.base/java.nio",
    "java.base/java.util.zip",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.platform",
    "java.base/sun.net",
    "java.base/sun.nio.ch",
    "java.management/sun.management",
];

/// Pulsar's best settings depend on what is measured.
#[derive(Clone, Copy)]
pub enum Tuning {
    Throughput,
    Latency,
}

pub struct Pulsar {
    project: Project,
}

impl Pulsar {
    pub fn install() -> Result<Self> {
        Ok(Self { project: Project::install("pulsar")? })
    }

    /// The `key=value` lines that a tuning adds to the base settings.
    pub fn settings(&self, tuning: Tuning) -> Result<Vec<String>> {
        self.project.tuning(matches!(tuning, Tuning::Latency).then_some("tuning-latency.conf"))
    }

    /// Returns once `public/default` can be used. Its data and its log go into `directory`.
    pub fn start(&self, directory: &Path, tuning: Tuning) -> Result<Broker> {
        self.launch(directory, self.configure(directory, self.settings(tuning)?)?, &JVM_OPTIONS)
    }

    /// Starts it standalone on a configured directory, for the first time or again.
    pub fn launch(
        &self,
        directory: &Path,
        addresses: (SocketAddr, SocketAddr),
        jvm_options: &[&str],
    ) -> Result<Broker> {
        let mut java = self.java(directory, jvm_options);
        java.args(["org.apache.pulsar.PulsarStandaloneStarter", "--config", SETTINGS_FILE])
            .args(["--no-stream-storage", "--no-functions-worker"])
            .args(["--advertised-address", "127.0.0.1"]);
        serve(&mut java, directory, addresses)
    }

    /// The same for a broker alone, which keeps its metadata and its ledgers in the rig.
    pub fn start_on(&self, rig: &Rig, quorums: &[&str], directory: &Path) -> Result<Broker> {
        let (store, ledgers) =
            (format!("zk:{}/pulsar", rig.zookeeper.address()), rig.metadata_uri());
        let mut settings = self.settings(Tuning::Throughput)?;
        settings.extend(quorums.iter().map(ToString::to_string));
        settings.push(format!("metadataStoreUrl={store}"));
        settings.push(format!("configurationMetadataStoreUrl={store}"));
        settings.push(format!("bookkeeperMetadataServiceUri={ledgers}"));
        let (binary, http) = self.configure(directory, settings)?;
        self.java(directory, &JVM_OPTIONS)
            .args(["org.apache.pulsar.PulsarClusterMetadataSetup", "--cluster", "standalone"])
            .args(["--metadata-store", &store, "--configuration-metadata-store", &store])
            .args(["--existing-bk-metadata-service-uri", &ledgers])
            .args(["--web-service-url", &format!("http://{http}")])
            .args(["--broker-service-url", &format!("pulsar://{binary}")])
            .args(["--default-namespace-bundle-number", "4"])
            .read()?;
        let mut java = self.java(directory, &JVM_OPTIONS);
        java.args(["org.apache.pulsar.PulsarBrokerStarter", "--broker-conf", SETTINGS_FILE]);
        serve(&mut java, directory, (binary, http))
    }

    /// Writes the base settings and then these, which win. Returns the binary and HTTP addresses.
    pub fn configure(
        &self,
        directory: &Path,
        further: Vec<String>,
    ) -> Result<(SocketAddr, SocketAddr)> {
        let (binary, http) = (free_address(), free_address());
        let mut settings = vec![self.project.read(SETTINGS_FILE)?];
        settings.extend(further);
        settings.push(format!("brokerServicePort={}", binary.port()));
        settings.push(format!("webServicePort={}", http.port()));
        fs::write(directory.join(SETTINGS_FILE), settings.join("\n"))?;
        Ok((binary, http))
    }

    fn java(&self, directory: &Path, jvm_options: &[&str]) -> Command {
        let log_settings = self.project.path("log4j2.properties");
        let mut java = self.project.java(directory);
        java.args(jvm_options)
            .args(JVM_PROPERTIES)
            .arg(format!("-Dlog4j2.configurationFile={}", log_settings.display()))
            .args(OPENED_PACKAGES.map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
        java
    }
}

fn serve(
    java: &mut Command,
    directory: &Path,
    (binary, http): (SocketAddr, SocketAddr),
) -> Result<Broker> {
    let (server, pulsar_url) =
        (Server::spawn(java, directory)?, Some(format!("pulsar://{binary}")));
    let mut broker = Broker { pulsar_url, http: Some(http), kafka_url: None, server };
    // The namespace is the last thing to appear. Pulsar's health route is best left alone: it
    // starts a client whose DNS resolver binds a UDP port on every address.
    broker.wait_for_route("/admin/v2/namespaces/public/default")?;
    // A broker of a cluster serves that route before it serves clients.
    broker.wait_for_route("/admin/v2/brokers/ready")?;
    Ok(broker)
}
