//! Hands the wanted messages to the output, each when it is due.
//!
//! Messages gather while more are at hand, and are passed on whenever the feed has to wait.

use std::convert::Infallible;
use std::future::pending;
use std::time::Instant;

use anyhow::Context;
use swarmlog_pulsar::message::Message;
use tokio::sync::mpsc;

use super::merge::Merge;
use super::output::{Chunks, Gather};
use super::pace::Pacer;
use super::source::{Entry, Source};
use crate::print;

const CHUNKS_QUEUED_MAX: usize = 2;

pub struct Feed<S> {
    pub merge: Merge<S>,
    pub key: Option<String>,
    pub pacer: Option<Pacer>,
}

impl<S: Source> Feed<S> {
    /// Ends when `output` does. A failure to read reaches it behind all that was read before.
    pub async fn run<G: Gather, Done: Future<Output = anyhow::Result<()>>>(
        self,
        gathered: G,
        output: impl FnOnce(Chunks<G::Chunk>) -> Done,
    ) -> anyhow::Result<()> {
        let (chunks, receiver) = mpsc::channel(CHUNKS_QUEUED_MAX);
        let feed = async {
            let mut outlet = Outlet { gathered, chunks };
            let result = self.feed_all(&mut outlet).await;
            outlet.close(result).await;
            pending().await
        };
        tokio::select! {
            done = output(receiver) => done,
            never = feed => never,
        }
    }

    async fn feed_all(mut self, outlet: &mut Outlet<impl Gather>) -> anyhow::Result<()> {
        let mut joiner = print::joiner();
        while let Some(entry) = outlet.flush_during(self.merge.next()).await? {
            let (id, unreadable) = (entry.id(), print::unreadable);
            let whole = joiner.add(&id, entry.packed).map_err(|cause| unreadable(&id, &cause))?;
            if let Some((packed, _)) = whole {
                self.feed(&Entry { packed, ..entry }, outlet).await?;
            }
        }
        Ok(())
    }

    async fn feed(
        &mut self,
        entry: &Entry,
        outlet: &mut Outlet<impl Gather>,
    ) -> anyhow::Result<()> {
        let unreadable = |cause| print::unreadable(&entry.id(), &cause);
        for (index, message) in entry.packed.open().map_err(unreadable)?.enumerate() {
            let message = message.map_err(unreadable)?;
            if index < entry.deleted || !self.wants(&message) {
                continue;
            }
            if let Some(pacer) = &mut self.pacer
                && let Some(pause) = pacer.pause_before(entry.publish_time(), Instant::now())
            {
                let sleep = async {
                    tokio::time::sleep(pause).await;
                    Ok(())
                };
                self.merge.source.idle_during(outlet.flush_during(sleep)).await?;
            }
            if !outlet.gathered.has_room_for(&message) {
                self.merge.source.idle_during(outlet.flush()).await?;
            }
            outlet.gathered.gather(entry, index, message)?;
        }
        Ok(())
    }

    fn wants(&self, message: &Message) -> bool {
        let own = message.metadata.partition_key.as_deref();
        self.key.as_ref().is_none_or(|key| own == Some(key.as_bytes()))
    }
}

struct Outlet<G: Gather> {
    gathered: G,
    chunks: mpsc::Sender<anyhow::Result<G::Chunk>>,
}

impl<G: Gather> Outlet<G> {
    /// It is safe to cancel.
    async fn flush(&mut self) -> anyhow::Result<()> {
        let place = self.chunks.reserve().await.ok().context("the output has stopped")?;
        if let Some(chunk) = self.gathered.take_chunk() {
            place.send(Ok(chunk));
        }
        Ok(())
    }

    /// Flushes only if `work` has to wait.
    async fn flush_during<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let flush = async {
            self.flush().await?;
            pending::<anyhow::Result<Infallible>>().await
        };
        tokio::select! {
            biased;
            done = work => done,
            Err(error) = flush => Err(error),
        }
    }

    async fn close(mut self, result: anyhow::Result<()>) {
        if let Err(error) = self.flush().await.and(result) {
            drop(self.chunks.send(Err(error)).await);
        }
    }
}
