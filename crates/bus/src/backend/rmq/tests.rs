use std::io::Write;

use bytes::{BufMut, Bytes, BytesMut};

use super::frame::{Command, Malformed, response};
use super::group::Identity;
use super::holdings::Holdings;
use super::message::{self, INFLATED_BYTES_MAX, KEY_BYTES_MAX, take_stored};
use super::route::{self, Queue, Route};
use super::send::{Parcel, pack};
use super::*;
use crate::batch::Batch;
use crate::{ErrorKind, Kind};

fn queue(index: u32) -> Queue {
    Queue { broker: "a".into(), index }
}

fn frame(serialisation: u8, header: &[u8]) -> Vec<u8> {
    let length = header.len() as u32;
    let prefix = [4 + length, u32::from(serialisation) << 24 | length].map(u32::to_be_bytes);
    [prefix.as_flattened(), header].concat()
}

fn decode(bytes: &[u8]) -> Result<Option<Command>, Malformed> {
    Command::decode(&mut bytes.into())
}

fn stored(offset: u64, flags: u32, body: &[u8]) -> Vec<u8> {
    let (mut rest, mut crc) = (Vec::new(), flate2::Crc::new());
    crc.update(body);
    rest.put_u32(0xdaa3_20a7);
    rest.put_u32(crc.sum() & 0x7fff_ffff);
    rest.put_u64(0);
    rest.put_u64(offset);
    rest.put_u64(0);
    rest.put_u32(flags);
    rest.put_bytes(0, 44 + 12 * (flags & 0x30).count_ones() as usize);
    rest.put_u32(body.len() as u32);
    rest.put_slice(body);
    rest.put_slice(b"\x01t\x00\x0fSHARDING_KEY\x01k\x02");
    [&(4 + rest.len() as u32).to_be_bytes()[..], &rest].concat()
}

fn payload_of(stored: &[u8]) -> Result<Bytes, Malformed> {
    take_stored(&mut Bytes::copy_from_slice(stored)).map(|(message, _)| message.payload)
}

#[test]
fn name_servers_are_listed_in_any_of_the_usual_ways() {
    let parse = |text| Rmq::new(&Config::new(Kind::Rmq, text)).map(|rmq| rmq.addresses).ok();
    assert_eq!(parse("a:1; http://b:2/,[::1]:3;").unwrap(), ["a:1", "b:2", "[::1]:3"]);
    for bad in ["", ";", "a", "a:1;b", "https://a:1", "pulsar://a:1"] {
        assert_eq!(parse(bad), None, "{bad}");
    }
}

#[test]
fn a_frame_that_is_cut_short_waits() {
    let (command, mut bytes) = (Command::new(11).with("a", "\x01").with_body("b"), BytesMut::new());
    command.clone().encode(&mut bytes);
    assert_eq!(decode(&bytes), Ok(Some(command)));
    assert!((0..bytes.len()).all(|end| decode(&bytes[..end]) == Ok(None)));
}

#[test]
fn a_malformed_frame_is_an_error() {
    let (empty, beyond) = (vec![0; 4], vec![0, 0, 0, 4, 0, 0, 0, 9]);
    for bad in [b"HTTP/1.1 400".into(), empty, beyond, frame(0, b"{}"), frame(2, b"{\"code\":0}")] {
        assert!(decode(&bad).is_err(), "{bad:?}");
    }
}

#[test]
fn a_binary_header_is_read_whole_or_not_at_all() {
    let header = b"\0\x28\0\0\0\0\0\0\x07\0\0\0\x02\0\0\0\0\0\0\0\x08\0\x01g\0\0\0\x01v";
    let expected = Command { opaque: 7, ..Command::new(40).with("g", "v") };
    assert_eq!(decode(&frame(1, header)), Ok(Some(expected)));
    assert!((0..header.len()).all(|end| decode(&frame(1, &header[..end])).is_err()));
}

#[test]
fn the_signature_covers_the_values_by_name_and_then_the_body() {
    // The second case of RFC 2202.
    let command = Command::new(0).with("b", "want ").with("a", "do ya ").with_body("for nothing?");
    let signed = command.signed(&Login::new("what ", "Jefe"));
    assert_eq!(signed.fields["Signature"], "7/zfauXrL6LSdBbV8YTfnCWafHk=");
}

#[test]
fn any_key_comes_back() {
    for key in [&b"plain"[..], "é".as_bytes(), b"\x01\x02", b"\0", b"\xff", &[1; KEY_BYTES_MAX]] {
        let properties = message::properties(Some(key)).unwrap();
        assert_eq!(message::key_in(properties.as_bytes()).unwrap(), key);
    }
    let too_long = message::properties(Some(&[1; KEY_BYTES_MAX + 1]));
    assert_eq!(too_long.unwrap_err().kind(), ErrorKind::Rejected);
    assert_eq!(message::key_in(b"A\x01b\x02__SHARDINGKEY\x01java").unwrap(), "java");
}

#[test]
fn a_stored_message_that_is_cut_short_or_damaged_is_an_error() {
    for host_flags in [0, 0x10, 0x30] {
        let whole = stored(7, host_flags, b"body");
        assert_eq!(payload_of(&whole).unwrap(), "body");
        for end in 0..whole.len() {
            let mut cut = whole[..end].to_vec();
            assert!(payload_of(&cut).is_err());
            cut.iter_mut().zip((end as u32).to_be_bytes()).for_each(|(old, new)| *old = new);
            assert!(payload_of(&cut).is_err());
            let mut damaged = whole.clone();
            damaged[end] ^= 0xff;
            assert!(payload_of(&damaged).ok().is_none_or(|payload| payload == "body"));
        }
    }
}

#[test]
fn every_codec_is_read_and_none_without_a_limit() {
    let payload = vec![7; 5000];
    let zlib = message::compress(&payload).unwrap();
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    lz4.write_all(&payload).unwrap();
    let (lz4, zstd) = (lz4.finish().unwrap(), zstd::encode_all(&payload[..], 1).unwrap());
    for (flags, body) in [(1, &zlib), (0x301, &zlib), (0x101, &lz4), (0x201, &zstd)] {
        assert_eq!(payload_of(&stored(0, flags, body)).unwrap(), payload);
        assert!(payload_of(&stored(0, flags, &body[..body.len() / 2])).is_err(), "{flags:x}");
    }
    let too_large = zstd::encode_all(&vec![0; INFLATED_BYTES_MAX + 1][..], 1).unwrap();
    assert!(payload_of(&stored(0, 0x201, &too_large)).is_err());
}

#[test]
fn a_route_may_have_bare_keys_but_not_any_number_of_queues() {
    let parse = |queues: u32| {
        let text = r#"{"brokerDatas":[{"brokerName":"a","brokerAddrs":{0:"h:1",1:"h:2"}}],
            "queueDatas":[{"brokerName":"a","perm":6,"readQueueNums":#,"writeQueueNums":1}]}"#;
        Route::parse(text.replace('#', &queues.to_string()).as_bytes())
    };
    let route = parse(2).unwrap();
    assert_eq!(route.masters["a"], "h:1");
    assert_eq!((route.writable, route.readable), (vec![queue(0)], vec![queue(0), queue(1)]));
    assert!(parse(u32::MAX).is_err());
}

#[test]
fn shares_are_those_of_stock_clients() {
    let members = ["c", "a", "b"].map(String::from);
    let shares = |queues| ["a", "b", "c", "x"].map(|me| route::share(queues, &members, me));
    assert_eq!(shares(8), [0..3, 3..6, 6..8, 0..0]);
    assert_eq!(shares(2), [0..1, 1..2, 2..2, 0..0]);

    let (me, of_another_topic) = (Identity::new("t", "g"), Identity::new("u", "g"));
    let members = vec![me.client_id.clone(), of_another_topic.client_id, "10.0.0.1@7".into()];
    assert_eq!(me.share(4, members), 2..4);
    assert_eq!(me.share(4, vec![me.client_id.clone(); 2]), 0..4);
}

#[test]
fn a_compressed_message_goes_alone_and_keeps_its_place() {
    let (mut batch, queues) = (Batch::default(), [queue(0), queue(1)]);
    for size in [1, 1, 5000, 1] {
        batch.push(0, |bytes| {
            bytes.put_bytes(b'k', 1 + size);
            Some(1)
        });
    }
    let parcels: Vec<_> = pack(&batch, &queues, 0, true).unwrap().into_values().flatten().collect();
    use Parcel::{Batch as Many, Single};
    assert!(matches!(
        parcels[..],
        [Many { count: 2, .. }, Single { flags: 1, .. }, Many { count: 1, .. }]
    ));
}

#[test]
fn only_what_is_handled_is_committed_and_the_rest_is_pulled_again() {
    let mut holdings = Holdings::default();
    holdings.add(queue(0), 5);
    let body = [stored(5, 0, b"a"), stored(6, 0, b"b"), stored(7, 1, b"not zlib")].concat();
    let pulled = Command::new(response::SUCCESS).with("nextBeginOffset", 8).with_body(body);
    let (_, _, ticket) = holdings.start_pulls().remove(0);
    assert_eq!(holdings.pulled(queue(0), ticket, pulled.clone()).unwrap().len(), 2);
    assert!(holdings.obstacle().unwrap().to_string().contains("at offset 7"));
    assert_eq!((holdings.take_uncommitted(), holdings.start_pulls()), (vec![], vec![]));

    holdings.handled(1);
    holdings.rewind();
    assert_eq!(holdings.take_uncommitted(), [(queue(0), 6)]);
    assert_eq!(holdings.start_pulls()[0].1, 6);
    assert_eq!(holdings.pulled(queue(0), ticket, pulled), Ok(vec![]), "that pull was given up");
}
