//! The shape of each workload.

use super::Arguments;

const BATCH_MESSAGES_MAX: u32 = 1000;
const BATCHES_A_SECOND_MIN: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    /// 4 topics; 256-byte messages in LZ4 batches of 1,000, or of 10 ms at a set rate
    Batched,
    /// 4 topics; 256-byte messages, unbatched; 4,000 in flight
    Single,
    /// As `single`, at 2,000 messages a second
    Latency,
    /// As `single`, on 10,000 topics
    Topics,
    /// 4 topics; 64 KiB of random bytes a message; no consumer
    Bulk,
    /// Fills one topic with the entries of `batched`; no consumer
    History,
    /// Reads that topic from its start, without decompressing
    Replay,
    /// No messages: leaves one subscription on each of 100,000 topics
    Subscribe,
}

pub struct Workload {
    pub name: Name,
    pub topics: u32,
    /// Messages in one batch; `None` sends them unbatched.
    pub batch: Option<u32>,
    pub rate: Option<u32>,
    /// Messages without a receipt, over all topics.
    pub in_flight_max: u64,
    /// Each consumer's receiver queue; `None` is no consumer.
    pub permits: Option<u32>,
}

impl Workload {
    /// `None` for `subscribe`, which sends nothing.
    pub fn new(arguments: &Arguments) -> Option<Self> {
        let name = arguments.workload;
        let (topics, rate, in_flight_max, permits) = match name {
            Name::Batched => (4, None, 64_000, Some(50_000)),
            Name::Single => (4, None, 4_000, Some(10_000)),
            Name::Latency => (4, Some(2_000), 4_000, Some(1_000)),
            Name::Topics => (10_000, None, 4_000, Some(1_000)),
            Name::Bulk => (4, None, 256, None),
            Name::History => (1, None, 64_000, None),
            Name::Replay => (1, None, 0, Some(50_000)),
            Name::Subscribe => return None,
        };
        let (topics, rate) = (arguments.topics.unwrap_or(topics), arguments.rate.or(rate));
        let fill = rate.map_or(BATCH_MESSAGES_MAX, |rate| rate / topics / BATCHES_A_SECOND_MIN);
        let batch = matches!(name, Name::Batched | Name::History)
            .then_some(fill.clamp(1, BATCH_MESSAGES_MAX));
        Some(Self { name, topics, batch, rate, in_flight_max, permits })
    }

    pub fn entry_messages(&self) -> u64 {
        self.batch.unwrap_or(1).into()
    }

    pub fn message_bytes(&self) -> usize {
        if self.name == Name::Bulk { 64 << 10 } else { 256 }
    }
}
