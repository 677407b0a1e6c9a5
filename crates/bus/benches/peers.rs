//! 256-byte events from one and from four threads to one that reads every byte, beside other
//! queues of the same size. Whoever finds a queue full or empty yields, unless it can only block.

use std::hint::black_box;
use std::thread::{self, yield_now};
use std::time::{Duration, Instant};

use disruptor::{BusySpin, Producer};
use swarmlog_bus::{Header, Publisher, Ring, Wait};

const SLOTS: usize = 4096;
const BATCH: usize = 64;
const EVENTS: usize = 20 << 20;
const RUNS: usize = 5;
const PACED_EVENTS: u32 = 4_000_000;
const PACE: Duration = Duration::from_nanos(500);

type Payload = [u8; 256];
const PAYLOAD: &Payload = &[1; 256];

#[derive(Clone)]
struct Slot(Header, Payload);

impl Default for Slot {
    fn default() -> Self {
        Self(Header::default(), [0; 256])
    }
}

impl Slot {
    fn fill(&mut self) {
        (self.0, self.1) = (Header::default(), *black_box(PAYLOAD));
    }
}

fn sum(payload: &[u8]) -> u64 {
    payload.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).fold(0, u64::wrapping_add)
}

/// `send` passes one batch on, and `receive` adds up what there is and counts it.
fn race<S: Send>(
    senders: Vec<S>,
    send: impl Fn(&mut S) + Sync,
    mut receive: impl FnMut(&mut u64) -> usize,
) -> f64 {
    let (batches, send, start) = (EVENTS / BATCH / senders.len(), &send, Instant::now());
    let (mut seen, mut total) = (0, 0);
    thread::scope(|scope| {
        for mut sender in senders {
            scope.spawn(move || (0..batches).for_each(|_| send(&mut sender)));
        }
        while seen < EVENTS {
            match receive(&mut total) {
                0 => yield_now(),
                count => seen += count,
            }
        }
    });
    assert_eq!(total, sum(PAYLOAD).wrapping_mul(EVENTS as u64));
    EVENTS as f64 / start.elapsed().as_secs_f64() / 1e6
}

fn add(total: &mut u64, payload: &[u8]) {
    *total = total.wrapping_add(sum(payload));
}

fn ring(senders: usize, send: fn(&mut Publisher)) -> f64 {
    let (publisher, [mut reader]) = Ring::with_slots(SLOTS).build().unwrap();
    race(vec![publisher; senders], send, |total| {
        reader.wait(Wait::Yield);
        reader.drain(SLOTS / 4, |event| add(total, event.payload))
    })
}

fn publish_each(publisher: &mut Publisher) {
    (0..BATCH).for_each(|_| _ = publisher.publish(Header::default(), black_box(PAYLOAD)).unwrap());
}

fn publish_batch(publisher: &mut Publisher) {
    let (mut claim, copy) = (publisher.claim(BATCH).unwrap(), |bytes: &mut [u8]| {
        bytes.copy_from_slice(black_box(PAYLOAD))
    });
    (0..BATCH).for_each(|_| _ = claim.write(Header::default(), PAYLOAD.len(), copy).unwrap());
}

fn disrupt(producer: &mut impl Producer<Slot>, at_once: usize) {
    for _ in 0..BATCH / at_once {
        while producer.try_batch_publish(at_once, |slots| slots.for_each(Slot::fill)).is_err() {
            yield_now();
        }
    }
}

/// With one sender it is the faster kind, which allows no second.
fn disruptor(senders: usize, at_once: usize) -> f64 {
    macro_rules! run {
        ($build:ident, $all:expr) => {{
            let (mut poller, builder) =
                disruptor::$build(SLOTS, Slot::default, BusySpin).new_event_poller();
            race(
                $all(builder.build()),
                |producer| disrupt(producer, at_once),
                |total| {
                    poller
                        .poll()
                        .map_or(0, |mut slots| (&mut slots).map(|slot| add(total, &slot.1)).count())
                },
            )
        }};
    }
    match senders {
        1 => run!(build_single_producer, |only| vec![only]),
        _ => run!(build_multi_producer, |first| vec![first; senders]),
    }
}

fn thingbuf(senders: usize) -> f64 {
    let queue = thingbuf::ThingBuf::<Slot>::new(SLOTS);
    let send = |(): &mut ()| {
        for _ in 0..BATCH {
            while queue.push_with(Slot::fill).is_err() {
                yield_now();
            }
        }
    };
    race(vec![(); senders], send, |total| queue.pop_with(|slot| add(total, &slot.1)).iter().count())
}

fn crossbeam(senders: usize) -> f64 {
    let (sender, receiver) = crossbeam_channel::bounded(SLOTS);
    race(
        vec![sender; senders],
        |sender| {
            (0..BATCH)
                .for_each(|_| sender.send(Slot(Header::default(), *black_box(PAYLOAD))).unwrap())
        },
        |total| receiver.try_iter().map(|slot| add(total, &slot.1)).count(),
    )
}

/// In ms, from when each event was due.
fn paced_p99(senders: u32) -> f64 {
    let (publisher, [mut reader]) = Ring::with_slots(SLOTS).build().unwrap();
    let (mut delays, start) =
        (vec![Duration::MAX; PACED_EVENTS as usize], Instant::now() + Duration::from_millis(100));
    thread::scope(|scope| {
        for (first, mut publisher) in (0..).zip(vec![publisher; senders as usize]) {
            scope.spawn(move || {
                for action in (first..PACED_EVENTS).step_by(senders as usize) {
                    while Instant::now() < start + PACE * action {
                        yield_now();
                    }
                    publisher.publish(Header { action, ..Header::default() }, PAYLOAD).unwrap();
                }
            });
        }
        while reader.wait(Wait::Yield) {
            reader.drain(SLOTS / 4, |event| {
                black_box(sum(event.payload));
                delays[event.header.action as usize] =
                    (start + PACE * event.header.action).elapsed();
            });
        }
    });
    delays.select_nth_unstable(PACED_EVENTS as usize / 100 * 99).1.as_secs_f64() * 1e3
}

fn main() {
    type Contender = fn(usize) -> f64;
    let contenders: [(&str, Contender); 7] = [
        ("The ring, one by one", |senders| ring(senders, publish_each)),
        ("The ring, in claims of 64", |senders| ring(senders, publish_batch)),
        ("`disruptor`, one by one", |senders| disruptor(senders, 1)),
        ("`disruptor`, in batches of 64", |senders| disruptor(senders, BATCH)),
        ("`thingbuf`", thingbuf),
        ("`crossbeam-channel`", crossbeam),
        ("The ring's P99 in ms, at 2,000,000 a second", |senders| paced_p99(senders as u32)),
    ];
    let runs = [(); RUNS].map(|()| contenders.map(|(_, run)| [1, 4].map(run)));
    println!("| Million events a second | 1 producer | 4 producers |\n|---|--:|--:|");
    for (row, (name, _)) in contenders.iter().enumerate() {
        let [one, four] = [0, 1].map(|column| {
            let mut figures = runs.map(|run| run[row][column]);
            figures.sort_by(f64::total_cmp);
            format!("{:.2} ({:.2} to {:.2})", figures[RUNS / 2], figures[0], figures[RUNS - 1])
        });
        println!("| {name} | {one} | {four} |");
    }
}
