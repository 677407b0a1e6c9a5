//! Starts `swarmlog serve` on ports of its own choice, unless its settings name some.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Broker, Server};
use crate::process::Process;

/// The files that take a broker's standard output and standard error.
pub const OUTPUT: &str = "addresses";
pub const LOG: &str = "log";

/// Starts a broker with its default settings.
pub fn start(binary: &Path, directory: &Path) -> Result<Broker> {
    Node::new(binary, directory).start()
}

/// A data directory with its settings, for a broker and for the commands that work on its archive.
#[derive(Clone)]
pub struct Node {
    binary: PathBuf,
    directory: PathBuf,
    /// A cluster's broker has none. It runs in `directory`, where it must leave nothing.
    has_data_directory: bool,
    config: Option<PathBuf>,
    settings: Vec<String>,
    pub(super) environment: Vec<(&'static str, &'static str)>,
}

impl Node {
    /// Its data and its log go into `directory`.
    pub fn new(binary: &Path, directory: &Path) -> Self {
        let (binary, directory) = (binary.to_owned(), directory.to_owned());
        let (settings, environment) = (Vec::new(), Vec::new());
        Self { binary, directory, has_data_directory: true, config: None, settings, environment }
    }

    /// For a cluster, which its settings must name. Only its log goes into `directory`.
    pub fn without_disk(binary: &Path, directory: &Path) -> Self {
        Self { has_data_directory: false, ..Self::new(binary, directory) }
    }

    /// Another with the same settings, in a folder within this one's.
    pub fn child(&self, name: &str) -> Self {
        Self { directory: self.directory.join(name), ..self.clone() }
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    pub fn with_config(self, file: &Path) -> Self {
        Self { config: Some(file.to_owned()), ..self }
    }

    /// Adds settings of the form `KEY=VALUE`. Later ones win.
    pub fn with(mut self, settings: impl IntoIterator<Item = impl ToString>) -> Self {
        self.settings.extend(settings.into_iter().map(|setting| setting.to_string()));
        self
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(words);
        if self.has_data_directory {
            command.arg("--data-dir").arg(self.directory.join("data"));
        } else {
            command.current_dir(&self.directory);
            command.envs(["HOME", "TMPDIR"].map(|name| (name, &self.directory)));
        }
        if let Some(file) = &self.config {
            command.arg("--config").arg(file);
        }
        command.args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        command.envs(self.environment.iter().copied());
        command
    }

    /// Returns once the broker is healthy.
    pub fn start(&self) -> Result<Broker> {
        fs::create_dir_all(&self.directory)?;
        let (output, log) = (self.directory.join(OUTPUT), self.directory.join(LOG));
        let any_ports = [
            "brokerServicePort=0",
            "webServicePort=0",
            "kafkaServicePort=0",
            "otlpGrpcPort=0",
            "otlpHttpPort=0",
        ];
        let words = ["serve"].into_iter().chain(any_ports.into_iter().flat_map(|it| ["--set", it]));
        let process = Process::spawn(
            self.command(&Vec::from_iter(words))
                .args(["--set", "bindAddress=127.0.0.1"])
                .stdout(File::create(&output)?)
                .stderr(File::create(&log)?),
        )?;
        let mut server = Server { process, log };
        let [pulsar, http, kafka] = server
            .wait_for("swarmlog's addresses", || Ok(addresses(&fs::read_to_string(&output)?)))?;
        let http = Some(http.parse().with_context(|| format!("`{http}` is no address"))?);
        let mut broker = Broker { pulsar_url: Some(pulsar), http, kafka_url: Some(kafka), server };
        broker.wait_for_route("/admin/v2/brokers/health")?;
        Ok(broker)
    }
}

/// `None` until all three lines have been printed whole.
fn addresses(output: &str) -> Option<[String; 3]> {
    let after = |prefix| {
        output.split_inclusive('\n').find_map(|line| line.strip_prefix(prefix)?.strip_suffix('\n'))
    };
    Some([after("pulsar: ")?, after("http: http://")?, after("kafka: ")?].map(str::to_owned))
}
