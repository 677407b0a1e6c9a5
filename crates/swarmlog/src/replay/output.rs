//! What a replay makes of its messages: lines to print, or groups to republish.

use std::io;

use bytes::Bytes;
use indicatif::ProgressBar;
use swarmlog_model::TopicName;
use swarmlog_pulsar::jsonl::Stamp;
use swarmlog_pulsar::message::Message;
use tokio::sync::mpsc;

use super::source::Entry;
use crate::produce::Group;
use crate::{print, summary};

const PAGE_BYTES: usize = 128 << 10;

/// An error comes after all that precedes it, and is the last.
pub type Chunks<Chunk> = mpsc::Receiver<anyhow::Result<Chunk>>;

/// Collects messages into chunks of a bounded size.
pub trait Gather {
    type Chunk;

    fn has_room_for(&self, message: &Message) -> bool;

    /// Adds the message that is at `index` in `entry`.
    fn gather(&mut self, entry: &Entry, index: usize, message: Message) -> anyhow::Result<()>;

    fn take_chunk(&mut self) -> Option<Self::Chunk>;
}

impl Gather for Group {
    type Chunk = Vec<Message>;

    fn has_room_for(&self, message: &Message) -> bool {
        Group::has_room_for(self, message)
    }

    fn gather(&mut self, _: &Entry, _: usize, mut message: Message) -> anyhow::Result<()> {
        let Message { metadata, value } = &mut message;
        // That was the first producer's numbering.
        metadata.sequence_id = None;
        // As slices, a few small messages could keep as many whole batches in memory.
        let keys = metadata.partition_key.iter_mut().chain(&mut metadata.ordering_key);
        keys.chain([value]).for_each(|bytes| *bytes = Bytes::copy_from_slice(bytes));
        self.add(message)
    }

    fn take_chunk(&mut self) -> Option<Vec<Message>> {
        self.take()
    }
}

#[derive(Default)]
pub struct Page {
    text: Vec<u8>,
    messages: u64,
}

pub struct Lines {
    jsonl: bool,
    page: Page,
}

impl Lines {
    pub fn new(jsonl: bool) -> Self {
        Self { jsonl, page: Page::default() }
    }
}

impl Gather for Lines {
    type Chunk = Page;

    fn has_room_for(&self, _: &Message) -> bool {
        self.page.text.len() < PAGE_BYTES
    }

    fn gather(&mut self, entry: &Entry, index: usize, message: Message) -> anyhow::Result<()> {
        let stamp =
            self.jsonl.then(|| Stamp::of(&entry.id(), &entry.packed, entry.first_index + index));
        self.page.messages += 1;
        Ok(print::add_line(&mut self.page.text, &message, stamp)?)
    }

    fn take_chunk(&mut self) -> Option<Page> {
        (self.page.messages > 0).then(|| std::mem::take(&mut self.page))
    }
}

pub async fn print_all(topic: &TopicName, pages: Chunks<Page>) -> anyhow::Result<()> {
    let printed = print::counter();
    let result = write_pages(pages, &printed).await;
    summary::conclude(&printed, &format!("replayed from {topic}"), result)
}

async fn write_pages(mut pages: Chunks<Page>, printed: &ProgressBar) -> anyhow::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(page) = pages.recv().await.transpose()? {
        match print::write(&mut stdout, &page.text).await {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
        printed.inc(page.messages);
    }
    Ok(())
}
