//! A broker that is not there. It needs no server, so it runs for every client that is built.

use std::net::Ipv4Addr;

use swarmlog_bus::{Bus, Config, ErrorKind, Kind};
use tokio::net::TcpSocket;

use crate::stage::{named_back_end, within_time};

#[test]
fn a_port_where_nobody_listens_is_an_error() {
    let named = named_back_end().map(|config| config.kind);
    let remote = [
        (Kind::Pulsar, "pulsar://", cfg!(feature = "pulsar")),
        (Kind::Kafka, "", cfg!(feature = "kafka")),
        (Kind::Nsq, "", cfg!(feature = "nsq")),
        (Kind::Rmq, "", cfg!(feature = "rmq")),
    ];
    let is_remote = remote.iter().any(|(kind, ..)| named == Some(*kind));
    for (kind, scheme, is_built) in remote {
        if !is_built || is_remote && named != Some(kind) {
            continue;
        }
        // Bound and not listening, so that no server can be given the port meanwhile.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let closed = socket.local_addr().unwrap();
        within_time(move || {
            let bus = Bus::new(Config::new(kind, format!("{scheme}{closed}"))).unwrap();
            let (producer, consumer) = (bus.producer("t"), bus.subscribe("t", "g", |_| Ok(())));
            for error in [producer.wait().unwrap_err(), consumer.wait().unwrap_err()] {
                assert_eq!(error.kind(), ErrorKind::Unavailable, "{kind}: {error}");
                assert!(error.to_string().contains(&closed.to_string()), "{kind}: {error}");
            }
        });
    }
}
