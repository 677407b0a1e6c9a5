//! Messages on standard output, one to a line.

use std::io::{self, IsTerminal};

use indicatif::ProgressBar;
use swarmlog_pulsar::client::Joiner;
use swarmlog_pulsar::message::{Message, Packed, Unreadable};
use swarmlog_pulsar::proto::MessageIdData;
use tokio::io::{AsyncWriteExt, Stdout};

use crate::jsonl::{self, Stamp};
use crate::progress;

/// Hidden if it would run through the messages.
pub fn counter() -> ProgressBar {
    match io::stdout().is_terminal() {
        true => ProgressBar::hidden(),
        false => progress::counter("messages"),
    }
}

/// For the message at `index` in an entry.
pub fn stamp(id: &MessageIdData, entry: &Packed, index: usize) -> Stamp {
    let partition = id.partition.unwrap_or(-1);
    Stamp {
        id: format!("{}:{}:{partition}:{index}", id.ledger_id, id.entry_id),
        offset: id.entry_id.saturating_add(index as i64),
        publish_time: entry.metadata.publish_time,
    }
}

/// With a stamp the line is JSON, and without one the bare value.
pub fn add_line(out: &mut Vec<u8>, message: &Message, stamp: Option<Stamp>) -> io::Result<()> {
    match stamp {
        Some(stamp) => jsonl::write(out, message, stamp)?,
        None => out.extend_from_slice(&message.value),
    }
    out.push(b'\n');
    Ok(())
}

pub async fn write(stdout: &mut Stdout, lines: &[u8]) -> io::Result<()> {
    stdout.write_all(lines).await?;
    stdout.flush().await
}

pub fn unreadable(id: &MessageIdData, cause: &Unreadable) -> anyhow::Error {
    anyhow::anyhow!("cannot read message {}:{}: {cause}", id.ledger_id, id.entry_id)
}

pub fn joiner() -> Joiner {
    Joiner::new(|warning| eprintln!("warning: {warning}"))
}
