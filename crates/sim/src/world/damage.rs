//! A bit flips or a file vanishes. The broker runs on with that for a while, and must give errors
//! and never wrong data. Then the operator salvages, and only what that reports may be lost.

use std::collections::BTreeMap;

use swarmlog_broker::Findings;
use swarmlog_model::{BundleId, Offset, Span};

use super::World;
use crate::{Violation, require};

const DAMAGES_MAX: u64 = 2;
const ATTEMPTS_WITH_FAULTS: u32 = 3;

pub struct Damage {
    path: String,
    /// Whether it is one bit, where nothing else has ever been damaged.
    is_slight: bool,
    pub steps_left: u32,
}

impl World {
    /// Returns whether the node still runs.
    pub(super) fn do_damage(&mut self) -> Result<bool, Violation> {
        if self.damage.is_some() || self.summary.damages == DAMAGES_MAX {
            return Ok(true);
        }
        // Damage to a group that no mark covers yet cannot be told from a torn tail.
        let marked = self.node.tend_journal();
        if !self.survives(marked)? {
            return Ok(false);
        }
        let (disk, bucket, random) = (&self.node.disk, &self.node.bucket, &mut self.random);
        let folder = random.choice([
            "journal/",
            "journal/0",
            "blobs/",
            "data/",
            "heads/",
            "catalog/",
            "index/",
        ]);
        let folder = folder.expect("there are some");
        let (mut paths, keys) = (disk.paths(), bucket.keys(folder));
        // Without any segment, only the real metadata store can tell that this was a data directory.
        let is_lost =
            random.u8(..6) == 0 && paths.iter().filter(|it| it.ends_with(".segment")).count() > 1;
        paths.retain(|path| path.starts_with(folder));
        let Some(path) = random.choice([paths, keys.clone()].concat()) else { return Ok(true) };
        let mut objects = bucket.memory.objects.lock();
        let mut content = objects.get(&path).map_or_else(|| disk.content(&path), |it| it.to_vec());
        let (position, bit) = (some_position(random, &content), 1 << random.u8(..8));
        let flip = |content: &mut Vec<u8>| {
            content.iter_mut().skip(position).take(1).for_each(|it| *it ^= bit)
        };
        match (is_lost, keys.is_empty()) {
            (true, true) => disk.lose_file(&path),
            (true, false) => drop(objects.remove(&path)),
            (false, true) => disk.tamper(&path, flip),
            (false, false) => {
                flip(&mut content);
                objects.insert(path.clone(), content.into());
            }
        }
        if self.prints_events {
            println!("damage at {position} of {path}; lost: {is_lost}");
        }
        let (is_slight, steps_left) = (!is_lost && self.summary.damages == 0, random.u32(..1500));
        self.damage = Some(Damage { path, is_slight, steps_left });
        self.summary.damages += 1;
        Ok(!is_lost)
    }

    /// For a start that has met damage.
    pub(super) fn check_isolation(&self) -> Result<(), Violation> {
        let Some(Damage { path, is_slight: true, .. }) = &self.damage else { return Ok(()) };
        let is_contained = self.node.damaged_bundles == Some(1) || path == "journal/released";
        require!(is_contained, "a bit in {path} keeps more than one bundle from serving");
        Ok(())
    }

    /// The salvage itself meets faults at first, and is run until it succeeds.
    pub(super) fn salvage(&mut self) -> Result<(), Violation> {
        let Some(damage) = self.damage.take() else { return Ok(()) };
        let names = self.topics.iter().filter_map(|topic| Some((topic.id?, topic.name.clone())));
        let (names, mut reports) = (BTreeMap::from_iter(names), Vec::new());
        let odds = (self.node.disk.faults().failure_odds, self.node.bucket.faults().failure_odds);
        self.node.bucket.faults().is_down = false;
        for attempt in 0.. {
            let has_faults = attempt < ATTEMPTS_WITH_FAULTS;
            self.node.disk.faults().fuse =
                (has_faults && self.random.bool()).then(|| self.random.u32(1..600));
            if !has_faults {
                (self.node.disk.faults().failure_odds, self.node.bucket.faults().failure_odds) =
                    (None, None);
            }
            let salvaged = self.node.salvage(
                &|id| names.get(&id).cloned(),
                self.next_message + 1,
                &mut reports,
            );
            if self.survives(salvaged).map_err(|fault| format!("in a salvage, {fault}"))? {
                break;
            }
            self.node.disk.lose_power();
        }
        (self.node.disk.faults().failure_odds, self.node.bucket.faults().failure_odds) = odds;
        for bundle in 0..self.node.options.bundle_count as usize {
            let own = Vec::from_iter(reports.iter().filter(|it| it.0 == bundle).map(|it| &it.1));
            if let Some(first) = own.first() {
                check_extent(&damage, first)?;
                self.accept_losses(bundle, &own)?;
            }
        }
        Ok(())
    }

    fn accept_losses(&mut self, bundle: usize, reports: &[&Findings]) -> Result<(), Violation> {
        if self.prints_events {
            println!("salvaged {bundle}: {reports:?}");
        }
        self.summary.salvages += 1;
        let id = BundleId(bundle as u32 + 1);
        let catalog = self.auditor().newest_catalog(id).map_err(|error| error.to_string())?;
        let saved = catalog.ok_or("a salvage left no head")?.content.snapshot.topics;
        let (lacks_changes, rules) =
            (reports.iter().any(|it| it.lacks_changes), self.node.options.bundle.retention);
        for (index, topic) in
            self.topics.iter_mut().enumerate().filter(|(_, it)| it.bundle == bundle)
        {
            let lost =
                reports.iter().flat_map(|it| &it.lost).filter(|(name, _)| *name == topic.name);
            let lost = Vec::from_iter(lost.map(|(_, span)| *span));
            let saved = match topic.id {
                Some(id) => saved.get(&id),
                None => saved.values().find(|saved| saved.name == topic.name),
            };
            topic.is_retired |= lacks_changes && saved.is_none() && topic.id.is_some();
            let gaps = saved.map_or(&[][..], |saved| &saved.gaps);
            let first_kept = topic.first_kept(self.latest.bundles, rules.age, rules.topic_bytes);
            for (gap, offset) in
                gaps.iter().flat_map(|gap| (gap.start.0..gap.end.0).map(move |at| (gap, at)))
            {
                let stored = topic.stored.get(offset as usize).copied().flatten();
                let is_excused = stored.is_none_or(|stored| stored.message.id < first_kept)
                    || topic.lost.contains(offset)
                    || lost.iter().any(|span: &Span| span.contains(Offset(offset)))
                    || (lacks_changes && Some(gap) == gaps.last());
                require!(
                    is_excused || topic.is_retired,
                    "a salvage lost offset {offset} in silence"
                );
                topic.lost.set([offset], true);
                if lacks_changes || lost.iter().any(|span| span.contains(Offset(offset))) {
                    topic.given_up.set([offset], true);
                }
            }
            topic.is_salvaged = true;
            if lacks_changes || !lost.is_empty() {
                self.direct_clients
                    .get_mut(index)
                    .into_iter()
                    .for_each(|it| it.start_over(lacks_changes));
            }
            // A chain's value where retention has cut it lies in the first block alone.
            let faults = || reports.iter().flat_map(|it| &it.faults);
            if lacks_changes || !lost.is_empty() || faults().any(|it| it.contains("object data/")) {
                self.operator.forget(&topic.name, lacks_changes);
            }
            let own =
                self.subscriptions.iter_mut().filter(|one| one.topic == index && lacks_changes);
            own.for_each(|one| one.cursor.doubt(topic.stored.len() as u64));
        }
        Ok(())
    }
}

/// One bit costs at most one frame or one topic's part of an object, and elsewhere nothing.
fn check_extent(
    Damage { path, is_slight, .. }: &Damage,
    found: &Findings,
) -> Result<(), Violation> {
    let is_in_bounds = match path.split('/').next() {
        Some("journal") => found.lost.is_sorted_by(|one, next| one.0 != next.0),
        Some("data") => found.lost.len() <= 1 && !found.lacks_changes,
        _ => found.lost.is_empty() && !found.lacks_changes,
    };
    require!(is_in_bounds || !is_slight, "a bit in {path} has cost too much: {found:?}");
    Ok(())
}

/// Most of a segment is zeros or one large entry, where little is to be learnt.
fn some_position(random: &mut fastrand::Rng, content: &[u8]) -> usize {
    let used = content.iter().rposition(|byte| *byte != 0).unwrap_or(0);
    let mut draws = std::iter::repeat_with(|| {
        let distance = random.usize(..=used.min(1 << random.clone().u32(4..23)));
        if random.bool() { distance } else { used - distance }
    });
    draws.by_ref().take(8).find(|at| content.get(*at) != Some(&0)).or(draws.next()).unwrap_or(0)
}
