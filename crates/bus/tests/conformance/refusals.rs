//! What cannot work says so, and takes nothing else with it.

use swarmlog_bus::{ErrorKind, Kind};

use crate::letters::{Letter, Repeats, numbered};
use crate::stage::{PATIENCE, on_each_back_end};

#[test]
fn a_message_that_is_too_large_is_refused_or_given_back_and_its_neighbours_arrive() {
    // Over the usual limits of Kafka and nsqd, of Pulsar and RocketMQ, and of the ring.
    const SIZES: [usize; 3] = [3 << 19, 6 << 20, (64 << 20) + 1];
    on_each_back_end(|stage| {
        let (member, mut producer) = (stage.join("all"), stage.producer());
        let (mut taken, mut turned_down) = (Vec::new(), Vec::new());
        for (first, size) in (0..).step_by(100).zip(SIZES) {
            let mut letters = numbered(first..first + 41);
            letters[20].payload = Letter::sized(first + 20, size.min(SIZES[1])).payload;
            letters[20].payload.extend(vec![0; size.saturating_sub(SIZES[1])]);
            for letter in letters {
                match producer.send(letter.key(), &letter.payload) {
                    Ok(()) => taken.push(letter),
                    Err(refusal) => {
                        assert_eq!(refusal.kind(), ErrorKind::Rejected, "{refusal}");
                        turned_down.push(letter.payload.len());
                    }
                }
            }
            if let Err(report) = producer.flush(PATIENCE).wait() {
                assert_eq!((report.pending, report.given_up), (0, 1), "{report}");
                assert_eq!(report.cause.as_ref().unwrap().kind(), ErrorKind::Rejected, "{report}");
                let large = taken.remove(taken.len() - 21);
                turned_down.push(large.payload.len());
                assert_eq!(Vec::from_iter(report.messages.iter().map(Letter::given_back)), [large]);
            }
        }
        println!("turned down: {turned_down:?}");
        assert!(!turned_down.is_empty() && SIZES.ends_with(&turned_down), "{turned_down:?}");
        // A rejection is reported once.
        producer.close(PATIENCE).wait().unwrap();
        // A broker may hang up on it, with neighbours stored and not yet confirmed.
        member.expect(&taken, Repeats::Allowed);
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
