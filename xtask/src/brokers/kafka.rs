//! Installs and starts Apache Kafka, as broker and controller in one, from the files in
//! `bench/kafka`.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;

use super::jvm::{self, Project};
use super::{Broker, Server, free_address};
use crate::process::Run;

/// The heap's limit and the collector's settings are those of Kafka's own start script. The heap is
/// not reserved up front, so that peak memory shows what Kafka used.
pub const JVM_OPTIONS: [&str; 5] = [
    "-Xmx1g",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:MaxInlineLevel=15",
];

/// Kafka logs every partition and member by default, which would count against it.
const LOG_LEVEL: &str = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
const SETTINGS_FILE: &str = "server.properties";
/// Any 16 bytes in base64 will do.
const CLUSTER_ID: &str = "c3dhcm1sb2ctYmVuY2gtMQ";

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Kafka's default.
    Unsynced,
    Synced,
}

pub struct Kafka {
    project: Project,
    pub durability: Durability,
}

impl Kafka {
    pub fn install(durability: Durability) -> Result<Self> {
        Ok(Self { project: Project::install("kafka")?, durability })
    }

    /// The `key=value` lines that are added to the base settings.
    pub fn settings(&self) -> Result<Vec<String>> {
        self.project.tuning((self.durability == Durability::Synced).then_some("tuning-sync.conf"))
    }

    /// Returns once it accepts clients. Its data and its log go into `directory`.
    pub fn start(&self, directory: &Path) -> Result<Broker> {
        self.launch(directory, self.format(directory, &[])?, &JVM_OPTIONS)
    }

    /// Prepares `directory`, with further settings that win. Returns the address for clients.
    pub fn format(&self, directory: &Path, further: &[&str]) -> Result<SocketAddr> {
        let (clients, controller) = (free_address(), free_address());
        let mut settings = vec![self.project.read(SETTINGS_FILE)?];
        settings.extend(self.settings()?);
        settings.extend(further.iter().map(ToString::to_string));
        settings.push(format!("listeners=PLAINTEXT://{clients},CONTROLLER://{controller}"));
        settings.push(format!("controller.quorum.voters=1@{controller}"));
        fs::write(directory.join(SETTINGS_FILE), settings.join("\n"))?;

        self.project
            .java(directory)
            .args(jvm::QUICK_START)
            .args([LOG_LEVEL, "kafka.tools.StorageTool", "format"])
            .args(["--cluster-id", CLUSTER_ID, "--config", SETTINGS_FILE])
            .stdout(Stdio::null())
            .run()?;
        Ok(clients)
    }

    /// Starts it on a formatted directory, for the first time or again.
    pub fn launch(
        &self,
        directory: &Path,
        clients: SocketAddr,
        jvm_options: &[&str],
    ) -> Result<Broker> {
        let mut java = self.project.java(directory);
        java.args(jvm_options).args([LOG_LEVEL, "kafka.Kafka", SETTINGS_FILE]);
        let mut server = Server::spawn(&mut java, directory)?;
        // The port opens last.
        server.wait_for_port(clients)?;
        let kafka_url = Some(format!("kafka://{clients}"));
        Ok(Broker { pulsar_url: None, http: None, kafka_url, server })
    }
}
