//! A connection that sends whatever a test says, right or wrong.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::{Buf, Bytes};
use swarmlog_pulsar::message::Packed;
use swarmlog_pulsar::proto::{self, Body, MessageMetadata, ServerError};
use swarmlog_pulsar::wire::{Inbox, Outbox};

use crate::broker::{Broker, DEADLINE};

pub fn dial(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.set_write_timeout(Some(DEADLINE)).unwrap();
    stream
}

pub struct Wire {
    pub stream: TcpStream,
    inbox: Inbox,
}

impl Wire {
    pub fn dial(broker: &Broker) -> Self {
        Self { stream: dial(&broker.pulsar), inbox: Inbox::new(16 << 20) }
    }

    pub fn connect(broker: &Broker) -> Self {
        let mut wire = Self::dial(broker);
        let connect = proto::Connect { protocol_version: Some(20), ..Default::default() };
        let answer = wire.ask(Body::Connect(Box::new(connect)));
        assert!(matches!(
            answer,
            Body::Connected(proto::Connected { protocol_version: Some(20), .. })
        ));
        wire
    }

    /// Opens producer 0.
    pub fn producer(broker: &Broker, topic: &str) -> Self {
        let mut wire = Self::connect(broker);
        assert!(matches!(wire.ask(producer(topic)), Body::ProducerSuccess(_)));
        wire
    }

    /// Opens consumer 0, with all the permits that there are.
    pub fn consumer(broker: &Broker, topic: &str) -> Self {
        let mut wire = Self::connect(broker);
        assert!(matches!(wire.ask(Body::Subscribe(subscribe(topic))), Body::Success(_)));
        wire.send(Body::Flow(proto::Flow { consumer_id: 0, message_permits: u32::MAX }));
        wire
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, command: Body) {
        let mut outbox = Outbox::default();
        outbox.push(command);
        self.send_bytes(outbox.chunk());
    }

    /// `checksum_error` is added to the right checksum.
    pub fn send_body(&mut self, sequence_id: u64, body: &Bytes, checksum_error: u32) {
        let (mut outbox, checksum) = (Outbox::default(), crc32c::crc32c(body) ^ checksum_error);
        let send = proto::Send { sequence_id, ..Default::default() };
        outbox.push_entry(Body::Send(send), checksum, &[body]);
        self.send_bytes(&outbox.copy_to_bytes(outbox.remaining()));
    }

    pub fn publish(&mut self, payload: &[u8]) -> Body {
        self.send_body(0, &body(MessageMetadata::default(), payload), 0);
        self.receive().unwrap()
    }

    pub fn ask(&mut self, command: Body) -> Body {
        self.send(command);
        self.answer()
    }

    pub fn answer(&mut self) -> Body {
        std::iter::from_fn(|| self.receive())
            .find(|answer| !matches!(answer, Body::Ping(_)))
            .unwrap()
    }

    /// `None` once the broker has closed the connection.
    pub fn receive(&mut self) -> Option<Body> {
        loop {
            if let Some(frame) = self.inbox.next_frame().unwrap() {
                return Some(frame.command.unwrap());
            }
            let buffer = self.inbox.buffer();
            let mut fresh = vec![0; buffer.capacity() - buffer.len()];
            match self.stream.read(&mut fresh).unwrap() {
                0 => return None,
                read => buffer.extend_from_slice(&fresh[..read]),
            }
        }
    }
}

pub fn body(metadata: MessageMetadata, payload: &[u8]) -> Bytes {
    Packed { metadata, payload: Bytes::copy_from_slice(payload) }.to_body()
}

pub fn producer(topic: &str) -> Body {
    Body::Producer(Box::new(proto::Producer { topic: topic.into(), ..Default::default() }))
}

pub fn subscribe(topic: &str) -> Box<proto::Subscribe> {
    let (topic, subscription) = (topic.into(), "wire".into());
    Box::new(proto::Subscribe {
        topic,
        subscription,
        initial_position: Some(1),
        ..Default::default()
    })
}

#[track_caller]
pub fn assert_refused(answer: Body, code: ServerError, words: &str) {
    let (Body::Error(proto::Error { error, message, .. })
    | Body::SendError(proto::SendError { error, message, .. })) = &answer
    else {
        panic!("not a refusal: {answer:?}");
    };
    assert!(*error == code as i32 && message.contains(words), "{answer:?}");
}
