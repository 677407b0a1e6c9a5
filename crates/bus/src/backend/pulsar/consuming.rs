//! An entry is acknowledged once all its messages are handled, or in part when the consumer leaves.

use std::collections::VecDeque;
use std::iter::repeat_n;

use swarmlog_model::SubscriptionName;
use swarmlog_pulsar::client::{Client, Handle, Joiner, Notice, Received, Subscription};
use swarmlog_pulsar::message::Unreadable;
use swarmlog_pulsar::proto::{InitialPosition, MessageIdData};

use super::{Partitions, failed};
use crate::inbox::{Inbox, News};
use crate::{Error, Message};

/// For all partitions together.
const PERMITS: usize = 4096;

struct Held {
    /// Without its payload.
    received: Received,
    earlier_chunks: Vec<MessageIdData>,
    /// Of its messages, those that are due, and how many of those are handled.
    due: usize,
    handled: usize,
}

struct Member {
    client: Client,
    joiner: Joiner,
    held: VecDeque<Held>,
}

pub async fn consume(
    connect: impl Future<Output = Result<Client, Error>>,
    topic: &str,
    group: &str,
    inbox: &mut Inbox,
) -> Result<(), Error> {
    SubscriptionName::parse(group).map_err(Error::invalid)?;
    let (mut client, mut partitions) = Partitions::find(connect, topic).await?;
    let from = InitialPosition::Earliest;
    let subscription = Subscription { name: group, durable: true, from, create_topic: true };
    let consumers = client.join(&partitions.names, &subscription).await.map_err(failed)?;
    let permits = PERMITS.div_ceil(consumers.len()) as u32;
    consumers.iter().for_each(|consumer| client.flow(*consumer, permits));
    let joiner = Joiner::new(|warning| tracing::warn!("{warning}"));
    let mut member = Member { client, joiner, held: VecDeque::new() };
    // What cannot be read is never skipped, and what came before it is still handled.
    let mut obstacle = None;
    inbox.begin();
    loop {
        if let Some(obstacle) = obstacle.take_if(|_| member.held.is_empty()) {
            member.client.close_consumers(&consumers).await.map_err(failed)?;
            return Err(obstacle);
        }
        let (client, has_room) = (&mut member.client, inbox.has_room() && obstacle.is_none());
        let notice = async {
            if has_room { client.next().await } else { client.idle().await.map(|it| match it {}) }
        };
        tokio::select! {
            news = inbox.news() => match news {
                News::Handled(count) => member.settle(count),
                News::Stop => return member.leave(&consumers).await,
            },
            notice = notice => match notice.map_err(failed)? {
                Notice::Entry(received) => {
                    let (ledger, entry) = (received.id.ledger_id, received.id.entry_id);
                    obstacle = member.take(*received, inbox).err().map(|cause| {
                        let entry = format!("entry {ledger}:{entry}");
                        Error::unavailable(format!("{entry} cannot be read: {cause}"))
                    });
                }
                Notice::TurnEnded { consumer } => member.give_way(consumer, inbox),
                Notice::Receipt { .. } => {}
            },
            _ = partitions.checks.tick(), if has_room => {
                partitions.check(&mut member.client).await?;
                // Each partition's broker must still answer.
                member.client.progress_of(&consumers).await.map_err(failed)?;
            }
        }
    }
}

impl Member {
    fn take(&mut self, received: Received, inbox: &mut Inbox) -> Result<(), Unreadable> {
        let Received { consumer, id, pending, entry } = received;
        let Some((entry, earlier_chunks)) = self.joiner.add(&id, entry)? else {
            self.client.flow(consumer, 1);
            return Ok(());
        };
        let mut received = Received { consumer, id, pending, entry };
        let mut messages = Vec::new();
        for (index, message) in received.entry.open()?.enumerate() {
            let message = message?;
            if received.is_due(index) {
                let key = message.key().filter(|key| !key.is_empty());
                messages.push(Message { key, payload: message.value });
            }
        }
        received.entry.payload = Default::default();
        self.held.push_back(Held { received, earlier_chunks, due: messages.len(), handled: 0 });
        inbox.push(messages);
        self.settle(0);
        Ok(())
    }

    /// So many more messages are handled.
    fn settle(&mut self, mut count: usize) {
        while let Some(held) = self.held.pop_front_if(|held| held.due - held.handled <= count) {
            let Held { received, earlier_chunks: mut ids, due, handled } = held;
            count -= due - handled;
            ids.push(received.id_without([]));
            self.client.acknowledge(received.consumer, ids);
            self.client.flow(received.consumer, due.max(1) as u32);
        }
        self.held.front_mut().into_iter().for_each(|held| held.handled += count);
    }

    /// Drops one partition's backlog, which is its next consumer's to handle.
    fn give_way(&mut self, consumer: Handle, inbox: &mut Inbox) {
        let is_lost = |held: &Held| held.received.consumer == consumer;
        let each_message = |held: &Held| repeat_n(is_lost(held), held.due - held.handled);
        let handled = inbox.desk().recall_where(self.held.iter().flat_map(each_message));
        self.settle(handled);
        if self.held.front().is_some_and(is_lost) {
            self.acknowledge_in_part();
        }
        let permits = self.held.iter().filter(|held| is_lost(held)).map(|held| held.due.max(1));
        self.client.flow(consumer, permits.sum::<usize>() as u32);
        self.held.retain(|held| !is_lost(held));
        self.settle(0);
    }

    fn acknowledge_in_part(&mut self) {
        if let Some(Held { received, handled: handled @ 1.., .. }) = self.held.front() {
            let due = (0..received.entry.count() as usize).filter(|index| received.is_due(*index));
            self.client
                .acknowledge(received.consumer, vec![received.id_without(due.skip(*handled))]);
        }
    }

    async fn leave(mut self, consumers: &[Handle]) -> Result<(), Error> {
        self.acknowledge_in_part();
        self.client.close_consumers(consumers).await.map_err(failed)
    }
}
