//! A dispatcher decides which member of a group gets which parcel. Each subscription type has one.

mod holdings;
mod key_shared;
mod owners;
mod shared;
mod single;

use swarmlog_model::{Offset, Span, SubscriptionType};

use self::holdings::Holdings;
use super::feed::{Feed, Label};
use super::group::{MemberKey, Members};
use crate::cursor::Cursor;
use crate::turn::Effect;

pub(super) trait Dispatcher: Send {
    /// Delivers until no member is ready or no parcel is at hand.
    fn dispatch(&mut self, feed: &mut Feed);

    /// The member who is to get a parcel that is not kept, if that member is ready.
    fn pick(&mut self, feed: &mut Feed, label: Label) -> Option<usize>;

    /// Only the types that share parcels out wait for a delayed entry.
    fn came_due(&mut self, _entry: Span) {}

    /// There is at least one member, and those that left hold nothing.
    fn members_changed(&mut self, members: &Members, effects: &mut Vec<Effect>);

    /// `cursor` has just taken `spans` in.
    fn acknowledged(&mut self, cursor: &Cursor, spans: &[Span]);

    /// Takes back those of `parcels` that the member still holds, to deliver them again.
    fn release(&mut self, member: MemberKey, parcels: &[Span]);

    /// No entry before this is needed from the tail cache.
    fn position(&self) -> Offset;

    /// The recently delivered parcel that holds `offset`.
    fn delivered_parcel(&self, offset: Offset) -> Option<Span> {
        Some(self.holdings()?.containing(offset)?.0)
    }

    /// Who holds what, for the types that share parcels out.
    fn holdings(&self) -> Option<&Holdings>;

    /// The member who gets everything, for the other types.
    fn active(&self) -> Option<MemberKey> {
        None
    }

    /// Whether delivery is held up until acknowledgements are committed.
    fn waits_for_acks(&self) -> bool {
        false
    }
}

impl dyn Dispatcher {
    pub fn is_held(&self, offset: Offset) -> bool {
        self.holdings().is_some_and(|holdings| holdings.containing(offset).is_some())
    }

    /// Of an offset that is not acknowledged.
    pub fn holder_of(&self, offset: Offset) -> Option<MemberKey> {
        match self.holdings() {
            Some(holdings) => Some(holdings.containing(offset)?.1.member),
            None => self.active().filter(|_| offset < self.position()),
        }
    }

    pub fn messages_held_by(&self, member: MemberKey) -> u64 {
        self.holdings().map_or(0, |holdings| holdings.messages_of(member))
    }

    /// In order.
    pub fn held_by(&self, member: MemberKey) -> Vec<Span> {
        let all = self.holdings().into_iter().flat_map(Holdings::iter);
        all.filter(|(_, holding)| holding.member == member).map(|(span, _)| span).collect()
    }

    /// In order.
    pub fn held_among(
        &self,
        member: MemberKey,
        offsets: impl Iterator<Item = Offset>,
    ) -> Vec<Span> {
        let mut spans: Vec<_> = offsets
            .filter_map(|offset| self.holdings()?.containing(offset))
            .filter_map(|(span, holding)| (holding.member == member).then_some(span))
            .collect();
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup();
        spans
    }
}

pub(super) fn for_kind(kind: SubscriptionType, partition: Option<u32>) -> Box<dyn Dispatcher> {
    match kind {
        SubscriptionType::Exclusive => Box::new(single::Single::exclusive()),
        SubscriptionType::Failover => Box::new(single::Single::failover(partition)),
        SubscriptionType::Shared => Box::<shared::Shared>::default(),
        SubscriptionType::KeyShared => Box::<key_shared::KeyShared>::default(),
    }
}
