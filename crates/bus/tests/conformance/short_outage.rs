//! A Kafka broker that is back before a member's session ends. No JVM restarts so fast, so
//! librdkafka's own mock stands in.

use rdkafka::mocking::MockCluster;
use swarmlog_bus::{Config, Kind};

use crate::letters::numbered;
use crate::stage::{Stage, eventually, named_back_end, within_time};

#[test]
fn an_idle_consumers_fault_ends_with_the_outage() {
    if named_back_end().is_some() {
        return;
    }
    within_time(|| {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("idle", 1, 1).unwrap();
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
