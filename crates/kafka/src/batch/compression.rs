//! Kafka's codecs: gzip, Snappy raw or in xerial's blocks, LZ4 frames, and Zstandard.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use swarmlog_model::limits::EXPANDED_BYTES_MAX;
use zstd::bulk::Decompressor;

use crate::wire::{Code, Failure, Reader};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The magic and two versions.
const XERIAL_HEADER_BYTES: usize = 16;
/// The most that one byte can stand for.
const DEFLATE_RATIO_MAX: usize = 1032;
const LZ4_RATIO_MAX: usize = 255;
/// A stream needs a context and a window of its own, which cost a usual batch a third of its time.
const ZSTD_AT_ONCE_BYTES_MAX: usize = 4 << 20;

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    static PLAIN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn of_bits(bits: i16) -> Result<Self, Failure> {
        let unknown = || Code::UnsupportedCompressionType.because(format!("no codec is {bits}"));
        Self::ALL.into_iter().find(|codec| *codec as i16 == bits).ok_or_else(unknown)
    }

    /// From the stream's framing alone.
    pub(super) fn expanded_bytes_max(self, packed: &[u8]) -> Result<usize, Failure> {
        match self {
            Self::None => Ok(packed.len()),
            Self::Gzip => Ok(packed.len().saturating_mul(DEFLATE_RATIO_MAX)),
            Self::Lz4 => Ok(packed.len().saturating_mul(LZ4_RATIO_MAX)),
            Self::Snappy => snappy_blocks(packed).try_fold(0usize, |total, block| {
                let size = snap::raw::decompress_len(block?).map_err(undecodable)?;
                Ok(total.saturating_add(size))
            }),
            Self::Zstd => Decompressor::upper_bound(packed)
                .ok_or_else(|| undecodable("it is not a Zstandard stream")),
        }
    }

    /// As [`Self::decompress`], but into the thread's own buffer where it can. New ones, each of
    /// another size, would leave the allocator holding many times as much.
    pub(super) fn with_plain<T>(
        self,
        packed: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let bytes_max =
            (self == Self::Zstd).then(|| self.expanded_bytes_max(packed)).transpose()?;
        let Some(bytes_max @ ..=ZSTD_AT_ONCE_BYTES_MAX) = bytes_max else {
            return read(&self.decompress(packed)?);
        };
        PLAIN.with_borrow_mut(|plain| {
            if plain.capacity() < bytes_max {
                *plain = Vec::with_capacity(bytes_max.next_power_of_two());
            }
            ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, plain))
                .map_err(undecodable)?;
            read(plain)
        })
    }

    /// What is over the limit is refused without being held in memory.
    pub fn decompress(self, packed: &[u8]) -> Result<Cow<'_, [u8]>, Failure> {
        let bytes_max = self.expanded_bytes_max(packed)?;
        if self == Self::Zstd && bytes_max <= ZSTD_AT_ONCE_BYTES_MAX {
            let plain = ZSTD.with_borrow_mut(|zstd| zstd.decompress(packed, bytes_max));
            return Ok(plain.map_err(undecodable)?.into());
        }
        let stream = || -> io::Result<Box<dyn Read>> {
            Ok(match self {
                Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
                Self::Lz4 => Box::new(FrameDecoder::new(packed)),
                _ => Box::new(zstd::Decoder::with_buffer(packed)?),
            })
        };
        let limited = || stream().map(|stream| stream.take(EXPANDED_BYTES_MAX as u64 + 1));
        let size = match self {
            Self::None => return Ok(packed.into()),
            _ if self == Self::Snappy || bytes_max <= EXPANDED_BYTES_MAX => bytes_max,
            _ => limited()
                .and_then(|mut stream| io::copy(&mut stream, &mut io::sink()))
                .map_err(undecodable)? as usize,
        };
        if size > EXPANDED_BYTES_MAX {
            let reason = format!("the batch expands to over {EXPANDED_BYTES_MAX} bytes");
            return Err(Code::MessageTooLarge.because(reason));
        }
        if self == Self::Snappy {
            let (mut plain, mut filled) = (vec![0; size], 0);
            for block in snappy_blocks(packed) {
                let mut decoder = snap::raw::Decoder::new();
                filled += decoder.decompress(block?, &mut plain[filled..]).map_err(undecodable)?;
            }
            return Ok(plain.into());
        }
        let mut plain = Vec::with_capacity(size.min(8 * packed.len()));
        limited().and_then(|mut stream| stream.read_to_end(&mut plain)).map_err(undecodable)?;
        Ok(plain.into())
    }

    pub(super) fn compress(self, plain: Vec<u8>) -> Vec<u8> {
        let packed = match self {
            Self::None => return plain,
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(&plain).and_then(|()| encoder.finish())
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(&plain).map_err(Into::into),
            Self::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(&plain).and_then(|()| Ok(encoder.finish()?))
            }
            Self::Zstd => zstd::bulk::compress(&plain, 0),
        };
        packed.expect("compressing into a vector cannot fail")
    }
}

fn snappy_blocks(packed: &[u8]) -> impl Iterator<Item = Result<&[u8], Failure>> {
    let framed = packed.get(XERIAL_HEADER_BYTES..).filter(|_| packed.starts_with(XERIAL_MAGIC));
    let mut reader = Reader::plain(framed.unwrap_or_default());
    let blocks = std::iter::from_fn(move || {
        (!reader.rest().is_empty()).then(|| reader.get().map_err(undecodable))
    });
    framed.is_none().then_some(Ok(packed)).into_iter().chain(blocks)
}

fn undecodable(cause: impl std::fmt::Display) -> Failure {
    Code::InvalidRecord.because(format!("the batch cannot be decompressed: {cause}"))
}
