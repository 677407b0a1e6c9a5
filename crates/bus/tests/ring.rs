//! The ring as a program uses it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use swarmlog_bus::{Header, INLINE_BYTES, Publisher, Reader, Refused, Ring, Wait};

const HEADER: Header = Header { sender: 7, action: 2, time_micros: 99 };

fn take(reader: &mut Reader) -> Vec<(u64, Vec<u8>)> {
    let mut events = Vec::new();
    reader.drain(usize::MAX, |event| events.push((event.id, event.payload.to_vec())));
    events
}

#[test]
fn sizes_that_cannot_work_are_refused_with_the_cause() {
    let cause = |error: Option<swarmlog_bus::BadLayout>| error.unwrap().to_string();
    for slots in [0, 3, 1 << 40] {
        assert!(cause(Ring::with_slots(slots).build::<1>().err()).contains("power of two"));
    }
    assert!(cause(Ring::with_slots(2).build::<0>().err()).contains("readers, not 0"));
    assert!(cause(Ring::with_slots(2).build::<65>().err()).contains("readers, not 65"));
    assert!(cause(Ring::with_slots(2).slabs([usize::MAX; 4]).build::<1>().err()).contains("slabs"));
}

#[test]
fn a_million_slots_fill_up_and_a_refusal_uses_no_id() {
    let (mut publisher, [mut reader]) = Ring::with_slots(1 << 20).build().unwrap();
    (0..1 << 20).for_each(|id| assert_eq!(publisher.try_publish(HEADER, b"x"), Ok(id)));
    assert_eq!(publisher.try_publish(HEADER, b"x"), Err(Refused::Full));
    assert_eq!(reader.drain(1, |event| assert_eq!(event.header, HEADER)), 1);
    assert_eq!(publisher.try_claim(2).err(), Some(Refused::Full));
    assert_eq!(publisher.try_publish(HEADER, b"x"), Ok(1 << 20));
    assert_eq!(publisher.claim((1 << 20) + 1).err(), Some(Refused::TooLarge { limit: 1 << 20 }));
    assert_eq!((reader.counters().claimed, reader.counters().refused), ((1 << 20) + 1, 3));
}

#[test]
fn a_payload_takes_a_slab_then_the_heap_and_is_never_cut() {
    let ring = Ring::with_slots(16).slabs([1, 0, 0, 1]).heap_bytes_max(100_000);
    let (mut publisher, [mut first, mut second]) = ring.build().unwrap();
    let payloads = [0, INLINE_BYTES, INLINE_BYTES + 1, 1024, 1024, 70_000]
        .map(|length| Vec::from_iter((0..length).map(|n| n as u8)));
    for round in 1..=3 {
        payloads.iter().for_each(|payload| _ = publisher.try_publish(HEADER, payload).unwrap());
        assert_eq!(publisher.counters().allocated, 2 * round);
        assert!(take(&mut first).iter().map(|(_, payload)| payload).eq(&payloads));
        assert_eq!(publisher.try_publish(HEADER, &[0; 40_000]), Err(Refused::Full));
        assert!(take(&mut second).iter().map(|(_, payload)| payload).eq(&payloads));
    }
    assert_eq!(publisher.publish(HEADER, &[0; 100_001]), Err(Refused::TooLarge { limit: 100_000 }));
}

#[test]
fn a_panic_in_a_publisher_or_a_reader_wedges_nothing() {
    let (mut publisher, [mut reader]) =
        Ring::with_slots(4).slabs([1, 0, 0, 0]).heap_bytes_max(0).build().unwrap();
    for lap in 0..4 {
        let half_written = catch_unwind(AssertUnwindSafe(|| {
            let mut claim = publisher.try_claim(3).unwrap();
            claim.write(HEADER, 1, |bytes| bytes[0] = 1).unwrap();
            claim.write(HEADER, 300, |_| panic!("on purpose"))
        }));
        assert!(half_written.is_err());
        publisher.try_publish(HEADER, &[2; 300]).unwrap();
        let poisoned = catch_unwind(AssertUnwindSafe(|| {
            reader.drain(9, |event| assert_eq!(event.payload, [1]))
        }));
        assert!(poisoned.is_err());
        assert_eq!(publisher.try_publish(HEADER, &[3; 300]), Ok(5 * lap + 4));
        assert_eq!(take(&mut reader), [(5 * lap + 4, vec![3; 300])]);
    }
}

#[test]
fn either_side_learns_that_the_other_has_gone() {
    let (mut publisher, [slow, mut quick]) = Ring::with_slots(1).build().unwrap();
    publisher.publish(HEADER, b"a").unwrap();
    assert_eq!(take(&mut quick).len(), 1);
    let blocked = thread::spawn(move || [b"b", b"c"].map(|text| publisher.publish(HEADER, text)));
    drop(slow);
    assert!(quick.wait(Wait::Sleep));
    quick.drain(1, |event| assert_eq!(event.payload, b"b"));
    assert_eq!(blocked.join().unwrap(), [Ok(1), Ok(2)]);
    assert_eq!(
        (quick.wait(Wait::Spin), take(&mut quick).len(), quick.wait(Wait::Spin)),
        (true, 1, false)
    );

    let (mut publisher, [reader]) = Ring::with_slots(1).build().unwrap();
    publisher.publish(HEADER, b"a").unwrap();
    let blocked = thread::spawn(move || (0..).find_map(|_| publisher.publish(HEADER, b"b").err()));
    drop(reader);
    assert_eq!(blocked.join().unwrap(), Some(Refused::NoReader));
}

#[test]
fn a_reader_that_is_dropped_behind_an_open_claim_keeps_no_slab() {
    let (mut publisher, [mut stays, leaves]) =
        Ring::with_slots(8).slabs([1, 0, 0, 0]).heap_bytes_max(0).build().unwrap();
    let mut other = publisher.clone();
    let claim = other.try_claim(1).unwrap();
    publisher.try_publish(HEADER, &[1; 300]).unwrap();
    drop((leaves, claim));
    assert_eq!(take(&mut stays).len(), 1);
    assert_eq!(publisher.try_publish(HEADER, &[2; 300]), Ok(2));
}

#[test]
fn what_can_never_fit_is_refused_even_by_a_full_ring() {
    let (mut publisher, [_reader]) =
        Ring::with_slots(1).slabs([0; 4]).heap_bytes_max(0).build().unwrap();
    let mut claim = publisher.try_claim(1).unwrap();
    assert_eq!([0, 1].map(|_| claim.write(HEADER, 0, |_| {})), [Ok(0), Err(Refused::ClaimUsedUp)]);
    drop(claim);
    assert_eq!(
        publisher.publish(HEADER, &[0; 257]),
        Err(Refused::TooLarge { limit: INLINE_BYTES })
    );
    assert_eq!(publisher.counters().refused, 2);
}

#[tokio::test]
async fn tasks_on_one_thread_wake_each_other() {
    let (publisher, [mut reader]) =
        Ring::with_slots(2).slabs([1, 0, 0, 0]).heap_bytes_max(0).build().unwrap();
    for (sender, mut publisher) in (0..).zip(vec![publisher; 100]) {
        tokio::spawn(async move {
            publisher.publish_async(Header { sender, ..HEADER }, &[0; 500]).await.unwrap();
            let mut claim = publisher.claim_async(2).await.unwrap();
            claim.write(Header { sender, ..HEADER }, 1, |bytes| bytes[0] = 1).unwrap();
        });
    }
    let mut counts = [0; 100];
    while reader.wait_async().await {
        reader.drain(usize::MAX, |event| {
            let count = &mut counts[event.header.sender as usize];
            assert_eq!(std::mem::replace(count, *count + 1), event.payload[0]);
        });
    }
    assert_eq!(counts, [2; 100]);
}

const EVENTS: u64 = 20_000;

/// Its length and every byte follow from the header.
fn fill(header: Header) -> (usize, u8) {
    let mut random = fastrand::Rng::with_seed(header.sender << 32 | header.time_micros);
    (if random.u8(..) < 8 { random.usize(..80_000) } else { random.usize(..=300) }, random.u8(..))
}

fn send_all(sender: u64, mut publisher: Publisher) {
    let (mut random, mut next) = (fastrand::Rng::with_seed(sender), 0);
    while next < EVENTS {
        let header = |time_micros| Header { sender, action: 0, time_micros };
        if random.bool() {
            let (length, byte) = fill(header(next));
            publisher.publish(header(next), &vec![byte; length]).unwrap();
            next += 1;
            continue;
        }
        let mut claim = publisher.claim(random.usize(..20)).unwrap();
        while next < EVENTS && random.u8(..) > 10 {
            let (length, byte) = fill(header(next));
            match claim.write(header(next), length, |bytes| bytes.fill(byte)) {
                Ok(_) => next += 1,
                Err(_) => break,
            }
        }
    }
}

#[test]
fn with_more_threads_than_cores_nothing_is_lost_doubled_or_torn() {
    let ring = Ring::with_slots(64).slabs([4, 2, 1, 1]).heap_bytes_max(200_000);
    let (publisher, readers) = ring.build::<3>().unwrap();
    let senders = 10 + thread::available_parallelism().unwrap().get();
    let orders = thread::scope(|scope| {
        for (sender, publisher) in (0..).zip(vec![publisher; senders]) {
            scope.spawn(move || send_all(sender, publisher));
        }
        let read = |(mut reader, how): (Reader, Wait)| {
            scope.spawn(move || {
                let (mut counts, mut order) = (vec![0; senders], Vec::new());
                while reader.wait(how) {
                    reader.drain(16, |event| {
                        let ((length, byte), count) =
                            (fill(event.header), &mut counts[event.header.sender as usize]);
                        assert_eq!(std::mem::replace(count, *count + 1), event.header.time_micros);
                        assert!(event.payload == vec![byte; length]);
                        order.push((event.id, event.header.sender));
                    });
                }
                assert_eq!(counts, vec![EVENTS; senders]);
                order
            })
        };
        let readers = Vec::from_iter(
            readers.into_iter().zip([Wait::Sleep, Wait::Yield, Wait::Sleep]).map(read),
        );
        Vec::from_iter(readers.into_iter().map(|reader| reader.join().unwrap()))
    });
    assert!(orders[0].is_sorted() && orders.iter().all(|order| *order == orders[0]));
}

#[test]
fn a_task_that_gives_up_waiting_for_room_is_forgotten() {
    struct Task;
    impl std::task::Wake for Task {
        fn wake(self: std::sync::Arc<Self>) {}
    }
    let (mut publisher, [_reader]) = Ring::with_slots(1).build().unwrap();
    publisher.try_publish(Header::default(), &[]).unwrap();
    let task = std::sync::Arc::new(Task);
    let (waker, mut waiting) =
        (task.clone().into(), Box::pin(publisher.publish_async(Header::default(), &[])));
    assert!(waiting.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    drop((waiting, waker));
    assert_eq!(std::sync::Arc::strong_count(&task), 1);
}

/// It counts the times that the thread was run, which no load on the machine can change.
#[test]
#[cfg(target_os = "linux")]
fn an_idle_reader_is_not_run_at_all() {
    let (mut publisher, [mut reader]) = Ring::with_slots(8).build().unwrap();
    let (tell, told) = std::sync::mpsc::channel();
    let sleeper = std::thread::spawn(move || {
        tell.send(std::fs::canonicalize("/proc/thread-self").unwrap().join("status")).unwrap();
        reader.wait(Wait::Sleep)
    });
    let file = told.recv().unwrap();
    let look = || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let status = std::fs::read_to_string(&file).unwrap();
        let wanted = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        status.lines().filter(wanted).collect::<String>()
    };
    assert!(
        (0..100).any(|_| Some(look()).is_some_and(|it| it.contains("sleeping") && it == look()))
    );
    publisher.publish(Header::default(), &[]).unwrap();
    assert!(sleeper.join().unwrap());
}
