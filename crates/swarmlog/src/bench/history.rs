//! Fills one topic for `replay` to read.

use std::fmt;
use std::time::Instant;

use anyhow::{Context, bail};
use serde::Serialize;
use swarmlog_pulsar::client::Notice;
use tokio::time::timeout;

use super::load::STALL_TIMEOUT;
use super::workload::Workload;
use super::{Arguments, pulsar};
use crate::progress;

#[derive(Serialize)]
pub struct Written {
    messages: u64,
    /// Of the compressed payloads.
    bytes: u64,
    seconds: f64,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { messages, bytes, seconds } = self;
        writeln!(f, "{messages} messages of {bytes} bytes in all written in {seconds:.1} s")
    }
}

pub async fn write(workload: &Workload, arguments: &Arguments) -> anyhow::Result<Written> {
    let entries = pulsar::prepare(workload, arguments.corpus.as_deref())?.entries;
    let mut client = arguments.endpoint.connect().await?;
    let producer = client.open_producers(&[arguments.topic_named(&arguments.topic)?]).await?[0];
    let (started, stored) = (Instant::now(), progress::counter("messages"));
    let (size, mut sent, mut bytes) = (workload.entry_messages(), 0, 0);
    while bytes < arguments.bytes || stored.position() < sent {
        if bytes < arguments.bytes && sent < stored.position() + workload.in_flight_max {
            let entry = &entries[(sent / size) as usize % entries.len()];
            client.publish(producer, sent, entry);
            (sent, bytes) = (sent + size, bytes + entry.payload.len() as u64);
            continue;
        }
        match timeout(STALL_TIMEOUT, client.next()).await.context("the broker has stalled")?? {
            Notice::Receipt { .. } => stored.inc(size),
            _ => bail!("the broker sent a message to a producer"),
        }
    }
    Ok(Written { messages: sent, bytes, seconds: started.elapsed().as_secs_f64() })
}
