//! Reads a topic straight from the bucket, beside a running broker or without one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use swarmlog_archive::{Archive, Head, SavedTopic, Streak, TopicReader};
use swarmlog_model::store::StoreError;
use swarmlog_model::{
    Converter, Format, Hits, Offset, Parcel, Target, TermHash, TopicId, TopicName, UnixMillis,
};
use swarmlog_pulsar::message::Packed;
use swarmlog_server::Translator;
use tokio::task::spawn_blocking;

use super::source::{Entry, Source};
use crate::archive::catalogs;
use crate::node::Setup;

/// For all partitions together. With many, a block is read more than once.
const BUFFER_BYTES_MAX: usize = 64 << 20;

struct Log {
    head: Arc<Head>,
    topic: TopicId,
    saved: SavedTopic,
    next: Target,
    end: Offset,
    streak: Streak,
    /// With a term, only its hits are read.
    term: Option<TermHash>,
    hits: Hits,
    buffered: VecDeque<Parcel>,
}

pub struct ArchiveSource {
    archive: Arc<Archive>,
    translator: Arc<Translator>,
    /// Each is taken out while it is being read.
    logs: Vec<Option<Log>>,
}

impl ArchiveSource {
    pub async fn open(
        setup: Setup,
        name: TopicName,
        since: Option<UnixMillis>,
        term: Option<TermHash>,
    ) -> anyhow::Result<Self> {
        spawn_blocking(move || {
            let settings = setup.settings()?;
            let (archive, mut logs) =
                (Arc::new(setup.existing_archive(&settings)?), BTreeMap::new());
            for catalog in catalogs(&archive)? {
                let (head, content) = catalog.map(|one| (Arc::new(one.head), one.content))?;
                for (topic, saved) in content.snapshot.topics {
                    let partition = saved.name.as_partition();
                    // A topic that has been grown is its first partition, under its old name.
                    let is_grown = name.as_partition() == Some((saved.name.as_str(), 0));
                    if saved.name == name || saved.name.whole() == name.as_str() || is_grown {
                        let end =
                            content.archived.get(&topic).map_or(Offset(0), |one| one.reach().end);
                        let from = saved.start.offset.max(saved.cut);
                        let next = Target::Time { from, time: since.unwrap_or_default() };
                        let (index, head) = (partition.map(|(_, index)| index), head.clone());
                        let log = Log {
                            head,
                            topic,
                            saved,
                            next,
                            end,
                            streak: Streak::default(),
                            term,
                            hits: Hits::default(),
                            buffered: VecDeque::new(),
                        };
                        logs.insert((index, topic), Some(log));
                    }
                }
            }
            ensure!(
                !logs.is_empty() || swarmlog_server::is_partitioned(archive.settings()?, &name)?,
                "{archive} does not have {name}; see `swarmlog archive list`"
            );
            Ok(Self {
                archive,
                translator: Arc::new(Translator::new(settings.server.message_bytes_max)),
                logs: logs.into_values().collect(),
            })
        })
        .await?
    }
}

impl Source for ArchiveSource {
    fn log_count(&self) -> usize {
        self.logs.len()
    }

    async fn next(&mut self, index: usize) -> anyhow::Result<Option<Entry>> {
        let Some(mut log) = self.logs[index].take() else { return Ok(None) };
        if log.buffered.is_empty() {
            let (archive, share) = (self.archive.clone(), BUFFER_BYTES_MAX / self.logs.len());
            let translator = self.translator.clone();
            log = spawn_blocking(move || log.refill(&archive, &translator, share).map(|()| log))
                .await??;
        }
        let Some(Parcel { offset, entry }) = log.buffered.pop_front() else { return Ok(None) };
        let packed = Packed::from_body(entry.body)
            .with_context(|| format!("cannot read offset {offset} of {}", log.saved.name))?;
        let (topic, partition) = (log.topic, log.saved.name.as_partition().map(|(_, index)| index));
        let deleted =
            if packed.count() > 1 { log.saved.cut.0.saturating_sub(offset.0) as usize } else { 0 };
        self.logs[index] = Some(log);
        Ok(Some(Entry { topic, offset, partition, packed, deleted, first_index: 0 }))
    }

    fn release(&mut self, index: usize) {
        self.logs[index] = None;
    }
}

impl Log {
    /// Follows the head if a running broker has replaced it.
    fn ask<T>(
        &mut self,
        archive: &Archive,
        question: impl Fn(TopicReader) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        loop {
            match question(TopicReader { archive, head: &self.head, topic: self.topic }) {
                Err(fault @ StoreError::Damaged(_)) => {
                    self.head = Arc::new(archive.catalog_after(&self.head)?.ok_or(fault)?.head);
                }
                answer => return answer,
            }
        }
    }

    /// Returns whether it has moved on.
    fn skip_misses(&mut self, archive: &Archive) -> Result<bool, StoreError> {
        let (Some(term), Target::Offset(start) | Target::Time { from: start, .. }) =
            (self.term, self.next)
        else {
            return Ok(false);
        };
        let mut from = self.hits.skip_misses(start);
        while self.hits.end <= from && from < self.end {
            self.hits = self.ask(archive, |reader| reader.find(term, from))?;
            from = if self.hits.end <= from { self.end } else { self.hits.skip_misses(from) };
        }
        self.next = match self.next {
            Target::Time { time, .. } => Target::Time { from, time },
            _ => Target::Offset(from),
        };
        Ok(from > start)
    }

    /// Leaves nothing buffered at the log's end.
    fn refill(
        &mut self,
        archive: &Archive,
        translator: &Translator,
        bytes_max: usize,
    ) -> anyhow::Result<()> {
        let skips = self.skip_misses(archive)?;
        if matches!(self.next, Target::Offset(next) | Target::Time { from: next, .. } if next >= self.end)
        {
            return Ok(());
        }
        let follows = matches!(self.next, Target::Offset(_)) && !skips;
        let (streak, next) = (self.streak.next(follows, SystemTime::now().into()), self.next);
        let entries = self.ask(archive, |reader| reader.read(next, streak))?;
        if let Target::Offset(next) = self.next {
            let found = entries.first().map(|(_, parcel)| parcel.span());
            let name = &self.saved.name;
            ensure!(
                found.is_some_and(|found| found.contains(self.saved.skip_gaps(next))),
                "offset {next} of {name} has left the archive during the replay"
            );
        }
        let mut bytes = 0;
        for (extent, parcel) in entries {
            if parcel.offset >= self.end || bytes > bytes_max {
                break;
            }
            bytes += parcel.entry.weight();
            self.next = Target::Offset(extent.reach.end);
            let parcels = match parcel.entry.format {
                Format::Pulsar => vec![parcel],
                Format::Kafka => translator.convert(self.topic, parcel, Format::Pulsar),
            };
            self.buffered.extend(parcels.into_iter().filter(|one| self.saved.cut < one.span().end));
        }
        Ok(())
    }
}
