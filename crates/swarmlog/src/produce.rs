//! `swarmlog produce`.

mod group;
mod input;
mod sender;

use std::path::PathBuf;

use swarmlog_model::TopicName;

pub use self::group::Group;
pub use self::sender::Sender;
use crate::endpoint::Endpoint;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topic, which is created if the broker allows it
    #[arg(value_parser = TopicName::parse)]
    topic: TopicName,
    /// A message to send; may be given many times
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    messages: Vec<String>,
    /// Send each line of a file; `-`, or no messages at all, reads standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The key for messages that have none
    #[arg(short, long)]
    key: Option<String>,
    /// Read each message as JSON, with key, value, properties and event_time
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    endpoint: Endpoint,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let sender = Sender::open(&arguments.endpoint, &arguments.topic).await?;
    let groups = input::start(arguments, sender.empty_group());
    sender.store(groups).await
}
