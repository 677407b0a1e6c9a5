//! Large bodies, which count against the broker's allowance as they arrive and as they expand.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::HeaderValue;
use tokio::time::timeout;

use super::READ_TIMEOUT;
use super::call::{Failure, Outcome};
use crate::allowance::Held;
use crate::broker::Broker;

/// After decompression.
pub const BYTES_MAX: usize = 64 << 20;
/// For gRPC's prefix.
const FRAMING_BYTES: usize = 5;
const DISCARDED_BYTES_MAX: usize = 4 * BYTES_MAX;
const STEP_BYTES: u64 = 1 << 20;
const ZSTD_WINDOW_LOG_MAX: u32 = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Identity,
    Gzip,
    Deflate,
    Zstd,
}

impl Encoding {
    pub fn named(name: Option<&HeaderValue>) -> Outcome<Self> {
        let name = String::from_utf8_lossy(name.map_or(&[][..], HeaderValue::as_bytes));
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "" | "identity" => Self::Identity,
            "gzip" | "x-gzip" => Self::Gzip,
            "deflate" | "zlib" => Self::Deflate,
            "zstd" => Self::Zstd,
            other => {
                let reason = format!("the encoding {other:.40?} is not supported; use gzip");
                return Err(Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
            }
        })
    }
}

pub struct Upload {
    pub bytes: Bytes,
    pub held: Held,
}

fn too_large() -> Failure {
    let reason =
        format!("the request is over {} MiB, uncompressed; send less at once", BYTES_MAX >> 20);
    Failure(StatusCode::PAYLOAD_TOO_LARGE, reason)
}

impl Upload {
    pub async fn receive(broker: &Broker, body: &mut Incoming) -> Outcome<Self> {
        let (mut bytes, mut held) = (Vec::new(), broker.intake.allowance.hold(0));
        if body.size_hint().lower() > (BYTES_MAX + FRAMING_BYTES) as u64 {
            return Err(too_large());
        }
        let receive = async {
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| {
                    Failure::malformed(format!("cannot read the body: {error}"))
                })?;
                let data = frame.into_data().unwrap_or_default();
                if bytes.len() + data.len() > BYTES_MAX + FRAMING_BYTES {
                    return Err(too_large());
                }
                held.grow(data.len())?;
                bytes.extend_from_slice(&data);
            }
            Ok(())
        };
        let late = |_| Failure(StatusCode::REQUEST_TIMEOUT, "the body did not arrive".into());
        timeout(READ_TIMEOUT, receive).await.map_err(late)??;
        Ok(Self { bytes: bytes.into(), held })
    }

    pub async fn expand(self, broker: &Arc<Broker>, encoding: Encoding) -> Outcome<Self> {
        match encoding {
            Encoding::Identity if self.bytes.len() > BYTES_MAX => Err(too_large()),
            Encoding::Identity => Ok(self),
            _ => broker.intake.run(move || self.decompress(encoding)).await?,
        }
    }

    fn decompress(self, encoding: Encoding) -> Outcome<Self> {
        let (Self { bytes: packed, mut held }, mut plain) = (self, Vec::new());
        let damaged =
            |error: io::Error| Failure::malformed(format!("cannot decompress the body: {error}"));
        let mut stream: Box<dyn Read> = match encoding {
            Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&packed[..])),
            Encoding::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(&packed[..])),
            _ => {
                let mut decoder = zstd::Decoder::with_buffer(&packed[..]).map_err(damaged)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG_MAX).map_err(damaged)?;
                Box::new(decoder)
            }
        };
        while let read @ 1.. =
            (&mut stream).take(STEP_BYTES).read_to_end(&mut plain).map_err(damaged)?
        {
            if plain.len() > BYTES_MAX {
                return Err(too_large());
            }
            held.grow(read)?;
        }
        held.shrink(packed.len());
        Ok(Self { bytes: plain.into(), held })
    }
}

/// Over a body that is left unread, Hyper closes the connection unannounced. The client would miss
/// the answer, or lose its next request.
pub async fn discard(mut body: Incoming) {
    let discard = async {
        let mut bytes = 0;
        while bytes < DISCARDED_BYTES_MAX
            && let Some(Ok(frame)) = body.frame().await
        {
            bytes += frame.data_ref().map_or(0, Bytes::len);
        }
    };
    _ = timeout(READ_TIMEOUT / 6, discard).await;
}
