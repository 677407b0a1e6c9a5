//! The quiet end of a run: without faults, everything must arrive, and then everything must go.

use std::time::Duration;

use swarmlog_model::{Offset, Start, SubscriptionType};

use super::World;
use crate::Violation;
use crate::consumer::{Consumer, Subscription};
use crate::producer::Producer;

const READS_IN_ROUND: u32 = 4;
const QUIET_ROUNDS_MAX: u32 = 400;

impl World {
    pub(super) fn finish(&mut self) -> Result<(), Violation> {
        self.heal()?;
        self.audit()?;
        if self.random.u8(..3) == 0 {
            self.check_flush()?;
        }
        if self.random.u8(..4) == 0 {
            self.check_flush()?;
            self.lose_everything_and_restore()?;
            self.heal()?;
            self.audit()?;
        }
        for session in self.consumers.keys().copied().collect::<Vec<_>>() {
            self.disconnect_consumer(session);
        }
        self.check_that_all_goes()
    }

    fn heal(&mut self) -> Result<(), Violation> {
        self.node.disk.set_full(false);
        self.node.are_sessions_crowded = false;
        self.node.disk.faults().failure_odds = None;
        self.node.bucket.faults().failure_odds = None;
        self.node.bucket.faults().is_down = false;
        if let Some(damage) = &mut self.damage {
            damage.steps_left = 0;
            self.restart()?;
        }
        self.node.bucket.land_late_uploads();
        loop {
            self.node.disk.faults().fuse = None;
            self.catch_clock_up();
            self.node.dismiss_deposed();
            self.producers.retain(|session, producer| {
                !self.node.is_with_deposed(self.topics[producer.topic].bundle, *session)
            });
            let idle = self.node.tend_journal().and_then(|()| self.node.run_until_idle());
            self.take_events()?;
            if self.survives(idle)? {
                return Ok(());
            }
            self.restart()?;
        }
    }

    /// Every subscription and a new reader of each topic must reach the end.
    fn audit(&mut self) -> Result<(), Violation> {
        let mut audited: Vec<_> = (0..self.durable_subscriptions).collect();
        for topic in 0..self.topics.len() {
            let start = Some((Start::Earliest, Offset(0)));
            audited.push(self.add_subscription(topic, SubscriptionType::Exclusive, start));
        }
        audited.retain(|&index| !self.topics[self.subscriptions[index].topic].is_retired);
        let mut calm_rounds = 0;
        for _ in 0..QUIET_ROUNDS_MAX {
            let deliveries = self.summary.deliveries;
            self.quiet_round(&audited)?;
            let is_calm =
                deliveries == self.summary.deliveries && self.first_unfinished(&audited).is_none();
            calm_rounds = if is_calm { calm_rounds + 1 } else { 0 };
            if calm_rounds == 2 {
                return Ok(());
            }
        }
        Err(self.first_unfinished(&audited).unwrap_or("deliveries never end".into()))
    }

    fn quiet_round(&mut self, audited: &[usize]) -> Result<(), Violation> {
        let gone = self.consumers.iter().filter(|(_, consumer)| consumer.is_gone);
        for session in gone.map(|(&session, _)| session).collect::<Vec<_>>() {
            self.disconnect_consumer(session);
        }
        for &index in audited {
            if !self.consumers.values().any(|consumer| consumer.subscription == index) {
                self.connect_consumer(index);
            }
        }
        for consumer in self.consumers.values_mut().filter(|consumer| consumer.is_open) {
            consumer.ack_all(&mut self.node, &mut self.subscriptions[consumer.subscription]);
            consumer.flow(&mut self.node, 1000);
            consumer.ask_progress(&mut self.node);
        }
        for topic in 0..self.direct_clients.len() {
            if self.direct_clients[topic].session.is_none() {
                self.reconnect_direct_client(topic);
            }
        }
        for _ in 0..READS_IN_ROUND {
            for (client, topic) in self.direct_clients.iter_mut().zip(&mut self.topics) {
                if !topic.is_retired {
                    client.go_on(&mut self.node, topic, usize::MAX, self.next_message);
                }
            }
            self.sleep(Duration::ZERO)?;
        }
        self.sleep(Duration::from_millis(300))
    }

    pub(super) fn sleep(&mut self, time: Duration) -> Result<(), Violation> {
        let until = self.node.now + time;
        let slept = self.node.run_until_idle().and_then(|()| self.node.sleep_until(until));
        slept.map_err(|error| format!("without faults, {error}"))?;
        self.take_events()
    }

    fn first_unfinished(&self, audited: &[usize]) -> Option<Violation> {
        if self.producers.values().any(Producer::is_waiting)
            || self.consumers.values().any(Consumer::is_waiting)
            || !self.operator.awaited.is_empty()
        {
            return Some("a request was never answered".into());
        }
        let mut direct =
            self.direct_clients.iter().zip(&self.topics).filter(|(_, topic)| !topic.is_retired);
        if let Some(stuck) = direct.find_map(|(client, topic)| client.unfinished(topic)) {
            return Some(stuck);
        }
        audited.iter().find_map(|&index| {
            let Subscription { name, cursor, topic, .. } = &self.subscriptions[index];
            let end = self.topics[*topic].stored.len() as u64;
            let mut consumers = self.consumers.values().filter(|one| one.subscription == index);
            match (0..end).find(|&offset| !cursor.may_skip(&self.topics[*topic], offset)) {
                Some(offset) => Some(format!("{name} never delivered offset {offset}")),
                None if consumers.any(|one| one.floor >= Some(Offset(end))) => None,
                None => Some(format!("{name} is stuck before the end at {end}")),
            }
        })
    }
}
