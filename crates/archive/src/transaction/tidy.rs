//! Decides which objects to drop, rewrite and merge.
//!
//! A parent's rows show whether anything below a child is dead, so only those children are read.

use std::time::Duration;

use swarmlog_model::UnixMillis;
use swarmlog_model::store::StoreError;

use super::rewrite::rewrite;
use super::uploads::Uploads;
use crate::node::Branch;
use crate::snapshot::Snapshot;

/// One round ends after this much, so that new ledgers do not wait long.
const ROUND_RELEASES_MAX: usize = 4096;
const ROUND_OBJECTS_REWRITTEN: u64 = 4;
const ROUND_NODES_MAX: usize = 32;
const MERGE_INPUTS_MIN: usize = 4;
/// Below this share of the largest object, a copy costs less than the requests that it saves.
const TINY_SHARE: u64 = 64;
/// An object that is mostly dead waits this share of the purge delay, as the rest often dies too.
const MOSTLY_DEAD_DELAY_SHARE: u32 = 12;
const FAULT_PAUSE: Duration = Duration::from_secs(3600);

/// How much of a branch is alive, in bytes of log.
#[derive(Clone, Copy)]
struct Health {
    live_bytes: u64,
    dead_bytes: u64,
    has_live: bool,
    has_dead: bool,
}

impl Health {
    fn of(branch: &Branch, snapshot: &Snapshot) -> Self {
        let mut health = Self { live_bytes: 0, dead_bytes: 0, has_live: false, has_dead: false };
        for (topic, row) in &branch.rows {
            let (first, end) = (row.extent.start, row.extent.reach.mark());
            let start = snapshot.topics.get(topic).map_or(end, |saved| saved.start);
            health.has_live |= start.offset < end.offset;
            health.has_dead |= start.offset > first.offset;
            health.live_bytes += end.bytes.saturating_sub(start.bytes.max(first.bytes));
            health.dead_bytes += end.bytes.min(start.bytes).saturating_sub(first.bytes);
        }
        health
    }
}

pub(super) struct Tidying<'a, 'b> {
    uploads: &'b mut Uploads<'a>,
    snapshot: &'b Snapshot,
    purge_delay: Duration,
    size_max: u64,
    purges_all: bool,
    bytes_rewritten: u64,
    nodes_changed: usize,
    /// Rises whenever a branch changes, so that its parent knows to write itself anew.
    changes: u64,
    pub again_at: Option<UnixMillis>,
    pub faults: Vec<StoreError>,
}

impl<'a, 'b> Tidying<'a, 'b> {
    pub fn new(uploads: &'b mut Uploads<'a>, snapshot: &'b Snapshot, purges_all: bool) -> Self {
        let options = &uploads.archive.options;
        Self {
            purge_delay: if purges_all { Duration::ZERO } else { options.purge_delay },
            size_max: options.object_bytes_max as u64,
            uploads,
            snapshot,
            purges_all,
            bytes_rewritten: 0,
            nodes_changed: 0,
            changes: 0,
            again_at: None,
            faults: Vec::new(),
        }
    }

    pub fn tidy_head(&mut self, children: Vec<Branch>) -> Result<Vec<Branch>, StoreError> {
        let mut children = self.tidy(children)?;
        if let Some(start) = mergeable_tail(&children, self.size_max as usize)
            && children[start..].iter().any(|child| Health::of(child, self.snapshot).has_live)
        {
            let inputs = children.split_off(start);
            self.replace(inputs, &mut children)?;
        }
        Ok(children)
    }

    fn tidy(&mut self, branches: Vec<Branch>) -> Result<Vec<Branch>, StoreError> {
        let mut kept = Vec::with_capacity(branches.len());
        let mut branches = branches.into_iter().peekable();
        while let Some(mut branch) = branches.next() {
            let health = Health::of(&branch, self.snapshot);
            if !health.has_dead || self.is_spent() {
                kept.push(branch);
            } else if branch.height > 0 {
                kept.extend(self.tidy_node(branch, health)?);
            } else if !health.has_live {
                self.release(&branch);
            } else if self.due_at(&branch, health) > self.snapshot.taken_at {
                self.come_again(self.due_at(&branch, health));
                self.changes += u64::from(branch.tainted_at.is_none());
                branch.tainted_at.get_or_insert(self.snapshot.taken_at);
                kept.push(branch);
            } else {
                // What little is left of several objects makes one, with small ones before them.
                let (mut inputs, mut bytes) = (vec![branch], health.live_bytes);
                while let Some(next) = branches.next_if(|next| self.may_follow(next, &mut bytes)) {
                    inputs.push(next);
                }
                while let Some(earlier) = kept.pop_if(|last| self.may_lead(last, &mut bytes)) {
                    inputs.insert(0, earlier);
                }
                self.replace(inputs, &mut kept)?;
            }
        }
        Ok(kept)
    }

    fn tidy_node(
        &mut self,
        mut node: Branch,
        health: Health,
    ) -> Result<Option<Branch>, StoreError> {
        if let Some((dead_bytes, due_at)) = node.tidied.filter(|_| !self.purges_all)
            && dead_bytes == health.dead_bytes
            && due_at > self.snapshot.taken_at
        {
            self.come_again(due_at);
            return Ok(Some(node));
        }
        let loaded = self.uploads.load_node(&node);
        let Some(children) = self.unless_damaged(loaded)? else { return Ok(Some(node)) };
        let (changes_before, others_again_at) = (self.changes, self.again_at.take());
        let children = self.tidy(children)?;
        let due_at = self.again_at;
        others_again_at.into_iter().for_each(|at| self.come_again(at));
        if self.changes > changes_before {
            self.release(&node);
            self.nodes_changed += 1;
            if children.is_empty() {
                return Ok(None);
            }
            node = self.uploads.put_node(&children, node.is_full)?;
        }
        let tidied = due_at.map(|at| (Health::of(&node, self.snapshot).dead_bytes, at));
        self.changes += u64::from(tidied != node.tidied);
        Ok(Some(Branch { tidied, ..node }))
    }

    fn due_at(&self, data: &Branch, health: Health) -> UnixMillis {
        let share =
            if health.dead_bytes >= health.live_bytes { MOSTLY_DEAD_DELAY_SHARE } else { 1 };
        let now = self.snapshot.taken_at;
        data.tainted_at.map_or(now, |tainted_at| tainted_at.min(now)) + self.purge_delay / share
    }

    /// The inputs of a rewrite are in memory together, so the dead bytes of those that follow
    /// count too.
    fn may_follow(&self, next: &Branch, bytes: &mut u64) -> bool {
        let health = Health::of(next, self.snapshot);
        health.has_dead
            && health.has_live
            && self.due_at(next, health) <= self.snapshot.taken_at
            && self.fits(next, bytes)
    }

    fn may_lead(&self, earlier: &Branch, bytes: &mut u64) -> bool {
        let is_small = earlier.contents.log_bytes <= (*bytes).max(self.size_max / TINY_SHARE);
        earlier.height == 0 && is_small && self.faults.is_empty() && self.fits(earlier, bytes)
    }

    fn fits(&self, data: &Branch, bytes: &mut u64) -> bool {
        let sum = bytes.saturating_add(data.contents.log_bytes);
        (sum <= self.size_max).then(|| *bytes = sum).is_some()
    }

    fn replace(&mut self, inputs: Vec<Branch>, kept: &mut Vec<Branch>) -> Result<(), StoreError> {
        self.bytes_rewritten += inputs.iter().map(|input| input.contents.stored_bytes).sum::<u64>();
        let rewritten = rewrite(self.uploads, self.snapshot, &inputs);
        match self.unless_damaged(rewritten)? {
            Some(output) => {
                inputs.iter().for_each(|input| self.release(input));
                kept.push(output);
            }
            None => {
                // Or a few damaged objects would use up every round.
                self.bytes_rewritten = 0;
                kept.extend(inputs);
            }
        }
        Ok(())
    }

    fn release(&mut self, branch: &Branch) {
        self.uploads.released.push(branch.id());
        self.changes += 1;
    }

    fn is_spent(&mut self) -> bool {
        let is_spent = self.uploads.released.len() >= ROUND_RELEASES_MAX
            || self.nodes_changed >= ROUND_NODES_MAX
            || self.bytes_rewritten >= ROUND_OBJECTS_REWRITTEN * self.size_max;
        if is_spent {
            self.come_again(self.snapshot.taken_at);
        }
        is_spent
    }

    fn come_again(&mut self, at: UnixMillis) {
        self.again_at = Some(self.again_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// A damaged object stays as it is, and does not hold up the others.
    fn unless_damaged<T>(
        &mut self,
        result: Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let Err(fault @ StoreError::Damaged(_)) = result else { return result.map(Some) };
        self.faults.push(fault);
        self.come_again(self.snapshot.taken_at + FAULT_PAUSE);
        Ok(None)
    }
}

/// Where the newest data objects that are worth merging start. None of them is over half of the
/// whole, so a byte is copied only a logarithm of times.
pub(super) fn mergeable_tail(children: &[Branch], size_max: usize) -> Option<usize> {
    let (mut sum, mut largest, mut best) = (0u64, 0, None);
    for (index, child) in children.iter().enumerate().rev() {
        sum = sum.saturating_add(child.contents.log_bytes);
        largest = child.contents.log_bytes.max(largest);
        if child.height > 0 || sum > size_max as u64 {
            break;
        }
        let is_even = largest <= sum / 2 || sum <= size_max as u64 / TINY_SHARE;
        if is_even && children.len() - index >= MERGE_INPUTS_MIN {
            best = Some(index);
        }
    }
    best
}
