//! What cannot work says so, and takes nothing else with it.

use swarmlog_bus::{ErrorKind, Kind};

use crate::letters::{Letter, Repeats, numbered};
use crate::stage::{PATIENCE, Stage, on_each_back_end};

/// Sends it amid others of its key and of other keys. Returns whether it was turned down, which
/// is by the send or by the flush. All else must arrive.
fn is_turned_down(stage: &Stage, odd: Letter) -> bool {
    let (member, mut producer) = (stage.join("all"), stage.producer());
    let (before, after) = (numbered(0..100), numbered(100..200));
    before.iter().for_each(|letter| letter.send(&mut producer));
    let refusal = producer.send(odd.key(), &odd.payload).err();
    after.iter().for_each(|letter| letter.send(&mut producer));
    let cause = match producer.flush(PATIENCE).wait() {
        Ok(()) => refusal,
        Err(report) => {
            assert_eq!((refusal, report.pending, report.given_up), (None, 0, 1), "{report}");
            let [message] = &report.messages[..] else { panic!("not just one is given back") };
            assert_eq!(Letter::given_back(message), odd);
            Some(report.cause.expect("a rejection has a cause"))
        }
    };
    println!("{odd:?}: {cause:?}");
    assert!(cause.iter().all(|cause| cause.kind() == ErrorKind::Rejected));
    // It is reported once, and the producer goes on.
    let last = numbered(200..250);
    last.iter().for_each(|letter| letter.send(&mut producer));
    producer.close(PATIENCE).wait().unwrap();
    let taken = Vec::from_iter(cause.is_none().then_some(odd));
    // A broker may hang up on it, with neighbours stored and not yet confirmed.
    member.expect(&[before, taken, after, last].concat(), Repeats::Allowed);
    cause.is_some()
}

fn large(size: usize) -> Letter {
    Letter::sized(1000, size).with_key(Letter::numbered(99).key())
}

#[test]
fn a_message_over_a_small_limit_arrives_or_is_turned_down_alone() {
    on_each_back_end(|stage| {
        let has_a_small_limit = matches!(stage.kind(), Kind::Kafka | Kind::Nsq);
        assert!(!is_turned_down(&stage, large(3 << 19)) || has_a_small_limit);
    });
}

#[test]
fn a_message_over_every_brokers_default_limit_is_turned_down_alone() {
    on_each_back_end(|stage| {
        assert_eq!(is_turned_down(&stage, large(6 << 20)), stage.kind() != Kind::Memory);
    });
}

#[test]
fn a_message_over_the_rings_limit_is_turned_down_alone() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| config.ring = config.ring.clone().heap_bytes_max(100_000));
        assert!(is_turned_down(&stage, large(100_001)));
    });
}

#[test]
fn a_message_with_a_long_key_arrives_or_is_turned_down_alone() {
    on_each_back_end(|stage| {
        let odd = Letter::numbered(1000).with_key(Some(&[b'k'; 100_000]));
        let limits_keys = matches!(stage.kind(), Kind::Embedded | Kind::Pulsar | Kind::Rmq);
        assert!(!is_turned_down(&stage, odd) || limits_keys);
    });
}

#[test]
fn every_clone_of_a_closed_producer_refuses() {
    on_each_back_end(|stage| {
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let (mut clone, letters) = (producer.clone(), numbered(0..10));
        letters.iter().for_each(|letter| letter.send(&mut clone));
        producer.close(PATIENCE).wait().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for producer in [&mut producer, &mut clone] {
            let outcomes = [
                producer.send(None, b"late"),
                producer.try_send(None, b"late"),
                producer.send_batch(None, &["late"]),
                runtime.block_on(producer.send_async(None, b"late")),
                runtime.block_on(producer.send_batch_async(None, &["late"])),
            ];
            assert_eq!(outcomes.map(|it| it.unwrap_err().kind()), [ErrorKind::Closed; 5]);
            producer.flush(PATIENCE).wait().unwrap();
            producer.close(PATIENCE).wait().unwrap();
        }
        member.expect(&letters, Repeats::Forbidden);
    });
}

/// An error that came from waiting in vain would be of another kind.
#[test]
fn a_bad_name_is_invalid() {
    on_each_back_end(|stage| {
        let long = "x".repeat(300);
        let bad: &[&str] = match stage.kind() {
            Kind::Memory => &[""],
            Kind::Embedded | Kind::Pulsar => &["", "half/named", "ftp://public/default/topic"],
            _ => &["", "two words", "line\nbreak", "nul\0", "a/b", &long],
        };
        let subscribe = |topic, group| stage.bus.subscribe(topic, group, |_| Ok(())).wait();
        let group = stage.group("all");
        for topic in bad {
            let producer = stage.bus.producer(topic).wait();
            for error in [producer.unwrap_err(), subscribe(topic, &group).unwrap_err()] {
                assert_eq!(error.kind(), ErrorKind::Invalid, "{topic:?}: {error}");
            }
        }
        assert_eq!(subscribe(&stage.topic, "").unwrap_err().kind(), ErrorKind::Invalid);
    });
}

#[test]
fn a_rejection_outlasts_a_dropped_flush_and_reaches_every_clone() {
    on_each_back_end(|stage| {
        // Only the broker or the connection may find the fault, and not the send.
        let odd = match stage.kind() {
            Kind::Memory => return,
            Kind::Kafka | Kind::Nsq => large(6 << 20),
            _ => Letter::numbered(0).with_key(Some(&vec![b'k'; 4_100_000])),
        };
        let mut producer = stage.producer();
        let clone = producer.clone();
        odd.send(&mut producer);
        assert_eq!(producer.counters().allocated, 1);
        drop(producer.flush(PATIENCE));
        for (each, messages) in [(&clone, 1), (&producer, 0)] {
            let report = each.flush(PATIENCE).wait().unwrap_err();
            assert_eq!((report.given_up, report.messages.len()), (1, messages));
            assert_eq!(report.cause.unwrap().kind(), ErrorKind::Rejected);
            each.flush(PATIENCE).wait().unwrap();
        }
        producer.clone().close(PATIENCE).wait().unwrap();
    });
}

#[test]
fn messages_that_are_too_large_only_together_all_arrive() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| (config.batch_bytes, config.linger) = (8 << 20, PATIENCE));
        let member = stage.join("all");
        let letters = Vec::from_iter((0..8).map(|number| Letter::sized(number, 800_000)));
        stage.deliver(&letters);
        member.mailbox.wait_for(&letters);
    });
}
