//! Where a replay's entries come from.

use std::convert::Infallible;

use swarmlog_model::{Offset, TopicId, UnixMillis};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::MessageIdData;

pub struct Entry {
    pub topic: TopicId,
    /// Of its first message.
    pub offset: Offset,
    /// `None` in a topic without partitions.
    pub partition: Option<u32>,
    pub packed: Packed,
    /// So many of its first messages have been deleted.
    pub deleted: usize,
    /// For a message that was cut out of an entry: where it was in that.
    pub first_index: usize,
}

impl Entry {
    pub fn publish_time(&self) -> UnixMillis {
        UnixMillis(self.packed.metadata.publish_time)
    }

    pub fn id(&self) -> MessageIdData {
        MessageIdData {
            ledger_id: self.topic.0.cast_signed(),
            entry_id: self.offset.0.cast_signed(),
            partition: self.partition.map(u32::cast_signed),
            ..MessageIdData::default()
        }
    }
}

/// A topic as logs that are numbered from 0: one for each partition, or just one.
///
/// Each log has an end, which is fixed when the source is opened. It may start at any entry up to
/// the first of the range, since the caller cuts the range itself.
pub trait Source {
    fn log_count(&self) -> usize;

    /// The log's next entry, or `None` at its end. It is cancelled only if the replay is over.
    async fn next(&mut self, log: usize) -> anyhow::Result<Option<Entry>>;

    /// Says that the log will not be read again, whether or not it has ended.
    fn release(&mut self, _log: usize) {}

    /// Runs whenever the replay waits for something else, and is then cancelled.
    async fn idle(&mut self) -> anyhow::Result<Infallible> {
        std::future::pending().await
    }

    async fn idle_during<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            Err(error) = self.idle() => Err(error),
            done = work => done,
        }
    }
}
