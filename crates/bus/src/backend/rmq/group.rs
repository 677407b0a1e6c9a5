//! What a member of a group asks of the brokers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::frame::{Command, Malformed, request, response};
use super::link::{Answer, Brokers, all_succeed};
use super::route::{self, Queue};
use crate::Error;

/// It sorts after the IP addresses that begin stock clients' ids, so one of those gets the queue
/// of their retries, which we do not read.
const ID_PREFIX: &str = "swarmlog@";
/// A broker gives 32 unless it is set to give more.
const PULLED_MESSAGES_MAX: usize = 256;
const HOLD_TIME: Duration = Duration::from_secs(15);
/// For brokers that do not hold a pull.
const EMPTY_PULL_TIME_MIN: Duration = Duration::from_millis(50);
const PULL_MAY_BE_HELD: u32 = 2;
const PULL_HAS_SUBSCRIPTION: u32 = 4;

#[derive(Clone)]
pub struct Identity {
    pub topic: String,
    pub group: String,
    pub client_id: String,
}

impl Identity {
    pub fn new(topic: &str, group: &str) -> Self {
        let client_id = format!("{ID_PREFIX}{topic}@{:016x}", fastrand::u64(..));
        Self { topic: topic.into(), group: group.into(), client_id }
    }

    /// A broker lists a group's members whatever they read, so our ids name their topic.
    pub fn share(&self, queues: usize, mut members: Vec<String>) -> Range<usize> {
        members.retain(|id| {
            let topic = id.strip_prefix(ID_PREFIX).and_then(|rest| rest.split_once('@'));
            topic.is_none_or(|(topic, _)| topic == self.topic)
        });
        route::share(queues, &members, &self.client_id)
    }
}

pub struct Group {
    pub me: Identity,
    pub brokers: Brokers,
}

impl Group {
    pub async fn heartbeat(&self) -> Result<(), Error> {
        // A heartbeat replaces the whole group's topics, and stock members need their retries.
        // At version 0 it never replaces their filters.
        let topics = [self.me.topic.clone(), format!("%RETRY%{}", self.me.group)].map(|topic| {
            json!({ "topic": topic, "subString": "*", "expressionType": "TAG", "subVersion": 0 })
        });
        let body = json!({
            "clientID": self.me.client_id,
            "producerDataSet": [],
            "consumerDataSet": [{
                "groupName": self.me.group,
                "consumeType": "CONSUME_PASSIVELY",
                "messageModel": "CLUSTERING",
                "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
                "subscriptionDataSet": topics,
            }],
        });
        let request = Command::new(request::HEARTBEAT).with_body(body.to_string());
        self.brokers.tell_all(request, "a heartbeat").await
    }

    pub async fn leave(&self) -> Result<(), Error> {
        let request = self.request(request::UNREGISTER).with("clientID", &self.me.client_id);
        self.brokers.tell_all(request, "a member's leaving").await
    }

    pub async fn members(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            #[serde(rename = "consumerIdList")]
            ids: Vec<String>,
        }
        let none = || Error::unavailable("no broker of the topic has a master");
        let (_, link) = self.brokers.links().next().ok_or_else(none)?;
        let answer = link.ask(self.request(request::LIST_MEMBERS)).await?;
        let body = answer.success("the group's members")?.body;
        let listed = serde_json::from_slice::<Listed>(&body);
        Ok(listed.map_err(|_| Malformed("a list of members that is not valid"))?.ids)
    }

    /// Takes or renews the locks, and returns the queues that no other member has locked.
    pub async fn lock(&self, queues: &BTreeSet<Queue>) -> Result<BTreeSet<Queue>, Error> {
        #[derive(Deserialize)]
        struct Granted {
            #[serde(rename = "lockOKMQSet", default)]
            queues: Vec<Queue>,
        }
        let mut locked = BTreeSet::new();
        for answer in self.ask_owners(request::LOCK, queues) {
            let granted = serde_json::from_slice::<Granted>(&answer.await?.success("locks")?.body);
            let granted = granted.map_err(|_| Malformed("a list of locks that is not valid"))?;
            locked.extend(granted.queues.into_iter().filter(|queue| queues.contains(queue)));
        }
        Ok(locked)
    }

    /// The requests leave at once.
    pub fn unlock(&self, queues: &BTreeSet<Queue>) -> impl Future<Output = Result<(), Error>> {
        all_succeed(self.ask_owners(request::UNLOCK, queues), "the release of locks")
    }

    /// The requests leave at once. Await them before the next commit, which could overtake them.
    pub fn commit(
        &self,
        offsets: Vec<(Queue, u64)>,
    ) -> Result<impl Future<Output = Result<(), Error>>, Error> {
        let answers = offsets.into_iter().map(|(queue, offset)| {
            let request = self.about(request::UPDATE_OFFSET, &queue).with("commitOffset", offset);
            Ok(self.brokers.link(&queue.broker)?.ask(request))
        });
        Ok(all_succeed(answers.collect::<Result<_, Error>>()?, "an offset"))
    }

    /// Where the group has stopped, or else the oldest message.
    pub async fn start_of(&self, queue: &Queue) -> Result<u64, Error> {
        let link = self.brokers.link(&queue.broker)?;
        let mut answer = link.ask(self.about(request::QUERY_OFFSET, queue)).await?;
        if answer.command.code == response::QUERY_NOT_FOUND {
            answer = link.ask(self.about(request::MIN_OFFSET, queue)).await?;
        }
        Ok(answer.success("the group's offset")?.offset("offset")?)
    }

    pub fn pull(
        &self,
        queue: &Queue,
        offset: u64,
    ) -> Result<impl Future<Output = Result<Command, Error>> + use<>, Error> {
        let request = self
            .about(request::PULL, queue)
            .with("queueOffset", offset)
            .with("maxMsgNums", PULLED_MESSAGES_MAX)
            .with("sysFlag", PULL_MAY_BE_HELD | PULL_HAS_SUBSCRIPTION)
            .with("commitOffset", 0)
            .with("suspendTimeoutMillis", HOLD_TIME.as_millis())
            .with("subscription", "*")
            .with("subVersion", 0)
            .with("expressionType", "TAG");
        let (answer, asked_at) = (self.brokers.link(&queue.broker)?.ask(request), Instant::now());
        Ok(async move {
            use response::{PULL_NOT_FOUND, PULL_OFFSET_MOVED, PULL_RETRY_IMMEDIATELY};
            let answer = answer.await?;
            if let PULL_NOT_FOUND | PULL_RETRY_IMMEDIATELY | PULL_OFFSET_MOVED = answer.command.code
            {
                sleep_until(asked_at + EMPTY_PULL_TIME_MIN).await;
                return Ok(answer.command);
            }
            answer.success("a pull")
        })
    }

    fn request(&self, code: i32) -> Command {
        Command::new(code).with("consumerGroup", &self.me.group)
    }

    fn about(&self, code: i32, queue: &Queue) -> Command {
        let request = self.request(code).with("topic", &self.me.topic);
        request.with("queueId", queue.index).with("bname", &queue.broker)
    }

    fn ask_owners(
        &self,
        code: i32,
        queues: &BTreeSet<Queue>,
    ) -> Vec<impl Future<Output = Result<Answer, Error>> + use<>> {
        let Identity { topic, group, client_id } = &self.me;
        let answers = self.brokers.links().filter_map(|(broker, link)| {
            let own: Vec<_> = (queues.iter().filter(|queue| queue.broker == broker))
                .map(|it| json!({ "topic": topic, "brokerName": broker, "queueId": it.index }))
                .collect();
            let body = json!({ "consumerGroup": group, "clientId": client_id, "mqSet": own });
            (!own.is_empty()).then(|| link.ask(Command::new(code).with_body(body.to_string())))
        });
        answers.collect()
    }
}
