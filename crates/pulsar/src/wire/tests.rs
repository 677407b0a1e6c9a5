use super::*;
use crate::proto::Send;

fn feed(inbox: &mut Inbox, bytes: &mut &[u8], most: usize) {
    let buffer = inbox.buffer();
    let count = most.min(bytes.len()).min(buffer.capacity() - buffer.len());
    assert!(count > 0, "the inbox must always have room");
    buffer.extend_from_slice(bytes.split_off(..count).unwrap());
}

fn first_fault(mut bytes: &[u8]) -> Option<Fault> {
    let mut inbox = Inbox::new(1 << 20);
    loop {
        match inbox.next_frame() {
            Err(fault) => return Some(fault),
            Ok(Some(frame)) => drop(verified_body(frame.rest)),
            Ok(None) if bytes.is_empty() => return None,
            Ok(None) => feed(&mut inbox, &mut bytes, usize::MAX),
        }
    }
}

fn push_send(outbox: &mut Outbox, sequence_id: u64, body: &Bytes) {
    let command = Body::Send(Send { sequence_id, ..Send::default() });
    outbox.push_entry(command, crc32c::crc32c(body), &[body]);
}

#[test]
fn frames_survive_any_cutting_of_the_stream() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bodies: Vec<Bytes> = (0..60)
            .map(|index| vec![index as u8; random.usize(..[50, 3_000, 20_000, 200_000][index % 4])])
            .map(Bytes::from)
            .collect();
        let (mut outbox, mut stream) = (Outbox::default(), Vec::new());
        for (index, body) in bodies.iter().enumerate() {
            push_send(&mut outbox, index as u64, body);
            stream.extend(outbox.copy_to_bytes(random.usize(..=outbox.remaining())));
        }
        stream.extend(outbox.copy_to_bytes(outbox.remaining()));

        let (mut inbox, mut rest) = (Inbox::new(1 << 20), &stream[..]);
        for (index, body) in bodies.iter().enumerate() {
            let frame = loop {
                match inbox.next_frame().unwrap() {
                    Some(frame) => break frame,
                    None => feed(&mut inbox, &mut rest, 1 << random.u32(..18)),
                }
            };
            let Some(Body::Send(send)) = frame.command else { panic!("seed {seed}: not a send") };
            assert_eq!(send.sequence_id, index as u64, "seed {seed}");
            assert_eq!(&verified_body(frame.rest).unwrap().0, body, "seed {seed}");
        }
    }
}

#[test]
fn other_protocols_are_named() {
    assert_eq!(first_fault(b"GET / HTTP/1.1\r\n"), Some(Fault::Http));
    assert_eq!(first_fault(&[0x16, 0x03, 0x01, 0x02, 0x00]), Some(Fault::Tls));
    let oversized = Fault::Oversized { size: u32::MAX as usize, limit: 1 << 20 };
    assert_eq!(first_fault(&[0xff; 4]), Some(oversized));
}

#[test]
fn damaged_streams_give_faults_and_no_panic() {
    let mut outbox = Outbox::default();
    (0..4).for_each(|index| push_send(&mut outbox, index, &Bytes::from_static(b"body")));
    let intact = outbox.copy_to_bytes(outbox.remaining()).to_vec();
    assert_eq!(first_fault(&intact), None);
    let mut random = fastrand::Rng::with_seed(1);
    let faults = (0..5_000).filter_map(|_| {
        let mut damaged = intact.clone();
        damaged[random.usize(..intact.len())] = random.u8(..);
        first_fault(&damaged)
    });
    assert!(faults.count() > 1_000);
}
