//! Accepting connections, with or without TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::access::Peer;
use crate::places::{Place, Places};

const LISTEN_BACKLOG: u32 = 4096;
const ACCEPT_RETRY_AFTER: Duration = Duration::from_millis(200);
/// The kernel would otherwise hold megabytes for each client that does not read.
#[cfg(target_os = "linux")]
const UNSENT_BYTES_MAX: u32 = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A cluster stores these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Pulsar = 0,
    Http = 1,
    Kafka = 2,
    OtlpGrpc = 3,
    OtlpHttp = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheme {
    pub door: Door,
    pub has_tls: bool,
}

impl Scheme {
    /// As its clients want it.
    pub fn url(self, address: SocketAddr) -> String {
        match self.door {
            Door::OtlpGrpc | Door::OtlpHttp => Self { door: Door::Http, ..self }.url(address),
            _ => format!("{self}://{address}"),
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = match self.door {
            Door::Pulsar => ["pulsar", "pulsar+ssl"],
            Door::Http => ["http", "https"],
            Door::Kafka => ["kafka", "kafka+ssl"],
            Door::OtlpGrpc => ["otlp-grpc", "otlp-grpc+ssl"],
            Door::OtlpHttp => ["otlp-http", "otlp-http+ssl"],
        };
        f.write_str(names[usize::from(self.has_tls)])
    }
}

/// Where a broker is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub host: String,
    pub ports: Vec<(Scheme, u16)>,
}

impl Site {
    pub fn new(host: String, addresses: &[(Scheme, SocketAddr)]) -> Self {
        let ports = addresses.iter().map(|(scheme, address)| (*scheme, address.port())).collect();
        Self { host, ports }
    }

    pub fn port(&self, door: Door, has_tls: bool) -> Option<u16> {
        let found = self.ports.iter().find(|(own, _)| *own == Scheme { door, has_tls });
        found.map(|(_, port)| *port)
    }

    pub fn url(&self, door: Door, has_tls: bool) -> Option<String> {
        Some(format!("{}://{}", Scheme { door, has_tls }, self.authority(door, has_tls)?))
    }

    /// Without and with TLS.
    pub fn urls(&self, door: Door) -> [Option<String>; 2] {
        [false, true].map(|has_tls| self.url(door, has_tls))
    }

    /// By which Pulsar's tools know a broker: its host and web port.
    pub fn name(&self) -> String {
        let web = self.authority(Door::Http, false).or_else(|| self.authority(Door::Http, true));
        web.unwrap_or_else(|| self.host.clone())
    }

    fn authority(&self, door: Door, has_tls: bool) -> Option<String> {
        let (host, port) = (&self.host, self.port(door, has_tls)?);
        Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }
}

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

pub fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(LISTEN_BACKLOG)?, bound))
}

pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    places: Places,
    serve: impl Fn(Stream, Peer) -> F + Send + Sync + 'static,
) {
    let serve = Arc::new(serve);
    loop {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_AFTER).await;
                continue;
            }
        };
        let Some((place, eviction)) = places.take().await else {
            tracing::warn!(%peer, "refused a connection: the limit is {}", places.count());
            continue;
        };
        let (serve, greeting) =
            (serve.clone(), Box::pin(greet(socket, (peer, place.clone()), tls.clone())));
        let served = async move {
            match greeting.await {
                Ok((stream, peer)) => serve(stream, peer).await,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::warn!(%peer, %error, "the TLS handshake failed");
                }
                Err(error) => tracing::debug!(%peer, %error, "a connection ended at once"),
            }
        };
        // Boxed, since a future that is moved into another takes its room twice.
        let served = Box::pin(served);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = served => {}
                Ok(()) = eviction => tracing::debug!(%peer, "closed a silent connection, to make room"),
            }
            drop(place);
        });
    }
}

async fn greet(
    socket: TcpStream,
    (address, place): (SocketAddr, Place),
    tls: Option<TlsAcceptor>,
) -> io::Result<(Stream, Peer)> {
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_notsent_lowat(UNSENT_BYTES_MAX)?;
    let peer = Peer { address, local: socket.local_addr()?, certificate: None, place };
    let Some(tls) = tls else { return Ok((Stream::Plain(socket), peer)) };
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
    let certificate =
        stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|der| der[..].into());
    Ok((Stream::Tls(Box::new(stream)), Peer { certificate, ..peer }))
}
