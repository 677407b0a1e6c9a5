//! `swarmlog bench`: a load generator for any Pulsar broker, or any single Kafka broker.
//! `docs/performance.md` has the method.

mod history;
mod kafka;
mod load;
mod pacer;
mod payloads;
mod pulsar;
mod replay;
mod report;
mod usage;
mod workload;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::ensure;
use serde::Serialize;
use swarmlog_model::{NamespaceName, TopicName};
use swarmlog_pulsar::client::Subscription;
use swarmlog_pulsar::proto::InitialPosition;

use self::workload::{Name, Workload};
use crate::endpoint::Endpoint;
use crate::progress;

const SUBSCRIPTION: &str = "bench";
const SUBSCRIBE_TOPICS: u32 = 100_000;
const SUBSCRIBE_STEP: usize = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Protocol {
    Pulsar,
    Kafka,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum)]
    workload: Name,
    /// For `latency` and `bulk`, which run in either [default: pulsar, but for Kafka's workloads]
    #[arg(long, value_enum)]
    protocol: Option<Protocol>,
    /// A text file to cut payloads from; for whole events, JSON lines with a "value" each
    /// [default: generated agent events]
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// Seconds of load before the measurement
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    warmup: u32,
    /// Seconds to measure
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = positive())]
    duration: u32,
    /// Send this many messages and measure all of them, in place of a warm-up and a duration
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    messages: Option<u64>,
    /// The number of topics, in place of the workload's own
    #[arg(long, value_name = "COUNT", value_parser = positive())]
    topics: Option<u32>,
    /// Messages a second, in place of the workload's own pace
    #[arg(long, value_parser = positive())]
    rate: Option<u32>,
    /// The broker's process, to measure its CPU time, memory, context switches and writes (Linux)
    #[arg(long, value_name = "PID")]
    broker_pid: Option<u32>,
    /// For `subscribe`: fail unless the topics exist
    #[arg(long)]
    existing: bool,
    /// Where the topics of Pulsar's workloads go [default: public/default]
    #[arg(long, value_name = "TENANT/NAMESPACE", value_parser = NamespaceName::parse)]
    namespace: Option<NamespaceName>,
    /// For `history` and `replay`: the topic
    #[arg(long, default_value = "bench-history")]
    topic: String,
    /// For `history`: how much to write, counted after compression
    #[arg(long, value_name = "COUNT", default_value_t = 1_000_000_000)]
    bytes: u64,
    /// For `replay`: stop after this long, even before the topic's end
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    stop_after: Option<u32>,
    /// For `replay`: start again at the end, until --stop-after, Ctrl-C or SIGTERM
    #[arg(long)]
    repeat: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// The address for Kafka's protocol, with or without kafka://
    #[arg(
        long,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9092",
        help_heading = "Broker"
    )]
    kafka_url: String,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl Arguments {
    /// A name that has a namespace of its own keeps it.
    fn topic_named(&self, name: &str) -> anyhow::Result<TopicName> {
        Ok(match &self.namespace {
            Some(namespace) if !name.contains('/') => {
                TopicName::parse(&format!("{namespace}/{name}"))?
            }
            _ => TopicName::parse(name)?,
        })
    }

    fn numbered_topics(&self, prefix: &str, count: u32) -> anyhow::Result<Vec<TopicName>> {
        (0..count).map(|index| self.topic_named(&format!("{prefix}-{index}"))).collect()
    }
}

fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=100_000_000)
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let is_kafkas = matches!(arguments.workload, Name::Traces | Name::Keyed | Name::Untuned);
    if arguments.protocol.map_or(is_kafkas, |protocol| protocol == Protocol::Kafka) {
        ensure!(arguments.namespace.is_none(), "--namespace needs Pulsar's protocol");
        return print(&kafka::run(&arguments).await?, &arguments);
    }
    let Some(workload) = Workload::new(&arguments)? else { return subscribe(&arguments).await };
    match workload.name {
        Name::History => print(&history::write(&workload, &arguments).await?, &arguments),
        Name::Replay => print(&replay::run(&workload, &arguments).await?, &arguments),
        _ => print(&pulsar::run(&workload, &arguments).await?, &arguments),
    }
}

fn print(report: &(impl Display + Serialize), arguments: &Arguments) -> anyhow::Result<()> {
    match arguments.json {
        true => println!("{}", serde_json::to_string(report)?),
        false => print!("{report}"),
    }
    Ok(())
}

/// For topics and groups that no earlier run has used.
fn fresh_name() -> String {
    format!("bench-{:08x}", fastrand::u32(..))
}

async fn subscribe(arguments: &Arguments) -> anyhow::Result<()> {
    let count = arguments.topics.unwrap_or(SUBSCRIBE_TOPICS);
    let topics = arguments.numbered_topics("bench-agent", count)?;
    let (started, done) = (Instant::now(), progress::counter("topics"));
    let mut client = arguments.endpoint.connect().await?;
    let (from, create_topic) = (InitialPosition::Latest, !arguments.existing);
    let subscription = Subscription { name: SUBSCRIPTION, durable: true, from, create_topic };
    for topics in topics.chunks(SUBSCRIBE_STEP) {
        let consumers = client.subscribe(topics, &subscription).await?;
        client.close_consumers(&consumers).await?;
        done.inc(topics.len() as u64);
    }
    done.finish_and_clear();
    let (topics, seconds) = (topics.len(), started.elapsed().as_secs_f64());
    match arguments.json {
        true => println!("{}", serde_json::json!({ "topics": topics, "seconds": seconds })),
        false => println!("{topics} topics subscribed to in {seconds:.2} s"),
    }
    Ok(())
}
