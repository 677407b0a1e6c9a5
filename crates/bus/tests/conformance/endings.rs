//! Closing and dropping from awkward places.

use std::sync::mpsc::channel;
use std::time::Duration;

use swarmlog_bus::{Consumer, Error, ErrorKind, Header, Ring};

use crate::letters::{Repeats, numbered};
use crate::stage::{PATIENCE, on_each_back_end};

#[test]
fn an_encoder_may_own_a_producer() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| config.threads = 1);
        let (member, mut producer, letters) = (stage.join("all"), stage.producer(), numbered(0..1));
        let ((mut publisher, [reader]), own) =
            (Ring::with_slots(16).build().unwrap(), letters[0].clone());
        let feed = stage.bus.forward(reader, &stage.topic, move |_, _, _| {
            producer.try_send(own.key(), &own.payload).unwrap();
            false
        });
        publisher.publish(Header::default(), b"skipped").unwrap();
        feed.wait().unwrap().close(PATIENCE).wait().unwrap();
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn a_handler_may_close_its_own_consumer() {
    on_each_back_end(|stage| {
        let ((hand_over, own), (closed, outcome)) = (channel::<Consumer>(), channel());
        let consumer = stage.bus.subscribe(&stage.topic, &stage.group("all"), move |_| {
            Ok(closed.send(own.recv()?.close(PATIENCE).wait())?)
        });
        hand_over.send(consumer.wait().unwrap()).unwrap();
        let letters = numbered(0..10);
        stage.deliver(&letters[..1]);
        outcome.recv_timeout(PATIENCE).unwrap().unwrap();
        // Nothing tells when it has left, and a successor that came before would get a repeat.
        std::thread::sleep(Duration::from_secs(5));
        stage.deliver(&letters[1..]);
        stage.join("all").expect(&letters[1..], Repeats::Forbidden);
    });
}

#[test]
fn an_open_claim_does_not_hold_up_a_close() {
    on_each_back_end(|stage| {
        let (mut publisher, [reader]) = Ring::with_slots(16).build().unwrap();
        let feed = stage.bus.forward(reader, &stage.topic, |_, _, _| true).wait().unwrap();
        let _claim = publisher.claim(2).unwrap();
        let report = feed.close(Duration::from_millis(10)).wait().unwrap_err();
        assert_eq!((report.pending, report.given_up), (0, 2));
    });
}

#[test]
fn a_feed_that_cannot_start_gives_its_reader_back() {
    on_each_back_end(|stage| {
        let (mut publisher, [reader]) = Ring::with_slots(16).build().unwrap();
        publisher.publish(Header::default(), b"kept").unwrap();
        let mut failure = stage.bus.forward(reader, "", |_, _, _| true).wait().unwrap_err();
        publisher.publish(Header::default(), b"kept").unwrap();
        assert_eq!(failure.reader.drain(usize::MAX, |_| {}), 2);
        let _: &(dyn std::error::Error + Send + Sync) = &failure;
        assert_eq!(Error::from(failure).kind(), ErrorKind::Invalid);
    });
}
