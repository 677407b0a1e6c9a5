//! Starting and stopping a broker and its listeners.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use swarmlog_auth::{AuthError, server_tls};
use swarmlog_broker::Stores;
use swarmlog_model::Refusal;
use swarmlog_model::store::StoreError;
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::access::{Access, Peer};
use crate::broker::Broker;
use crate::cluster::{Cluster, ClusterOptions};
use crate::kafka::KafkaGate;
use crate::listener::{Door, Scheme, Site, Stream, accept, listen};
use crate::places::{Place, Places};
use crate::pulsar::connection;
use crate::{Config, http, kafka};

const LINGER: Duration = Duration::from_millis(500);
const PIPE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}; stop what uses it, or change {setting}")]
    Listen { address: SocketAddr, setting: &'static str, cause: io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Auth(#[from] AuthError),
}

pub struct Server {
    broker: Arc<Broker>,
    tasks: JoinSet<()>,
    /// Each client's connection holds a receiver.
    stop: watch::Sender<bool>,
}

/// The ports are taken, and clients wait in their backlogs.
struct Doors {
    listeners: Vec<(Scheme, TcpListener)>,
    addresses: Vec<(Scheme, SocketAddr)>,
    tls: Option<TlsAcceptor>,
}

impl Doors {
    fn bind(config: &Config) -> Result<Self, StartError> {
        let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
        for (scheme, port, setting) in config.ports() {
            let address = SocketAddr::new(config.bind_address, port);
            let failed = |cause| StartError::Listen { address, setting, cause };
            let (listener, bound) = match listen(address).map_err(failed) {
                Err(error) if config.optional_ports.contains(&setting) => {
                    tracing::warn!("going on without that port: {error}");
                    continue;
                }
                bound => bound?,
            };
            listeners.push((scheme, listener));
            addresses.push((scheme, bound));
        }
        let needs_tls = listeners.iter().any(|(scheme, _)| scheme.has_tls);
        let tls =
            needs_tls.then(|| server_tls(&config.security.tls)).transpose()?.map(TlsAcceptor::from);
        Ok(Self { listeners, addresses, tls })
    }
}

impl Server {
    /// Must be called within a Tokio runtime. The broker serves from the moment it returns.
    pub fn start(config: Config, stores: Stores) -> Result<Self, StartError> {
        let (access, doors) = (Access::new(&config.security)?, Doors::bind(&config)?);
        let broker = Broker::new(config, stores, None, access, doors.addresses.clone())?;
        tokio::spawn(broker.clone().open_used_bundles());
        Ok(Self::serve(broker, doors))
    }

    /// As [`Self::start`], as one of a cluster. It needs the web port without TLS.
    pub async fn join(
        mut config: Config,
        stores: Stores,
        options: ClusterOptions,
    ) -> Result<Self, StartError> {
        let (access, doors) = (Access::new(&config.security)?, Doors::bind(&config)?);
        let (host, metadata) = (config.advertised_host(), options.metadata.clone());
        config.advertised_address = Some(host.clone());
        let cluster = Cluster::new(options, Site::new(host, &doors.addresses)).await?;
        // Of brokers that start together, only one may make the default namespace.
        metadata.lock().await?;
        metadata.take_changes().await?;
        let broker = Broker::new(config, stores, Some(cluster), access, doors.addresses.clone());
        metadata.unlock().await?;
        let broker = broker?;
        broker.join().await?;
        let mut server = Self::serve(broker.clone(), doors);
        server.tasks.spawn(broker.clone().follow_view());
        server.tasks.spawn(broker.clone().follow_catalog());
        server.tasks.spawn(broker.clone().watch_peers());
        if broker.cluster.as_ref().is_some_and(|cluster| cluster.options.balances) {
            server.tasks.spawn(broker.balance());
        }
        Ok(server)
    }

    fn serve(broker: Arc<Broker>, Doors { listeners, tls, .. }: Doors) -> Self {
        // A restore needs the namespaces, and a first start has only now made one.
        broker.save_settings_in_background();
        let (stop, mut tasks) = (watch::Sender::new(false), JoinSet::new());
        tasks.spawn(broker.clone().watch_storage());
        if broker.config.applies_policies {
            tasks.spawn(broker.clone().sweep_regularly());
        }
        let (kafka, browsers) =
            (kafka::listener(&broker), Places::new(broker.config.http_connections_max));
        for (scheme, listener) in listeners {
            let (tls, clients) = (tls.clone().filter(|_| scheme.has_tls), broker.clients.clone());
            let (broker, stop, kafka) = (broker.clone(), stop.clone(), kafka.clone());
            match scheme.door {
                Door::Pulsar => tasks.spawn(accept(listener, tls, clients, move |stream, peer| {
                    connection::serve(broker.clone(), stream, peer, stop.subscribe())
                })),
                Door::Http => {
                    tasks.spawn(accept(listener, tls, browsers.clone(), move |stream, peer| {
                        http::serve(broker.clone(), stream, peer)
                    }))
                }
                Door::OtlpGrpc | Door::OtlpHttp => tasks.spawn(accept(
                    listener,
                    tls.map(offering_http2),
                    clients,
                    move |stream, peer| http::serve_otlp(broker.clone(), stream, peer),
                )),
                Door::Kafka => tasks.spawn(accept(listener, tls, clients, move |stream, peer| {
                    let gate = Box::new(KafkaGate {
                        broker: broker.clone(),
                        peer,
                        has_tls: scheme.has_tls,
                        caller: None,
                    });
                    let (kafka, mut stop) = (kafka.clone(), stop.subscribe());
                    let socket = match stream {
                        Stream::Plain(socket) => swarmlog_kafka::Socket::Plain(socket),
                        Stream::Tls(socket) => swarmlog_kafka::Socket::Sealed(socket),
                    };
                    async move {
                        kafka
                            .serve(socket, gate, async { drop(stop.wait_for(|stop| *stop).await) })
                            .await
                    }
                })),
            };
        }
        Self { broker, tasks, stop }
    }

    /// A connection to the Pulsar door that needs no port.
    pub fn connect(&self) -> DuplexStream {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0);
        let (peer, stop) = (
            Peer { address, local: address, certificate: None, place: Place::default() },
            self.stop.subscribe(),
        );
        tokio::spawn(connection::serve_halves(
            self.broker.clone(),
            tokio::io::split(far),
            peer,
            stop,
        ));
        near
    }

    /// Where it listens.
    pub fn addresses(&self) -> &[(Scheme, SocketAddr)] {
        &self.broker.addresses
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.broker.address_of(Scheme { door: Door::Http, has_tls: false })
    }

    /// Returns once all that was acknowledged before is archived, and all that is due is deleted.
    pub async fn flush(&self) -> Result<(), Refusal> {
        self.broker.flush().await
    }

    /// Waits until the log can no longer be written. Only a new start recovers from that.
    pub async fn failure(&self) -> StoreError {
        self.broker.failure.wait().await.clone()
    }

    /// Commits and answers what the bundles have been given, then closes the connections.
    pub async fn stop(mut self) {
        if self.broker.cluster.is_some() {
            self.broker.leave().await;
            // Its clients ask it where their topics have gone.
            tokio::time::sleep(LINGER).await;
        }
        self.tasks.shutdown().await;
        self.broker.close().await;
        self.stop.send_replace(true);
        self.stop.closed().await;
    }
}

/// gRPC's clients insist on it.
fn offering_http2(tls: TlsAcceptor) -> TlsAcceptor {
    let mut config = (**tls.config()).clone();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config).into()
}
