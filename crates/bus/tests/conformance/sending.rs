//! Each way to send gets its messages there: once, whole, and in order for each key.

use std::thread;
use std::time::Duration;

use swarmlog_bus::{ErrorKind, Header, INLINE_BYTES, Kind, Ring, SLAB_BYTES};

use crate::letters::{Letter, Repeats, numbered};
use crate::stage::{PATIENCE, eventually, on_each_back_end};

fn with_one_key(letters: Vec<Letter>) -> Vec<Letter> {
    letters.into_iter().map(|letter| letter.with_key(Some(b"agent"))).collect()
}

fn payloads(letters: &[Letter]) -> Vec<&[u8]> {
    letters.iter().map(|letter| &letter.payload[..]).collect()
}

#[test]
fn single_messages_and_batches_arrive() {
    on_each_back_end(|stage| {
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let letters = with_one_key(numbered(0..100));
        let key = letters[0].key();
        producer.send(key, &letters[0].payload).unwrap();
        producer.try_send(key, &letters[1].payload).unwrap();
        producer.send_batch(key, &payloads(&[])).unwrap();
        producer.send_batch(key, &payloads(&letters[2..])).unwrap();
        // They leave without a flush.
        member.expect(&letters, Repeats::Forbidden);
        producer.flush(PATIENCE).wait().unwrap();
    });
}

#[test]
fn a_task_can_do_it_all_on_a_runtime_with_one_thread() {
    on_each_back_end(|stage| {
        // So small that the sends must wait for room.
        let stage = stage.with(|config| config.ring = Ring::with_slots(16));
        let (letters, mailbox) = (with_one_key(numbered(0..200)), stage.mailbox());
        let own = mailbox.clone();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let consumer =
                stage.bus.subscribe(&stage.topic, &stage.group("all"), move |delivery| {
                    own.put(delivery);
                    Ok(())
                });
            let consumer = consumer.await.unwrap();
            let mut producer = stage.bus.producer(&stage.topic).await.unwrap();
            for letter in &letters[..100] {
                producer.send_async(letter.key(), &letter.payload).await.unwrap();
            }
            producer.flush(PATIENCE).await.unwrap();
            producer.send_batch_async(letters[0].key(), &payloads(&letters[100..])).await.unwrap();
            producer.close(PATIENCE).await.unwrap();
            mailbox.wait_for(&letters);
            consumer.close(PATIENCE).await.unwrap();
            drop(stage);
        });
        mailbox.check(&letters, Repeats::Forbidden);
    });
}

#[test]
fn keys_arrive_as_they_were_sent() {
    on_each_back_end(|stage| {
        let every_byte = Vec::from_iter(0..=u8::MAX);
        let keys: [&[u8]; 9] = [
            b"",
            b"plain",
            b"two words",
            "\u{952e}".as_bytes(),
            b"YWdlbnQ=",
            b"\0",
            b"a\x01b\x02",
            b"\xff\xfe",
            &every_byte,
        ];
        let keys = keys.map(Some).into_iter().chain([None]).cycle();
        let with_key = |(letter, key): (Letter, _)| letter.with_key(key);
        let letters = Vec::from_iter(numbered(0..40).into_iter().zip(keys).map(with_key));
        let (member, mut producer) = (stage.join("all"), stage.producer());
        // A message alone and one in a batch often differ on the wire.
        for letter in &letters[..10] {
            letter.send(&mut producer);
            producer.flush(PATIENCE).wait().unwrap();
        }
        letters[10..].iter().for_each(|letter| letter.send(&mut producer));
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn each_key_keeps_its_order_over_many_batches() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| config.batch_bytes = 8 << 10);
        let (member, letters) = (stage.join("all"), numbered(0..10_000));
        // A second producer must choose the same partitions.
        letters.chunks(5000).for_each(|half| stage.deliver(half));
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn a_flush_ends_the_linger_of_an_uncompressed_batch() {
    on_each_back_end(|stage| {
        let stage =
            stage.with(|config| (config.linger, config.compresses) = (Duration::MAX, false));
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let letters = numbered(0..100);
        letters.iter().for_each(|letter| letter.send(&mut producer));
        producer.flush(PATIENCE).wait().unwrap();
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn payloads_of_every_size_arrive_whole() {
    on_each_back_end(|stage| {
        // The key shares the slot, so both sides of each edge are met with a key and without.
        let edges = [INLINE_BYTES].into_iter().chain(SLAB_BYTES);
        let sizes = edges.flat_map(|edge| [edge - 5, edge - 4, edge, edge + 1]);
        let sizes = sizes.flat_map(|size| [size; 2]).chain([1, 300_000, 900_000]);
        let letter = |(number, size)| match number % 2 {
            0 => Letter::sized(number, size),
            _ => Letter::sized(number, size).with_key(None),
        };
        let mut letters = Vec::from_iter((0..).zip(sizes).map(letter));
        letters.push(Letter { key: None, payload: vec![b'z'; 900_000] });
        let member = stage.join("all");
        stage.deliver(&letters);
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn an_empty_payload_arrives_or_is_refused_at_once() {
    on_each_back_end(|stage| {
        for key in [None, Some(&b"agent"[..])] {
            let stage = stage.on_another_topic();
            let (member, mut producer) = (stage.join("all"), stage.producer());
            let mut letters = [5, 0, 6].map(|size| Letter::sized(0, size).with_key(key)).to_vec();
            if matches!(stage.kind(), Kind::Nsq | Kind::Rmq) {
                let refusal = producer.send_batch(key, &payloads(&letters)).unwrap_err();
                assert_eq!(refusal.kind(), ErrorKind::Rejected);
                letters.remove(1);
            }
            producer.send_batch(key, &payloads(&letters)).unwrap();
            producer.close(PATIENCE).wait().unwrap();
            member.expect(&letters, Repeats::Forbidden);
        }
    });
}

#[test]
fn clones_on_threads_each_keep_their_order() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| config.ring = Ring::with_slots(256));
        let (member, producer) = (stage.join("all"), stage.producer());
        let shares = Vec::from_iter((0..6u8).map(|thread| {
            let first = u64::from(thread) * 500;
            let letters = numbered(first..first + 500).into_iter();
            Vec::from_iter(letters.map(|letter| letter.with_key(Some(&[b'a' + thread]))))
        }));
        thread::scope(|scope| {
            for share in &shares {
                let mut producer = producer.clone();
                scope.spawn(move || {
                    share.iter().for_each(|letter| letter.send(&mut producer));
                    producer.flush(PATIENCE).wait().unwrap();
                });
            }
        });
        member.expect(&shares.concat(), Repeats::Forbidden);
    });
}

#[test]
fn dropping_a_producer_delivers_what_it_holds() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| config.linger = Duration::MAX);
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let letters = numbered(0..20);
        // A drop waits for only so long, and a topic's first write can be slow.
        letters[..10].iter().for_each(|letter| letter.send(&mut producer));
        producer.flush(PATIENCE).wait().unwrap();
        letters[10..].iter().for_each(|letter| letter.send(&mut producer));
        drop(producer);
        member.expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn a_ring_is_forwarded_without_what_the_encoder_skips() {
    const SKIPPED: u32 = 1;
    on_each_back_end(|stage| {
        let (mut publisher, [reader]) = Ring::with_slots(256).build().unwrap();
        let member = stage.join("all");
        let feed = stage.bus.forward(reader, &stage.topic, |event, key, payload| {
            key.extend(Letter::numbered(event.header.sender).key.unwrap());
            payload.extend(event.payload);
            event.header.action != SKIPPED
        });
        let feed = feed.wait().unwrap();
        let mut forwarded = Vec::new();
        // The last is skipped, and the flush must not wait for it.
        for (number, letter) in (0..).zip(numbered(0..2000)) {
            let action = number as u32 % 3;
            publisher.publish(Header::now(number, action), &letter.payload).unwrap();
            forwarded.extend((action != SKIPPED).then_some(letter));
        }
        feed.flush(PATIENCE).wait().unwrap();
        member.expect(&forwarded, Repeats::Forbidden);
        feed.close(PATIENCE).wait().unwrap();
        let is_refused = || publisher.try_publish(Header::default(), b"late").is_err();
        assert!(eventually(is_refused), "the ring's only reader is still there");
    });
}

#[test]
fn an_encoder_that_panics_ends_its_feed_and_the_flush_says_so() {
    on_each_back_end(|stage| {
        let (mut publisher, [reader]) = Ring::with_slots(16).build().unwrap();
        let feed = stage.bus.forward(reader, &stage.topic, |_, _, _| panic!("on purpose"));
        let feed = feed.wait().unwrap();
        publisher.publish(Header::default(), b"lost").unwrap();
        let report = feed.flush(PATIENCE).wait().unwrap_err();
        assert_eq!((report.pending, report.given_up), (0, 1));
        assert!(report.to_string().contains("panicked"), "{report}");
        // The bus's threads have survived it.
        let (member, letters) = (stage.join("all"), numbered(0..10));
        stage.deliver(&letters);
        member.expect(&letters, Repeats::Forbidden);
    });
}
