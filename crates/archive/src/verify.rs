//! Reads every byte of a bundle's archive, and follows each topic's chain of hashes through it.

use std::collections::{BTreeMap, HashSet};

use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::StoreError;
use swarmlog_model::{BundleId, Offset, TopicId, TopicName};

use crate::archive::Archive;
use crate::block::{Block, Chain, Standing};
use crate::catalog::{Catalog, HeadContent};
use crate::keys::HEADS_FOLDER;
use crate::node::Branch;
use crate::page::{Place, size_by};
use crate::snapshot::SavedTopic;

const FAULTS_MAX: usize = 1000;

/// Stands for a topic's archived messages from `start` up to `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attestation {
    pub topic: TopicId,
    pub name: TopicName,
    pub start: Offset,
    pub end: Offset,
    pub chain: Chain,
}

#[derive(Debug, Default)]
pub struct Verification {
    /// For each topic that has archived messages.
    pub attestations: Vec<Attestation>,
    /// Each names an object or a topic.
    pub faults: Vec<String>,
    /// For each earlier attestation whose messages have expired or been deleted, in part or
    /// whole: the offset before which they are gone.
    pub gone: Vec<(Attestation, Offset)>,
    pub objects: u64,
    pub messages: u64,
}

/// How far a topic's live entries have been followed.
#[derive(Default)]
struct Trail {
    standing: Option<Standing>,
    /// By damage, which has been reported.
    is_broken: bool,
    earlier: Option<Attestation>,
    chain_at_earlier_end: Option<Chain>,
}

struct Verifier<'a> {
    archive: &'a Archive,
    trails: BTreeMap<TopicId, Trail>,
    checked_shards: HashSet<Place>,
    found: Verification,
    progress: &'a mut dyn FnMut(u64),
}

impl Archive {
    /// Checks the bundle's history against `earlier` too. `progress` gets each object's size.
    pub fn verify(
        &self,
        bundle: BundleId,
        earlier: Vec<Attestation>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Verification, StoreError> {
        let trail =
            |one: Attestation| (one.topic, Trail { earlier: Some(one), ..Trail::default() });
        let trails = earlier.into_iter().map(trail).collect();
        let (checked_shards, found) = Default::default();
        let mut verifier = Verifier { archive: self, trails, checked_shards, found, progress };
        let mut catalog = match self.newest_catalog(bundle) {
            Ok(Some(catalog)) => catalog,
            Ok(None) if verifier.trails.is_empty() => return Ok(verifier.found),
            Ok(None) => {
                let fault = format!("bundle {bundle} has no head in {HEADS_FOLDER}/");
                return Ok(Verification { faults: vec![fault], ..verifier.found });
            }
            Err(fault @ StoreError::Damaged(_)) => {
                return Ok(Verification { faults: vec![fault.to_string()], ..verifier.found });
            }
            Err(error) => return Err(error),
        };
        let mut is_resuming = false;
        while let Some(newer) = verifier.check_all(&catalog, is_resuming)? {
            (catalog, is_resuming) = (newer, true);
        }
        Ok(verifier.conclude(&catalog.content))
    }
}

impl Verifier<'_> {
    /// Returns the catalog to go on with, if a running broker has replaced this one.
    fn check_all(
        &mut self,
        catalog: &Catalog,
        is_resuming: bool,
    ) -> Result<Option<Catalog>, StoreError> {
        if let Some(newer) = self.walk(catalog, &catalog.content.children, is_resuming)? {
            return Ok(Some(newer));
        }
        for shard in catalog.content.index.shards() {
            if !self.checked_shards.insert(shard) || self.found.faults.len() >= FAULTS_MAX {
                continue;
            }
            match self.archive.shelf.load_shard(catalog.head.bundle, shard) {
                Ok(_) => (self.progress)(size_by(shard)),
                Err(fault @ StoreError::Damaged(_)) => {
                    match self.archive.catalog_after(&catalog.head)? {
                        None => self.found.faults.push(fault.to_string()),
                        newer => return Ok(newer),
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn walk(
        &mut self,
        catalog: &Catalog,
        branches: &[Branch],
        is_resuming: bool,
    ) -> Result<Option<Catalog>, StoreError> {
        for branch in branches {
            if (is_resuming && self.has_passed(catalog, branch))
                || self.found.faults.len() >= FAULTS_MAX
            {
                continue;
            }
            let checked = match branch.height {
                0 => self.check_data(catalog, branch).map(|()| Vec::new()),
                _ => self.archive.shelf.load_node(catalog.head.bundle, branch),
            };
            let newer = match checked {
                Ok(children) => self.walk(catalog, &children, is_resuming)?,
                Err(fault @ StoreError::Damaged(_)) => {
                    let newer = self.archive.catalog_after(&catalog.head)?;
                    if newer.is_none() {
                        self.report(branch, &fault);
                    }
                    newer
                }
                Err(error) => return Err(error),
            };
            if newer.is_some() {
                return Ok(newer);
            }
        }
        Ok(None)
    }

    fn has_passed(&self, catalog: &Catalog, branch: &Branch) -> bool {
        branch.rows.iter().all(|(topic, row)| {
            let followed = self.trails.get(topic).and_then(|trail| trail.standing);
            let saved = catalog.content.snapshot.topics.get(topic);
            saved.is_none_or(|saved| {
                let end = row.extent.reach.end;
                end <= saved.start.offset || followed.is_some_and(|done| end <= done.reach.end)
            })
        })
    }

    fn report(&mut self, branch: &Branch, fault: &StoreError) {
        self.found.faults.push(fault.to_string());
        for (topic, row) in &branch.rows {
            let trail = self.trails.entry(*topic).or_default();
            trail.standing = Some(Standing { reach: row.extent.reach, chain: Chain::default() });
            trail.is_broken = true;
        }
    }

    fn check_data(&mut self, catalog: &Catalog, data: &Branch) -> Result<(), StoreError> {
        let (shelf, bundle) = (&self.archive.shelf, catalog.head.bundle);
        let object = shelf.load_data(bundle, data)?;
        for (topic, row) in &data.rows {
            let saved = catalog.content.snapshot.topics.get(topic);
            let (trail, messages) =
                (self.trails.entry(*topic).or_default(), &mut self.found.messages);
            let follow = |block: &Block| match saved {
                Some(saved) => trail.follow(saved, block, messages),
                None => block.visit(|_| ()),
            };
            object.visit_blocks(*topic, row, follow).map_err(shelf.blame(bundle, data.id()))?;
        }
        self.found.objects += 1;
        (self.progress)(data.contents.stored_bytes);
        Ok(())
    }

    fn conclude(mut self, content: &HeadContent) -> Verification {
        for (&topic, saved) in &content.snapshot.topics {
            let Standing { reach, chain } =
                content.archived.get(&topic).map(|archived| archived.standing).unwrap_or_default();
            let (name, start) = (saved.name.clone(), saved.first_kept());
            let trail = self.trails.entry(topic).or_default();
            if start < reach.end && !trail.is_broken {
                if trail.standing == Some(Standing { reach, chain }) {
                    let attestation = Attestation { topic, name, start, end: reach.end, chain };
                    self.found.attestations.push(attestation);
                } else {
                    trail.is_broken = true;
                    self.found.faults.push(format!("{name} does not end as its head says"));
                }
            }
        }
        for (topic, trail) in self.trails {
            let Some(earlier) = trail.earlier.filter(|_| !trail.is_broken) else { continue };
            let saved = content.snapshot.topics.get(&topic);
            let start = saved.map_or(earlier.end, |saved| saved.first_kept().min(earlier.end));
            let is_same = trail.chain_at_earlier_end == Some(earlier.chain)
                && saved.is_some_and(|saved| saved.name == earlier.name);
            if start < earlier.end && !is_same {
                let Attestation { name, end, .. } = earlier;
                let fault = format!(
                    "the messages of {name} before offset {end} are not those of the digest"
                );
                self.found.faults.push(fault);
            } else if start > earlier.start {
                self.found.gone.push((earlier, start));
            }
        }
        self.found
    }
}

impl Trail {
    fn follow(
        &mut self,
        saved: &SavedTopic,
        block: &Block,
        messages: &mut u64,
    ) -> Result<(), Malformed> {
        let (mut standing, mut is_joined) = (block.before, true);
        block.visit(|stop| {
            let before = standing;
            standing = stop.standing_after(before);
            let done = self.standing.map_or(Offset(0), |followed| followed.reach.end);
            if stop.extent.reach.end <= done.max(saved.start.offset) {
                return;
            }
            // Before the start, objects may have gone in any order.
            let is_first = self.standing.is_none() || done < saved.start.offset;
            is_joined &= stop.extent.start.offset == saved.skip_gaps(done.max(saved.start.offset))
                && (is_first || self.is_broken || self.standing == Some(before));
            self.standing = Some(standing);
            *messages += u64::from(stop.entry.parcel.entry.count);
            if self.earlier.as_ref().is_some_and(|earlier| earlier.end == standing.reach.end) {
                self.chain_at_earlier_end = Some(standing.chain);
            }
        })?;
        let name = &saved.name;
        let fault =
            || Malformed::invalid(format!("its entries of {name} do not follow those before"));
        is_joined.then_some(()).ok_or_else(fault)
    }
}
