//! The primitives of every stored format: LEB128 numbers, counted bytes and checksummed blocks.
//!
//! Reading never panics, and never allocates by a count that it has not met the bytes for.

use bytes::BufMut;
use crc_fast::{CrcAlgorithm, Digest};

use crate::Refusal;
use crate::store::StoreError;

/// From here on, vector instructions make up for the cost of setting them up.
const WIDE_CHECKSUM_BYTES: usize = 1 << 10;
const NUMBER_BYTES_MAX: usize = 10;

/// Stored bytes are not what their format says.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it ends early")]
    Truncated,
    #[error("its checksum is wrong")]
    Checksum,
    #[error("it has {what} {value}, which this version of swarmlog does not know")]
    Unknown { what: &'static str, value: u64 },
    #[error("{0}")]
    Invalid(String),
}

impl Malformed {
    #[cold]
    pub fn invalid(fault: impl ToString) -> Self {
        Self::Invalid(fault.to_string())
    }

    /// Says where the bytes lie.
    pub fn within(self, place: impl std::fmt::Display) -> StoreError {
        match self {
            Self::Unknown { .. } => StoreError::Incompatible(format!("{place}: {self}")),
            _ => StoreError::Damaged(format!("{place}: {self}")),
        }
    }
}

impl From<Refusal> for Malformed {
    fn from(refusal: Refusal) -> Self {
        Self::invalid(refusal)
    }
}

pub trait Writer: BufMut {
    fn put_number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.put_u8(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.put_u8(rest as u8);
    }

    fn put_count(&mut self, count: usize) {
        self.put_number(count as u64);
    }

    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.put_slice(bytes);
    }
}

impl<B: BufMut> Writer for B {}

/// The CRC32C of bytes that may be many.
pub fn checksum(bytes: &[u8]) -> u32 {
    // A fuzzer cannot make checksums, and would get no further than the first.
    if cfg!(fuzzing) { 0 } else { crc_fast::crc32_iscsi(bytes) }
}

/// The checksum of bytes whose beginning has the checksum `earlier`, and whose end is `bytes`.
#[inline]
pub fn checksum_after(earlier: u32, bytes: &[u8]) -> u32 {
    match bytes.len() {
        _ if cfg!(fuzzing) => 0,
        ..WIDE_CHECKSUM_BYTES => crc32c::crc32c_append(earlier, bytes),
        _ => {
            let mut digest =
                Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!earlier).into());
            digest.update(bytes);
            digest.finalize() as u32
        }
    }
}

/// The checksum that some bytes had before `suffix` was added to them.
pub fn checksum_before(checksum: u32, suffix: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = 0x82f6_3b78;
    let undo_bit =
        |state: u32, _| if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
    !suffix.iter().rfold(!checksum, |state, &byte| (0..8).fold(state, undo_bit) ^ u32::from(byte))
}

/// Appends a block: the version, what `fill` writes, and a CRC32C of both.
pub fn put_block(out: &mut Vec<u8>, version: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(version);
    fill(out);
    out.put_u32_le(checksum(&out[start..]));
}

pub fn block(version: u8, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    put_block(&mut out, version, fill);
    out
}

pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Checks a [block] and reads its content.
    pub fn of_block(bytes: &'a [u8], version: u8) -> Result<Self, Malformed> {
        let (content, stored) = bytes.split_last_chunk().ok_or(Malformed::Truncated)?;
        if checksum(content) != u32::from_le_bytes(*stored) {
            return Err(Malformed::Checksum);
        }
        let mut reader = Self(content);
        reader.expect_version(version)?;
        Ok(reader)
    }

    pub fn expect_version(&mut self, version: u8) -> Result<(), Malformed> {
        match self.byte()? {
            found if found == version => Ok(()),
            found => Err(Malformed::Unknown { what: "format version", value: found.into() }),
        }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed::Truncated)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed::Truncated)
    }

    pub fn u32_le(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64_le(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub fn number<N: TryFrom<u64>>(&mut self) -> Result<N, Malformed> {
        let (number, rest) = match *self.0 {
            [only @ ..0x80, ref rest @ ..] => (only.into(), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => split_number(self.0)?,
        };
        self.0 = rest;
        number.try_into().map_err(|_| out_of_range())
    }

    #[inline]
    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.number()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.counted()?).map_err(Malformed::invalid)
    }

    /// Reads a count and as many items, each of at least one byte.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        let count: usize = self.number()?;
        let mut items = Vec::with_capacity(count.min(128));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

fn split_number(bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let mut number = 0;
    for (position, &byte) in bytes.iter().enumerate().take(NUMBER_BYTES_MAX) {
        number |= u64::from(byte & 0x7f) << (7 * position);
        // The last byte has room for one bit.
        if byte < if position + 1 < NUMBER_BYTES_MAX { 0x80 } else { 2 } {
            return Ok((number, &bytes[position + 1..]));
        }
    }
    Err(if bytes.len() < NUMBER_BYTES_MAX { Malformed::Truncated } else { out_of_range() })
}

#[cold]
fn out_of_range() -> Malformed {
    Malformed::invalid("a number in it is out of range")
}

#[cfg(test)]
mod tests;
