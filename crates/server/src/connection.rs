//! The task that moves bytes between one socket and its Pulsar session.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Buf;
use rustc_hash::FxHashMap;
use swarmlog_model::limits::SESSION_WINDOW_STEP_BYTES;
use swarmlog_model::{BundleId, Command, Event, UnixMillis};
use swarmlog_pulsar::proto::Body;
use swarmlog_pulsar::wire::{Fault, Frame};
use swarmlog_pulsar::{Session, SessionOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::broker::Broker;
use crate::port::{EventBatch, Port};

/// A client that leaves this much in answers unread is not read from either.
const UNREAD_ANSWER_BYTES_MAX: usize = 2 << 20;
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// A tick is half a keep-alive interval.
const PING_AFTER_TICKS: u32 = 2;
const GIVE_UP_AFTER_TICKS: u32 = 5;

#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error("the client hung up")]
    HungUp,
    #[error("the broker is stopping")]
    Stopping,
    #[error("the client has been silent for two keep-alive intervals")]
    Silent,
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Tells each bundle how much of its deliveries has reached the socket.
#[derive(Default)]
struct Deliveries {
    /// The outbox position at which each batch ends.
    in_outbox: VecDeque<(u64, BundleId, usize)>,
    weight_in_outbox: usize,
    unreported: FxHashMap<BundleId, usize>,
}

impl Deliveries {
    fn pushed(&mut self, end: u64, bundle: BundleId, weight: usize) {
        self.in_outbox.push_back((end, bundle, weight));
        self.weight_in_outbox += weight;
    }

    fn report(&mut self, written: u64, port: &mut Port) {
        while let Some((_, bundle, weight)) =
            self.in_outbox.pop_front_if(|(end, ..)| *end <= written)
        {
            self.weight_in_outbox -= weight;
            let unreported = self.unreported.entry(bundle).or_default();
            *unreported += weight;
            if *unreported >= SESSION_WINDOW_STEP_BYTES {
                port.gather(bundle, Command::Drained { weight: std::mem::take(unreported) });
            }
        }
    }
}

struct Connection {
    session: Session,
    port: Port,
    events: UnboundedReceiver<EventBatch>,
    deliveries: Deliveries,
    /// The next frame, while it waits for budget.
    waiting: Option<Frame>,
    silent_ticks: u32,
}

/// Serves the client until it leaves, or until `stop` turns true. Holds `stop` to the end.
pub async fn serve(
    broker: Arc<Broker>,
    mut stream: TcpStream,
    peer: SocketAddr,
    stop: watch::Receiver<bool>,
) {
    let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) else { return };
    let (port, events) = Port::open(broker.clone());
    let config = &broker.config;
    let started = UnixMillis::from(SystemTime::now());
    let session = Session::new(SessionOptions {
        message_bytes_max: config.message_bytes_max,
        broker_url: match &config.advertised_address {
            Some(host) if host.parse::<Ipv6Addr>().is_ok() => {
                format!("pulsar://[{host}]:{}", local.port())
            }
            Some(host) => format!("pulsar://{host}:{}", local.port()),
            None => format!("pulsar://{local}"),
        },
        keeps_service_url: config.advertised_address.is_none(),
        name_prefix: format!("{}-{:x}-{}", config.cluster_name, started.0, port.session),
        peer: peer.to_string().into(),
    });
    let deliveries = Deliveries::default();
    let mut connection =
        Connection { session, port, events, deliveries, waiting: None, silent_ticks: 0 };
    let Err(ending) = connection.run(&mut stream, config.keep_alive, stop.clone()).await;
    match &ending {
        Ending::HungUp | Ending::Io(_) => {
            return tracing::debug!(%peer, "connection closed: {ending}");
        }
        Ending::Silent => return tracing::warn!(%peer, "closing a connection: {ending}"),
        Ending::Fault(fault) => {
            tracing::warn!(%peer, "closing a connection: {ending}");
            connection.session.report(fault);
        }
        Ending::Stopping => connection.take_events(),
    }
    drop(connection.port);
    drop(timeout(FAREWELL_TIMEOUT, say_farewell(&mut stream, connection.session)).await);
}

/// Closing with unread bytes would reset the connection, and the client could miss the last frames.
async fn say_farewell(stream: &mut TcpStream, mut session: Session) -> io::Result<()> {
    stream.write_all_buf(&mut session.outbox).await?;
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await.map(drop)
}

impl Connection {
    async fn run(
        &mut self,
        stream: &mut TcpStream,
        keep_alive: Duration,
        mut stop: watch::Receiver<bool>,
    ) -> Result<std::convert::Infallible, Ending> {
        let (mut reader, mut writer) = stream.split();
        let mut stopped = pin!(async move { drop(stop.wait_for(|stop| *stop).await) });
        let mut ticks = interval_at(Instant::now() + keep_alive / 2, keep_alive / 2);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.take_events();
            self.deliveries.report(self.session.outbox.written(), &mut self.port);
            self.take_frames()?;
            self.port.flush();
            let Session { inbox, outbox, .. } = &mut self.session;
            let unread = outbox.remaining().saturating_sub(self.deliveries.weight_in_outbox);
            let may_read = self.waiting.is_none() && unread < UNREAD_ANSWER_BYTES_MAX;
            tokio::select! {
                written = writer.write_buf(outbox), if outbox.has_remaining() => drop(written?),
                read = reader.read_buf(inbox.buffer()), if may_read => match read? {
                    0 => return Err(Ending::HungUp),
                    _ => self.silent_ticks = 0,
                },
                Some(batch) = self.events.recv() => self.take_batch(batch),
                () = self.port.account.released(), if self.waiting.is_some() => {}
                _ = ticks.tick() => self.tick()?,
                () = &mut stopped => return Err(Ending::Stopping),
            }
        }
    }

    fn take_frames(&mut self) -> Result<(), Fault> {
        let mut now = None;
        while let Some(frame) = match self.waiting.take() {
            None => self.session.inbox.next_frame()?,
            waiting => waiting,
        } {
            // Not reading is the only way to slow a Pulsar client down without closing it.
            if !self.port.admits(matches!(frame.command, Some(Body::Send(_)))) {
                self.waiting = Some(frame);
                break;
            }
            let now = *now.get_or_insert_with(|| SystemTime::now().into());
            self.session.handle_frame(now, frame, &mut self.port)?;
        }
        Ok(())
    }

    fn take_events(&mut self) {
        for _ in 0..self.events.len() {
            let Ok(batch) = self.events.try_recv() else { return };
            self.take_batch(batch);
        }
    }

    fn take_batch(&mut self, batch: EventBatch) {
        let mut weight = 0;
        for event in batch.events {
            if let Event::Delivery(delivery) = &event {
                weight += delivery.parcel.entry.weight();
            }
            self.session.handle_event(event);
        }
        if let Some(bundle) = batch.bundle.filter(|_| weight > 0) {
            self.deliveries.pushed(self.session.outbox.pushed(), bundle, weight);
        }
    }

    fn tick(&mut self) -> Result<(), Ending> {
        // While we do not read, the client's silence means nothing, and it needs to hear from us.
        let is_paused = self.waiting.is_some();
        self.silent_ticks = if is_paused { 0 } else { self.silent_ticks + 1 };
        if self.silent_ticks >= GIVE_UP_AFTER_TICKS {
            return Err(Ending::Silent);
        }
        if is_paused || self.silent_ticks >= PING_AFTER_TICKS {
            self.session.ping();
        }
        Ok(())
    }
}
