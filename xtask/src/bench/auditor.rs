//! Runs `swarmlog bench replay`, to a topic's end or in the background.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::load::Generator;
use crate::brokers::Broker;
use crate::brokers::archive::Topic;
use crate::deadline::wait_for;
use crate::process::{Process, Run};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub struct Replayed {
    messages: u64,
    pub stored_bytes: u64,
    pub megabytes_per_second: f64,
    /// Unix milliseconds, each with the stored bytes read by then.
    timeline: Vec<[u64; 2]>,
}

impl Replayed {
    /// Counts only what surely arrived between these Unix milliseconds.
    pub fn megabytes_per_second_within(&self, [start, end]: [u64; 2]) -> Result<f64> {
        let times = || self.timeline.iter().map(|[time, _]| *time);
        let covers = times().any(|time| time <= start) && times().any(|time| time >= end);
        ensure!(covers, "the replay did not cover the measured window");
        let inside = || self.timeline.iter().filter(|[time, _]| (start..=end).contains(time));
        let ends = inside().next().zip(inside().next_back());
        let bytes = ends.map_or(0, |([_, first], [_, last])| last - first);
        Ok(bytes as f64 / 1e3 / (end - start) as f64)
    }
}

fn command(generator: &Generator, broker: &Broker, topic: &Topic) -> Command {
    let mut command = generator.command("replay", broker);
    command.args(["--topic", &topic.topic]);
    command
}

pub fn read_all(generator: &Generator, broker: &Broker, topic: &Topic) -> Result<Replayed> {
    let replayed: Replayed = serde_json::from_str(&command(generator, broker, topic).read()?)?;
    let (read, archived) = (replayed.messages, topic.messages);
    ensure!(read == archived, "the replay read {read} messages of {archived}");
    Ok(replayed)
}

/// Replays over and over, from before `work` begins until it has ended.
pub fn read_during<T>(
    generator: &Generator,
    broker: &mut Broker,
    topic: &Topic,
    work: impl FnOnce(&mut Broker) -> Result<T>,
) -> Result<(T, Replayed)> {
    let (output, before) = (NamedTempFile::new()?, broker.metrics()?.cold_read_bytes);
    let mut process =
        Process::spawn(command(generator, broker, topic).arg("--repeat").stdout(output.reopen()?))?;
    wait_for("the replay to begin", PATIENCE, || {
        ensure!(process.exit_status()?.is_none(), "the replay ended at once");
        Ok((broker.metrics()?.cold_read_bytes > before).then_some(()))
    })?;
    let outcome = work(broker)?;
    ensure!(process.exit_status()?.is_none(), "the replay ended early");
    process.signal(Signal::TERM)?;
    process.wait(PATIENCE)?;
    let replayed = serde_json::from_slice(&fs::read(output.path())?);
    Ok((outcome, replayed.context("the replay printed no result")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bytes_from_within_the_window_count() {
        let timeline = vec![[0, 0], [1100, 9_000_000], [2900, 13_000_000], [4000, 90_000_000]];
        let replayed =
            Replayed { messages: 0, stored_bytes: 0, megabytes_per_second: 0.0, timeline };
        assert_eq!(replayed.megabytes_per_second_within([1000, 3000]).unwrap(), 2.0);
        assert!(replayed.megabytes_per_second_within([1000, 5000]).is_err());
    }
}
