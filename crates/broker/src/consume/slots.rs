//! What each session's consumer ids stand for. Clients choose the ids, and may use one again.

use rustc_hash::FxHashMap;
use swarmlog_model::{ConsumerId, RequestId, SessionId, Subscribe};

use super::Caller;
use super::group::{Address, MemberKey};
use crate::state::SubscriptionId;

enum Slot {
    Opening(RequestId),
    Attached(SubscriptionId, MemberKey),
}

#[derive(Default)]
pub(super) struct Slots(FxHashMap<SessionId, FxHashMap<ConsumerId, Slot>>);

impl Slots {
    pub fn open(&mut self, session: SessionId, subscribe: &Subscribe) {
        self.0
            .entry(session)
            .or_default()
            .insert(subscribe.consumer, Slot::Opening(subscribe.request));
    }

    pub fn is_opening(&self, session: SessionId, subscribe: &Subscribe) -> bool {
        let slot = self.get(Address { session, consumer: subscribe.consumer });
        matches!(slot, Some(Slot::Opening(request)) if *request == subscribe.request)
    }

    pub fn attach(&mut self, Caller { address, subscription, member }: Caller) {
        let slots = self.0.entry(address.session).or_default();
        slots.insert(address.consumer, Slot::Attached(subscription, member));
    }

    pub fn caller(&self, address: Address) -> Option<Caller> {
        let &Slot::Attached(subscription, member) = self.get(address)? else { return None };
        Some(Caller { address, subscription, member })
    }

    /// Frees the slot and returns true, unless its id has since been closed or used again.
    pub fn detach(&mut self, address: Address, member: MemberKey) -> bool {
        let is_current = self.caller(address).is_some_and(|caller| caller.member == member);
        if is_current {
            self.free(address);
        }
        is_current
    }

    pub fn free(&mut self, address: Address) {
        self.0.get_mut(&address.session).map(|slots| slots.remove(&address.consumer));
    }

    pub fn consumers_of(&self, session: SessionId) -> Vec<ConsumerId> {
        self.0.get(&session).into_iter().flat_map(|slots| slots.keys().copied()).collect()
    }

    pub fn remove_session(&mut self, session: SessionId) {
        self.0.remove(&session);
    }

    fn get(&self, address: Address) -> Option<&Slot> {
        self.0.get(&address.session)?.get(&address.consumer)
    }
}
