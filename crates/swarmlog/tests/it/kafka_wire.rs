//! A Kafka connection that sends whatever a test says, in versions that are not flexible.

use std::io::{Read, Write};
use std::net::TcpStream;

use swarmlog_kafka::batch::{self, Codec};
use swarmlog_kafka::wire::{Api, Reader, Writer};
use swarmlog_model::{Entry, Message, Offset, UnixMillis};

use crate::broker::Broker;
use crate::wire::dial;

pub struct KafkaWire(pub TcpStream);

impl KafkaWire {
    pub fn dial(broker: &Broker) -> Self {
        Self(dial(&broker.kafka))
    }

    pub fn send(&mut self, api: Api, version: i16, fill: impl FnOnce(&mut Writer) -> &mut Writer) {
        let mut writer = Writer::request(api, version, 0, "test");
        let request = fill(&mut writer).bytes();
        self.0.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).unwrap();
    }

    /// What follows the answer's header.
    pub fn receive(&mut self) -> Vec<u8> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size).unwrap();
        let mut answer = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut answer).unwrap();
        answer.split_off(4)
    }

    /// What an answer about one partition says behind its index.
    fn receive_for_partition(&mut self) -> Vec<u8> {
        let answer = self.receive();
        let mut reader = Reader::plain(&answer);
        reader.get::<(i32, &str, (i32, i32))>().unwrap();
        reader.rest().into()
    }

    /// Returns the error code.
    pub fn produce(&mut self, topic: &str, value: &str) -> i16 {
        let message = Message {
            value: Some(value.to_owned().into()),
            time: Some(UnixMillis(1)),
            ..Message::default()
        };
        let Entry { body, checksum, .. } = batch::pack(&[message], 1, Codec::Lz4);
        let batch = [&batch::prefix(Offset(0), body.len(), checksum)[..], &body].concat();
        self.send(Api::Produce, 3, |it| {
            first_partition(it.put((None::<&str>, -1i16, 60_000)), topic).put(&batch[..])
        });
        Reader::plain(&self.receive_for_partition()).get().unwrap()
    }

    /// For as much as the broker will give, from the start.
    pub fn start_fetch(&mut self, topic: &str) {
        self.send(Api::Fetch, 4, |it| {
            first_partition(it.put((-1, 60_000, 1)).put((i32::MAX, 0i8)), topic)
                .put((0i64, i32::MAX))
        });
    }

    /// Returns the error code.
    pub fn commit(&mut self, group: &str, topic: &str, offset: i64, note: &str) -> i16 {
        self.send(Api::OffsetCommit, 0, |it| {
            first_partition(it.put(group), topic).put((offset, note))
        });
        Reader::plain(&self.receive_for_partition()).get().unwrap()
    }

    pub fn committed(&mut self, group: &str, topic: &str) -> (i64, String) {
        self.send(Api::OffsetFetch, 1, |it| first_partition(it.put(group), topic));
        let answer = self.receive_for_partition();
        let (offset, note): (i64, &str) = Reader::plain(&answer).get().unwrap();
        (offset, note.into())
    }
}

fn first_partition<'a>(writer: &'a mut Writer, topic: &str) -> &'a mut Writer {
    writer.put((1, topic)).put((1, 0))
}
