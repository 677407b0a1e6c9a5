//! The bodies of responses: whole, or written by a task as it goes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;

pub enum Body {
    Whole {
        data: Option<Bytes>,
        trailers: Option<Box<HeaderMap>>,
    },
    /// An error cuts the response short, in a way that the client notices.
    Pipe(mpsc::Receiver<io::Result<Bytes>>),
}

pub type Pipe = mpsc::Sender<io::Result<Bytes>>;

impl Body {
    pub fn pipe() -> (Pipe, Self) {
        let (pipe, receiver) = mpsc::channel(1);
        (pipe, Self::Pipe(receiver))
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl From<Bytes> for Body {
    fn from(data: Bytes) -> Self {
        Self::Whole { data: Some(data).filter(|data| !data.is_empty()), trailers: None }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Whole { data, trailers } => {
                let trailers = || trailers.take().map(|trailers| Frame::trailers(*trailers));
                Poll::Ready(data.take().map(Frame::data).or_else(trailers).map(Ok))
            }
            Self::Pipe(receiver) => receiver.poll_recv(context).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole { data: None, trailers: None })
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole { data, trailers: None } => {
                SizeHint::with_exact(data.as_ref().map_or(0, Bytes::len) as u64)
            }
            _ => SizeHint::default(),
        }
    }
}
