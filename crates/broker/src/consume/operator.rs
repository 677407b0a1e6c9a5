//! What an operator does to subscriptions, and sees of them.

use swarmlog_model::stats::{ClientStats, SubscriptionStats};
use swarmlog_model::{
    Answer, CursorChange, Offset, RefusalKind, Reply, Span, SubscriptionName, TopicId, UnixMillis,
};

use super::{ConsumerStep, Consumers, forget_if_reader};
use crate::log::{Log, Record};
use crate::state::SubscriptionId;
use crate::turn::{Step, Turn};

impl Consumers {
    /// The answer must wait behind the log.
    pub fn change_cursor(
        &mut self,
        turn: &mut Turn,
        topic: TopicId,
        name: SubscriptionName,
        change: CursorChange,
    ) -> Answer<Reply> {
        let end = turn.live_topic(topic)?.end();
        let id = match (turn.state.subscription_named(topic, &name, true), change) {
            (None, CursorChange::Create { floor }) => {
                return turn.stage_subscription(topic, name, floor.min(end)).map(|()| Reply::Done);
            }
            (None, _) => {
                return Err(RefusalKind::ConsumerNotFound
                    .because(format!("subscription {name} does not exist")));
            }
            (Some(id), _) => id,
        };
        let cursor = &turn.state.subscriptions[&id].cursor;
        match change {
            CursorChange::Create { .. } => {
                return Err(
                    RefusalKind::TopicExists.because(format!("subscription {name} already exists"))
                );
            }
            CursorChange::Inspect { runs_max } => {
                return Ok(Reply::Spans(cursor.unacknowledged(end).take(runs_max).collect()));
            }
            CursorChange::Delete { force: false }
                if self.courier.group(id).is_some_and(|group| group.has_members()) =>
            {
                return Err(RefusalKind::TopicInUse
                    .because(format!("subscription {name} has connected consumers")));
            }
            CursorChange::Delete { .. } => {
                self.replace(turn.log, turn.now, id, Record::SubscriptionDeleted { id })
            }
            CursorChange::Reset { floor } => self.replace(
                turn.log,
                turn.now,
                id,
                Record::CursorReset { id, floor: floor.min(end) },
            ),
            CursorChange::SkipTo { floor } => skip_to(turn, id, floor.min(end)),
            CursorChange::Skip { mut messages } => {
                let last = cursor.unacknowledged(end).find_map(|run| {
                    let left = messages;
                    messages = messages.saturating_sub(run.end.0 - run.start.0);
                    (messages == 0).then(|| Offset(run.start.0 + left))
                });
                skip_to(turn, id, last.unwrap_or(end));
            }
        }
        Ok(Reply::Done)
    }

    /// Its consumers are closed, since what they hold means nothing afterwards.
    pub fn replace(&mut self, log: &mut Log, now: UnixMillis, id: SubscriptionId, record: Record) {
        if let Some(group) = self.courier.group_mut(id) {
            group.is_disbanding = true;
        }
        log.stage(record, now);
        log.then(Step::Consumer(ConsumerStep::Disband(id)));
    }

    pub fn clear_backlog(turn: &mut Turn, name: Option<&SubscriptionName>) {
        let named = turn
            .state
            .subscriptions
            .iter()
            .filter(|(_, one)| one.durable && name.is_none_or(|name| one.name == *name));
        let ends: Vec<_> =
            named.map(|(id, one)| (*id, turn.state.topics[&one.topic].end())).collect();
        ends.into_iter().for_each(|(id, end)| skip_to(turn, id, end));
    }

    pub fn unload(&mut self, turn: &mut Turn, topic: TopicId) {
        for id in self.courier.subscriptions_on(topic) {
            // A seek or an unsubscribe is about to close them, and must find its subscription.
            if self.courier.group(id).is_some_and(|group| !group.is_disbanding) {
                self.close_consumers(turn, id);
                forget_if_reader(turn.state, id);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.courier.member_count()
    }

    pub fn stats(&self, turn: &Turn, id: SubscriptionId) -> SubscriptionStats {
        let (subscription, group) = (&turn.state.subscriptions[&id], self.courier.group(id));
        let consumers = group.into_iter().flat_map(|group| {
            group.members.iter().map(move |member| ClientStats {
                name: member.name.clone(),
                about: member.about.clone(),
                traffic: member.meter.read(turn.now),
                permits: member.permits,
                unacknowledged: group.dispatcher.messages_held_by(member.key),
            })
        });
        let active = group.and_then(|group| group.members.get(group.dispatcher.active()?));
        let delays = turn.state.delays.of(subscription.topic).filter(|_| active.is_none());
        let floor = subscription.cursor.floor();
        let holder = group.and_then(|group| group.members.get(group.dispatcher.holder_of(floor)?));
        SubscriptionStats {
            name: subscription.name.clone(),
            is_durable: subscription.durable,
            kind: group.map(|group| group.kind),
            backlog: subscription.cursor.backlog(turn.state.topics[&subscription.topic].end()),
            delayed: delays.map_or(0, |delays| subscription.cursor.count_unacked(delays.waiting())),
            active: active.map(|member| member.name.clone()),
            floor,
            floor_holder: holder.map(|member| member.name.clone()),
            backlog_bytes: 0,
            oldest: None,
            outflow: subscription.meter.as_deref().copied().unwrap_or_default().read(turn.now),
            consumers: consumers.collect(),
        }
    }
}

fn skip_to(turn: &mut Turn, id: SubscriptionId, end: Offset) {
    if turn.state.subscriptions[&id].cursor.floor() < end {
        let spans = vec![Span { start: Offset(0), end }];
        turn.log.stage(Record::Acknowledged { id, spans }, turn.now);
    }
}
