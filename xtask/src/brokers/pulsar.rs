//! Installs and starts Apache Pulsar, standalone, from the files in `bench/pulsar`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Broker, Server};
use crate::process::{Process, Run};
use crate::toolchains::{Toolchain, maven};
use crate::workspace::{root, tools};

const PROJECT: &str = "bench/pulsar";

/// The limits of Pulsar's own start script. The heap is not reserved up front, so that peak memory
/// shows what Pulsar used.
pub const JVM_OPTIONS: [&str; 3] = ["-Xmx2g", "-XX:MaxDirectMemorySize=4g", "-XX:+UseG1GC"];

const JVM_PROPERTIES: [&str; 3] = [
    "-Djava.net.preferIPv4Stack=true",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Dio.netty.leakDetection.level=disabled",
];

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

impl Tuning {
    /// The `key=value` lines that this tuning adds to the base settings.
    pub fn settings(self) -> Result<Vec<String>> {
        let mut text = project_file("tuning.conf")?;
        if let Self::Latency = self {
            text += &project_file("tuning-latency.conf")?;
        }
        let settings = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Ok(settings.map(str::to_owned).collect())
    }
}

pub struct Pulsar {
    jars: PathBuf,
}

impl Pulsar {
    pub fn install() -> Result<Self> {
        Toolchain::MAVEN.require()?;
        let jars = tools("pulsar");

        // The record is written last, so an install that was cut short starts again.
        let (pom, record) = (project_file("pom.xml")?, jars.join("installed.xml"));
        if fs::read_to_string(&record).ok().as_ref() != Some(&pom) {
            eprintln!("installing Apache Pulsar");
            if jars.exists() {
                fs::remove_dir_all(&jars)?;
            }
            maven(PROJECT)
                .args(["--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime"])
                .arg(format!("-DoutputDirectory={}", jars.display()))
                .stdout(std::io::stderr())
                .run()?;
            fs::write(record, pom)?;
        }
        Ok(Self { jars })
    }

    /// Returns once `public/default` can be used. Its data and its log go into `directory`.
    pub fn start(&self, directory: &Path, tuning: Tuning) -> Result<Broker> {
        // Holding both at once makes them distinct.
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let listeners = (listen()?, listen()?);
        let (binary, http) = (listeners.0.local_addr()?, listeners.1.local_addr()?);
        drop(listeners);

        let mut settings = vec![project_file("standalone.conf")?];
        settings.extend(tuning.settings()?);
        settings.push(format!("brokerServicePort={}", binary.port()));
        settings.push(format!("webServicePort={}", http.port()));
        fs::write(directory.join("standalone.conf"), settings.join("\n"))?;

        let log_settings = root().join(PROJECT).join("log4j2.properties");
        let log = directory.join("log");
        let output = File::create(&log)?;
        let process = Process::spawn(
            Command::new("java")
                .current_dir(directory)
                .args(JVM_OPTIONS)
                .args(JVM_PROPERTIES)
                .arg(format!("-Dlog4j2.configurationFile={}", log_settings.display()))
                // RocksDB and Netty unpack libraries there, and a killed JVM leaves them behind.
                .arg(format!("-Djava.io.tmpdir={}", directory.display()))
                .args(OPENED_PACKAGES.map(|package| format!("--add-opens={package}=ALL-UNNAMED")))
                .arg("-classpath")
                .arg(self.jars.join("*"))
                .args(["org.apache.pulsar.PulsarStandaloneStarter", "--config", "standalone.conf"])
                .args(["--no-stream-storage", "--no-functions-worker"])
                .args(["--advertised-address", "127.0.0.1"])
                .stdout(output.try_clone()?)
                .stderr(output),
        )?;
        let server = Server { process, log };
        let mut broker = Broker { url: format!("pulsar://{binary}"), http, server };
        // The namespace is the last thing to appear. Pulsar's health route is best left alone: it
        // starts a client whose DNS resolver binds a UDP port on every address.
        broker.wait_for_route("/admin/v2/namespaces/public/default")?;
        Ok(broker)
    }
}

fn project_file(name: &str) -> Result<String> {
    Ok(fs::read_to_string(root().join(PROJECT).join(name))?)
}
