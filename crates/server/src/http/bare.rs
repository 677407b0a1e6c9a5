//! Writes an event stream straight to its socket. It is a connection's last response, and hyper's
//! buffers would be two thirds of its memory.

use std::io;

use http_body_util::BodyExt;
use hyper::header::CONNECTION;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::body::Body;
use super::call::Response;

/// Whether it lasts until the connection closes.
pub fn is_endless(response: &Response) -> bool {
    matches!(response.body(), Body::Pipe(_)) && response.headers().contains_key(CONNECTION)
}

pub async fn write(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    response: Response,
) -> io::Result<()> {
    let (head, mut body) = response.into_parts();
    let mut text = format!("HTTP/1.1 {}\r\n", head.status).into_bytes();
    for (name, value) in &head.headers {
        text.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    text.extend(b"\r\n");
    socket.write_all(&text).await?;
    drop((head, text));
    let mut ignored = [0; 64];
    loop {
        socket.flush().await?;
        tokio::select! {
            frame = body.frame() => match frame.transpose()? {
                Some(frame) => socket.write_all(&frame.into_data().unwrap_or_default()).await?,
                None => return socket.shutdown().await,
            },
            read = socket.read(&mut ignored) => if read? == 0 {
                return Ok(());
            },
        }
    }
}
