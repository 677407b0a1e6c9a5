//! Who gets a message, and when it comes again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use swarmlog_bus::{Consumer, Kind};

use crate::letters::{Letter, Repeats, numbered};
use crate::stage::{Member, PATIENCE, Stage, eventually, on_each_back_end};

#[test]
fn two_groups_each_get_all() {
    on_each_back_end(|stage| {
        let (members, letters) = (["one", "two"].map(|name| stage.join(name)), numbered(0..1000));
        stage.deliver(&letters);
        members.into_iter().for_each(|member| member.expect(&letters, Repeats::Forbidden));
    });
}

#[test]
fn a_new_group_starts_at_the_oldest() {
    on_each_back_end(|stage| {
        let letters = numbered(0..300);
        stage.deliver(&letters);
        stage.join("first").expect(&letters, Repeats::Forbidden);
        // nsqd keeps a topic's messages only for its first channel.
        if stage.kind() != Kind::Nsq {
            stage.join("second").expect(&letters, Repeats::Forbidden);
        }
    });
}

#[test]
fn members_share_a_topic_and_one_takes_over_what_the_other_leaves() {
    const HANDLED_BY_THE_LEAVER: usize = 200;
    on_each_back_end(|stage| {
        let (mailbox, leaver) = (stage.mailbox(), Arc::new(OnceLock::new()));
        let join = |member: usize| {
            let (mailbox, leaver, mut handled) = (mailbox.clone(), leaver.clone(), 0);
            let consumer =
                stage.bus.subscribe(&stage.topic, &stage.group("both"), move |delivery| {
                    // The first to get this far sticks, so that it leaves with messages in hand.
                    if handled == HANDLED_BY_THE_LEAVER && *leaver.get_or_init(|| member) == member
                    {
                        return Err("stuck".into());
                    }
                    handled += 1;
                    mailbox.put(delivery);
                    Ok(())
                });
            consumer.wait().unwrap()
        };
        let (mut members, letters) = (vec![join(0), join(1)], numbered(0..2000));
        stage.deliver(&letters[..1000]);
        assert!(eventually(|| leaver.get().is_some()), "only {} have come", mailbox.count());
        members.remove(*leaver.get().unwrap()).close(PATIENCE).wait().unwrap();
        stage.deliver(&letters[1000..]);
        mailbox.wait_for(&letters);
        members.remove(0).close(PATIENCE).wait().unwrap();
        // A partition may move while a handler is at one of its messages.
        mailbox.check(&letters, Repeats::Allowed);
        let repeats = mailbox.count() - letters.len();
        assert!(repeats < HANDLED_BY_THE_LEAVER, "{repeats} have come again");
    });
}

#[test]
fn members_that_come_and_go_in_mid_stream_lose_nothing() {
    on_each_back_end(|stage| {
        let (mailbox, mut producer, letters) =
            (stage.mailbox(), stage.producer(), numbered(0..3000));
        let mut member = stage.subscribe("all", &mailbox);
        for share in letters.chunks(1000) {
            share[..500].iter().for_each(|letter| letter.send(&mut producer));
            let next = stage.subscribe("all", &mailbox);
            share[500..].iter().for_each(|letter| letter.send(&mut producer));
            mailbox.wait_for(&share[..1]);
            std::mem::replace(&mut member, next).close(PATIENCE).wait().unwrap();
        }
        producer.close(PATIENCE).wait().unwrap();
        Member { consumer: member, mailbox }.expect(&letters, Repeats::Allowed);
    });
}

#[test]
fn a_handler_that_fails_or_panics_gets_its_message_again() {
    on_each_back_end(|stage| {
        let (mailbox, letters) = (stage.mailbox(), numbered(0..50));
        let (attempts, hard) = (Arc::new(Mutex::new(Vec::new())), letters[20].payload.clone());
        let (own_mailbox, own_attempts) = (mailbox.clone(), attempts.clone());
        let names = [stage.topic.clone(), stage.group("all")];
        let consumer = stage.bus.subscribe(&stage.topic, &stage.group("all"), move |delivery| {
            assert_eq!(names, [delivery.topic, delivery.group]);
            if delivery.payload == hard {
                own_attempts.lock().unwrap().push(delivery.attempt);
                match delivery.attempt {
                    1 | 3 => return Err("not yet".into()),
                    2 => panic!("a handler's panic, on purpose"),
                    _ => {}
                }
            }
            own_mailbox.put(delivery);
            Ok(())
        });
        let consumer = consumer.wait().unwrap();
        stage.deliver(&letters);
        mailbox.wait_for(&letters);
        consumer.close(PATIENCE).wait().unwrap();
        mailbox.check(&letters, Repeats::Forbidden);
        assert_eq!(*attempts.lock().unwrap(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_group_resumes_after_what_it_has_handled() {
    on_each_back_end(|stage| {
        let (member, letters) = (stage.join("all"), numbered(0..600));
        stage.deliver(&letters[..300]);
        member.expect(&letters[..300], Repeats::Forbidden);
        stage.deliver(&letters[300..]);
        stage.join("all").expect(&letters[300..], Repeats::Forbidden);
    });
}

#[test]
fn a_group_that_has_left_within_a_batch_resumes_there() {
    const HANDLED: usize = 37;
    on_each_back_end(|stage| {
        let (mailbox, letters) = (stage.mailbox(), numbered(0..500));
        stage.deliver(&letters);
        let own = mailbox.clone();
        let consumer = stage.bus.subscribe(&stage.topic, &stage.group("all"), move |delivery| {
            if own.count() == HANDLED {
                return Err("no more".into());
            }
            own.put(delivery);
            Ok(())
        });
        let consumer = consumer.wait().unwrap();
        assert!(eventually(|| mailbox.count() == HANDLED), "only {} have come", mailbox.count());
        consumer.close(PATIENCE).wait().unwrap();

        let handled = BTreeSet::from_iter(mailbox.letters().into_iter().map(|it| it.payload));
        let rest = Vec::from_iter(letters.into_iter().filter(|it| !handled.contains(&it.payload)));
        stage.join("all").expect(&rest, Repeats::Forbidden);
    });
}

/// 12 MB, where a consumer holds 8 MiB.
fn more_than_a_buffer() -> Vec<Letter> {
    let mut letters = numbered(0..120);
    letters.iter_mut().for_each(|letter| letter.payload.resize(100_000, 0));
    letters
}

/// A member that fails at its first message, for long enough that Kafka's partitions are paused.
fn stick(stage: &Stage) -> Consumer {
    let (tried, tries) = std::sync::mpsc::channel();
    let stuck = stage.bus.subscribe(&stage.topic, &stage.group("all"), move |_| {
        tried.send(())?;
        Err("stuck".into())
    });
    let stuck = stuck.wait().unwrap();
    tries.recv_timeout(PATIENCE).unwrap();
    thread::sleep(Duration::from_secs(2));
    stuck
}

#[test]
fn a_member_whose_buffer_is_full_can_close() {
    on_each_back_end(|stage| {
        let letters = more_than_a_buffer();
        stage.deliver(&letters);
        stick(&stage).close(PATIENCE).wait().unwrap();
        stage.join("all").expect(&letters, Repeats::Forbidden);
    });
}

#[test]
fn a_handler_that_was_held_up_gets_a_backlog_larger_than_its_buffer() {
    on_each_back_end(|stage| {
        let (mailbox, gate) = (stage.mailbox(), Arc::new(Mutex::new(())));
        let (own_mailbox, own_gate) = (mailbox.clone(), gate.clone());
        let consumer = stage.bus.subscribe(&stage.topic, &stage.group("all"), move |delivery| {
            drop(own_gate.lock());
            own_mailbox.put(delivery);
            Ok(())
        });
        let (consumer, shut) = (consumer.wait().unwrap(), gate.lock());
        let letters = more_than_a_buffer();
        stage.deliver(&letters);
        // Long enough for Kafka's partitions to be paused.
        thread::sleep(Duration::from_secs(3));
        drop(shut);
        mailbox.wait_for(&letters);
        consumer.close(PATIENCE).wait().unwrap();
        mailbox.check(&letters, Repeats::Forbidden);
    });
}

#[test]
fn a_member_whose_buffer_is_full_does_not_stall_a_newcomer() {
    on_each_back_end(|stage| {
        if stage.kind() != Kind::Kafka {
            return;
        }
        let letters = more_than_a_buffer();
        stage.deliver(&letters);
        let stuck = stick(&stage);
        let newcomer = stage.join("all");
        assert!(eventually(|| newcomer.mailbox.count() > 0), "the group has not rebalanced");
        drop(stuck);
        newcomer.expect(&letters, Repeats::Allowed);
    });
}
