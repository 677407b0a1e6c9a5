//! What a member holds of its partitions, and how it hands them over in a rebalance.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use tokio::sync::Notify;

use super::Faults;
use crate::inbox::{Desk, Inbox};

pub struct Membership {
    pub faults: Faults,
    /// The inbox has room again.
    pub recalled: Notify,
    topic: String,
    desk: Mutex<Option<Arc<Desk>>>,
    /// The partition and the offset of each message in the inbox.
    held: Mutex<VecDeque<(i32, i64)>>,
}

impl Membership {
    pub fn new(topic: &str, inbox: &Inbox) -> Self {
        Self {
            faults: Faults::default(),
            recalled: Notify::new(),
            topic: topic.into(),
            desk: Mutex::new(Some(inbox.desk().clone())),
            held: Mutex::default(),
        }
    }

    pub fn hold(&self, partition: i32, offset: i64) {
        self.held.lock().push_back((partition, offset));
    }

    /// So many of the oldest are handled.
    pub fn store(&self, consumer: &impl Consumer<Self>, count: usize) {
        let mut last = BTreeMap::new();
        last.extend(self.held.lock().drain(..count));
        for (partition, offset) in last {
            // It fails for a partition that has gone to another member, who handles it again.
            _ = consumer.store_offset(&self.topic, partition, offset);
        }
    }

    /// The client revokes as it closes, when the inbox may already be the next connection's.
    pub fn end(&self) {
        self.desk.lock().take();
    }
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        self.faults.error(error, reason);
    }
}

impl ConsumerContext for Membership {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, change: &Rebalance<'_>) {
        let Some(desk) = &*self.desk.lock() else { return };
        if matches!(change, Rebalance::Assign(_)) {
            return desk.begin();
        }
        // librdkafka commits once this returns, and takes no offset after that.
        self.store(consumer, desk.recall());
        // Its default protocol revokes all partitions at once.
        self.held.lock().clear();
        self.recalled.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rdkafka::consumer::CommitMode;
    use rdkafka::mocking::MockCluster;
    use rdkafka::{ClientConfig, Offset, TopicPartitionList};

    use super::*;
    use crate::Message;

    const PATIENCE: Duration = Duration::from_secs(90);

    /// Revokes a partition while two messages are handled, of which no news has told, and two
    /// wait. Returns the group's offset, and how many still wait.
    fn revoke(before: impl FnOnce(&Membership)) -> (Offset, usize) {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("events", 1, 1).unwrap();
        let mut inbox = Inbox::new(Arc::default());
        let consumer: BaseConsumer<Membership> = ClientConfig::new()
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .set("group.id", "all")
            .set("enable.metrics.push", "false")
            .set("enable.auto.offset.store", "false")
            .create_with_context(Membership::new("events", &inbox))
            .unwrap();
        let (membership, mut partitions) = (consumer.context(), TopicPartitionList::new());
        partitions.add_partition("events", 0);
        consumer.assign(&partitions).unwrap();
        // No offset is stored for a partition that the client does not know of yet.
        consumer.fetch_watermarks("events", 0, PATIENCE).unwrap();
        (10..14).for_each(|offset| membership.hold(0, offset));
        inbox.push(["c", "d"].map(|payload| Message { key: None, payload: payload.into() }));
        inbox.desk().queue.lock().handled = 2;

        before(membership);
        membership.pre_rebalance(&consumer, &Rebalance::Revoke(&partitions));
        // With nothing stored it fails.
        _ = consumer.commit_consumer_state(CommitMode::Sync);
        let committed = consumer.committed(PATIENCE).unwrap();
        let waiting = inbox.desk().queue.lock().messages.len();
        (committed.elements()[0].offset(), waiting)
    }

    #[test]
    fn all_that_is_handled_counts_before_a_partition_moves() {
        assert_eq!(revoke(|_| {}), (Offset::Offset(12), 0));
    }

    #[test]
    fn a_connection_that_has_ended_leaves_the_inbox_alone() {
        assert_eq!(revoke(Membership::end), (Offset::Invalid, 2));
    }
}
