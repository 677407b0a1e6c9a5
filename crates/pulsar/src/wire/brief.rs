//! Encodes the two commands that every message costs, in one pass.
//!
//! The general encoder measures each nested message before it writes it, and checks for room at
//! each byte. Here every length fits one byte, which is filled in afterwards.

use crate::proto::{Body, MessageIdData};

/// Enough for nine numbers of ten bytes, with their tags and two lengths.
const BYTES_MAX: usize = 128;
const LENGTH_DELIMITED: u8 = 2;

pub(super) struct Brief {
    bytes: [u8; BYTES_MAX],
    length: usize,
}

impl Brief {
    pub fn new() -> Self {
        Self { bytes: [0; BYTES_MAX], length: 0 }
    }

    /// `None` for other commands, and for those that hold a list.
    #[inline]
    pub fn encode(&mut self, command: &Body) -> Option<&[u8]> {
        self.length = 0;
        self.number(1, command.kind() as u64);
        let body = self.open(command.kind() as u8);
        match command {
            Body::SendReceipt(receipt) => {
                self.number(1, receipt.producer_id);
                self.number(2, receipt.sequence_id);
                self.message_id(3, receipt.message_id.as_ref()?)?;
                self.optional(4, receipt.highest_sequence_id);
            }
            Body::Message(message) if message.ack_set.is_empty() => {
                self.number(1, message.consumer_id);
                self.message_id(2, &message.message_id)?;
                self.optional(3, message.redelivery_count.map(u64::from));
                self.optional(5, message.consumer_epoch);
            }
            _ => return None,
        }
        self.close(body);
        Some(&self.bytes[..self.length])
    }

    #[inline]
    fn message_id(&mut self, field: u8, id: &MessageIdData) -> Option<()> {
        let widen = |number: Option<i32>| number.map(|number| i64::from(number).cast_unsigned());
        let start = self.open(field);
        self.number(1, id.ledger_id.cast_unsigned());
        self.number(2, id.entry_id.cast_unsigned());
        self.optional(3, widen(id.partition));
        self.optional(4, widen(id.batch_index));
        self.optional(6, widen(id.batch_size));
        self.close(start);
        id.ack_set.is_empty().then_some(())
    }

    #[inline]
    fn optional(&mut self, field: u8, number: Option<u64>) {
        number.into_iter().for_each(|number| self.number(field, number));
    }

    #[inline]
    fn number(&mut self, field: u8, mut number: u64) {
        self.push(field << 3);
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    /// Returns where the nested message starts.
    fn open(&mut self, field: u8) -> usize {
        self.push(field << 3 | LENGTH_DELIMITED);
        self.push(0);
        self.length
    }

    fn close(&mut self, start: usize) {
        self.bytes[start - 1] = (self.length - start) as u8;
    }

    fn push(&mut self, byte: u8) {
        self.bytes[self.length] = byte;
        self.length += 1;
    }
}

#[test]
fn it_writes_what_the_general_encoder_does() {
    use prost::Message as _;

    use crate::proto::{BaseCommand, Message, SendReceipt};
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..2000 {
        // The first round has every field at its longest.
        let mut maybe = || match round {
            0 => Some(u64::MAX),
            _ => random.bool().then(|| random.u64(..) >> random.u32(..64)),
        };
        let [partition, batch_index, batch_size] = [(); 3].map(|()| maybe().map(|it| it as i32));
        let [ledger_id, entry_id] = [(); 2].map(|()| maybe().unwrap_or(0).cast_signed());
        let [handle, sequence_id] = [(); 2].map(|()| maybe().unwrap_or(0));
        let ack_set = vec![1; usize::from(round % 10 == 8)];
        let id = MessageIdData { ledger_id, entry_id, partition, batch_index, ack_set, batch_size };
        let receipt = SendReceipt {
            producer_id: handle,
            sequence_id,
            message_id: Some(id.clone()),
            highest_sequence_id: maybe(),
        };
        let message = Message {
            consumer_id: handle,
            message_id: id,
            redelivery_count: maybe().map(|count| count as u32),
            ack_set: vec![1; usize::from(round % 10 == 9)],
            consumer_epoch: maybe(),
        };
        let cases = [
            (Body::SendReceipt(receipt), round % 10 != 8),
            (Body::Message(message), round % 10 < 8),
            (Body::Ping(Default::default()), false),
        ];
        for (body, is_brief) in cases {
            let general = BaseCommand { kind: body.kind(), body: Some(body.clone()) };
            let expected = is_brief.then(|| general.encode_to_vec());
            assert_eq!(Brief::new().encode(&body), expected.as_deref(), "{round}");
        }
    }
}
