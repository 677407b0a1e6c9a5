//! Messages whose content a test can work out again.

use std::iter::repeat_with;
use std::ops::Range;

use serde_json::Value;
use swarmlog_pulsar::proto::{self, Body, MessageIdData};

use crate::broker::Broker;
use crate::wire::{Wire, subscribe};

pub const LINE_BYTES: u64 = 1000;

/// A line for each number. They differ throughout, and do not compress to less than half.
pub fn lines(numbers: Range<u64>) -> String {
    let line = |number| {
        let mut random = fastrand::Rng::with_seed(number);
        let words: String = (0..62).map(|_| format!("{:016x}", random.u64(..))).collect();
        format!("{number:07} {words}\n")
    };
    numbers.map(line).collect()
}

pub fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Does not print megabytes when it fails.
#[track_caller]
pub fn assert_lines(found: &str, numbers: Range<u64>) {
    let starts = [found.lines().next(), found.lines().last()].map(|line| line?.get(..7));
    let count = found.lines().count();
    assert!(found == lines(numbers.clone()), "{count} lines, {starts:?}, are not {numbers:?}");
}

/// Does not compress at all, so it can be found in any file that holds it.
pub struct Secret(Vec<u8>);

impl Secret {
    pub fn new(seed: u64, bytes: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self(repeat_with(|| random.u8(..)).take(bytes).collect())
    }

    pub fn marker(&self) -> &[u8] {
        &self.0[100..132]
    }

    pub fn send(&self, broker: &Broker, topic: &str) {
        broker.publish(topic, &self.0);
    }
}

impl Broker {
    #[track_caller]
    pub fn produce(&self, topic: &str, numbers: Range<u64>) {
        self.run(&format!("produce {topic}"), lines(numbers)).output();
    }

    pub fn publish(&self, topic: &str, payload: &[u8]) -> MessageIdData {
        match Wire::producer(self, topic).publish(payload) {
            Body::SendReceipt(receipt) => receipt.message_id.unwrap(),
            answer => panic!("{answer:?}"),
        }
    }

    /// Fills the ledger through another topic, so that it is sealed without a flush.
    pub fn fill_ledger(&self) {
        self.publish("filler", &vec![b'x'; 1 << 20]);
    }

    /// Creates the subscription `audit`, and acknowledges nothing.
    pub fn subscribe(&self, topic: &str) {
        let mut wire = Wire::connect(self);
        let audit = proto::Subscribe { subscription: "audit".into(), ..*subscribe(topic) };
        for request in [Body::Subscribe(Box::new(audit)), Body::CloseConsumer(Default::default())] {
            assert!(matches!(wire.ask(request), Body::Success(_)));
        }
    }

    /// Of all that the topic still holds.
    #[track_caller]
    pub fn offsets(&self, topic: &str) -> Vec<u64> {
        let messages = parse(&self.run(&format!("replay {topic} --jsonl"), "").output());
        messages.iter().map(|message| message["offset"].as_u64().unwrap()).collect()
    }
}
