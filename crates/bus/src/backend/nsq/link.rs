//! One connection to nsqd. It reads and writes while [`Link::next`] is awaited.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde_json::{Value, json};
use snap::read::FrameDecoder;
use snap::write::FrameEncoder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use crate::Error;
use crate::backend::ANSWER_TIME_MAX;

const FRAME_BYTES_MAX: usize = 65 << 20;
const READ_BYTES: usize = 64 << 10;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// A message's time and its count of attempts.
const MESSAGE_HEAD_BYTES: usize = 10;

pub type MessageId = [u8; 16];

pub enum Frame {
    Response(String),
    Error(String),
    Message(MessageId, Bytes),
}

impl Frame {
    pub fn unexpected(self) -> Error {
        Error::unavailable(match self {
            Self::Error(text) => format!("nsqd refuses: {text:?}"),
            Self::Response(text) => format!("nsqd has answered {text:?} out of turn"),
            Self::Message(..) => "nsqd has sent a message out of turn".into(),
        })
    }
}

/// Both directions as streams of Snappy's chunks.
struct Snappy {
    encoder: FrameEncoder<Vec<u8>>,
    /// It only ever gets whole chunks.
    decoder: FrameDecoder<VecDeque<u8>>,
    inflated: BytesMut,
}

pub struct Link {
    /// Commands that are yet to be compressed and written.
    pub queued: Vec<u8>,
    pub ready_max: u64,
    pub message_timeout: Duration,
    socket: TcpStream,
    unwritten: Bytes,
    received: BytesMut,
    snappy: Option<Snappy>,
    heard_at: Instant,
}

fn broken(cause: io::Error) -> Error {
    Error::unavailable(format!("the connection to nsqd has failed: {cause}"))
}

impl Link {
    pub async fn open(address: &str, compresses: bool) -> Result<Self, Error> {
        let dialled = timeout(ANSWER_TIME_MAX, TcpStream::connect(address)).await;
        let socket = dialled.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
            Error::unavailable(format!("cannot reach nsqd at {address}: {cause}"))
        })?;
        socket.set_nodelay(true).map_err(broken)?;
        let mut link = Self {
            queued: b"  V2".into(),
            ready_max: 1,
            message_timeout: Duration::ZERO,
            socket,
            unwritten: Bytes::new(),
            received: BytesMut::new(),
            snappy: None,
            heard_at: Instant::now(),
        };
        link.identify(compresses).await.map(|()| link)
    }

    async fn identify(&mut self, compresses: bool) -> Result<(), Error> {
        let wishes = json!({
            "user_agent": concat!("swarmlog-bus/", env!("CARGO_PKG_VERSION")),
            "feature_negotiation": true,
            "heartbeat_interval": HEARTBEAT_INTERVAL.as_millis() as u64,
            // By default nsqd holds messages back for 250 ms. This is the least that it allows.
            "output_buffer_timeout": 25,
            "snappy": compresses,
        });
        let wishes = wishes.to_string();
        self.command(&[b"IDENTIFY"]);
        self.queued.put_u32(wishes.len() as u32);
        self.queued.put_slice(wishes.as_bytes());
        let granted = match self.next().await? {
            Frame::Response(text) => serde_json::from_str::<Value>(&text).unwrap_or_default(),
            other => return Err(other.unexpected()),
        };
        if granted["auth_required"] == true {
            return Err(Error::invalid("this nsqd wants a login, which is not supported"));
        }
        self.ready_max = granted["max_rdy_count"].as_u64().unwrap_or(1);
        let millis = granted["msg_timeout"].as_u64().unwrap_or(60_000);
        self.message_timeout = Duration::from_millis(millis.clamp(300, 3_600_000));
        if granted["snappy"] == true {
            let (encoder, decoder) =
                (FrameEncoder::new(Vec::new()), FrameDecoder::new(VecDeque::new()));
            self.snappy = Some(Snappy { encoder, decoder, inflated: BytesMut::new() });
            self.expect_ok().await?;
        }
        Ok(())
    }

    pub fn command(&mut self, words: &[&[u8]]) {
        for (index, word) in words.iter().enumerate() {
            self.queued.put_slice(word);
            self.queued.put_u8(if index + 1 < words.len() { b' ' } else { b'\n' });
        }
    }

    pub async fn expect_ok(&mut self) -> Result<(), Error> {
        match self.next().await? {
            Frame::Response(text) if text == "OK" => Ok(()),
            other => Err(other.unexpected()),
        }
    }

    /// It answers heartbeats by itself, and is safe to cancel.
    pub async fn next(&mut self) -> Result<Frame, Error> {
        loop {
            match self.take_frame().map_err(broken)? {
                Some(Frame::Response(text)) if text == "_heartbeat_" => self.command(&[b"NOP"]),
                Some(frame) => return Ok(frame),
                None => self.exchange().await.map_err(broken)?,
            }
        }
    }

    async fn exchange(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() && !self.queued.is_empty() {
            let mut bytes = std::mem::take(&mut self.queued);
            if let Some(Snappy { encoder, .. }) = &mut self.snappy {
                encoder.write_all(&bytes).and_then(|()| encoder.flush())?;
                bytes = std::mem::take(encoder.get_mut());
            }
            self.unwritten = bytes.into();
        }
        self.received.reserve(READ_BYTES);
        let ((mut reader, mut writer), has_unwritten) =
            (self.socket.split(), !self.unwritten.is_empty());
        tokio::select! {
            read = reader.read_buf(&mut self.received) => match read? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => self.heard_at = Instant::now(),
            },
            written = writer.write_buf(&mut self.unwritten), if has_unwritten => {
                // nsqd says why before it hangs up, and the next read has that or the end.
                if written.is_err() {
                    self.unwritten.clear();
                }
            }
            () = sleep_until(self.heard_at + ANSWER_TIME_MAX) => {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        Ok(())
    }

    fn take_frame(&mut self) -> io::Result<Option<Frame>> {
        let Some(Snappy { decoder, inflated, .. }) = &mut self.snappy else {
            return split_frame(&mut self.received);
        };
        loop {
            if let Some(frame) = split_frame(inflated)? {
                return Ok(Some(frame));
            }
            let Some(&[_kind, low, middle, high]) = self.received.first_chunk() else {
                return Ok(None);
            };
            let size = 4 + u32::from_le_bytes([low, middle, high, 0]) as usize;
            if self.received.len() < size {
                return Ok(None);
            }
            decoder.get_mut().extend(&self.received.split_to(size)[..]);
            io::copy(&mut decoder.by_ref(), &mut inflated.writer())?;
        }
    }
}

pub fn split_frame(bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
    let malformed = || io::Error::other("what it sends is not NSQ's TCP protocol");
    let Some(size) = bytes.first_chunk().map(|size| u32::from_be_bytes(*size) as usize) else {
        return Ok(None);
    };
    if !(4..=FRAME_BYTES_MAX).contains(&size) {
        return Err(malformed());
    }
    if bytes.len() < 4 + size {
        return Ok(None);
    }
    let frame = bytes.split_to(4 + size);
    let (mut kind, body) = frame[4..].split_at(4);
    let text = || String::from_utf8_lossy(&body[..body.len().min(4096)]).into_owned();
    Ok(Some(match kind.get_u32() {
        0 => Frame::Response(text()),
        1 => Frame::Error(text()),
        2 => {
            let rest = body.get(MESSAGE_HEAD_BYTES..).and_then(<[u8]>::split_first_chunk);
            let (id, payload) = rest.ok_or_else(malformed)?;
            // A copy, so that a small message does not pin a large buffer.
            Frame::Message(*id, Bytes::copy_from_slice(payload))
        }
        _ => return Err(malformed()),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_cut_short_waits_and_a_malformed_one_is_an_error() {
        let split = |bytes: &[u8]| split_frame(&mut bytes.into()).map(|frame| frame.is_some()).ok();
        let message = [&[0, 0, 0, 31, 0, 0, 0, 2][..], &[7; 27]].concat();
        assert_eq!(split(&message), Some(true));
        assert!((0..message.len()).all(|end| split(&message[..end]) == Some(false)));
        let short_message = [0, 0, 0, 5, 0, 0, 0, 2, 7];
        for bad in [b"HTTP/1.1 400", &[0, 0, 0, 3][..], &[0, 0, 0, 4, 0, 0, 0, 3], &short_message] {
            assert_eq!(split(bad), None, "{bad:?}");
        }
    }
}
