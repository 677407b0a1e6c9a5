//! Pulsar's codecs: raw LZ4 blocks, zlib, Zstandard, and raw Snappy.

use std::io::{self, Read, Write};

use bytes::Bytes;
use swarmlog_model::limits::EXPANDED_BYTES_MAX;

use crate::proto::Compression;

pub fn compress(codec: Compression, plain: Bytes) -> io::Result<Bytes> {
    Ok(Bytes::from(match codec {
        Compression::None => return Ok(plain),
        Compression::Lz4 => lz4_flex::block::compress(&plain),
        Compression::Zlib => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&plain)?;
            encoder.finish()?
        }
        Compression::Zstd => zstd::bulk::compress(&plain, 0)?,
        Compression::Snappy => snap::raw::Encoder::new().compress_vec(&plain)?,
    }))
}

/// Never produces more than `size` bytes, whatever the stream claims.
pub fn decompress(codec: Compression, packed: Bytes, size: usize) -> io::Result<Bytes> {
    if codec == Compression::None {
        return Ok(packed);
    }
    let mut plain = Vec::new();
    decompress_into(codec, &packed, size, &mut plain)?;
    Ok(plain.into())
}

/// `buffer` only ever grows, so it need not be cleared for each use.
pub fn decompress_into<'a>(
    codec: Compression,
    packed: &'a [u8],
    size: usize,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    if codec == Compression::None {
        return Ok(packed);
    }
    if size > EXPANDED_BYTES_MAX {
        return Err(io::Error::other(format!("it expands to over {EXPANDED_BYTES_MAX} bytes")));
    }
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    let plain = &mut buffer[..size];
    let filled = match codec {
        // Some clients write nothing at all for an empty payload.
        _ if size == 0 => 0,
        Compression::None => unreachable!("returned above"),
        Compression::Lz4 => {
            lz4_flex::block::decompress_into(packed, plain).map_err(io::Error::other)?
        }
        // The Java client flushes its zlib stream and never ends it.
        Compression::Zlib => {
            flate2::bufread::ZlibDecoder::new(packed).read_exact(plain).map(|()| size)?
        }
        Compression::Zstd => zstd::bulk::decompress_to_buffer(packed, plain)?,
        Compression::Snappy => snap::raw::Decoder::new().decompress(packed, plain)?,
    };
    if filled != size {
        return Err(io::Error::other(format!("it expands to {filled} bytes and not {size}")));
    }
    Ok(plain)
}
