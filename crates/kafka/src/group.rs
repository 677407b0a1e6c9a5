//! Who is in which consumer group. It is kept in memory; committed offsets are with the bundles.
//!
//! Nothing runs in the background. Each request first applies the time that has passed, and a
//! request that waits does so for the others.

mod member;
mod state;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swarmlog_model::BundleId;
use tokio::sync::oneshot;

pub use self::member::{Identity, Member, Protocol};
pub use self::state::{Group, Join, Joined, Phase, Synced};
use crate::wire::Code;

const BYTES_MAX: usize = 512 << 20;
const NAMESPACE_BYTES_MAX: usize = 256 << 20;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// Another request may have brought a deadline forward.
const NAP_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Groups {
    by_name: HashMap<Box<str>, Group>,
    weight: usize,
    next_sweep: Option<Instant>,
}

/// Those of the namespaces that have groups, by their first bundle.
#[derive(Default)]
pub struct Coordinators(Mutex<HashMap<BundleId, Arc<Coordinator>>>);

impl Coordinators {
    pub fn of(&self, namespace: BundleId) -> Arc<Coordinator> {
        self.0.lock().entry(namespace).or_default().clone()
    }

    /// For a request that leaves this many bytes with one of `own`'s groups.
    pub fn check_room(&self, own: &Coordinator, bytes: usize) -> Result<(), Code> {
        let (now, mut total) = (Instant::now(), 0);
        self.0.lock().retain(|_, one| {
            // Asked first: one that nobody holds cannot gain a group.
            let is_held = Arc::strong_count(one) > 1;
            total += one.weight(now);
            is_held || !one.0.lock().by_name.is_empty()
        });
        let fits = total + bytes <= BYTES_MAX && own.weight(now) + bytes <= NAMESPACE_BYTES_MAX;
        if fits { Ok(()) } else { Err(Code::GroupMaxSizeReached) }
    }
}

#[derive(Default)]
pub struct Coordinator(Mutex<Groups>);

impl Coordinator {
    /// A group that is not known is an empty one.
    pub fn with<T>(&self, name: &str, work: impl FnOnce(&mut Group, Instant) -> T) -> T {
        let (groups, now) = (&mut *self.0.lock(), Instant::now());
        groups.sweep_if_due(now);
        let (name, mut group) =
            groups.by_name.remove_entry(name).unwrap_or_else(|| (name.into(), Group::default()));
        groups.weight -= group.weight();
        group.pass_time(now);
        let result = work(&mut group, now);
        if group.exists() {
            groups.weight += group.weight();
            groups.by_name.insert(name, group);
        }
        result
    }

    fn weight(&self, now: Instant) -> usize {
        let groups = &mut *self.0.lock();
        groups.sweep_if_due(now);
        groups.weight
    }

    pub fn names(&self) -> Vec<Box<str>> {
        self.0.lock().by_name.keys().cloned().collect()
    }

    /// Its members of an earlier term have since joined elsewhere.
    pub fn enter_term(&self, name: &str, term: i32) {
        self.with(name, |group, _| {
            if group.term.replace(term).is_some_and(|old| old != term) {
                *group = Group::default();
            }
        });
    }

    /// Waits for the group to answer a join or a sync, for as long as it `is_here`.
    pub async fn wait<T>(
        &self,
        name: &str,
        mut answer: oneshot::Receiver<Result<T, Code>>,
        is_here: impl Fn() -> bool,
    ) -> Result<T, Code> {
        loop {
            if !is_here() {
                return Err(Code::NotCoordinator);
            }
            let wake = self.with(name, |group, now| {
                group.deadline().unwrap_or(now + NAP_MAX).min(now + NAP_MAX)
            });
            if let Ok(answer) = tokio::time::timeout_at(wake.into(), &mut answer).await {
                // It is dropped when the member asks again, or is removed.
                return answer.unwrap_or(Err(Code::UnknownMemberId));
            }
        }
    }
}

impl Groups {
    fn sweep_if_due(&mut self, now: Instant) {
        if self.next_sweep.is_none_or(|due| due <= now) {
            self.next_sweep = Some(now + SWEEP_INTERVAL);
            self.by_name.values_mut().for_each(|group| group.pass_time(now));
            self.by_name.retain(|_, group| group.exists());
            self.weight = self.by_name.values().map(Group::weight).sum();
        }
    }
}

#[test]
fn a_namespace_gets_only_half_of_the_room_for_members() {
    let all = Coordinators::default();
    let [first, second, third] = [1, 2, 3].map(|bundle| all.of(BundleId(bundle)));
    let fill = |own: &Coordinator| {
        assert_eq!(all.check_room(own, 256 << 20), Ok(()));
        own.0.lock().weight = 256 << 20;
        assert_eq!(all.check_room(own, 1), Err(Code::GroupMaxSizeReached));
    };
    // A sweep would weigh them anew.
    let later = Instant::now() + Duration::from_secs(3600);
    [&first, &second].iter().for_each(|own| own.0.lock().next_sweep = Some(later));
    fill(&first);
    fill(&second);
    assert_eq!(all.check_room(&third, 1), Err(Code::GroupMaxSizeReached));
}

#[cfg(test)]
mod tests;
