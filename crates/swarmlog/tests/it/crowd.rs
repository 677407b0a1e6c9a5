//! Ten thousand connections that misbehave, and a few that do not.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::net::sockopt::set_socket_recv_buffer_size;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use swarmlog_pulsar::proto::{self, Body};

use crate::broker::{Broker, wait_for};
use crate::kafka_wire::KafkaWire;
use crate::traffic::lines;
use crate::wire::{Wire, dial, subscribe};

/// The buffers' three shares and the cache, of 64 MiB each, and 25 KiB a connection. Without
/// bounds the half-sent frames alone would take more, and the readers twice as much again.
const MEGABYTES_MAX: usize = 512;
const FILES_NEEDED: u64 = 12_000;
const SILENT: usize = 2000;
const HALF_OPEN: usize = 1000;
const HALF_SENT: usize = 1000;
const SLOW_READERS: usize = 500;
const CLAIMED_BYTES: u32 = 5_000_000;
const SENT_BYTES: usize = 256 << 10;

/// Sends the start of a large frame, as far as the socket takes it.
fn half_send(mut stream: TcpStream) -> TcpStream {
    stream.write_all(&CLAIMED_BYTES.to_be_bytes()).unwrap();
    stream.set_nonblocking(true).unwrap();
    assert!(stream.write(&vec![1; SENT_BYTES]).unwrap() > 0);
    stream
}

fn narrow(stream: &TcpStream) {
    set_socket_recv_buffer_size(stream, 16 << 10).unwrap();
}

fn slow_readers(broker: &Broker) -> Vec<TcpStream> {
    let mut pairs = Vec::from_iter((0..SLOW_READERS).map(|index| {
        let (mut pulsar, kafka) = (Wire::connect(broker), KafkaWire::dial(broker));
        let reader = proto::Subscribe {
            subscription: index.to_string(),
            durable: Some(false),
            ..*subscribe("backlog")
        };
        assert!(matches!(pulsar.ask(Body::Subscribe(reader.into())), Body::Success(_)));
        [&pulsar.stream, &kafka.0].into_iter().for_each(narrow);
        (pulsar, kafka)
    }));
    for (pulsar, kafka) in &mut pairs {
        pulsar.send(Body::Flow(proto::Flow { consumer_id: 0, message_permits: u32::MAX }));
        kafka.start_fetch("backlog");
    }
    let streams = pairs.into_iter().flat_map(|(pulsar, kafka)| [pulsar.stream, kafka.0]);
    streams.inspect(|stream| stream.set_nonblocking(true).unwrap()).collect()
}

fn idlers(broker: &Broker) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    for index in 0..SILENT {
        let mut browser = dial(&broker.http);
        browser.write_all(&b"GET /metrics HTTP/1.1\r\nHost: te"[..index % 2 * 30]).unwrap();
        streams.extend([dial(&broker.pulsar), dial(&broker.kafka), browser]);
    }
    // To the broker, a peer that has vanished is one that has logged in and says no more.
    streams.extend((0..HALF_OPEN).map(|_| Wire::connect(broker).stream));
    for _ in 0..HALF_SENT {
        streams.extend([Wire::connect(broker).stream, KafkaWire::dial(broker).0].map(half_send));
    }
    streams
}

#[test]
fn healthy_clients_are_served_in_bounded_memory() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    if maximum.is_some_and(|files| files < FILES_NEEDED) {
        assert!(std::env::var_os("CI").is_none(), "this needs {FILES_NEEDED} open files");
        return eprintln!("skipping the crowd: it needs {FILES_NEEDED} open files");
    }
    let broker = Broker::start(&["keepAliveIntervalSeconds=3600"]);
    let (mut filler, large) = (Wire::producer(&broker, "backlog"), vec![7; 1 << 20]);
    (0..256)
        .for_each(|_| assert!(matches!(filler.publish(&large[..64 << 10]), Body::SendReceipt(_))));
    let (mut producer, mut consumer) =
        (Wire::producer(&broker, "live"), Wire::consumer(&broker, "live"));
    let mut old_kafka = KafkaWire::dial(&broker);
    let mut pass_large_message = || {
        assert_eq!(old_kafka.produce("backlog", &lines(0..200)), 0);
        assert!(matches!(producer.publish(&large), Body::SendReceipt(_)));
        assert!(
            std::iter::from_fn(|| consumer.receive())
                .any(|command| matches!(command, Body::Message(_)))
        );
    };
    pass_large_message();
    let files_before = broker.open_files();

    let (idlers, mut readers) = (idlers(&broker), slow_readers(&broker));
    assert_eq!(idlers.len() + readers.len(), 10_000);
    let (end, ended) = mpsc::channel::<()>();
    let trickle = thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
            // The others do not read at all.
            readers.iter_mut().step_by(3).for_each(|reader| drop(reader.read(&mut [0; 16 << 10])));
        }
    });
    // It keeps only 1,024 of the browsers, and soon closes those that hold much.
    assert!(broker.open_files() > SILENT + HALF_OPEN + SLOW_READERS);
    for round in 0..5 {
        pass_large_message();
        let topic = format!("new-{round}");
        broker.run(&format!("produce {topic}"), "by Pulsar").output();
        let mut kafka = KafkaWire::dial(&broker);
        assert_eq!(kafka.produce(&topic, "by Kafka"), 0);
        kafka.start_fetch(&topic);
        assert!(kafka.receive().windows(9).any(|bytes| bytes == b"by Pulsar"));
        assert_eq!(
            broker.run(&format!("consume {topic} -n 2"), "").output(),
            "by Pulsar\nby Kafka\n"
        );
        assert_eq!(broker.request("GET", "brokers/health", "").0, 200);
    }
    broker.await_log("found no room");
    pass_large_message();
    broker.publish("live", &large);

    drop((end, idlers));
    trickle.join().unwrap();
    wait_for("the sockets to be closed", || {
        (broker.open_files() < files_before + 50).then_some(())
    });
    let peak = broker.peak_megabytes();
    println!("the broker's peak was {peak} MiB");
    assert!(peak < MEGABYTES_MAX, "the broker took {peak} MiB");
}
