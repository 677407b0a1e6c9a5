//! Bounds what is on its way to each session, whatever permits its consumers have given.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use swarmlog_model::SessionId;
use swarmlog_model::limits::{NARROW_WINDOW_BYTES, SESSION_WINDOW_BYTES};

use crate::state::SubscriptionId;

#[derive(Default)]
struct Window {
    unwritten: usize,
    /// Subscriptions that found the window shut, longest waiting first.
    waiting: VecDeque<SubscriptionId>,
    is_waiting: FxHashSet<SubscriptionId>,
}

#[derive(Default)]
pub(super) struct Windows {
    by_session: FxHashMap<SessionId, Window>,
    pub are_narrow: bool,
}

impl Windows {
    fn size(&self) -> usize {
        if self.are_narrow { NARROW_WINDOW_BYTES } else { SESSION_WINDOW_BYTES }
    }

    /// If the window is shut, puts the subscription in line for when it opens.
    pub fn is_open_for(&mut self, session: SessionId, subscription: SubscriptionId) -> bool {
        let size = self.size();
        let Some(window) = self.by_session.get_mut(&session) else { return true };
        let is_open = window.unwritten < size;
        if !is_open && window.is_waiting.insert(subscription) {
            window.waiting.push_back(subscription);
        }
        is_open
    }

    pub fn fill(&mut self, session: SessionId, weight: usize) {
        self.by_session.entry(session).or_default().unwritten += weight;
    }

    pub fn drain(&mut self, session: SessionId, weight: usize) {
        if let Some(window) = self.by_session.get_mut(&session) {
            window.unwritten = window.unwritten.saturating_sub(weight);
        }
    }

    /// The next subscription in line, while the window is open.
    pub fn next_waiting(&mut self, session: SessionId) -> Option<SubscriptionId> {
        let size = self.size();
        let window = self.by_session.get_mut(&session)?;
        let next = window.waiting.pop_front_if(|_| window.unwritten < size)?;
        window.is_waiting.take(&next)
    }

    pub fn remove(&mut self, session: SessionId) {
        self.by_session.remove(&session);
    }
}
