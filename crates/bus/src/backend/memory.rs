//! Topics in this process's memory.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Backend;
use crate::inbox::{Inbox, News};
use crate::outbox::{Outbox, Terms};
use crate::{Error, Message};

/// A topic keeps this much, and its producers wait rather than drop what a group has not handled.
const TOPIC_BYTES_MAX: usize = 64 << 20;
const MESSAGES_AT_ONCE: usize = 1024;

#[derive(Default)]
pub struct Memory {
    topics: Mutex<HashMap<String, watch::Sender<Topic>>>,
}

#[derive(Default)]
struct Topic {
    messages: VecDeque<Message>,
    /// The position of the first.
    start: usize,
    bytes: usize,
    groups: HashMap<String, Group>,
}

#[derive(Default)]
struct Group {
    /// The position of the first message that is not handled.
    next: usize,
    /// One member holds it, and the others stand by.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Topic {
    fn make_room(&mut self) -> bool {
        let wanted = self.groups.values().map(|group| group.next).min().unwrap_or(usize::MAX);
        while self.bytes >= TOPIC_BYTES_MAX && self.start < wanted {
            self.bytes -= self.messages.pop_front().map_or(0, |oldest| oldest.weight());
            self.start += 1;
        }
        self.bytes < TOPIC_BYTES_MAX
    }

    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_insert(Group { next: self.start, ..Group::default() })
    }
}

impl Memory {
    fn topic(&self, name: &str) -> Result<watch::Sender<Topic>, Error> {
        if name.is_empty() {
            return Err(Error::invalid("a topic needs a name"));
        }
        Ok(self.topics.lock().entry(name.into()).or_default().clone())
    }
}

/// Others are woken if `work` gives something.
fn change<T>(
    topic: &watch::Sender<Topic>,
    work: impl FnOnce(&mut Topic) -> Option<T>,
) -> Option<T> {
    let mut done = None;
    topic.send_if_modified(|topic| {
        done = work(topic);
        done.is_some()
    });
    done
}

#[async_trait]
impl Backend for Memory {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        let topic = self.topic(topic)?;
        let mut changes = topic.subscribe();
        outbox.begin(Terms::OPEN);
        loop {
            let batch = outbox.next().await?;
            let append = |topic: &mut Topic| {
                topic.make_room().then(|| {
                    let weigh = |message: &Message| topic.bytes += message.weight();
                    topic.messages.extend(batch.to_messages().inspect(weigh));
                })
            };
            while change(&topic, append).is_none() {
                _ = changes.changed().await;
            }
            outbox.confirm()?;
        }
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        if group.is_empty() {
            return Err(Error::invalid("a group needs a name"));
        }
        let topic = self.topic(topic)?;
        let turn =
            change(&topic, |topic| Some(topic.group(group).turn.clone())).unwrap_or_default();
        inbox.begin();
        let _turn = tokio::select! {
            turn = turn.lock() => turn,
            _stop = inbox.news() => return Ok(()),
        };
        let (mut changes, mut next) = (topic.subscribe(), topic.borrow().groups[group].next);
        loop {
            let is_new = move |topic: &Topic| next < topic.start + topic.messages.len();
            let has_room = inbox.has_room();
            tokio::select! {
                news = inbox.news() => match news {
                    News::Handled(count) => topic.send_modify(|it| it.group(group).next += count),
                    News::Stop => return Ok(()),
                },
                Ok(topic) = changes.wait_for(is_new), if has_room => {
                    let messages = topic.messages.range(next - topic.start..).take(MESSAGES_AT_ONCE);
                    next += messages.len();
                    inbox.push(messages.cloned());
                }
            }
        }
    }
}
