//! Each batch becomes one entry for each partition, and is confirmed by the last of their receipts.

use std::collections::VecDeque;
use std::convert::Infallible;

use swarmlog_pulsar::batcher::{Batcher, KEY_BYTES_MAX};
use swarmlog_pulsar::client::{Client, Notice};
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
    /// For each partition, the batch of each entry in flight.
    awaited: Vec<VecDeque<usize>>,
    /// For each batch in flight, its entries in flight.
    missing: VecDeque<usize>,
    confirmed: usize,
}

impl Receipts {
    fn expect(&mut self, entries: &[(usize, Packed)]) {
        let batch = self.confirmed + self.missing.len();
        entries.iter().for_each(|(partition, _)| self.awaited[*partition].push_back(batch));
        self.missing.push_back(entries.len());
    }

    fn take(&mut self, notice: &Notice, outbox: &mut Outbox) -> Result<(), Error> {
        let batch = match notice {
            Notice::Receipt { producer } => self.awaited[producer.0].pop_front(),
            Notice::Entry(_) => None,
        };
        let batch =
            batch.ok_or_else(|| Error::unavailable("the broker has answered out of turn"))?;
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
    let mut receipts = Receipts { awaited, missing: VecDeque::new(), confirmed: 0 };
    let (mut batcher, mut sequence) = (Batcher::new(producers.len(), compresses), 0);
    let bytes_max = client.message_bytes_max();
    outbox.begin(Terms { bytes_max: bytes_max.saturating_sub(HEAD_BYTES_MAX), ..Terms::OPEN });
    let rejection = loop {
        tokio::select! {
            // The client writes only while it is polled.
            biased;
            notice = client.next() => receipts.take(&notice.map_err(failed)?, outbox)?,
            _ = partitions.checks.tick() => partitions.check(&mut client).await?,
            batch = outbox.next() => {
                let entries = match pack(batch?, &mut batcher, bytes_max) {
                    Ok(entries) => entries,
                    Err(rejection) => break rejection,
                };
                receipts.expect(&entries);
                for (partition, entry) in entries {
                    client.publish(producers[partition], sequence, &entry);
                    sequence += u64::from(entry.count());
                }
            }
        }
    };
    // A rejection is always about the oldest unconfirmed batch.
    while !receipts.missing.is_empty() {
        let notice = timeout(ANSWER_TIME_MAX, client.next()).await.map_err(Error::unavailable)?;
        receipts.take(&notice.map_err(failed)?, outbox)?;
    }
    Err(rejection)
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
