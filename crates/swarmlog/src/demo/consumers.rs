//! The demo's subscriptions. One consumer is too slow, and so holds a backlog.

use std::net::SocketAddr;
use std::time::Duration;

use swarmlog_model::TopicName;
use swarmlog_pulsar::client::{Client, Notice, Subscription};
use swarmlog_pulsar::proto::InitialPosition;
use tokio::net::TcpStream;

use super::{TOKENS, TOOL_CALLS, TRACES};

const PERMITS: u32 = 1000;
const SLOW_PERMITS: u32 = 5;
const SLOW_PACE: Duration = Duration::from_secs(3);

pub async fn consume(door: SocketAddr) -> anyhow::Result<()> {
    tokio::select! {
        ended = subscribe(door, TOKENS, "simulated-chat", None) => ended,
        ended = subscribe(door, TRACES, "simulated-cost-meter", None) => ended,
        ended = subscribe(door, TOOL_CALLS, "simulated-dashboard", None) => ended,
        ended = subscribe(door, TOOL_CALLS, "simulated-slow-audit", Some(SLOW_PACE)) => ended,
    }
}

/// `pace` is the time that each message takes.
async fn subscribe(
    door: SocketAddr,
    topic: &str,
    name: &str,
    pace: Option<Duration>,
) -> anyhow::Result<()> {
    let mut client = Client::over(TcpStream::connect(door).await?).await?;
    let partitions = client.partitions_of(&TopicName::parse(topic)?).await?;
    let subscription =
        Subscription { name, durable: true, from: InitialPosition::Earliest, create_topic: true };
    for consumer in client.subscribe(&partitions, &subscription).await? {
        client.flow(consumer, pace.map_or(PERMITS, |_| SLOW_PERMITS));
    }
    loop {
        let Notice::Entry(received) = client.next().await? else { continue };
        let count = received.entry.count();
        if let Some(pace) = pace {
            tokio::select! {
                () = tokio::time::sleep(pace * count) => {}
                Err(error) = client.idle() => return Err(error.into()),
            }
        }
        client.acknowledge(received.consumer, vec![received.id_without(Vec::new())]);
        client.flow(received.consumer, count);
    }
}
