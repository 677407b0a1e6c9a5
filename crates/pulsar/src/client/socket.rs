//! From a broker's URL to a stream of bytes, with or without TLS.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use super::ClientError;

const PLAIN: (&str, u16) = ("pulsar://", 6650);
const TLS: (&str, u16) = ("pulsar+ssl://", 6651);

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for S {}

pub fn is_tls(url: &str) -> bool {
    url.starts_with(TLS.0)
}

pub fn check_url(url: &str) -> Result<(), ClientError> {
    let has_host = host_and_port(url).is_some_and(|(host, _)| !host.is_empty());
    has_host.then_some(()).ok_or_else(|| ClientError::bad_url(url))
}

/// Returns only once the broker's certificate has been checked.
pub async fn dial(
    url: &str,
    tls: Option<Arc<ClientConfig>>,
) -> Result<Box<dyn Socket>, ClientError> {
    let bad_url = || ClientError::bad_url(url);
    let (host, port) = host_and_port(url).ok_or_else(bad_url)?;
    let unreachable = |cause| ClientError::Unreachable { url: url.into(), cause };
    let stream = TcpStream::connect((host, port)).await.map_err(unreachable)?;
    stream.set_nodelay(true)?;
    if !is_tls(url) {
        return Ok(Box::new(stream));
    }
    let tls = tls.ok_or_else(|| ClientError::Handshake(io::Error::other("TLS is not set up")))?;
    let name = ServerName::try_from(host.to_owned()).map_err(|_| bad_url())?;
    let stream = TlsConnector::from(tls).connect(name, stream).await;
    Ok(Box::new(stream.map_err(ClientError::Handshake)?))
}

/// Of a list of hosts, the first is used.
fn host_and_port(url: &str) -> Option<(&str, u16)> {
    let (scheme, default_port) = if is_tls(url) { TLS } else { PLAIN };
    let address =
        url.strip_prefix(scheme).filter(|rest| !rest.contains('@'))?.split([',', '/']).next()?;
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()?),
        _ => (address, default_port),
    };
    Some((host.trim_matches(['[', ']']), port))
}

#[test]
fn a_url_with_a_password_is_refused_and_not_shown() {
    for url in ["pulsar://me:secret@host:6650", "pulsar://secret/@host", "http://a@secret@host"] {
        let error = check_url(url).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
    }
}
