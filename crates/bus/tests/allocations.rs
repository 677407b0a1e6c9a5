//! The ring allocates nothing.

#[path = "conformance/counting.rs"]
mod counting;

use swarmlog_bus::{Header, Publisher, Ring, SLAB_BYTES, Wait};

use self::counting::count;

const EVENTS: u64 = 10_000_000;

#[test]
fn ten_million_events_allocate_nothing() {
    let (mut publisher, [mut reader]) = Ring::with_slots(1024).slabs([8; 4]).build().unwrap();
    let (payload, mut bytes) = (vec![7; SLAB_BYTES[3] + 1], 0);
    // Each size of slab comes once in a thousand, and so no pool runs dry.
    let length = |n: u64| *SLAB_BYTES.get(n as usize % 1000).unwrap_or(&256);
    let send = |publisher: &mut Publisher, n: u64| match (n % 3, &payload[..length(n)]) {
        (0, bytes) => publisher.publish(Header::default(), bytes),
        (_, bytes) => publisher
            .claim(1)?
            .write(Header::default(), bytes.len(), |slot| slot.copy_from_slice(bytes)),
    };
    let ((in_sending, mut publisher), in_reading) = std::thread::scope(|scope| {
        let sender = scope.spawn(move || {
            let in_sending =
                count(|| (0..EVENTS).for_each(|n| _ = send(&mut publisher, n).unwrap()));
            (in_sending, publisher)
        });
        let in_reading = count(|| {
            let mut seen = 0;
            while seen < EVENTS && reader.wait(Wait::Sleep) {
                seen += reader.drain(256, |event| bytes += event.payload.len()) as u64;
            }
        });
        (sender.join().unwrap(), in_reading)
    });
    assert_eq!((in_sending, in_reading, bytes), (0, 0, (0..EVENTS).map(length).sum()));
    assert_eq!(count(|| _ = publisher.publish(Header::default(), &payload).unwrap()), 1);
}
