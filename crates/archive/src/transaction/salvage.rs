//! A transaction that takes entries from several sources, which may overlap and come in any order.

use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, Converter, Offset, TopicId};

use super::Transaction;
use crate::archive::Archive;
use crate::block::LoggedEntry;
use crate::catalog::HeadContent;
use crate::remains::Remnant;
use crate::snapshot::Snapshot;

impl<'a> Transaction<'a> {
    /// Starts a tree that shares no object with the old one, which a sweep then deletes.
    pub fn begin_anew(
        archive: &'a Archive,
        bundle: BundleId,
        old: Option<HeadContent>,
        next: &'a mut Generation,
        snapshot: Snapshot,
    ) -> Self {
        let HeadContent { mut archived, tally, .. } = old.unwrap_or_default();
        // Only chains that nothing will be copied of go on from where they stand.
        archived.retain(|topic, archived| {
            snapshot
                .topics
                .get(topic)
                .is_some_and(|saved| archived.reach().end <= saved.start.offset)
        });
        let content = HeadContent { snapshot, archived, tally, ..HeadContent::default() };
        Self::over(archive, bundle, None, next, content)
    }

    /// The first offset that the topic has and the archive lacks.
    pub fn wanted(&self, topic: TopicId) -> Option<Offset> {
        let saved = self.content.snapshot.topics.get(&topic)?;
        let end = self.content.archived.get(&topic).map(|archived| archived.reach().end);
        Some(saved.skip_gaps(saved.start.offset.max(end.unwrap_or_default())))
            .filter(|at| *at < saved.end)
    }

    /// Adds the entry if it is wanted now. Returns whether it may be wanted later.
    pub fn offer(
        &mut self,
        topic: TopicId,
        entry: &LoggedEntry,
        converter: &dyn Converter,
    ) -> Result<bool, StoreError> {
        let Some(wanted) = self.wanted(topic) else { return Ok(false) };
        if entry.parcel.offset == wanted {
            self.add(topic, entry, |visit| {
                converter.visit_terms(&entry.parcel.entry, entry.body, visit)
            })?;
        }
        Ok(entry.parcel.offset > wanted)
    }

    /// Offers each of its entries. A topic that has lost nothing keeps its chain.
    pub fn offer_remnant(
        &mut self,
        remnant: &Remnant,
        converter: &dyn Converter,
    ) -> Result<bool, StoreError> {
        let (archive, mut has_later) = (self.uploads.archive, false);
        let Some(object) = remnant.load(archive)? else { return Ok(false) };
        remnant.visit_blocks(archive, &object, |topic, block| {
            let (mut standing, mut offered) = (block.before, Ok(false));
            _ = block.visit(|stop| {
                if !self.content.archived.contains_key(&topic) {
                    match self.wanted(topic) == Some(stop.entry.parcel.offset) {
                        true => self.content.archived.entry(topic).or_default().standing = standing,
                        false => standing = stop.standing_after(standing),
                    }
                }
                if let Ok(so_far) = offered {
                    offered = self.offer(topic, &stop.entry, converter).map(|more| so_far || more);
                }
            });
            offered.map(|more| has_later |= more)
        })?;
        Ok(has_later)
    }
}
