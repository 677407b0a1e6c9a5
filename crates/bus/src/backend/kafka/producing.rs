//! librdkafka reports on each message, and a batch is confirmed once it has on all.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{Detached, Faults, MESSAGE_BYTES_MAX, failed};
use crate::Error;
use crate::bus::START_TIME_MAX;
use crate::outbox::{Outbox, Terms};

/// Kafka calls a topic unknown while it creates it. We give up just in time to name that cause.
const CREATION_TIME_MAX: Duration = START_TIME_MAX.saturating_sub(Duration::from_secs(3));
const CREATION_PAUSE: Duration = Duration::from_millis(50);
const METADATA_TIME_MAX: Duration = Duration::from_secs(20);

/// A batch in flight. Messages are numbered as they are sent.
struct Tally {
    first: usize,
    unreported: usize,
    /// Indices within the batch.
    rejected: Vec<usize>,
    failure: Option<Error>,
    rejection: Option<Error>,
}

#[derive(Default)]
pub struct Reports {
    faults: Faults,
    /// A message of this size shares its record batch with no other.
    lone_bytes_min: usize,
    tallies: Mutex<VecDeque<Tally>>,
    completed: Notify,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        self.faults.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let mut tallies = self.tallies.lock();
        let later = tallies.partition_point(|tally| tally.first <= number);
        let Some(tally) = tallies.get_mut(later.wrapping_sub(1)) else { return };
        match result {
            Ok(_) => {}
            Err((error, message)) if is_rejection(error) => {
                let rejection = Some(Error::rejected(format!("the broker rejects it: {error}")));
                // A broker rejects a whole record batch. The outbox finds the message at fault.
                if message.key_len() + message.payload_len() < self.lone_bytes_min {
                    tally.failure = rejection;
                } else {
                    tally.rejected.push(number - tally.first);
                    tally.rejection = rejection;
                }
            }
            Err((error, _)) => tally.failure = Some(failed(error.clone())),
        }
        tally.unreported -= 1;
        if tally.unreported == 0 {
            self.completed.notify_one();
        }
    }
}

fn is_rejection(error: &KafkaError) -> bool {
    use Code::{InvalidDifferentRecord, InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge};
    let code = error.rdkafka_error_code();
    matches!(
        code,
        Some(InvalidRecord | InvalidDifferentRecord | MessageBatchTooLarge | MessageSizeTooLarge)
    )
}

/// Returns once a broker has answered, and has the topic.
pub(super) async fn open(
    settings: &ClientConfig,
    topic: &str,
) -> Result<Detached<ThreadedProducer<Reports>>, Error> {
    let batch_bytes = settings.get("batch.size").and_then(|size| size.parse().ok());
    let reports =
        Reports { lone_bytes_min: batch_bytes.unwrap_or(usize::MAX), ..Reports::default() };
    let producer = settings.create_with_context(reports).map_err(Error::invalid)?;
    let producer = Detached::<ThreadedProducer<Reports>>::new(producer);
    let (faults, start) = (producer.context().faults.clone(), Instant::now());
    let servers = settings.get("bootstrap.servers").unwrap_or_default();
    let unanswered = |cause| Error::unavailable(format!("cannot use Kafka at {servers}: {cause}"));
    loop {
        let name = topic.to_owned();
        let asked = producer.block_on(move |producer| {
            let metadata = producer.client().fetch_metadata(Some(&name), METADATA_TIME_MAX)?;
            Ok(metadata.topics().first().and_then(|topic| topic.error()).map(Code::from))
        });
        let refusal = tokio::select! {
            answer = asked => answer?.map_err(failed).map_err(unanswered)?,
            fault = faults.hopeless() => return Err(unanswered(fault)),
        };
        faults.0.send_replace(None);
        match refusal {
            None => return Ok(producer),
            Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable)
                if start.elapsed() < CREATION_TIME_MAX =>
            {
                sleep(CREATION_PAUSE).await;
            }
            Some(code) => return Err(Error::unavailable(format!("the topic {topic}: {code}"))),
        }
    }
}

pub async fn produce(
    settings: &ClientConfig,
    topic: &str,
    outbox: &mut Outbox,
) -> Result<Infallible, Error> {
    let producer = open(settings, topic).await?;
    let reports = producer.context();
    let (mut faults, mut number) = (reports.faults.0.subscribe(), 0);
    outbox.begin(Terms { bytes_max: MESSAGE_BYTES_MAX, watches_itself: true, ..Terms::OPEN });
    loop {
        tokio::select! {
            batch = outbox.next() => {
                let batch = batch?;
                reports.tallies.lock().push_back(Tally {
                    first: number,
                    unreported: batch.count(),
                    rejected: Vec::new(),
                    failure: None,
                    rejection: None,
                });
                for (key, payload) in batch.messages() {
                    let record = BaseRecord::with_opaque_to(topic, number).payload(payload);
                    producer.send(BaseRecord { key, ..record }).map_err(|(error, _)| failed(error))?;
                    number += 1;
                }
            }
            () = reports.completed.notified() => {
                let next = || reports.tallies.lock().pop_front_if(|tally| tally.unreported == 0);
                for tally in std::iter::from_fn(next) {
                    tally.failure.map_or(Ok(()), Err)?;
                    if let Some(rejection) = tally.rejection {
                        outbox.reject(&tally.rejected, rejection);
                    }
                    outbox.confirm()?;
                }
            }
            Ok(()) = faults.changed() => {
                faults.borrow_and_update().iter().for_each(|it| outbox.note(it.error.clone()));
            }
        }
    }
}
