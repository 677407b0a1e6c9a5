//! Key_Shared: each key belongs to one member, who gets its messages in order.
//!
//! Every member has a lane, which is just a position in the topic. A member that stalls falls
//! behind without holding others up or costing memory, and later reads its part of the log again.
//! When a key changes hands, its new owner skips it until the old one holds nothing of it.

use std::cmp::Reverse;
use std::collections::HashMap;

use swarmlog_model::{Offset, Span};

use super::holdings::Holding;
use super::{Dispatcher, Holdings};
use crate::consume::feed::Feed;
use crate::consume::group::{MemberKey, Members};
use crate::cursor::Cursor;
use crate::turn::Effect;

const RING_POINTS_PER_MEMBER: u64 = 100;

/// A key that a member other than its owner still holds parcels of.
#[derive(Default)]
struct Handover {
    parcels: usize,
    /// Where the owner first passed the key over.
    skipped: Option<Offset>,
}

struct Lanes {
    /// By member index. Each parcel before it that is the member's is held, done, or skipped.
    positions: Vec<Offset>,
    /// Consistent hashing, so that a change of members moves few keys. Sorted.
    ring: Vec<(u32, usize)>,
    handovers: HashMap<u32, Handover>,
}

impl Lanes {
    fn new(members: &Members, holdings: &Holdings) -> Self {
        let points = members.iter().enumerate().flat_map(|(index, member)| {
            (0..RING_POINTS_PER_MEMBER).map(move |point| (ring_point(member.key, point), index))
        });
        let mut ring: Vec<_> = points.collect();
        ring.sort_unstable();
        let mut lanes =
            Self { positions: vec![Offset(0); members.len()], ring, handovers: HashMap::new() };
        for (_, holding) in holdings.iter() {
            if members[lanes.owner(holding.key_hash)].key != holding.member {
                lanes.handovers.entry(holding.key_hash).or_default().parcels += 1;
            }
        }
        lanes
    }

    fn owner(&self, key_hash: u32) -> usize {
        let next = self.ring.partition_point(|&(point, _)| point < key_hash);
        self.ring[next % self.ring.len()].1
    }

    fn rewind(&mut self, key_hash: u32, offset: Offset) {
        let owner = self.owner(key_hash);
        self.positions[owner] = self.positions[owner].min(offset);
    }

    fn holding_ended(&mut self, holding: Holding) {
        let Some(handover) = self.handovers.get_mut(&holding.key_hash) else { return };
        handover.parcels -= 1;
        if handover.parcels == 0
            && let Some(Handover { skipped: Some(offset), .. }) =
                self.handovers.remove(&holding.key_hash)
        {
            self.rewind(holding.key_hash, offset);
        }
    }

    /// Moves the hindmost of the `waiting` lanes along, and with it each one that it reaches, so
    /// that lanes which are level share one pass.
    fn sweep(
        &mut self,
        holdings: &mut Holdings,
        feed: &mut Feed,
        waiting: &mut Vec<usize>,
        is_moving: &mut [bool],
    ) {
        let Some(mut offset) = waiting.last().map(|&lane| self.positions[lane]) else {
            return;
        };
        let (mut joined, mut moving) = (Vec::new(), 0);
        loop {
            offset = holdings.next_open(feed.cursor, offset);
            while let Some(lane) = waiting.pop_if(|lane| self.positions[*lane] <= offset) {
                is_moving[lane] = true;
                joined.push(lane);
                moving += 1;
            }
            if moving == 0 || offset >= feed.end {
                break;
            }
            let Some(label) = feed.peek(offset, feed.end) else { break };
            let owner = self.owner(label.key_hash);
            if is_moving[owner] {
                if let Some(handover) = self.handovers.get_mut(&label.key_hash) {
                    handover.skipped = Some(handover.skipped.map_or(offset, |at| at.min(offset)));
                } else if holdings.is_ready(feed, owner) {
                    holdings.deliver(feed, owner, label);
                } else {
                    (is_moving[owner], self.positions[owner]) = (false, offset);
                    moving -= 1;
                }
            }
            offset = label.span.end;
        }
        for lane in joined {
            if std::mem::take(&mut is_moving[lane]) {
                self.positions[lane] = offset;
            }
        }
    }
}

#[derive(Default)]
pub(super) struct KeyShared {
    /// Laid out anew at the first dispatch after a change, so that many changes cost one.
    lanes: Option<Lanes>,
    holdings: Holdings,
}

impl Dispatcher for KeyShared {
    fn dispatch(&mut self, feed: &mut Feed) {
        let (count, holdings) = (feed.members.len(), &mut self.holdings);
        let mut waiting: Vec<_> =
            (0..count).filter(|&lane| holdings.is_ready(feed, lane)).collect();
        if waiting.is_empty() {
            return;
        }
        let lanes = self.lanes.get_or_insert_with(|| Lanes::new(feed.members, holdings));
        waiting.sort_by_key(|&lane| Reverse(lanes.positions[lane]));
        let mut is_moving = vec![false; count];
        while !waiting.is_empty() {
            lanes.sweep(holdings, feed, &mut waiting, &mut is_moving);
        }
    }

    fn members_changed(&mut self, _: &Members, _: &mut Vec<Effect>) {
        self.lanes = None;
    }

    fn acknowledged(&mut self, cursor: &Cursor, spans: &[Span]) {
        self.holdings.acknowledged(cursor, spans, |holding| {
            self.lanes.iter_mut().for_each(|lanes| lanes.holding_ended(holding));
        });
    }

    fn release(&mut self, member: MemberKey, parcels: &[Span]) {
        for &parcel in parcels {
            if let Some(holding) = self.holdings.release(member, parcel)
                && let Some(lanes) = &mut self.lanes
            {
                lanes.rewind(holding.key_hash, parcel.start);
                lanes.holding_ended(holding);
            }
        }
    }

    fn position(&self) -> Offset {
        self.lanes
            .iter()
            .flat_map(|lanes| lanes.positions.iter().copied())
            .min()
            .unwrap_or_default()
    }

    fn holdings(&self) -> Option<&Holdings> {
        Some(&self.holdings)
    }

    fn waits_for_acks(&self) -> bool {
        self.holdings.is_crowded()
            || self.lanes.as_ref().is_some_and(|lanes| !lanes.handovers.is_empty())
    }
}

/// Scatters consecutive numbers, with the constants of SplitMix64.
fn ring_point(member: MemberKey, point: u64) -> u32 {
    let mut bits = (member.0 * RING_POINTS_PER_MEMBER + point).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (bits >> 32) as u32
}
