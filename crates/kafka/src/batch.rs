//! Record batches.
//!
//! ```text
//! base offset  length  leader epoch  magic  CRC32C  |  header  records
//! ```
//!
//! An entry's body is the part that the checksum covers. The prefix follows from the entry, so it
//! is made anew for each fetch, and stored bytes are never patched.

mod compression;
mod records;

use bytes::{BufMut, Bytes};
use swarmlog_model::encoding::checksum;
use swarmlog_model::limits::{ENTRY_MESSAGES_MAX, EXPANDED_BYTES_MAX};
use swarmlog_model::{
    Entry, Format, Layout, Message, Offset, SESSION_PROPERTY, TermHash, UnixMillis,
};

pub use self::compression::Codec;
pub use self::records::Record;
use self::records::{RECORD_BYTES_MIN, put_record, records};
use crate::wire::{Code, Failure, Reader};

pub const PREFIX_BYTES: usize = 21;
/// A node has one owner for ever.
pub const LEADER_EPOCH: i32 = 0;
const HEADER_BYTES: usize = 40;
const MAGIC: i8 = 2;
/// The length counts what follows it.
const UNCOUNTED_BYTES: usize = 12;
const CODEC_BITS: i16 = 7;
const LOG_APPEND_TIME: i16 = 8;
const TRANSACTIONAL: i16 = 16;
const CONTROL: i16 = 32;

pub fn prefix(offset: Offset, body_bytes: usize, checksum: u32) -> [u8; PREFIX_BYTES] {
    let mut prefix = [0; PREFIX_BYTES];
    let mut out = &mut prefix[..];
    out.put_u64(offset.0);
    out.put_u32((body_bytes + PREFIX_BYTES - UNCOUNTED_BYTES) as u32);
    out.put_i32(LEADER_EPOCH);
    out.put_i8(MAGIC);
    out.put_u32(checksum);
    prefix
}

/// A batch whose checksum and header are sound.
pub struct Batch<'a> {
    pub base_offset: i64,
    pub checksum: u32,
    pub body: &'a [u8],
    pub codec: Codec,
    pub count: u32,
    /// Id, epoch and first sequence. The id is negative unless the producer is idempotent.
    pub producer: (i64, i16, i32),
    attributes: i16,
    base_time: i64,
    latest_time: i64,
}

impl<'a> Batch<'a> {
    /// Takes the first batch off `bytes`.
    pub fn split_off(bytes: &mut &'a [u8]) -> Result<Self, Failure> {
        let mut reader = Reader::plain(bytes);
        let (base_offset, length): (i64, i32) = reader.get().map_err(cut_short)?;
        let (_leader_epoch, magic, claimed): (i32, i8, _) = reader.get().map_err(cut_short)?;
        if magic != MAGIC {
            let code = if magic < MAGIC {
                Code::UnsupportedForMessageFormat
            } else {
                Code::CorruptMessage
            };
            return Err(code.because(format!("only message format 2 is supported, not {magic}")));
        }
        let whole = usize::try_from(length).ok();
        let whole = whole.and_then(|length| bytes.split_off(..length + UNCOUNTED_BYTES));
        let body =
            whole.and_then(|whole| whole.get(PREFIX_BYTES..)).ok_or_else(|| cut_short(()))?;
        if checksum(body) != u32::from_be_bytes(claimed) {
            return Err(Code::CorruptMessage.because("the batch's checksum does not match it"));
        }
        Ok(Self { base_offset, checksum: u32::from_be_bytes(claimed), ..Self::of_body(body)? })
    }

    pub fn of_entry(entry: &'a Entry) -> Result<Self, Failure> {
        Ok(Self { checksum: entry.checksum, ..Self::of_body(&entry.body)? })
    }

    /// Leaves what only the prefix says at 0.
    fn of_body(body: &'a [u8]) -> Result<Self, Failure> {
        let mut header = Reader::plain(body);
        let (attributes, last_delta): (i16, i32) = header.get().map_err(cut_short)?;
        let (base_time, latest_time) = header.get().map_err(cut_short)?;
        let (producer, count): (_, i32) = header.get().map_err(cut_short)?;
        let codec = Codec::of_bits(attributes & CODEC_BITS)?;
        if !(1..=ENTRY_MESSAGES_MAX as i32).contains(&count) || last_delta != count - 1 {
            let reason = format!("a batch cannot have {count} records and end at {last_delta}");
            return Err(Code::InvalidRecord.because(reason));
        }
        let (base_offset, checksum, count) = (0, 0, count as u32);
        Ok(Self {
            base_offset,
            checksum,
            body,
            codec,
            count,
            producer,
            attributes,
            base_time,
            latest_time,
        })
    }

    /// Checks what a producer may send, as far as that needs no decompression. Returns whether the
    /// batch is known not to expand beyond the limit.
    pub fn check_closed(&self) -> Result<bool, Failure> {
        if self.attributes & CONTROL != 0 {
            return Err(Code::InvalidRecord.because("only a broker may write a control batch"));
        }
        if self.attributes & TRANSACTIONAL != 0 {
            return Err(no_transactions());
        }
        if matches!(self.producer, (0.., ..0, _) | (0.., _, ..0)) {
            return Err(Code::InvalidRecord.because("the batch has a negative epoch or sequence"));
        }
        let bytes_max = self.codec.expanded_bytes_max(self.payload())?;
        if self.count as usize * RECORD_BYTES_MIN > bytes_max {
            let reason = format!("the batch is too small for {} records", self.count);
            return Err(Code::InvalidRecord.because(reason));
        }
        if self.codec == Codec::None {
            self.check_in_full()?;
        }
        Ok(bytes_max <= EXPANDED_BYTES_MAX)
    }

    pub fn check_in_full(&self) -> Result<(), Failure> {
        self.records(&self.codec.decompress(self.payload())?).try_for_each(|one| one.map(drop))
    }

    /// The records as they were sent, compressed or not.
    pub fn payload(&self) -> &'a [u8] {
        &self.body[HEADER_BYTES..]
    }

    /// `plain` is the decompressed payload.
    pub fn records<'b>(
        &self,
        plain: &'b [u8],
    ) -> impl Iterator<Item = Result<Record<'b>, Failure>> + use<'b> {
        records(plain, self.count)
    }

    pub fn time_of(&self, record: &Record) -> Option<UnixMillis> {
        let is_shared = self.attributes & LOG_APPEND_TIME != 0;
        let own = self.base_time.wrapping_add(record.time_delta);
        u64::try_from(if is_shared { self.latest_time } else { own }).ok().map(UnixMillis)
    }

    /// `body` holds the same bytes as the batch's. One without timestamps is dated `now`.
    pub fn to_entry(&self, body: Bytes, now: UnixMillis) -> Entry {
        // Some clients leave the highest timestamp unset.
        let time = u64::try_from(self.latest_time).or(self.base_time.try_into());
        entry(body, self.checksum, self.codec, self.count, time.map_or(now, UnixMillis))
    }
}

fn entry(body: Bytes, checksum: u32, codec: Codec, count: u32, publish_time: UnixMillis) -> Entry {
    let (format, layout, is_compressed) = (Format::Kafka, Layout::Batch, codec != Codec::None);
    let (key_hash, due, chunk) = Default::default();
    Entry {
        format,
        layout,
        is_compressed,
        count,
        key_hash,
        publish_time,
        due,
        chunk,
        checksum,
        body,
    }
}

fn cut_short<T>(_: T) -> Failure {
    Code::CorruptMessage.because("the batch is not as long as it says")
}

pub fn no_transactions() -> Failure {
    Code::TransactionalIdAuthorizationFailed.because("swarmlog does not support transactions")
}

/// Opens an entry, within a limit on memory.
pub fn unpack(entry: &Entry) -> Result<Vec<Message>, Failure> {
    let batch = Batch::of_entry(entry)?;
    let plain = match batch.codec.decompress(batch.payload())? {
        std::borrow::Cow::Borrowed(plain) => entry.body.slice_ref(plain),
        std::borrow::Cow::Owned(plain) => plain.into(),
    };
    let mut room = Some(EXPANDED_BYTES_MAX);
    let open = |record: Result<Record<'_>, Failure>| {
        let record = record?;
        room = room.and_then(|room| room.checked_sub(Message::overhead(record.header_count)));
        room.ok_or_else(|| Code::MessageTooLarge.because("it has too many headers to be opened"))?;
        let share = |bytes: &[u8]| plain.slice_ref(bytes);
        Ok(Message {
            key: record.key.map(share),
            value: record.value.map(share),
            headers: record
                .headers()
                .map(|(name, value)| (share(name), value.map(share)))
                .collect(),
            time: batch.time_of(&record),
        })
    };
    batch.records(&plain).map(open).collect()
}

/// See [`Converter::visit_terms`](swarmlog_model::Converter).
pub fn visit_terms(body: &[u8], visit: &mut dyn FnMut(TermHash)) -> Result<(), Failure> {
    let batch = Batch::of_body(body)?;
    batch.codec.with_plain(batch.payload(), |plain| {
        for record in batch.records(plain) {
            let record = record?;
            record.key.into_iter().for_each(|key| visit(TermHash::of_key(key)));
            for (_, session) in
                record.headers().filter(|(name, _)| *name == SESSION_PROPERTY.as_bytes())
            {
                visit(TermHash::of_session(session.unwrap_or_default()));
            }
        }
        Ok(())
    })
}

/// Makes a batch of `count` offsets, of which the messages have the last ones.
pub fn pack(messages: &[Message], count: u32, codec: Codec) -> Entry {
    let millis = |message: &Message| message.time.map_or(-1, |time| time.0.cast_signed());
    let base_time = messages.first().map_or(-1, millis);
    let latest_time = messages.iter().map(millis).max().unwrap_or(-1);
    let mut plain = Vec::new();
    for (message, delta) in messages.iter().zip(count - messages.len() as u32..) {
        put_record(&mut plain, message, delta, millis(message).wrapping_sub(base_time));
    }
    let payload = codec.compress(plain);
    let mut body = Vec::with_capacity(HEADER_BYTES + payload.len());
    body.put_i16(codec as i16);
    body.put_u32(count - 1);
    body.put_i64(base_time);
    body.put_i64(latest_time);
    // No producer id, epoch or sequence.
    body.put_bytes(0xff, 14);
    body.put_u32(messages.len() as u32);
    body.put_slice(&payload);
    let (checksum, time) = (checksum(&body), UnixMillis(latest_time.max(0).unsigned_abs()));
    entry(body.into(), checksum, codec, count, time)
}

#[cfg(test)]
mod tests;
