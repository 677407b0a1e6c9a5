//! A message's offset is stored once it is handled, and librdkafka commits what is stored.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use rdkafka::consumer::{CommitMode, Consumer as _, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message as _, TopicPartitionList};
use tokio::time::{Instant, sleep, sleep_until};

use super::membership::Membership;
use super::{Detached, failed};
use crate::inbox::{Inbox, News};
use crate::{Error, Message};

const MESSAGES_AT_ONCE: usize = 256;
/// A member that does not poll stalls its group's rebalance, so after this it pauses, and polls.
/// Not at once, since a pause discards what is fetched.
const UNPOLLED_TIME_MAX: Duration = Duration::from_secs(1);
const PROBE_TIME: Duration = Duration::from_secs(1);

type Client = Detached<StreamConsumer<Membership>>;

struct Member<'a> {
    consumer: &'a Client,
    /// The last, until a message shows that it is over.
    fault: Option<KafkaError>,
}

pub async fn consume(settings: &ClientConfig, topic: &str, inbox: &mut Inbox) -> Result<(), Error> {
    let consumer = settings.create_with_context(Membership::new(topic, inbox));
    let consumer = Client::new(consumer.map_err(Error::invalid)?);
    Member { consumer: &consumer, fault: None }.serve(topic, inbox).await?;
    let committed = consumer.block_on(|it| it.commit_consumer_state(CommitMode::Sync)).await?;
    consumer.close().await;
    match committed {
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => Ok(()),
        committed => committed.map_err(failed),
    }
}

/// librdkafka tells of a lost connection, but not of the next one.
async fn a_broker_answers(consumer: &Client, topic: &str) {
    loop {
        sleep(PROBE_TIME).await;
        let topic = topic.to_owned();
        let probe =
            consumer.block_on(move |it| it.fetch_metadata(Some(&topic), PROBE_TIME).is_ok());
        if probe.await.unwrap_or(false) {
            return;
        }
    }
}

impl Member<'_> {
    /// Returns once the handler has ended.
    async fn serve(mut self, topic: &str, inbox: &mut Inbox) -> Result<(), Error> {
        let (consumer, membership) = (self.consumer, self.consumer.context());
        consumer.subscribe(&[topic]).map_err(failed)?;
        // The client cannot close while such a list of its partitions lives.
        let (mut pause_at, mut paused) = (None, None::<TopicPartitionList>);
        let mut answer = pin!(a_broker_answers(consumer, topic));
        inbox.begin();
        loop {
            let has_room = inbox.has_room();
            // Also those that were revoked meanwhile, or they would come back paused.
            if let Some(partitions) = paused.take_if(|_| has_room) {
                consumer.resume(&partitions).map_err(failed)?;
            }
            let polls = has_room || paused.is_some();
            pause_at.take_if(|_| polls);
            let unpolled = async {
                sleep_until(*pause_at.get_or_insert_with(|| Instant::now() + UNPOLLED_TIME_MAX))
                    .await;
            };
            tokio::select! {
                news = inbox.news() => match news {
                    News::Handled(count) => membership.store(&**consumer, count),
                    News::Stop => return Ok(()),
                },
                first = consumer.recv(), if polls => {
                    if first.is_err() {
                        answer.set(a_broker_answers(consumer, topic));
                    }
                    self.take(first, inbox)?;
                }
                () = unpolled, if !polls => {
                    let partitions = consumer.assignment().map_err(failed)?;
                    consumer.pause(paused.insert(partitions)).map_err(failed)?;
                }
                () = membership.recalled.notified() => {}
                () = &mut answer, if self.is_cut_off() => {
                    answer.set(a_broker_answers(consumer, topic));
                    self.end_fault(inbox);
                }
            }
        }
    }

    fn is_cut_off(&self) -> bool {
        use RDKafkaErrorCode::{
            AllBrokersDown, BrokerTransportFailure, OperationTimedOut, Resolve,
        };
        let code = self.fault.as_ref().and_then(KafkaError::rdkafka_error_code);
        matches!(code, Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve))
    }

    fn end_fault(&mut self, inbox: &mut Inbox) {
        if self.fault.take().is_some() {
            inbox.begin();
        }
    }

    /// With those that are at hand behind it.
    fn take(
        &mut self,
        first: KafkaResult<BorrowedMessage>,
        inbox: &mut Inbox,
    ) -> Result<(), Error> {
        let (consumer, mut context) = (self.consumer, Context::from_waker(Waker::noop()));
        let at_hand = std::iter::from_fn(|| match pin!(consumer.recv()).poll(&mut context) {
            Poll::Ready(message) => Some(message),
            Poll::Pending => None,
        });
        for message in [first].into_iter().chain(at_hand).take(MESSAGES_AT_ONCE) {
            let message = match message {
                Ok(message) => message,
                Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(failed(error)),
                Err(error) => {
                    // The context was told first, and with the reason.
                    let told = consumer.context().faults.last();
                    inbox.note(told.unwrap_or_else(|| failed(error.clone())));
                    self.fault = Some(error);
                    break;
                }
            };
            self.end_fault(inbox);
            consumer.context().hold(message.partition(), message.offset());
            let key = message.key().filter(|key| !key.is_empty()).map(Bytes::copy_from_slice);
            let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
            inbox.push([Message { key, payload }]);
            if !inbox.has_room() {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.consumer.context().end();
    }
}
