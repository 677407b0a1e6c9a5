//! A Kafka partition whose leader becomes ready between two requests of a new producer.
//!
//! Apache Kafka takes any sequence from a producer that it does not know. Its timing cannot be
//! forced, so librdkafka's own mock, which takes any sequence too, stands in.

use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use swarmlog_bus::{Config, Kind};

use crate::letters::{Repeats, numbered};
use crate::stage::{Stage, named_back_end, within_time};

#[test]
fn a_first_batch_that_is_refused_is_not_confirmed_by_the_second() {
    if named_back_end().is_some() {
        return;
    }
    within_time(|| {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("new", 1, 1).unwrap();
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
