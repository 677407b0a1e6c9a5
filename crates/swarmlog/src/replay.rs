//! `swarmlog replay`. A source's partitions are merged, and a feed filters and paces the result.
//! The output runs beside the feed, so that either can wait without silencing the other.

mod archive;
mod broker;
mod feed;
mod merge;
mod output;
mod pace;
mod search;
mod source;

use std::path::PathBuf;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use swarmlog_model::{Term, TopicName, UnixMillis};
use swarmlog_server::time;

use self::archive::ArchiveSource;
use self::broker::BrokerSource;
use self::feed::Feed;
use self::merge::{Merge, Range};
use self::output::Lines;
use self::pace::{Pace, Pacer};
use self::search::SearchSource;
use self::source::Source;
use crate::endpoint::Endpoint;
use crate::node::{self, Setup};
use crate::produce::Sender;

#[derive(clap::Args)]
#[command(after_help = "A TIME is RFC 3339, a date or date and time in UTC, milliseconds since \
    1970, or an age such as 90s, 2h or 7d.")]
pub struct Arguments {
    /// The topic, which must exist
    #[arg(value_parser = TopicName::parse)]
    topic: TopicName,
    /// Start at the first message published at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<UnixMillis>,
    /// Stop before the first message published at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<UnixMillis>,
    /// Only messages with this key
    #[arg(short, long)]
    key: Option<String>,
    /// The same, for a key that is not text
    #[arg(long, value_name = "KEY", value_parser = parse_base64, conflicts_with = "key")]
    key_base64: Option<Bytes>,
    /// Only messages with this session.id property
    #[arg(long, value_name = "ID", conflicts_with_all = ["key", "key_base64"])]
    session: Option<String>,
    /// Republish to this topic instead of printing, and wait until all is durable
    #[arg(long, value_name = "TOPIC", value_parser = TopicName::parse)]
    to: Option<TopicName>,
    /// Print each message as JSON, with its key, properties, times and id
    #[arg(long, conflicts_with = "to")]
    jsonl: bool,
    /// Follow the publish times: 1 is the original pace, 10 is ten times as fast
    #[arg(long, value_name = "FACTOR", value_parser = pace::parse_positive, allow_negative_numbers = true)]
    speed: Option<f64>,
    /// Keep a fixed pace
    #[arg(long, value_name = "MESSAGES_PER_SECOND", value_parser = pace::parse_positive)]
    #[arg(allow_negative_numbers = true, conflicts_with = "speed")]
    rate: Option<f64>,
    /// Read the archive, and need no broker; --config is then the broker's settings file
    #[arg(long)]
    from_archive: bool,
    /// With --from-archive: the data directory, if the archive lies in it [default: data]
    #[arg(long, value_name = "DIR", requires = "from_archive")]
    data_dir: Option<PathBuf>,
    /// With --from-archive: a setting, which wins over the file and the environment
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "from_archive")]
    overrides: Vec<String>,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl Arguments {
    fn term(&self) -> Option<Term> {
        let key = self.key.clone().map(Bytes::from).or_else(|| self.key_base64.clone());
        key.map(Term::Key).or_else(|| Some(Term::Session(self.session.clone()?.into())))
    }
}

fn parse_base64(text: &str) -> Result<Bytes, base64::DecodeError> {
    BASE64_STANDARD.decode(text).map(Bytes::from)
}

pub async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    if let (Some(since), Some(until)) = (arguments.since, arguments.until) {
        let [first, last] = [since, until].map(time::format);
        ensure!(since <= until, "--since {first} is after --until {last}");
    }
    if arguments.from_archive {
        node::log_to_stderr(tracing::Level::WARN);
        let setup = Setup {
            config: arguments.endpoint.take_config_flag(),
            data_dir: arguments.data_dir.take(),
            overrides: std::mem::take(&mut arguments.overrides),
        };
        let (topic, term) = (arguments.topic.clone(), arguments.term().as_ref().map(Term::hash));
        return replay(ArchiveSource::open(setup, topic, arguments.since, term).await?, arguments)
            .await;
    }
    if let Some(source) = SearchSource::open(&arguments).await {
        return replay(source, Arguments { since: None, until: None, ..arguments }).await;
    }
    let source = BrokerSource::open(&arguments.endpoint, &arguments.topic, arguments.since).await?;
    replay(source, arguments).await
}

async fn replay(mut source: impl Source, arguments: Arguments) -> anyhow::Result<()> {
    let term = arguments.term();
    let Arguments { topic, since, until, to, jsonl, speed, rate, endpoint, .. } = arguments;
    let sender = match &to {
        Some(to) => Some(source.idle_during(Sender::open(&endpoint, to)).await?),
        None => None,
    };
    let feed = Feed {
        merge: Merge::new(source, Range { since, until }),
        term,
        pacer: speed.map(Pace::Speed).or(rate.map(Pace::Rate)).map(Pacer::new),
    };
    match sender {
        Some(sender) => feed.run(sender.empty_group(), |groups| sender.store(groups)).await,
        None => feed.run(Lines::new(jsonl), |pages| output::print_all(&topic, pages)).await,
    }
}
