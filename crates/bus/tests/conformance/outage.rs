//! The broker goes away and comes back. JVMs are slow to start, so one outage serves every scene.
//!
//! `SWARMLOG_BUS_CONTROL` is the loopback `IP:PORT` of whoever runs the broker. A connection
//! carries one line, `stop` or `start`, which is answered with the line `done` once it is.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use swarmlog_bus::{Consumer, Error, ErrorKind, Producer, Ring};

use crate::letters::{Letter, Mailbox, Repeats, numbered};
use crate::stage::{Member, PATIENCE, Stage, alone_on_the_named_back_end, eventually};

/// For a wait that can only end by running out.
const IN_VAIN: Duration = Duration::from_millis(300);
const SLOTS: usize = 1024;

#[test]
#[ignore = "needs SWARMLOG_BUS_CONTROL, which `cargo xtask test bus` sets"]
fn nothing_is_lost_in_a_restart_and_what_cannot_be_delivered_is_reported() {
    alone_on_the_named_back_end(|stage| {
        let stage = stage.with(|config| config.ring = Ring::with_slots(SLOTS));
        let mut stranded = Stranded::begin(stage.on_another_topic());
        let idle = stage.on_another_topic().join("all");
        let stream = Stream::begin(stage);

        let outage = Outage::begin();
        for member in [&idle, &stream.member] {
            assert!(eventually(|| member.consumer.fault().is_some()), "a consumer sees no fault");
        }
        stranded.give_up();
        drop(outage);

        stream.finish();
        stranded.finish();
        let fault = || idle.consumer.fault();
        assert!(eventually(|| fault().is_none()), "a fault outlasts the outage: {:?}", fault());
        idle.expect(&[], Repeats::Forbidden);
    });
}

/// Dropping it brings the broker back, so that a failure here does not fail the other tests.
struct Outage;

impl Outage {
    fn begin() -> Self {
        ask("stop").unwrap();
        Self
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        let started = ask("start");
        assert!(started.is_ok() || thread::panicking(), "{started:?}");
    }
}

fn ask(request: &str) -> io::Result<()> {
    let address = std::env::var("SWARMLOG_BUS_CONTROL").ok().and_then(|it| it.parse().ok());
    let address = address.filter(|address: &SocketAddr| address.ip().is_loopback());
    let unset = || io::Error::other("set SWARMLOG_BUS_CONTROL to a loopback IP:PORT");
    let mut control = TcpStream::connect(address.ok_or_else(unset)?)?;
    writeln!(control, "{request}")?;
    match io::read_to_string(control)?.trim() {
        "done" => Ok(()),
        other => Err(io::Error::other(format!("`{request}` was answered with {other:?}"))),
    }
}

/// A producer and a consumer that are at work when the broker dies, and carry on by themselves.
struct Stream {
    stage: Stage,
    member: Member,
    producer: Producer,
    is_over: Arc<AtomicBool>,
    sender: JoinHandle<Vec<Letter>>,
}

impl Stream {
    fn begin(stage: Stage) -> Self {
        const BURST: u64 = 10;
        const SENT_MAX: u64 = 20_000;
        // It reads only afterwards, and so shows what the broker has kept of what it confirmed.
        stage.join("late").expect(&[], Repeats::Forbidden);
        let (member, producer) = (stage.join("live"), stage.producer());
        let is_over = Arc::new(AtomicBool::new(false));
        let (mut own_producer, own_is_over) = (producer.clone(), is_over.clone());
        let sender = thread::spawn(move || {
            let mut sent = Vec::new();
            for first in (0..).step_by(BURST as usize) {
                let is_last = own_is_over.load(Ordering::Relaxed) || first >= SENT_MAX;
                let burst = numbered(first..first + BURST);
                burst.iter().for_each(|letter| letter.send(&mut own_producer));
                sent.extend(burst);
                if is_last {
                    break;
                }
                thread::sleep(Duration::from_millis(5));
            }
            sent
        });
        member.mailbox.wait_for(&numbered(0..500));
        producer.flush(PATIENCE).wait().unwrap();
        Self { stage, member, producer, is_over, sender }
    }

    fn finish(mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        let mut sent = self.sender.join().unwrap();
        let last = numbered(sent.len() as u64..sent.len() as u64 + 200);
        last.iter().for_each(|letter| letter.send(&mut self.producer));
        sent.extend(last);
        self.producer.close(PATIENCE).wait().unwrap();
        let [delivered, stored] = [self.member, self.stage.join("late")].map(|member| {
            let mailbox = member.mailbox.clone();
            member.expect(&sent, Repeats::Allowed);
            mailbox.count() - sent.len()
        });
        println!(
            "restart: of {}, {stored} were stored again and {delivered} came again",
            sent.len()
        );
    }
}

/// Clients whose time runs out while the broker is away: a consumer and a producer are closed, and
/// another producer waits.
struct Stranded {
    stage: Stage,
    consumer: Option<Consumer>,
    mailbox: Mailbox,
    closing: Producer,
    waiting: Producer,
    delivered: Vec<Letter>,
}

impl Stranded {
    fn begin(stage: Stage) -> Self {
        let (mut closing, waiting) = (stage.producer(), stage.producer());
        let delivered = numbered(0..100);
        delivered.iter().for_each(|letter| letter.send(&mut closing));
        closing.flush(PATIENCE).wait().unwrap();
        let Member { consumer, mailbox } = stage.join("all");
        mailbox.wait_for(&delivered);
        Self { stage, consumer: Some(consumer), mailbox, closing, waiting, delivered }
    }

    fn give_up(&mut self) {
        let consumer = self.consumer.take().unwrap();
        assert!(eventually(|| consumer.fault().is_some()), "a consumer sees no fault");
        // It may succeed, if the broker has had all its acknowledgements.
        let failure = consumer.close(IN_VAIN).wait().err();
        assert!(failure.iter().all(|it| it.kind() == ErrorKind::Unavailable), "{failure:?}");

        // With nothing owed, there is nothing to report.
        self.waiting.flush(IN_VAIN).wait().unwrap();
        let later = numbered(100..200);
        later.iter().for_each(|letter| letter.send(&mut self.waiting));
        let has_cause = eventually(|| {
            let report = self.waiting.flush(IN_VAIN).wait().unwrap_err();
            assert_eq!((report.pending, report.given_up, report.messages.len()), (100, 0, 0));
            report.cause.is_some_and(|cause| cause.kind() == ErrorKind::Unavailable)
        });
        assert!(has_cause, "a flush names no cause");
        self.delivered.extend(later);

        let (mut lost, mut clone) = (Vec::new(), self.closing.clone());
        assert_eq!(send_until_refused(&mut clone, Producer::try_send, &mut lost), ErrorKind::Full);
        let report = thread::scope(|scope| {
            let blocked = scope.spawn(|| send_until_refused(&mut clone, Producer::send, &mut lost));
            assert!(self.closing.flush(IN_VAIN).wait().unwrap_err().pending >= SLOTS as u64);
            let report = self.closing.close(IN_VAIN).wait().unwrap_err();
            assert_eq!(blocked.join().unwrap(), ErrorKind::Closed);
            report
        });
        assert_eq!((report.pending, report.given_up), (0, lost.len() as u64));
        assert!(report.messages.iter().map(Letter::given_back).eq(lost), "others are given back");
    }

    /// What was given back while the broker was away must not turn up.
    fn finish(mut self) {
        self.waiting.close(PATIENCE).wait().unwrap();
        let last = numbered(200..300);
        self.stage.deliver(&last);
        self.delivered.extend(last);
        let consumer = self.stage.subscribe("all", &self.mailbox);
        Member { consumer, mailbox: self.mailbox }.expect(&self.delivered, Repeats::Allowed);
    }
}

fn send_until_refused(
    producer: &mut Producer,
    send: impl Fn(&mut Producer, Option<&[u8]>, &[u8]) -> Result<(), Error>,
    taken: &mut Vec<Letter>,
) -> ErrorKind {
    loop {
        let letter = Letter::numbered(1000 + taken.len() as u64);
        match send(producer, letter.key(), &letter.payload) {
            Ok(()) => taken.push(letter),
            Err(refusal) => return refusal.kind(),
        }
    }
}
