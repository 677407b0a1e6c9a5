//! A message's offset is stored once it is handled, and librdkafka commits what is stored.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use rdkafka::consumer::{CommitMode, Consumer as _, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message as _, TopicPartitionList};
use tokio::time::{Instant, sleep_until};

use super::membership::Membership;
use super::{Detached, failed};
use crate::inbox::{Inbox, News};
use crate::{Error, Message};

const MESSAGES_AT_ONCE: usize = 256;
/// A member that does not poll stalls its group's rebalance, so after this it pauses, and polls.
/// Not at once, since a pause discards what is fetched.
const UNPOLLED_TIME_MAX: Duration = Duration::from_secs(1);

struct Member<'a> {
    consumer: &'a StreamConsumer<Membership>,
    has_fault: bool,
}

pub async fn consume(settings: &ClientConfig, topic: &str, inbox: &mut Inbox) -> Result<(), Error> {
    let consumer = settings.create_with_context(Membership::new(topic, inbox));
    let consumer = Detached::<StreamConsumer<Membership>>::new(consumer.map_err(Error::invalid)?);
    let (membership, mut member) =
        (consumer.context(), Member { consumer: &consumer, has_fault: false });
    consumer.subscribe(&[topic]).map_err(failed)?;
    let mut faults = membership.faults.0.subscribe();
    let (mut pause_at, mut paused) = (None, None::<TopicPartitionList>);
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
            sleep_until(*pause_at.get_or_insert_with(|| Instant::now() + UNPOLLED_TIME_MAX)).await;
        };
        tokio::select! {
            news = inbox.news() => match news {
                News::Handled(count) => membership.store(&*consumer, count),
                News::Stop => break,
            },
            first = consumer.recv(), if polls => member.take(first, inbox)?,
            () = unpolled, if !polls => {
                let partitions = consumer.assignment().map_err(failed)?;
                consumer.pause(paused.insert(partitions)).map_err(failed)?;
            }
            () = membership.assigned.notified() => inbox.begin(),
            Ok(()) = faults.changed() => {
                member.has_fault = true;
                faults.borrow_and_update().iter().for_each(|it| inbox.note(it.error.clone()));
            }
        }
    }
    drop(member);
    let committed = consumer.block_on(|it| it.commit_consumer_state(CommitMode::Sync)).await?;
    consumer.close().await;
    match committed {
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => Ok(()),
        committed => committed.map_err(failed),
    }
}

impl Member<'_> {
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
                    self.has_fault = true;
                    inbox.note(failed(error));
                    break;
                }
            };
            if std::mem::take(&mut self.has_fault) {
                inbox.begin();
            }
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
