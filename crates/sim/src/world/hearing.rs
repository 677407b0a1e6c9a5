//! Hands each event to the client that it is for, which checks it.

use swarmlog_model::{Event, SessionId};

use super::World;
use crate::consumer::{Subscription, due_offsets};
use crate::history::TopicHistory;
use crate::payload::messages_of;
use crate::{Violation, require};

impl World {
    pub(super) fn take_events(&mut self) -> Result<(), Violation> {
        self.note_time();
        while let Some((session, event)) = self.node.events.pop_front() {
            self.trace(session, &event);
            if let Some(producer) = self.producers.get_mut(&session) {
                self.summary.receipts += u64::from(matches!(event, Event::Published { .. }));
                let topic = &mut self.topics[producer.topic];
                self.operator.check_not_deleted(&event)?;
                producer.hear(event, topic).or_else(|fault| excuse(topic, fault))?;
            } else if let Some(index) = self.consumers.get(&session).map(|one| one.subscription) {
                let is_right = self.check_delivery(index, &event);
                self.operator.check_not_deleted(&event)?;
                let subscription = &mut self.subscriptions[index];
                let topic = &mut self.topics[subscription.topic];
                subscription.cursor.age(
                    topic,
                    self.node.options.bundle.retention,
                    self.latest.bundles,
                );
                let heard =
                    self.consumers.get_mut(&session).unwrap().hear(event, subscription, topic);
                is_right.and(heard).or_else(|fault| excuse(topic, fault))?;
            } else if let Some((client, topic)) =
                (self.direct_clients.iter_mut().zip(&mut self.topics))
                    .find(|(client, _)| client.session == Some(session))
            {
                client.cursor.age(topic, self.node.options.bundle.retention, self.latest.bundles);
                client.hear(event, topic).or_else(|fault| excuse(topic, fault))?;
            } else {
                self.hear_as_operator(session, &event)?;
            }
        }
        Ok(())
    }

    fn check_delivery(&self, index: usize, event: &Event) -> Result<(), Violation> {
        let subscription @ Subscription { name, topic, .. } = &self.subscriptions[index];
        let Event::Delivery(delivery) = event else { return Ok(()) };
        let due = self.topics[*topic].dues.get(&messages_of(&delivery.parcel.entry)[0].id);
        let is_early = !subscription.has_one_receiver() && due > Some(&self.latest.wall);
        require!(!is_early, "{name} delivered {} before it was due", delivery.parcel.span());
        for offset in due_offsets(delivery) {
            let mut peers = self.consumers.values().filter(|peer| peer.subscription == index);
            require!(
                !peers.any(|peer| peer.held.contains(offset)),
                "{name} gave {offset} out twice"
            );
        }
        Ok(())
    }

    fn trace(&mut self, session: SessionId, event: &Event) {
        let words = match event {
            Event::Delivery(delivery) => {
                self.summary.deliveries += 1;
                format!("{session} delivery {} {:x?}", delivery.parcel.span(), delivery.pending)
            }
            Event::Read(parts) => format!(
                "{session} read {:?}",
                parts[0].1.as_ref().map(|read| (read.sequel, read.pieces.len()))
            ),
            Event::ReadLater { part, answer } => {
                format!("{session} read from {} {:?}", part.from, answer.as_ref().map(Vec::len))
            }
            other => format!("{session} {other:?}"),
        };
        self.summary.trace_hash = crc32c::crc32c_append(self.summary.trace_hash, words.as_bytes());
        if self.prints_events {
            println!("{} {words}", self.node.now);
        }
    }
}

/// Clients go on using a topic that is being deleted, but nothing is promised to them.
fn excuse(topic: &TopicHistory, violation: Violation) -> Result<(), Violation> {
    if topic.is_retired { Ok(()) } else { Err(violation) }
}
