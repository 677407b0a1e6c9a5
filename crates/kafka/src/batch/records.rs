//! The records inside a batch. Their numbers are zigzag varints.

use swarmlog_model::Message;
use swarmlog_model::encoding::{Reader, Writer};

use crate::wire::{Code, Failure};

pub(super) const RECORD_BYTES_MIN: usize = 7;

pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub(super) time_delta: i64,
    pub(super) header_count: usize,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut reader = Reader::new(self.headers);
        (0..self.header_count).map_while(move |_| header(&mut reader))
    }
}

/// Fails unless `plain` is exactly `count` records, numbered from 0.
pub(super) fn records(
    plain: &[u8],
    count: u32,
) -> impl Iterator<Item = Result<Record<'_>, Failure>> {
    let mut reader = Reader::new(plain);
    (0..count).map(move |index| {
        let found = record(&mut reader, index);
        found.filter(|_| index + 1 < count || reader.rest().is_empty()).ok_or_else(|| {
            let reason = format!("record {index} of the batch's {count} is malformed or missing");
            Code::InvalidRecord.because(reason)
        })
    })
}

fn record<'a>(batch: &mut Reader<'a>, index: u32) -> Option<Record<'a>> {
    let reader = &mut Reader::new(nullable(batch)??);
    let (_attributes, time_delta, delta) = (reader.byte().ok()?, signed(reader)?, signed(reader)?);
    let (key, value) = (nullable(reader)?, nullable(reader)?);
    let (header_count, headers) = (signed(reader)?.try_into().ok()?, reader.rest());
    (0..header_count).try_for_each(|_| header(reader).map(drop))?;
    let is_sound = delta == i64::from(index) && reader.rest().is_empty();
    is_sound.then_some(Record { key, value, time_delta, header_count, headers })
}

fn header<'a>(reader: &mut Reader<'a>) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((nullable(reader)??, nullable(reader)?))
}

/// The outer `None` is a fault, and the inner one null.
#[inline(always)]
fn nullable<'a>(reader: &mut Reader<'a>) -> Option<Option<&'a [u8]>> {
    usize::try_from(signed(reader)?).ok().map(|length| reader.take(length)).transpose().ok()
}

#[inline(always)]
fn signed(reader: &mut Reader) -> Option<i64> {
    let zigzag: u64 = reader.number().ok()?;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

pub(super) fn put_record(out: &mut Vec<u8>, message: &Message, delta: u32, time_delta: i64) {
    let start = out.len();
    out.push(0);
    put_signed(out, time_delta);
    put_signed(out, delta.into());
    put_nullable(out, message.key.as_deref());
    put_nullable(out, message.value.as_deref());
    put_signed(out, message.headers.len() as i64);
    for (name, value) in &message.headers {
        put_nullable(out, Some(name));
        put_nullable(out, value.as_deref());
    }
    // The length comes first, and is known last.
    let length = out.len() - start;
    put_signed(out, length as i64);
    out[start..].rotate_left(length);
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_signed(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn put_signed(out: &mut Vec<u8>, number: i64) {
    out.put_number(((number << 1) ^ (number >> 63)).cast_unsigned());
}
