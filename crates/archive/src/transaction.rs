//! One change of a bundle's archive. It uploads new objects and then a head, and deletes nothing.
//! Until the bundle has committed that head in its log, the old one stands.

mod indexing;
mod pack;
mod rewrite;
mod salvage;
mod tidy;
mod uploads;

use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, LastEntry, TermHash, TopicId, UnixMillis};

use self::indexing::{Indexing, shard_postings};
use self::tidy::Tidying;
use self::uploads::Uploads;
use crate::archive::Archive;
use crate::block::LoggedEntry;
use crate::catalog::{Head, HeadContent};
use crate::data::DataWriter;
use crate::index::Gatherer;
use crate::keys::ObjectId;
use crate::snapshot::Snapshot;

/// What the bundle must commit.
#[derive(Debug)]
pub struct Commit {
    pub head: Head,
    /// What the old head led to and the new one does not. To be deleted after the commit.
    pub released: Vec<ObjectId>,
    /// When tidying has something to do, if no more expires.
    pub tidy_at: Option<UnixMillis>,
    /// Objects that had to be left as they are. The attempt may have left orphans.
    pub faults: Vec<StoreError>,
}

pub struct Transaction<'a> {
    uploads: Uploads<'a>,
    content: HeadContent,
    writer: DataWriter,
    gatherer: Gatherer,
    tidy_at: Option<UnixMillis>,
    faults: Vec<StoreError>,
}

impl<'a> Transaction<'a> {
    /// Objects are named from `next` on, which moves past every name that is tried. The snapshot
    /// is from after the last entry that will be added. A bundle's first head must get none.
    pub fn begin(
        archive: &'a Archive,
        bundle: BundleId,
        head: Option<&Head>,
        next: &'a mut Generation,
        snapshot: Snapshot,
    ) -> Result<Self, StoreError> {
        let mut content = match head {
            Some(head) => archive.catalog_at(head)?.content,
            None => check_unused(archive, bundle, *next).map(|()| HeadContent::default())?,
        };
        content.archived.retain(|topic, _| snapshot.topics.contains_key(topic));
        content.snapshot = snapshot;
        Ok(Self::over(archive, bundle, head, next, content))
    }

    fn over(
        archive: &'a Archive,
        bundle: BundleId,
        head: Option<&Head>,
        next: &'a mut Generation,
        content: HeadContent,
    ) -> Self {
        Self {
            uploads: Uploads::new(archive, bundle, next, head, content.tally),
            content,
            writer: DataWriter::default(),
            gatherer: Gatherer::default(),
            tidy_at: None,
            faults: Vec::new(),
        }
    }

    /// Takes the log's next entry, whose terms `visit_terms` gives. One that has expired only
    /// extends the chain.
    pub fn add(
        &mut self,
        topic: TopicId,
        entry: &LoggedEntry,
        visit_terms: impl FnOnce(&mut dyn FnMut(TermHash)),
    ) -> Result<(), StoreError> {
        let Some(saved) = self.content.snapshot.topics.get(&topic) else { return Ok(()) };
        let archived = self.content.archived.entry(topic).or_default();
        let (span, standing) = (entry.parcel.span(), &mut archived.standing);
        let (next, first_kept) = (saved.skip_gaps(standing.reach.end), saved.first_kept());
        // Only entries that have expired may be missing.
        if !(next..=next.max(first_kept)).contains(&span.start) {
            let (name, end) = (&saved.name, standing.reach.end);
            let fault =
                format!("the log of {name} goes on at {span}, but its archive ends at {end}");
            return Err(StoreError::Damaged(fault));
        }
        if span.start == first_kept {
            standing.reach.bytes = saved.start.bytes;
        }
        archived.last = Some(LastEntry::of(&entry.parcel));
        if span.end <= saved.start.offset {
            standing.pass(entry, &mut Vec::new());
            return Ok(());
        }
        let (before, options) = (standing.reach.bytes, &self.uploads.archive.options);
        self.writer.push(topic, standing, entry);
        let bytes = [before, standing.reach.bytes];
        self.gatherer.add(topic, span, bytes, visit_terms);
        if self.gatherer.holds_at_least(shard_postings(options)) {
            self.index_gathered()?;
        }
        let object_bytes = options.object_bytes_for(self.writer.topic_count());
        match object_bytes.saturating_sub(self.writer.held_bytes) {
            0 => self.upload_gathered()?,
            bytes_left => self.writer.spares.keep_for(bytes_left),
        }
        Ok(())
    }

    fn index_gathered(&mut self) -> Result<(), StoreError> {
        let (uploads, HeadContent { snapshot, index, .. }) = (&mut self.uploads, &mut self.content);
        Indexing { uploads, snapshot }.absorb(index, self.gatherer.take())
    }

    fn upload_gathered(&mut self) -> Result<(), StoreError> {
        if !self.writer.is_empty() {
            self.content.children.push(self.uploads.put_data(&mut self.writer)?);
            self.uploads.tally.uploads += 1;
        }
        Ok(())
    }

    /// Drops dead objects, rewrites those that are due, and merges small ones; a bounded amount.
    /// With `purges_all`, no expired or deleted entry waits for its delay.
    pub fn tidy(&mut self, purges_all: bool) -> Result<(), StoreError> {
        self.upload_gathered()?;
        let mut tidying = Tidying::new(&mut self.uploads, &self.content.snapshot, purges_all);
        self.content.children = tidying.tidy_head(std::mem::take(&mut self.content.children))?;
        (self.tidy_at, self.faults) = (tidying.again_at, tidying.faults);
        let (uploads, HeadContent { snapshot, index, .. }) = (&mut self.uploads, &mut self.content);
        Indexing { uploads, snapshot }.tidy(index, purges_all)
    }

    pub fn finish(mut self) -> Result<Commit, StoreError> {
        self.upload_gathered()?;
        self.writer = DataWriter::default();
        self.index_gathered()?;
        pack::pack(&mut self.uploads, &mut self.content.children)?;
        let HeadContent { children, snapshot, .. } = &self.content;
        let size_max = self.uploads.archive.options.object_bytes_max;
        if self.faults.is_empty() && tidy::mergeable_tail(children, size_max).is_some() {
            self.tidy_at = Some(snapshot.taken_at);
        }
        let (head, released) = self.uploads.put_head(self.content)?;
        Ok(Commit { head, released, tidy_at: self.tidy_at, faults: self.faults })
    }
}

/// A bundle without a head may find its own first attempt in the bucket, but nothing later.
fn check_unused(archive: &Archive, bundle: BundleId, next: Generation) -> Result<(), StoreError> {
    match archive.newest_catalog(bundle)? {
        Some(found)
            if found.content.tally.heads > 1
                || found.head.contents.objects > 0
                || found.head.generation() >= next =>
        {
            Err(StoreError::Denied(format!(
                "{archive} holds more of bundle {bundle} than the data directory knows of; if \
                 that is an old copy, use `swarmlog archive restore` in its place"
            )))
        }
        _ => Ok(()),
    }
}
