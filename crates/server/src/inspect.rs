//! Reading entries apart from any consumer, on whichever broker has them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use swarmlog_model::{
    Answer, Command, Event, Format, Offset, Parcel, Piece, Read, ReadPart, Sequel, TopicId, Use,
};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use crate::broker::{Broker, closing};
use crate::driver::interrupted;
use crate::port::{EventBatch, Port};

const WAIT_MAX: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Look {
    pub topic: TopicId,
    pub from: Offset,
    /// Without one, entries come as they are stored, and what has expired is passed over.
    pub format: Option<Format>,
    pub bytes_max: usize,
    /// Whether at the topic's end it waits a while for more.
    pub waits: bool,
}

/// Keeping one between reads keeps the topic's tail in memory. A read must not be cancelled.
pub struct Scanner {
    broker: Arc<Broker>,
    port: Port,
    batches: UnboundedReceiver<EventBatch>,
}

impl Broker {
    /// The entries from the one that holds `from`, up to about `bytes_max`. None if there is none.
    pub async fn inspect(
        self: &Arc<Self>,
        topic: TopicId,
        from: Offset,
        format: Format,
        bytes_max: usize,
    ) -> Answer<Vec<Parcel>> {
        let look = Look { topic, from, format: Some(format), bytes_max, waits: false };
        Scanner::new(self).read(look).await
    }

    pub async fn inspect_here(self: &Arc<Self>, look: Look) -> Answer<Vec<Parcel>> {
        Scanner::new(self).read_here(look).await
    }
}

impl Scanner {
    pub fn new(broker: &Arc<Broker>) -> Self {
        let (port, batches) = Port::open(broker.clone());
        Self { broker: broker.clone(), port, batches }
    }

    /// As [`Broker::inspect`].
    pub async fn read(&mut self, look: Look) -> Answer<Vec<Parcel>> {
        match self.read_here(look).await {
            Err(refusal) if refusal.is_about_ownership() => {
                // The bundle may yet come to this broker.
                *self = Self::new(&self.broker);
                self.broker.inspect_elsewhere(look).await
            }
            found => found,
        }
    }

    async fn read_here(&mut self, mut look: Look) -> Answer<Vec<Parcel>> {
        let (deadline, mut is_watching) = (Instant::now() + WAIT_MAX, false);
        self.ask(look);
        loop {
            let batch = tokio::select! {
                Some(batch) = self.batches.recv() => batch,
                () = sleep_until(deadline), if is_watching => return Ok(Vec::new()),
                _ = self.broker.closed.wait() => return Err(closing()),
            };
            if let Some(Event::BundleGone { bundle }) = batch.events.last() {
                return Err(interrupted(*bundle));
            }
            for event in batch.events {
                match event {
                    Event::Read(mut parts) => match parts.pop().expect("it is answered").1? {
                        read if read.sequel == Sequel::Later => {}
                        read if look.format.is_none()
                            && look.from < read.kept.start
                            && read.sequel == Sequel::Outside =>
                        {
                            look.from = read.kept.start;
                            self.ask(look);
                        }
                        read if look.waits && read.pieces.is_empty() => is_watching = true,
                        read => return Ok(parcels(read.pieces)),
                    },
                    Event::ReadLater { answer, .. } => match answer? {
                        pieces if pieces.is_empty() => self.ask(look),
                        pieces => return Ok(parcels(pieces)),
                    },
                    Event::Changed { topic } if is_watching && topic == look.topic => {
                        is_watching = false;
                        self.ask(look);
                    }
                    _ => {}
                }
            }
        }
    }

    fn ask(&mut self, Look { topic, from, format, bytes_max, .. }: Look) {
        let usage = if format.is_some() { Use::Inspect } else { Use::Scan };
        let (format, parts) =
            (format.unwrap_or(Format::Pulsar), vec![ReadPart { topic, from, bytes_max }]);
        self.port.gather(topic.bundle(), Command::Read(Read { format, bytes_max, usage, parts }));
        self.port.flush();
    }
}

fn parcels(pieces: Vec<Piece>) -> Vec<Parcel> {
    let parcel = |piece| if let Piece::Memory(parcel) = piece { Some(parcel) } else { None };
    pieces.into_iter().filter_map(parcel).collect()
}
