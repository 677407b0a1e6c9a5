//! The client in `bench/stock/web`, which sends spans, fetches traces and follows event streams.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::brokers::Broker;
use crate::brokers::swarmlog::{Node, OUTPUT};
use crate::corpus;
use crate::process::Run;
use crate::toolchains::{Toolchain, go};
use crate::workspace::tools;

const TRACES_TOPIC: &str = "persistent://public/default/traces";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Transport {
    Http,
    Grpc,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Sent {
    pub requests: u64,
    pub spans: u64,
    pub bytes: u64,
    /// Answers that told of overload, after which the request was sent again.
    pub refusals: u64,
    pub seconds: f64,
}

#[derive(Deserialize)]
pub struct Fetched {
    pub spans: u64,
    pub seconds: f64,
}

pub struct Client {
    program: PathBuf,
    corpus: PathBuf,
}

impl Client {
    pub fn build() -> Result<Self> {
        Toolchain::GO.require()?;
        let program = tools("go/web");
        go("bench/stock/web").args(["build", "-buildvcs=false", "-o"]).arg(&program).run()?;
        Ok(Self { program, corpus: corpus::directory()? })
    }

    pub fn command(&self, step: &str, corpus_file: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args([step, "--corpus"]).arg(self.corpus.join(corpus_file));
        command
    }

    /// The requests are one endless sequence, the same for every receiver.
    pub fn send(&self, url: &str, transport: Transport, first: u64, bytes: u64) -> Result<Sent> {
        let mut command = self.command("send", "spans.jsonl");
        command.args(["--url", url]).args((transport == Transport::Grpc).then_some("--grpc"));
        command.args(["--first-request", &first.to_string(), "--bytes", &bytes.to_string()]);
        answer(&mut command)
    }

    /// Gets a random trace from among the first `requests`, and fails unless it is as it was sent.
    pub fn fetch(&self, broker: &Broker, requests: u64, seed: u64) -> Result<Fetched> {
        let mut command = self.command("fetch", "spans.jsonl");
        command.args(["--url", &format!("http://{}", broker.http()?)]);
        answer(command.args(["--requests", &requests.to_string(), "--seed", &seed.to_string()]))
    }

    /// The spans in a file of the Collector's.
    pub fn count(&self, file: &Path, format: &str) -> Result<u64> {
        answer(Command::new(&self.program).args(["count", "--format", format, "--file"]).arg(file))
    }
}

fn answer<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command.read()?;
    serde_json::from_str(&output).with_context(|| format!("the client printed {output:?}"))
}

/// Of the running broker whose node has this directory.
pub fn otlp_url(directory: &Path, transport: Transport) -> Result<String> {
    let prefix = if transport == Transport::Grpc { "otlp-grpc: " } else { "otlp-http: " };
    let output = fs::read_to_string(directory.join(OUTPUT))?;
    let url = output.lines().find_map(|line| line.strip_prefix(prefix));
    Ok(url.context("the broker printed no address for OTLP")?.to_owned())
}

pub fn archived_spans(node: &Node) -> Result<u64> {
    let topic = node.topics()?.into_iter().find(|topic| topic.topic == TRACES_TOPIC);
    Ok(topic.map_or(0, |topic| topic.messages))
}
