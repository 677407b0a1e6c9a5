//! Each batch becomes one entry for each partition, and is confirmed by the last of their receipts.

use std::collections::VecDeque;
use std::convert::Infallible;

use swarmlog_pulsar::batcher::{Batcher, KEY_BYTES_MAX};
use swarmlog_pulsar::client::{Client, ClientError, Notice};
use swarmlog_pulsar::message::Packed;
use tokio::time::timeout;

use super::{Partitions, failed};
use crate::Error;
use crate::backend::ANSWER_TIME_MAX;
use crate::batch::Batch;
use crate::outbox::{Outbox, Terms};

/// For what an entry has beside its keys and payloads.
const HEAD_BYTES_MAX: usize = 1024;

/// Batches are numbered as they are sent.
struct Receipts {
    /// For each partition, the batch and the first sequence id of each entry in flight.
    awaited: Vec<VecDeque<(usize, u64)>>,
    /// For each batch in flight, its entries in flight.
    missing: VecDeque<usize>,
    confirmed: usize,
    /// The oldest batch that is known to be rejected.
    rejected: Option<(usize, Error)>,
}

impl Receipts {
    fn next_batch(&self) -> usize {
        self.confirmed + self.missing.len()
    }

    fn reject(&mut self, batch: usize, cause: Error) {
        self.rejected.take_if(|(known, _)| batch < *known);
        self.rejected.get_or_insert((batch, cause));
    }

    /// A refusal may overtake the receipts of earlier entries. Returns the entry's batch.
    fn withdraw(&mut self, producer_id: u64, sequence_id: u64) -> Option<usize> {
        let awaited = self.awaited.get_mut(usize::try_from(producer_id).ok()?)?;
        let index = awaited.iter().rposition(|(_, first)| *first <= sequence_id)?;
        awaited.remove(index).map(|(batch, _)| batch)
    }

    fn take(
        &mut self,
        notice: Result<Notice, ClientError>,
        outbox: &mut Outbox,
    ) -> Result<(), Error> {
        let out_of_turn = || Error::unavailable("the broker has answered out of turn");
        let (batch, _) = match notice {
            Ok(Notice::Receipt { producer }) => {
                self.awaited[producer.0].pop_front().ok_or_else(out_of_turn)?
            }
            Ok(_) => return Err(out_of_turn()),
            Err(refusal @ ClientError::EntryNotAllowed { producer_id, sequence_id, .. }) => {
                let batch = self.withdraw(producer_id, sequence_id).ok_or_else(out_of_turn)?;
                self.reject(batch, Error::rejected(refusal));
                return Ok(());
            }
            Err(error) => return Err(failed(error)),
        };
        self.missing[batch - self.confirmed] -= 1;
        while self.missing.pop_front_if(|missing| *missing == 0).is_some() {
            self.confirmed += 1;
            outbox.confirm()?;
        }
        Ok(())
    }
}

pub async fn produce(
    connect: impl Future<Output = Result<Client, Error>>,
    topic: &str,
    compresses: bool,
    outbox: &mut Outbox,
) -> Result<Infallible, Error> {
    let (mut client, mut partitions) = Partitions::find(connect, topic).await?;
    let producers = client.open_producers(&partitions.names).await.map_err(failed)?;
    let awaited = vec![VecDeque::new(); producers.len()];
    let mut receipts = Receipts { awaited, missing: VecDeque::new(), confirmed: 0, rejected: None };
    let (mut batcher, mut sequence) = (Batcher::new(producers.len(), compresses), 0);
    let bytes_max = client.message_bytes_max();
    outbox.begin(Terms { bytes_max: bytes_max.saturating_sub(HEAD_BYTES_MAX), ..Terms::OPEN });
    while receipts.rejected.is_none() {
        tokio::select! {
            // The client writes only while it is polled.
            biased;
            notice = client.next() => receipts.take(notice, outbox)?,
            _ = partitions.checks.tick() => partitions.check(&mut client).await?,
            batch = outbox.next() => {
                let number = receipts.next_batch();
                let entries = match pack(batch?, &mut batcher, bytes_max) {
                    Ok(entries) => entries,
                    Err(rejection) => {
                        receipts.reject(number, rejection);
                        break;
                    }
                };
                receipts.missing.push_back(entries.len());
                for (partition, entry) in entries {
                    receipts.awaited[partition].push_back((number, sequence));
                    client.publish(producers[partition], sequence, &entry);
                    sequence += u64::from(entry.count());
                }
            }
        }
    }
    // A rejection is always about the oldest unconfirmed batch.
    loop {
        if let Some((_, cause)) =
            receipts.rejected.take_if(|(batch, _)| *batch == receipts.confirmed)
        {
            return Err(cause);
        }
        let notice = timeout(ANSWER_TIME_MAX, client.next()).await.map_err(Error::unavailable)?;
        receipts.take(notice, outbox)?;
    }
}

fn pack(
    batch: &Batch,
    batcher: &mut Batcher,
    bytes_max: usize,
) -> Result<Vec<(usize, Packed)>, Error> {
    for (key, payload) in batch.messages() {
        if key.is_some_and(|key| key.len() > KEY_BYTES_MAX) {
            return Err(Error::rejected(format!(
                "a key is over the limit of {KEY_BYTES_MAX} bytes"
            )));
        }
        batcher.push(key, payload);
    }
    let entries = batcher.take();
    match entries.iter().all(|(_, entry)| entry.payload.len() <= bytes_max) {
        true => Ok(entries),
        false => Err(Error::rejected(format!(
            "with its key in base64, a message is over the back end's limit of {bytes_max} bytes"
        ))),
    }
}
