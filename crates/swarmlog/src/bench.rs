//! `swarmlog bench`: a load generator for any Pulsar broker. `docs/benchmarks.md` has the method.

mod load;
mod pacer;
mod payloads;
mod report;
mod workload;

use std::path::PathBuf;
use std::time::Instant;

use swarmlog_model::TopicName;
use swarmlog_pulsar::client::Subscription;
use swarmlog_pulsar::proto::InitialPosition;

use self::workload::{Name, Workload};
use crate::endpoint::Endpoint;
use crate::progress;

const SUBSCRIPTION: &str = "bench";
const SUBSCRIBE_TOPICS: u32 = 100_000;
const SUBSCRIBE_STEP: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum)]
    workload: Name,
    /// A text file to cut payloads from [default: generated agent events]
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
    /// The broker's process, to measure its CPU time and memory (Linux)
    #[arg(long, value_name = "PID")]
    broker_pid: Option<u32>,
    /// For `subscribe`: fail unless the topics exist
    #[arg(long)]
    existing: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    endpoint: Endpoint,
}

fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=100_000_000)
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Some(workload) = Workload::new(&arguments) else { return subscribe(&arguments).await };
    let report = load::run(&workload, &arguments).await?;
    match arguments.json {
        true => println!("{}", serde_json::to_string(&report)?),
        false => print!("{report}"),
    }
    Ok(())
}

fn topic_names(prefix: &str, count: u32) -> anyhow::Result<Vec<TopicName>> {
    (0..count).map(|index| Ok(TopicName::parse(&format!("{prefix}-{index}"))?)).collect()
}

async fn subscribe(arguments: &Arguments) -> anyhow::Result<()> {
    let topics = topic_names("bench-agent", arguments.topics.unwrap_or(SUBSCRIBE_TOPICS))?;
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
