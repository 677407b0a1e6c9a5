//! Reads one key or session through the broker's index, which only its web port offers.

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use swarmlog_model::{Offset, Term, TopicId};
use swarmlog_pulsar::jsonl::{self, Stamp};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::MessageMetadata;

use super::Arguments;
use super::source::{Entry, Source};
use crate::rest::{AdminClient, encode};

/// Each request is read whole, so that the broker never waits for a slow output.
const FIRST_PAGE_MESSAGES: usize = 16;
const PAGE_MESSAGES_MAX: usize = 10_000;
const PAGE_BYTES: usize = 4 << 20;

pub struct SearchSource {
    client: AdminClient,
    path: String,
    lines: std::vec::IntoIter<Vec<u8>>,
    /// After which the next page starts, and its size. `None` at the end.
    next: Option<(String, usize)>,
}

#[derive(Deserialize)]
struct Extras {
    cursor: String,
    id: String,
    publish_time: u64,
}

impl SearchSource {
    /// `None` if the whole topic must be read, which also finds out what is wrong, if anything.
    pub async fn open(arguments: &Arguments) -> Option<Self> {
        let (name, text) = match arguments.term()? {
            Term::Key(key) => ("key_base64", BASE64_STANDARD.encode(key)),
            Term::Session(session) => ("session", String::from_utf8_lossy(&session).into()),
        };
        let text = Some(encode(&text)).filter(|text| !text.is_empty())?;
        let topic = &arguments.topic;
        let (namespace, local) =
            (topic.is_persistent().then(|| topic.namespace())?, encode(topic.local()));
        let mut path = format!("/api/v1/topics/{namespace}/{local}/messages?{name}={text}");
        path.extend(arguments.since.map(|since| format!("&since={since}")));
        path.extend(arguments.until.map(|until| format!("&until={until}")));
        let (next, lines) = (Some((String::new(), FIRST_PAGE_MESSAGES)), Default::default());
        let opened = async {
            let mut source = Self { client: arguments.endpoint.admin()?, path, lines, next };
            source.turn_page().await.map(|()| source)
        };
        let without =
            |cause: &anyhow::Error| eprintln!("note: reading without the index: {cause:#}");
        opened.await.inspect_err(without).ok()
    }

    async fn turn_page(&mut self) -> anyhow::Result<()> {
        let Some((cursor, limit)) = self.next.take() else { return Ok(()) };
        let path = format!("{}&after={}&limit={limit}", self.path, encode(&cursor));
        let answer = self.client.request(reqwest::Method::GET, &path, None).await?;
        // Later pages must not chase a topic that grows, perhaps by this very replay.
        if cursor.is_empty() {
            let end =
                answer.header("swarmlog-end").context("the broker has not said where it ends")?;
            self.path += &format!("&through={}", encode(end));
        }
        let body = answer.body;
        let lines = Vec::from_iter(body.split_inclusive(|byte| *byte == b'\n').map(Vec::from));
        if let Some(last) = lines.get(limit - 1) {
            let Extras { cursor, .. } = serde_json::from_slice(last)?;
            let fitting = limit * PAGE_BYTES / body.len();
            self.next = Some((cursor, fitting.clamp(1, PAGE_MESSAGES_MAX.min(4 * limit))));
        }
        self.lines = lines.into_iter();
        Ok(())
    }
}

impl Source for SearchSource {
    fn log_count(&self) -> usize {
        1
    }

    async fn next(&mut self, _: usize) -> anyhow::Result<Option<Entry>> {
        if self.lines.len() == 0 {
            self.turn_page().await?;
        }
        let Some(line) = self.lines.next() else { return Ok(None) };
        let Extras { id, publish_time, .. } = serde_json::from_slice(&line)?;
        let (id, first_index) = Stamp::parse_id(&id).context("the broker has sent a bad id")?;
        let shared = MessageMetadata { publish_time, ..MessageMetadata::default() };
        Ok(Some(Entry {
            topic: TopicId(id.ledger_id.cast_unsigned()),
            offset: Offset(id.entry_id.cast_unsigned()),
            partition: id.partition.map(i32::cast_unsigned),
            packed: Packed::single(jsonl::parse(&line)?, &shared),
            deleted: 0,
            first_index,
        }))
    }
}
