//! Reads the messages to send on a thread of its own, so that a slow pipe holds nothing back.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use swarmlog_pulsar::jsonl;
use swarmlog_pulsar::message::Message;
use tokio::sync::mpsc;

use super::sender::Groups;
use super::{Arguments, Group};

/// Escaping can make a line six times as long as its value.
const LINE_GROWTH_MAX: usize = 6;

/// Yields groups of messages in order.
pub fn start(arguments: Arguments, group: Group) -> Groups {
    let (groups, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        let mut input = Input { arguments, groups, group };
        let result = input.read_all();
        if let Err(error) = input.flush().and(result) {
            drop(input.groups.blocking_send(Err(error)));
        }
    });
    receiver
}

struct Input {
    arguments: Arguments,
    groups: mpsc::Sender<anyhow::Result<Vec<Message>>>,
    group: Group,
}

impl Input {
    fn read_all(&mut self) -> anyhow::Result<()> {
        let texts = std::mem::take(&mut self.arguments.messages);
        for (text, number) in texts.iter().zip(1..) {
            self.add(text.as_bytes()).with_context(|| format!("message {number}"))?;
        }
        match self.arguments.file.take() {
            None if !texts.is_empty() => Ok(()),
            Some(path) if path != Path::new("-") => {
                let name = path.display().to_string();
                let file =
                    std::fs::File::open(&path).with_context(|| format!("cannot read {name}"))?;
                self.read_lines(file, &name)
            }
            _ => self.read_lines(std::io::stdin(), "standard input"),
        }
    }

    fn read_lines(&mut self, source: impl Read, name: &str) -> anyhow::Result<()> {
        // A byte order mark is honoured and dropped; without one, bytes pass as they are.
        let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let source = decoding.utf8_passthru(true).strip_bom(true).build(source);
        let mut reader = BufReader::with_capacity(1 << 20, source);
        let (mut line, limit) = (Vec::new(), LINE_GROWTH_MAX * self.group.message_bytes_max());
        for number in 1u64.. {
            if !reader.buffer().contains(&b'\n') {
                self.flush()?;
            }
            line.clear();
            let read = reader.by_ref().take(limit as u64).read_until(b'\n', &mut line);
            if read.with_context(|| format!("cannot read {name}"))? == 0 {
                break;
            }
            ensure!(line.len() < limit, "{name} line {number} is too long for one message");
            let text = line.strip_suffix(b"\n").unwrap_or(&line);
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            if !(self.arguments.jsonl && text.trim_ascii().is_empty()) {
                self.add(text).with_context(|| format!("{name} line {number}"))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, text: &[u8]) -> anyhow::Result<()> {
        let mut message = match self.arguments.jsonl {
            true => jsonl::parse(text)?,
            false => Message { value: text.to_vec().into(), ..Message::default() },
        };
        let key = &mut message.metadata.partition_key;
        *key = key.take().or_else(|| self.arguments.key.clone().map(Into::into));
        if !self.group.has_room_for(&message) {
            self.flush()?;
        }
        self.group.add(message)
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        if let Some(messages) = self.group.take() {
            self.groups.blocking_send(Ok(messages)).ok().context("sending has stopped")?;
        }
        Ok(())
    }
}
