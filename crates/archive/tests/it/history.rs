//! Plays the bundle's part: it writes entries, and commits and collects at once.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use swarmlog_archive::{
    Archive, ArchiveOptions, Attestation, Commit, Head, LoggedEntry, MemoryBucket, SavedTopic,
    Snapshot, TopicReader, Transaction, Verification,
};
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{
    BundleId, Entry, Format, Layout, Mark, Offset, Parcel, Target, TermHash, TopicId, TopicName,
    UnixMillis,
};

pub const BUNDLE: BundleId = BundleId(1);
/// What each entry counts as in the log, whatever its body.
pub const LOG_BYTES: u32 = 100;

pub struct History {
    pub bucket: Arc<MemoryBucket>,
    pub archive: Archive,
    pub snapshot: Snapshot,
    pub head: Option<Head>,
    /// Of the entry at an offset.
    pub terms_of: fn(u64) -> Vec<TermHash>,
    pub log_bytes: u32,
    options: ArchiveOptions,
    next: Generation,
}

pub fn topic(serial: u32) -> TopicId {
    TopicId::new(BUNDLE, serial)
}

/// The same for the same arguments, and not compressible.
pub fn body(serial: u32, offset: u64, size: usize) -> Vec<u8> {
    let mut body = vec![0; size];
    fastrand::Rng::with_seed(u64::from(serial) << 40 | offset).fill(&mut body);
    body
}

impl History {
    pub fn new(options: ArchiveOptions) -> Self {
        let bucket = Arc::new(MemoryBucket::default());
        let archive = Archive::new(bucket.clone(), options.clone(), Box::new(|work| work()));
        let (snapshot, next) = (Snapshot::default(), Generation { epoch: 1, serial: 0 });
        Self {
            bucket,
            archive,
            snapshot,
            head: None,
            terms_of: |_| Vec::new(),
            log_bytes: LOG_BYTES,
            options,
            next,
        }
    }

    /// With nothing cached or counted.
    pub fn fresh_archive(&self) -> Archive {
        Archive::new(self.bucket.clone(), self.options.clone(), Box::new(|work| work()))
    }

    /// Archives one entry for each topic named. An entry's publish time is ten times its offset.
    pub fn write(&mut self, serials: impl IntoIterator<Item = u32>, size: usize) -> Commit {
        self.write_with(serials, |serial, offset| body(serial, offset, size))
    }

    pub fn write_with(
        &mut self,
        serials: impl IntoIterator<Item = u32>,
        body_of: impl Fn(u32, u64) -> Vec<u8>,
    ) -> Commit {
        let mut entries = Vec::new();
        for serial in serials {
            let saved = self.snapshot.topics.entry(topic(serial)).or_insert_with(|| {
                let name = TopicName::parse(&format!("t{serial}")).unwrap();
                SavedTopic {
                    name,
                    start: Mark::default(),
                    cut: Offset(0),
                    is_terminated: false,
                    epoch: 0,
                    timers: Vec::new(),
                    formats: 1 << swarmlog_model::Format::Pulsar as u8,
                    end: Offset(0),
                    gaps: Vec::new(),
                }
            });
            entries.push((serial, saved.end));
            saved.end.0 += 1;
        }
        let (terms_of, log_bytes) = (self.terms_of, self.log_bytes);
        self.transact(|transaction| {
            for (serial, offset) in entries {
                let (body, time) = (body_of(serial, offset.0), UnixMillis(offset.0 * 10));
                let entry = Entry {
                    due: Default::default(),
                    chunk: None,
                    format: Format::Pulsar,
                    layout: Layout::Single,
                    is_compressed: false,
                    count: 1,
                    key_hash: 0,
                    publish_time: time,
                    checksum: crc32c::crc32c(&body),
                    body: Bytes::new(),
                };
                let parcel = Parcel { offset, entry };
                let logged = LoggedEntry { parcel, body: &body, broker_time: time, log_bytes };
                let terms =
                    |visit: &mut dyn FnMut(_)| terms_of(offset.0).into_iter().for_each(visit);
                transaction.add(topic(serial), &logged, terms).unwrap();
            }
        })
    }

    pub fn tidy(&mut self) -> Commit {
        self.transact(|transaction| transaction.tidy(true).unwrap())
    }

    fn transact(&mut self, work: impl FnOnce(&mut Transaction)) -> Commit {
        self.snapshot.taken_at.0 += 1;
        let (head, snapshot) = (self.head.as_ref(), self.snapshot.clone());
        let mut transaction =
            Transaction::begin(&self.archive, BUNDLE, head, &mut self.next, snapshot).unwrap();
        work(&mut transaction);
        let commit = transaction.finish().unwrap();
        self.head = Some(commit.head.clone());
        self.archive.collect(BUNDLE, self.head.as_ref(), commit.released.clone(), None).unwrap();
        commit
    }

    pub fn expire(&mut self, serial: u32, offset: u64) {
        let start = Mark { offset: Offset(offset), bytes: offset * u64::from(self.log_bytes) };
        self.snapshot.topics.get_mut(&topic(serial)).unwrap().start = start;
    }

    /// The bodies from the topic's start to its end.
    pub fn read_all(&self, archive: &Archive, serial: u32) -> Result<Vec<Bytes>, StoreError> {
        let reader =
            TopicReader { archive, head: self.head.as_ref().unwrap(), topic: topic(serial) };
        let (saved, mut bodies) = (&self.snapshot.topics[&topic(serial)], Vec::new());
        let mut next = saved.start.offset;
        for streak in 0.. {
            let entries = reader.read(Target::Offset(next), streak)?;
            if entries.is_empty() {
                break;
            }
            for (_, parcel) in entries {
                assert_eq!(parcel.offset, next);
                next = parcel.span().end;
                bodies.push(parcel.entry.body);
            }
        }
        assert_eq!(next, saved.end);
        Ok(bodies)
    }

    pub fn verify(&self, earlier: &[Attestation]) -> Verification {
        self.archive.verify(BUNDLE, earlier.to_vec(), &mut drop).unwrap()
    }

    pub fn keys(&self, folder: &str) -> Vec<String> {
        self.bucket.objects.lock().keys().filter(|key| key.starts_with(folder)).cloned().collect()
    }
}

pub fn gets(archive: &Archive) -> u64 {
    archive.traffic().gets.load(Ordering::Relaxed)
}

pub fn bytes_read(archive: &Archive) -> u64 {
    archive.traffic().bytes_read.load(Ordering::Relaxed)
}
