//! What the tests send, and the comparison with what has arrived.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use swarmlog_bus::{Delivery, Kind, Message, Producer};

use crate::stage::eventually;

const KEYS: u64 = 16;
const BYTES_SHOWN: usize = 24;

/// Within a test, no two have the same payload.
#[derive(Clone, PartialEq, Eq)]
pub struct Letter {
    pub key: Option<Vec<u8>>,
    pub payload: Vec<u8>,
}

impl Letter {
    /// Its number, one of a few keys, and some noise, all of which follow from the number.
    pub fn numbered(number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let (key, size) = (format!("agent-{}", random.u64(..KEYS)), random.usize(16..100));
        Self::sized(number, size).with_key(Some(key.as_bytes()))
    }

    /// Its payload does not compress.
    pub fn sized(number: u64, size: usize) -> Self {
        let mut payload = format!("{number}:").into_bytes();
        let start = payload.len().min(size);
        payload.resize(size, 0);
        fastrand::Rng::with_seed(number).fill(&mut payload[start..]);
        Self { key: Some(b"sized".into()), payload }
    }

    pub fn with_key(self, key: Option<&[u8]>) -> Self {
        Self { key: key.map(Vec::from), ..self }
    }

    pub fn given_back(message: &Message) -> Self {
        Self { key: message.key().map(Vec::from), payload: message.payload().into() }
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    #[track_caller]
    pub fn send(&self, producer: &mut Producer) {
        producer.send(self.key(), &self.payload).unwrap();
    }
}

impl fmt::Debug for Letter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = |bytes: &[u8]| bytes[..bytes.len().min(BYTES_SHOWN)].escape_ascii().to_string();
        let (key, size) = (self.key().map(start), self.payload.len());
        write!(f, "{} ({size} bytes, key {key:?})", start(&self.payload))
    }
}

pub fn numbered(numbers: Range<u64>) -> Vec<Letter> {
    numbers.map(Letter::numbered).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Forbidden,
    /// Then it is each one's first appearance that must be in order.
    Allowed,
}

/// What handlers have got, in the order in which they got it. Clones share it.
#[derive(Clone)]
pub struct Mailbox {
    kind: Kind,
    letters: Arc<Mutex<Vec<Letter>>>,
}

impl Mailbox {
    pub fn new(kind: Kind) -> Self {
        Self { kind, letters: Arc::default() }
    }

    pub fn put(&self, delivery: Delivery) {
        let letter = Letter { key: delivery.key.map(Vec::from), payload: delivery.payload.into() };
        self.letters.lock().unwrap().push(letter);
    }

    pub fn count(&self) -> usize {
        self.letters.lock().unwrap().len()
    }

    pub fn letters(&self) -> Vec<Letter> {
        self.letters.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, sent: &[Letter]) {
        let mut missing = BTreeSet::from_iter(sent.iter().map(|letter| &letter.payload[..]));
        let mut seen = 0;
        let has_all = eventually(|| {
            let letters = self.letters.lock().unwrap();
            letters[seen..].iter().for_each(|letter| _ = missing.remove(&letter.payload[..]));
            seen = letters.len();
            missing.is_empty()
        });
        let first = || sent.iter().find(|letter| missing.contains(&letter.payload[..])).unwrap();
        assert!(has_all, "{} of {} are missing, first {:?}", missing.len(), sent.len(), first());
    }

    /// It must hold just these, with their keys, and those of each key in this order.
    #[track_caller]
    pub fn check(&self, sent: &[Letter], repeats: Repeats) {
        let places = BTreeMap::from_iter(sent.iter().map(|letter| &letter.payload).zip(0..));
        assert_eq!(places.len(), sent.len(), "the test has sent a payload twice");
        let (arrived, mut seen, mut latest) = (self.letters(), BTreeSet::new(), BTreeMap::new());
        for letter in &arrived {
            let Some(&place) = places.get(&letter.payload) else {
                panic!("{letter:?} has come, and should not have");
            };
            // Without keys, NSQ has no order to keep either.
            let key = sent[place].key().filter(|key| !key.is_empty() && self.kind != Kind::Nsq);
            assert!(letter.key() == key, "{:?} has come as {letter:?}", sent[place]);
            if !seen.insert(place) {
                assert!(repeats == Repeats::Allowed, "{letter:?} has come twice");
            } else if let Some(before) = key.and_then(|key| latest.insert(key, place)) {
                assert!(before < place, "{letter:?} has come after {:?}", sent[before]);
            }
        }
        assert_eq!(seen.len(), sent.len(), "some are missing");
    }
}
