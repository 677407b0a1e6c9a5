//! A program that leans on all of the public interface: each signature, field, variant and trait.
//! If it stops compiling, so would somebody else's. Lines are added here, and never changed.

#![allow(clippy::type_complexity, reason = "the types are spelt out on purpose")]

use std::fmt::{Debug, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use swarmlog_bus::{
    BadLayout, Bus, Claim, Config, Consumer, Counters, Delivery, Error, ErrorKind, Event, Feed,
    HandlerError, Header, INLINE_BYTES, Kind, Login, Message, NotForwarded, Pending, Producer,
    Publisher, Reader, Refused, Ring, SLAB_BYTES, Undelivered, Wait,
};

macro_rules! implements {
    ($bounds:tt: $($type:ty),+) => { $(implements!(@one $bounds $type);)+ };
    (@one [$($bounds:tt)+] $type:ty) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

implements!([Debug + Send + Unpin + 'static]: Publisher, Reader, Producer, Consumer, Feed, Pending<()>);
implements!([Debug + Send]: Claim);
implements!([Sync]: Publisher, Reader, Producer, Consumer, Feed);
implements!([Clone]: Publisher, Producer, Undelivered);
implements!([Clone + Debug + Send + Sync + 'static]: Ring, Bus, Config, Login, Message, Error, BadLayout);
implements!([Copy + Debug + Send + Sync]: Header, Event, Delivery, Counters, Refused, Wait, Kind, ErrorKind);
implements!([Eq]: Header, Counters, Refused, Wait, Kind, ErrorKind, Error, BadLayout, Login, Message);
implements!([Default]: Header, Undelivered);
implements!([std::error::Error + Send + Sync + 'static]: BadLayout, Refused, Error, Undelivered, NotForwarded);
implements!([Display + FromStr<Err = Error>]: Kind);
implements!([From<NotForwarded>]: Error);
implements!([Future<Output = u8>]: Pending<u8>);

const _: (usize, [usize; 4]) = (INLINE_BYTES, SLAB_BYTES);
const _: fn(usize) -> Ring = Ring::with_slots;
const _: fn(Ring, [usize; 4]) -> Ring = Ring::slabs;
const _: fn(Ring, usize) -> Ring = Ring::heap_bytes_max;
const _: fn(Ring) -> Result<(Publisher, [Reader; 2]), BadLayout> = Ring::build::<2>;
const _: fn(Ring, usize) -> Result<(Publisher, Vec<Reader>), BadLayout> = Ring::build_for;
const _: fn(u64, u32) -> Header = Header::now;
const _: [fn(&mut Publisher, Header, &[u8]) -> Result<u64, Refused>; 2] =
    [Publisher::publish, Publisher::try_publish];
const _: [fn(&mut Publisher, usize) -> Result<Claim, Refused>; 2] =
    [Publisher::claim, Publisher::try_claim];
const _: fn(&Publisher) -> Counters = Publisher::counters;
const _: fn(&Claim) -> usize = |claim| claim.remaining();
const _: fn(&mut Claim, Header, usize, Box<dyn FnOnce(&mut [u8]) + '_>) -> Result<u64, Refused> =
    |claim, header, length, fill| claim.write(header, length, fill);
const _: fn(&mut Reader, usize, &mut dyn FnMut(Event)) -> usize =
    |reader, most, see| reader.drain(most, see);
const _: fn(&mut Reader, Wait) -> bool = Reader::wait;
const _: fn(&Reader) -> Counters = Reader::counters;

const _: fn(Kind, &str) -> [Config; 2] =
    |kind, at| [Config::new(kind, at), Config::new(kind, at.to_owned())];
const _: fn() -> Result<Config, Error> = Config::from_env;
const _: fn(&str, String) -> Login = |user, secret| Login::new(user, secret);
const _: fn(Config) -> Result<Bus, Error> = Bus::new;
const _: fn() -> Result<Bus, Error> = Bus::from_env;
const _: fn(&Bus, &str) -> Pending<Result<Producer, Error>> = Bus::producer;
const _: fn(
    &Bus,
    Reader,
    &str,
    Box<dyn FnMut(Event, &mut Vec<u8>, &mut Vec<u8>) -> bool + Send>,
) -> Pending<Result<Feed, NotForwarded>> = Bus::forward;
const _: fn(
    &Bus,
    &str,
    &str,
    Box<dyn FnMut(Delivery) -> Result<(), HandlerError> + Send>,
) -> Pending<Result<Consumer, Error>> = Bus::subscribe;
const _: fn(Box<dyn std::error::Error + Send + Sync>) -> HandlerError = |error| error;
const _: [fn(&mut Producer, Option<&[u8]>, &[u8]) -> Result<(), Error>; 2] =
    [Producer::send, Producer::try_send];
const _: fn(&mut Producer, Option<&[u8]>, &[Box<[u8]>]) -> Result<(), Error> = Producer::send_batch;
const _: [fn(&Producer, Duration) -> Pending<Result<(), Undelivered>>; 2] =
    [Producer::flush, Producer::close];
const _: fn(&Producer) -> Counters = Producer::counters;
const _: [fn(&Feed, Duration) -> Pending<Result<(), Undelivered>>; 2] = [Feed::flush, Feed::close];
const _: fn(&Consumer) -> Option<Error> = Consumer::fault;
const _: fn(Consumer, Duration) -> Pending<Result<(), Error>> = Consumer::close;
const _: fn(Pending<u8>) -> u8 = Pending::wait;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: (fn(&Message) -> Option<&[u8]>, fn(&Message) -> &[u8]) = (Message::key, Message::payload);

fn sendable<T>(_: impl Future<Output = T> + Send) {}

const _: fn(Publisher, Reader, Producer) = |mut publisher, mut reader, mut producer| {
    sendable::<Result<u64, Refused>>(publisher.publish_async(Header::default(), b""));
    sendable::<Result<Claim, Refused>>(publisher.claim_async(1usize));
    sendable::<bool>(reader.wait_async());
    sendable::<Result<(), Error>>(producer.send_async(None, b""));
    sendable::<Result<(), Error>>(producer.send_batch_async(None, &["text"]));
};

// Users build it, so it cannot grow.
const _: Header = Header { sender: 0u64, action: 0u32, time_micros: 0u64 };

const _: [Wait; 3] = [Wait::Spin, Wait::Yield, Wait::Sleep];
const _: [Kind; 6] =
    [Kind::Memory, Kind::Embedded, Kind::Pulsar, Kind::Kafka, Kind::Nsq, Kind::Rmq];
const _: [ErrorKind; 5] = [
    ErrorKind::Invalid,
    ErrorKind::Unavailable,
    ErrorKind::Full,
    ErrorKind::Rejected,
    ErrorKind::Closed,
];
const _: [Refused; 4] =
    [Refused::Full, Refused::TooLarge { limit: 0usize }, Refused::NoReader, Refused::ClaimUsedUp];

const _: fn(Event) -> (u64, Header, &[u8]) = |it| (it.id, it.header, it.payload);
const _: fn(Counters) -> [u64; 3] = |it| [it.claimed, it.refused, it.allocated];
const _: fn(Delivery) -> (&str, &str, Option<&[u8]>, &[u8], u32) =
    |it| (it.topic, it.group, it.key, it.payload, it.attempt);
const _: fn(Undelivered) -> (u64, u64, Vec<Message>, Option<Error>) =
    |it| (it.pending, it.given_up, it.messages, it.cause);
const _: fn(NotForwarded) -> (Reader, Error) = |it| (it.reader, it.cause);
const _: fn(Login) -> [String; 2] = |it| [it.user, it.secret];
const _: fn(Config) -> (Kind, String, Option<String>, Option<Login>, Option<PathBuf>) =
    |it| (it.kind, it.address, it.token, it.login, it.trusted_certificates);
const _: fn(Config) -> (Option<Duration>, usize, Duration, bool, Ring, usize) =
    |it| (it.retention, it.batch_bytes, it.linger, it.compresses, it.ring, it.threads);

/// So that what is added to the interface is promised here too.
#[test]
fn every_export_and_feature_is_accounted_for() {
    let (own, root) = (include_str!("api.rs"), include_str!("../src/lib.rs"));
    let exports = root.split("pub use").skip(1).flat_map(|list| list.split(';').next());
    let words =
        |text: &'static str| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in exports.flat_map(words).filter(|word| word.starts_with(char::is_uppercase)) {
        assert!(words(own).any(|word| word == name), "{name} is public, and missing here");
    }
    for feature in ["memory", "embedded", "pulsar", "kafka", "nsq", "rmq"] {
        assert!(include_str!("../Cargo.toml").contains(&format!("\n{feature} = [")), "{feature}");
    }
}
