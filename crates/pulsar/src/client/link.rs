//! One connection to a broker. It has no task: it reads and writes while it is polled.

use std::io::{ErrorKind, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::rustls::ClientConfig;

use super::ClientError;
use super::socket::{self, Socket};
use crate::proto::{self, Body, PROTOCOL_VERSION};
use crate::wire::{FRAME_PADDING_BYTES, Frame, Inbox, Outbox};

const DEFAULT_MESSAGE_BYTES_MAX: usize = 5 << 20;

/// Where to dial, and which broker to ask for if that is a proxy.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub url: String,
    pub behind: Option<String>,
}

pub struct Link {
    pub target: Target,
    pub outbox: Outbox,
    pub message_bytes_max: usize,
    stream: Box<dyn Socket>,
    inbox: Inbox,
}

impl Link {
    pub async fn open(
        target: Target,
        token: Option<&str>,
        tls: Option<Arc<ClientConfig>>,
    ) -> Result<Self, ClientError> {
        let stream = socket::dial(&target.url, tls).await?;
        Self::greet(target, stream, token).await
    }

    pub async fn greet(
        target: Target,
        stream: Box<dyn Socket>,
        token: Option<&str>,
    ) -> Result<Self, ClientError> {
        let mut outbox = Outbox::default();
        outbox.push(Body::Connect(Box::new(proto::Connect {
            client_version: concat!("swarmlog-", env!("CARGO_PKG_VERSION")).into(),
            auth_method_name: token.map(|_| "token".into()),
            auth_data: token.map(|token| token.to_owned().into()),
            protocol_version: Some(PROTOCOL_VERSION),
            proxy_to_broker_url: target.behind.clone(),
            ..Default::default()
        })));
        let message_bytes_max = DEFAULT_MESSAGE_BYTES_MAX;
        let mut link =
            Self { target, outbox, message_bytes_max, stream, inbox: Inbox::new(64 << 10) };
        match std::future::poll_fn(|context| link.poll_frame(context)).await?.command {
            Some(Body::Connected(connected)) => {
                let announced = connected.max_message_size.and_then(|size| size.try_into().ok());
                link.message_bytes_max = announced.unwrap_or(DEFAULT_MESSAGE_BYTES_MAX);
                link.inbox.frame_bytes_max = link.message_bytes_max + FRAME_PADDING_BYTES;
                Ok(link)
            }
            other => Err(ClientError::unexpected(other)),
        }
    }

    /// Writes only when no frame is at hand, so that the replies to many frames go out together.
    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Result<Frame, ClientError>> {
        loop {
            match self.inbox.next_frame()? {
                Some(Frame { command: Some(Body::Ping(_)), .. }) => {
                    self.outbox.push(Body::Pong(proto::Empty {}));
                }
                Some(frame) => return Poll::Ready(Ok(frame)),
                None => {
                    self.write(context)?;
                    match ready!(pin!(self.stream.read_buf(self.inbox.buffer())).poll(context)) {
                        Ok(1..) => {}
                        // Under TLS, an end without notice is an error of this kind.
                        Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                            return Poll::Ready(Err(error.into()));
                        }
                        _ => return Poll::Ready(Err(ClientError::Disconnected)),
                    }
                }
            }
        }
    }

    pub async fn flush(&mut self) -> std::io::Result<()> {
        self.stream.write_all_buf(&mut self.outbox).await?;
        self.stream.flush().await
    }

    fn write(&mut self, context: &mut Context) -> std::io::Result<()> {
        while self.outbox.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 64];
            let count = self.outbox.chunks_vectored(&mut slices);
            match Pin::new(&mut self.stream).poll_write_vectored(context, &slices[..count])? {
                Poll::Ready(written) => self.outbox.advance(written),
                Poll::Pending => break,
            }
        }
        // TLS keeps what the socket did not take, and wakes us to try again.
        let _ = Pin::new(&mut self.stream).poll_flush(context)?;
        Ok(())
    }
}
