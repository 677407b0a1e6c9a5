//! The load generators. Both take the same flags and print the same JSON.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Deserialize;

use crate::brokers::Broker;
use crate::corpus;
use crate::process::Run;
use crate::toolchains::{Toolchain, go};
use crate::workspace::tools;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Protocol {
    Pulsar,
    Kafka,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Workload {
    /// 256-byte messages on 4 topics, in LZ4 batches of 1,000
    Batched,
    /// 256-byte messages on 4 topics, unbatched, 4,000 in flight
    Single,
    /// Either protocol: 256-byte messages on 4 topics, unbatched, 2,000 a second
    Latency,
    /// 256-byte messages on 10,000 topics, each with a producer and a consumer
    Topics,
    /// Either protocol: 64 KiB of random bytes a message, with no consumer
    Bulk,
    /// Kafka: whole events on 16 partitions, in zstd batches of 128 KiB, 5 requests in flight
    Traces,
    /// Kafka: as `traces`, with 1,000 partitions and what 1 ms brings in each request
    Keyed,
    /// Kafka: as `traces`, with one uncompressed message a request, and one request in flight
    Untuned,
}

impl Protocol {
    /// Those that our generator has, or the stock client.
    pub fn workloads(self, is_stock: bool) -> &'static [Workload] {
        use Workload::{Batched, Bulk, Keyed, Latency, Single, Topics, Traces, Untuned};
        match (self, is_stock) {
            (Self::Pulsar, false) => &[Batched, Single, Latency, Topics, Bulk],
            (Self::Pulsar, true) => &[Batched, Single, Latency, Topics],
            (Self::Kafka, false) => &[Traces, Keyed, Untuned, Latency, Bulk],
            (Self::Kafka, true) => &[Traces, Keyed, Latency],
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("no workload is hidden").get_name())
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Measurement {
    pub messages_per_second: f64,
    pub megabytes_per_second: f64,
    /// The stock client does not tell it.
    pub window_unix_ms: Option<[u64; 2]>,
    pub latency_ms: Option<Latency>,
    pub consumer_kept_up: bool,
    pub messages_per_broker_cpu_second: Option<f64>,
    pub broker_peak_mb: Option<f64>,
    /// Ours, over its whole life, once it has archived everything.
    pub archived_per_cpu_second: Option<f64>,
    pub wire_bytes_per_message: Option<f64>,
    pub broker_context_switches_per_message: Option<f64>,
    pub broker_disk_bytes_per_message: Option<f64>,
    pub broker_write_calls_per_message: Option<f64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

pub struct Generator {
    pub name: &'static str,
    program: PathBuf,
    subcommand: Option<&'static str>,
    corpus: PathBuf,
    /// Pulsar's, unless it is changed.
    pub protocol: Protocol,
    /// For ours alone, in Pulsar's protocol.
    pub login: Option<Login>,
}

pub struct Login {
    pub namespace: String,
    pub token: String,
}

impl Generator {
    pub fn ours(binary: &Path) -> Result<Self> {
        Self::new("`swarmlog bench`", binary.to_owned(), Some("bench"))
    }

    /// Builds the program in `bench/stock`, so that our generator is not the only witness.
    pub fn stock() -> Result<Self> {
        Toolchain::GO.require()?;
        let program = tools("go/stock");
        go("bench/stock").args(["build", "-o"]).arg(&program).run()?;
        Self::new("the stock Go client", program, None)
    }

    fn new(name: &'static str, program: PathBuf, subcommand: Option<&'static str>) -> Result<Self> {
        let corpus = corpus::directory()?.join("messages.jsonl");
        Ok(Self { name, program, subcommand, corpus, protocol: Protocol::Pulsar, login: None })
    }

    /// The command for a workload, which will print JSON.
    pub fn command(&self, workload: &str, broker: &Broker) -> Command {
        let mut command = Command::new(&self.program);
        command.args(self.subcommand).arg(workload);
        command.args(["--json", "--broker-pid", &broker.pid().to_string()]);
        command.args(broker.address_flags());
        if self.protocol == Protocol::Kafka {
            command.args(["--protocol", "kafka"]);
        }
        if let Some(Login { namespace, token }) = &self.login {
            command.args(["--namespace", namespace]).env("SWARMLOG_TOKEN", token);
        }
        command.arg("--corpus").arg(&self.corpus);
        command
    }

    /// `extent` holds the flags that say how long to run, with their values.
    pub fn measure(
        &self,
        workload: Workload,
        broker: &mut Broker,
        extent: &[(&str, u64)],
    ) -> Result<Measurement> {
        let measured = self.prepare(workload, broker, extent)();
        // If the broker died, its log says more than the generator's error does.
        broker.ensure_running()?;
        measured
    }

    /// The work of [`Self::measure`], for another thread to do.
    pub fn prepare(
        &self,
        workload: Workload,
        broker: &Broker,
        extent: &[(&str, u64)],
    ) -> impl FnOnce() -> Result<Measurement> + use<> {
        let (name, mut command) = (self.name, self.command(&workload.to_string(), broker));
        for (flag, value) in extent {
            command.arg(flag).arg(value.to_string());
        }
        move || {
            let output = command.read()?;
            serde_json::from_str(&output).with_context(|| format!("{name} printed {output:?}"))
        }
    }
}
