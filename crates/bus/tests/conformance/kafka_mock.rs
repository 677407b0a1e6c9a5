//! Faults whose timing cannot be forced on Apache Kafka, so that librdkafka's own mock stands in.

use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use swarmlog_bus::{Config, Kind};

use crate::letters::{Repeats, numbered};
use crate::stage::{Stage, eventually, named_back_end, within_time};

/// One broker, and a topic with one partition.
fn on_a_mock(topic: &'static str, test: fn(&MockCluster<DefaultProducerContext>)) {
    if named_back_end().is_some() {
        return;
    }
    within_time(move || {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic(topic, 1, 1).unwrap();
        test(&cluster);
    });
}

/// The leader becomes ready between two requests of a new producer. Apache Kafka takes any sequence
/// from a producer that it does not know, and so does the mock.
#[test]
fn a_first_batch_that_is_refused_is_not_confirmed_by_the_second() {
    on_a_mock("new", |cluster| {
        cluster.broker_round_trip_time(1, Duration::from_millis(50)).unwrap();
        let not_yet = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
        cluster.request_errors(RDKafkaApiKey::Produce, &[not_yet]);

        let mut config = Config::new(Kind::Kafka, cluster.bootstrap_servers());
        config.batch_bytes = 16 << 10;
        let stage = Stage::open(config, "new");
        let mut letters = numbered(0..10);
        letters.iter_mut().for_each(|letter| letter.payload.resize(20_000, 0));
        stage.deliver(&letters);
        stage.join("all").expect(&letters, Repeats::Forbidden);
    });
}

/// The broker is back before the member's session ends.
#[test]
fn an_idle_consumers_fault_ends_with_the_outage() {
    on_a_mock("idle", |cluster| {
        let stage = Stage::open(Config::new(Kind::Kafka, cluster.bootstrap_servers()), "idle");
        let (member, letters) = (stage.join("all"), numbered(0..1));
        stage.deliver(&letters);
        member.mailbox.wait_for(&letters);

        let fault = || member.consumer.fault();
        cluster.broker_down(1).unwrap();
        assert!(eventually(|| fault().is_some()), "it sees no fault");
        cluster.broker_up(1).unwrap();
        assert!(eventually(|| fault().is_none()), "a fault outlasts the outage: {:?}", fault());
    });
}
