//! What an operator does with the archive, and what must hold of the bucket.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use swarmlog_archive::{Archive, Attestation, MemoryBucket};
use swarmlog_model::{
    BundleId, Command, Deletion, Event, Offset, RequestId, SessionId, TopicId, TopicName,
};

use super::World;
use crate::{Violation, require};

const REQUEST: RequestId = RequestId(0);
/// Beyond the longest pause between two sweeps.
const DAY: Duration = Duration::from_secs(25 * 3600);

pub enum Awaited {
    /// With each topic's end as it was known then.
    Flush(BundleId, Vec<(usize, Offset)>),
    Deletion(Option<TopicId>),
}

#[derive(Default)]
pub struct Operator {
    pub awaited: BTreeMap<SessionId, Awaited>,
    deleted: BTreeSet<TopicId>,
    /// An auditor's, from some moment of the run.
    digest: Vec<Attestation>,
    refusals: u64,
}

impl Operator {
    /// After a salvage that has changed the topic's history, and perhaps undone deletions.
    pub fn forget(&mut self, topic: &TopicName, lacks_changes: bool) {
        self.digest.retain(|one| one.name != *topic);
        self.deleted.retain(|_| !lacks_changes);
    }

    pub fn check_not_deleted(&self, event: &Event) -> Result<(), Violation> {
        let topic = match event {
            Event::Published { answer: Ok(id), .. } => id.topic,
            Event::Delivery(delivery) => delivery.topic,
            _ => return Ok(()),
        };
        require!(!self.deleted.contains(&topic), "topic {topic} came back after its deletion");
        Ok(())
    }
}

impl World {
    pub(super) fn step_tiers(&mut self) -> Result<(), Violation> {
        match self.random.u32(..100) {
            0..10 => self.node.bucket.faults().is_down = true,
            10..55 => self.node.bucket.faults().is_down = false,
            55..70 => self.node.bucket.land_late_uploads(),
            70..85 => {
                let bundle = self.random.usize(..self.node.options.bundle_count as usize);
                self.flush(bundle);
            }
            85..88 if self.topics.len() > 1 => {
                let how = if self.random.bool() { Deletion::Forced } else { Deletion::IfUnused };
                self.delete_topic(0, how);
            }
            _ if self.damage.is_some() => {}
            _ => {
                let digest = self.verify(Vec::new())?;
                if self.operator.digest.is_empty() || self.random.bool() {
                    self.operator.digest = digest;
                }
            }
        }
        Ok(())
    }

    fn ask(&mut self, bundle: usize, command: Command, awaited: Awaited) {
        let session = self.new_session();
        self.operator.awaited.insert(session, awaited);
        self.node.command(bundle, session, command);
    }

    fn flush(&mut self, bundle: usize) {
        let own = self.topics.iter().enumerate().filter(|(_, topic)| topic.bundle == bundle);
        let ends = own.map(|(index, topic)| (index, Offset(topic.stored.len() as u64))).collect();
        let awaited = Awaited::Flush(BundleId(bundle as u32 + 1), ends);
        self.ask(bundle, Command::Flush { request: REQUEST }, awaited);
    }

    fn delete_topic(&mut self, index: usize, how: Deletion) {
        let history = &mut self.topics[index];
        history.is_retired = true;
        let (bundle, topic, id) = (history.bundle, history.name.clone(), history.id);
        self.ask(
            bundle,
            Command::DeleteTopic { request: REQUEST, topic, how },
            Awaited::Deletion(id),
        );
    }

    pub(super) fn hear_as_operator(
        &mut self,
        session: SessionId,
        event: &Event,
    ) -> Result<(), Violation> {
        match (self.operator.awaited.remove(&session), event) {
            (Some(Awaited::Deletion(id)), Event::Done { answer: Ok(()), .. }) => {
                self.operator.deleted.extend(id);
            }
            (Some(Awaited::Flush(bundle, ends)), Event::Done { answer: Ok(()), .. }) => {
                if self.damage.is_some() {
                    return Ok(());
                }
                let catalog = self.auditor().newest_catalog(bundle).map_err(|e| e.to_string())?;
                let archived = catalog.ok_or("a flush left no head")?.content.archived;
                for (topic, end) in ends.into_iter().map(|(index, end)| (&self.topics[index], end))
                {
                    let found =
                        topic.id.and_then(|id| archived.get(&id)).map(|one| one.reach().end);
                    let has_all =
                        topic.is_retired || topic.skip_lost(found.unwrap_or_default()) >= end;
                    require!(has_all, "a flush archived {} only up to {found:?}", topic.name);
                }
            }
            (Some(Awaited::Flush(..)), _) => self.operator.refusals += 1,
            _ => {}
        }
        Ok(())
    }

    /// Reads a copy of the bucket, without its faults.
    pub(super) fn auditor(&self) -> Archive {
        let objects = self.node.bucket.memory.objects.lock().clone().into();
        Archive::new(
            Arc::new(MemoryBucket { objects }),
            Default::default(),
            Box::new(|work| work()),
        )
    }

    /// At every moment, the newest head must lead only to objects that are there and intact.
    fn verify(&mut self, earlier: Vec<Attestation>) -> Result<Vec<Attestation>, Violation> {
        let (auditor, mut digest) = (self.auditor(), Vec::new());
        for bundle in auditor.bundles().map_err(|error| error.to_string())? {
            let own = earlier.iter().filter(|one| one.topic.bundle() == bundle).cloned().collect();
            let found =
                auditor.verify(bundle, own, &mut drop).map_err(|error| error.to_string())?;
            require!(found.faults.is_empty(), "the archive is damaged: {:?}", found.faults);
            self.summary.objects_verified += found.objects;
            digest.extend(found.attestations);
        }
        Ok(digest)
    }

    /// After a flush, the bucket holds all that was attested, and nothing that no head leads to.
    pub(super) fn check_flush(&mut self) -> Result<(), Violation> {
        self.operator.refusals = 0;
        (0..self.node.options.bundle_count as usize).for_each(|bundle| self.flush(bundle));
        self.sleep(Duration::from_millis(100))?;
        let is_done = self.operator.awaited.is_empty() && self.operator.refusals == 0;
        require!(is_done, "without faults, a flush did not succeed");
        self.verify(self.operator.digest.clone())?;
        let (auditor, mut stored_bytes) = (self.auditor(), 0);
        for bundle in auditor.bundles().map_err(|error| error.to_string())? {
            let catalog = auditor.newest_catalog(bundle).map_err(|error| error.to_string())?;
            stored_bytes += catalog.map_or(0, |catalog| catalog.head.contents.stored_bytes);
        }
        let objects = self.node.bucket.memory.objects.lock();
        let own = objects.iter().filter(|(key, _)| !key.starts_with("settings/"));
        let found: usize = own.map(|(_, object)| object.len()).sum();
        require!(found as u64 == stored_bytes, "a flush left orphans among {:?}", objects.keys());
        Ok(())
    }

    /// The restore itself meets faults, and is run until it succeeds.
    pub(super) fn lose_everything_and_restore(&mut self) -> Result<(), Violation> {
        self.node.erase();
        self.node.bucket.faults().failure_odds = Some(100);
        loop {
            self.node.disk.faults().fuse = self.random.bool().then(|| self.random.u32(1..200));
            match self.node.restore() {
                Ok(restored) => {
                    let lost: Vec<_> = restored.into_iter().flat_map(|one| one.lost).collect();
                    require!(lost.is_empty(), "after a flush, a restore lacks {lost:?}");
                    break;
                }
                // Only the reply to its last step was lost.
                Err(error) if error.to_string().contains("in use already") => break,
                Err(error) => drop(self.survives(Err(error))?),
            }
            self.node.disk.lose_power();
        }
        self.summary.restores += 1;
        self.restart()
    }

    /// With all acknowledged or deleted, the timers alone must empty the bucket and the disk.
    pub(super) fn check_that_all_goes(&mut self) -> Result<(), Violation> {
        let expires = self.node.options.bundle.retention.age.is_some();
        for index in 0..self.topics.len() {
            if !expires || self.topics[index].is_retired {
                self.delete_topic(index, Deletion::Forced);
            }
        }
        for _ in 0..8 {
            self.sleep(Duration::from_secs(1))?;
            self.node.now = self.node.now + DAY;
            self.node.tend_journal().map_err(|error| error.to_string())?;
        }
        let bucket = &self.node.bucket;
        let left = ["data/", "catalog/", "index/"].map(|folder| bucket.keys(folder)).concat();
        require!(left.is_empty(), "the bucket still holds {left:?}");
        let heads = bucket.keys("heads/");
        require!(
            heads.len() <= self.node.options.bundle_count as usize,
            "old heads stay: {heads:?}"
        );
        let mut paths = self.node.disk.paths();
        paths.retain(|path| path.ends_with(".index") || path.ends_with(".segment"));
        require!(paths.len() == 1, "the disk still holds {paths:?}");
        Ok(())
    }
}
