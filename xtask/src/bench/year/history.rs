//! A made-up year, archived by the broker's own code. Each entry is one message and one object.
//!
//! Entries are numbered across the topics, which take turns. The number gives all the rest.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use swarmlog_archive::{Archive, ArchiveOptions, LoggedEntry, SavedTopic, Snapshot, Transaction};
use swarmlog_model::store::Generation;
use swarmlog_model::{
    BundleId, Entry, Format, Layout, Mark, Offset, Parcel, TopicId, TopicName, UnixMillis,
};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::MessageMetadata;

use super::files::PlainFiles;
use crate::deadline::interrupted;

pub const TOPICS: u64 = 8;
/// The only one of a namespace that has one.
const BUNDLE: BundleId = BundleId(1);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const OBJECTS_PER_TRANSACTION: u64 = 1000;

pub struct History {
    pub objects: u64,
    start: UnixMillis,
}

pub fn topic_name(index: u64) -> String {
    format!("agent-{}", index % TOPICS)
}

fn topic_id(index: u64) -> TopicId {
    TopicId::new(BUNDLE, (index % TOPICS) as u32 + 1)
}

impl History {
    pub fn ending_now(objects: u64) -> Self {
        Self { objects, start: UnixMillis::from(SystemTime::now()) - YEAR }
    }

    pub fn time_of(&self, number: u64) -> UnixMillis {
        UnixMillis(self.start.0 + YEAR.as_millis() as u64 / self.objects * number)
    }

    pub fn entry(&self, number: u64) -> Packed {
        let metadata = MessageMetadata {
            producer_name: "year".into(),
            sequence_id: number,
            publish_time: self.time_of(number).0,
            ..MessageMetadata::default()
        };
        Packed { metadata, payload: format!(r#"{{"event":{number}}}"#).into() }
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        let options = ArchiveOptions { object_bytes_max: 1, ..ArchiveOptions::default() };
        let bucket = Arc::new(PlainFiles(directory.to_owned()));
        let archive = Archive::new(bucket, options, Box::new(|work| work()));
        let (mut head, mut next) = (None, Generation { epoch: 1, serial: 0 });
        for first in (0..self.objects).step_by(OBJECTS_PER_TRANSACTION as usize) {
            ensure!(!interrupted(), "interrupted");
            let end = self.objects.min(first + OBJECTS_PER_TRANSACTION);
            let snapshot = self.snapshot_before(end)?;
            let mut transaction =
                Transaction::begin(&archive, BUNDLE, head.as_ref(), &mut next, snapshot)?;
            (first..end).try_for_each(|number| self.add(number, &mut transaction))?;
            let commit = transaction.finish()?;
            archive
                .collect(commit.head.bundle, Some(&commit.head), commit.released, None)?
                .failure
                .map_or(Ok(()), Err)?;
            head = Some(commit.head);
        }
        let written = head.map_or(0, |head| head.contents.objects);
        ensure!(written == self.objects, "{written} objects were made of {}", self.objects);
        Ok(())
    }

    fn add(&self, number: u64, transaction: &mut Transaction) -> Result<()> {
        let (body, time) = (self.entry(number).to_body(), self.time_of(number));
        let entry = Entry {
            due: UnixMillis(0),
            chunk: None,
            format: Format::Pulsar,
            layout: Layout::Single,
            is_compressed: false,
            count: 1,
            key_hash: 0,
            publish_time: time,
            checksum: crc32c::crc32c(&body),
            body: body.clone(),
        };
        let (parcel, log_bytes) =
            (Parcel { offset: Offset(number / TOPICS), entry }, body.len() as u32);
        let logged = LoggedEntry { parcel, body: &body, broker_time: time, log_bytes };
        Ok(transaction.add(topic_id(number), &logged, |_| {})?)
    }

    fn snapshot_before(&self, number: u64) -> Result<Snapshot> {
        let topic = |index| {
            let name = TopicName::parse(&topic_name(index))?;
            let end = Offset(number.saturating_sub(index).div_ceil(TOPICS));
            Ok((
                topic_id(index),
                SavedTopic {
                    name,
                    start: Mark::default(),
                    cut: Offset(0),
                    is_terminated: false,
                    epoch: 0,
                    timers: Vec::new(),
                    formats: 1 << swarmlog_model::Format::Pulsar as u8,
                    end,
                    gaps: Vec::new(),
                },
            ))
        };
        Ok(Snapshot {
            groups: Vec::new(),
            taken_at: self.time_of(number),
            last_topic_serial: TOPICS as u32,
            topics: (0..TOPICS).map(topic).collect::<Result<_>>()?,
            cursors: Vec::new(),
        })
    }
}
