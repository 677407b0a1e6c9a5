//! The task that moves bytes between one socket and its Pulsar session.

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Buf;
use rustc_hash::FxHashMap;
use swarmlog_buffers::{Arrival, Backlog};
use swarmlog_model::limits::SESSION_WINDOW_STEP_BYTES;
use swarmlog_model::{BundleId, Command, Event, UnixMillis};
use swarmlog_pulsar::proto::Body;
use swarmlog_pulsar::wire::{Fault, Frame};
use swarmlog_pulsar::{Session, SessionOptions};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, Sleep, interval_at, sleep, timeout};

use crate::access::Peer;
use crate::broker::Broker;
use crate::listener::{Door, Stream};
use crate::port::{EventBatch, Port};
use crate::pulsar::PulsarHub;

/// A client that leaves this much in answers unread is not read from either.
const UNREAD_ANSWER_BYTES_MAX: usize = 2 << 20;
/// A login's deadline is by the wall clock, which may be set meanwhile.
const NAP_MAX: Duration = Duration::from_secs(60);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// For a client that is in the way of another.
const PROOF_OF_LIFE_TIMEOUT: Duration = Duration::from_secs(3);
const SOCKET_BUFFER_BYTES_MIN: u64 = 16 << 10;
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
    #[error("another client wants its place, and it has not answered a ping")]
    Dead,
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Tells each bundle how much of its deliveries has reached the socket.
#[derive(Default)]
struct Deliveries {
    /// The outbox position at which each batch ends.
    in_outbox: VecDeque<(u64, Option<BundleId>, usize)>,
    weight_in_outbox: usize,
    unreported: FxHashMap<BundleId, usize>,
}

impl Deliveries {
    fn pushed(&mut self, end: u64, bundle: BundleId, weight: usize) {
        self.in_outbox.push_back((end, Some(bundle), weight));
        self.weight_in_outbox += weight;
    }

    /// The bundle's next driver has delivered none of it.
    fn forget(&mut self, gone: BundleId) {
        self.in_outbox.iter_mut().for_each(|(_, bundle, _)| _ = bundle.take_if(|own| *own == gone));
        self.unreported.remove(&gone);
    }

    fn report(&mut self, written: u64, port: &mut Port) {
        while let Some((_, bundle, weight)) =
            self.in_outbox.pop_front_if(|(end, ..)| *end <= written)
        {
            self.weight_in_outbox -= weight;
            let Some(bundle) = bundle else { continue };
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
    hub: PulsarHub,
    events: UnboundedReceiver<EventBatch>,
    deliveries: Deliveries,
    arrival: Arrival,
    backlog: Backlog,
    /// The next frame, while it waits for budget.
    waiting: Option<Frame>,
    silent_ticks: u32,
    doubt: Option<Doubt>,
}

/// These bundles wait to learn whether the client is still there.
struct Doubt {
    bundles: Vec<BundleId>,
    timeout: Pin<Box<Sleep>>,
    /// Where the ping ends in the outbox, and how much had been written when the timeout began.
    ping_end: u64,
    written: u64,
}

/// Serves the client until it leaves, or until `stop` turns true. Holds `stop` to the end.
pub async fn serve(broker: Arc<Broker>, stream: Stream, peer: Peer, stop: watch::Receiver<bool>) {
    match stream {
        Stream::Plain(mut socket) => serve_halves(broker, socket.split(), peer, stop).await,
        // Boxed, so that it does not weigh on the plain ones.
        Stream::Tls(socket) => {
            Box::pin(serve_halves(broker, tokio::io::split(socket), peer, stop)).await
        }
    }
}

pub async fn serve_halves(
    broker: Arc<Broker>,
    mut halves: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    client: Peer,
    stop: watch::Receiver<bool>,
) {
    let ((port, events), config) = (Port::open(broker.clone()), &broker.config);
    let (started, peer) = (UnixMillis::from(SystemTime::now()), client.address);
    let node = broker.cluster.as_ref().map_or(0, |cluster| cluster.id().0);
    let options = SessionOptions {
        message_bytes_max: config.message_bytes_max,
        broker_urls: broker.site(client.local).urls(Door::Pulsar),
        keeps_service_url: config.advertised_address.is_none(),
        name_prefix: format!("{}-{node}-{:x}-{}", config.cluster_name, started.0, port.session),
        peer: peer.to_string().into(),
    };
    let (session, hub) =
        (Session::new(options, started), PulsarHub::new(broker.clone(), port, client));
    let deliveries = Deliveries::default();
    let mut connection = Connection {
        session,
        hub,
        events,
        deliveries,
        arrival: Arrival::new(broker.buffers.clone()),
        backlog: Backlog::new(broker.buffers.clone()),
        waiting: None,
        silent_ticks: 0,
        doubt: None,
    };
    let Err(ending) = connection.run(&mut halves, config.keep_alive, stop.clone()).await;
    match &ending {
        Ending::Io(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            return tracing::warn!(%peer, "closing a connection: {ending}");
        }
        Ending::HungUp | Ending::Io(_) => {
            return tracing::debug!(%peer, "connection closed: {ending}");
        }
        Ending::Silent | Ending::Dead => {
            return tracing::warn!(%peer, "closing a connection: {ending}");
        }
        Ending::Fault(fault) => {
            tracing::warn!(%peer, "closing a connection: {ending}");
            connection.session.report(fault);
        }
        Ending::Stopping => drop(connection.take_events()),
    }
    drop(connection.hub);
    drop(timeout(FAREWELL_TIMEOUT, say_farewell(halves, connection.session)).await);
}

/// Closing with unread bytes would reset the connection, and the client could miss the last frames.
async fn say_farewell(
    (mut reader, mut writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mut session: Session,
) -> io::Result<()> {
    writer.write_all_buf(&mut session.outbox).await?;
    writer.shutdown().await?;
    tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.map(drop)
}

/// Writes once. TLS may hold what it has taken, so the last step is a flush.
async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    outbox: &mut impl Buf,
    is_unflushed: &mut bool,
) -> io::Result<()> {
    if outbox.has_remaining() {
        *is_unflushed = true;
        writer.write_buf(outbox).await?;
    }
    if !outbox.has_remaining() {
        writer.flush().await?;
        *is_unflushed = false;
    }
    Ok(())
}

impl Connection {
    async fn run(
        &mut self,
        (reader, writer): &mut (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        keep_alive: Duration,
        mut stop: watch::Receiver<bool>,
    ) -> Result<std::convert::Infallible, Ending> {
        let (mut alarm, mut alarm_for, mut is_unflushed) = (pin!(sleep(NAP_MAX)), None, false);
        let mut stopped = pin!(async move { drop(stop.wait_for(|stop| *stop).await) });
        let mut ticks = interval_at(Instant::now() + keep_alive / 2, keep_alive / 2);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.take_events()?;
            self.deliveries.report(self.session.outbox.written(), &mut self.hub.port);
            self.take_frames()?;
            self.hub.port.flush();
            if let Some(deadline) =
                self.session.deadline().filter(|deadline| alarm_for != Some(*deadline))
            {
                let left = deadline.0.saturating_sub(UnixMillis::from(SystemTime::now()).0);
                alarm.as_mut().reset(Instant::now() + Duration::from_millis(left).min(NAP_MAX));
            }
            alarm_for = self.session.deadline();
            let may_read = self.waiting.is_none() && self.reads_its_answers();
            if !may_read {
                self.arrival.pause();
            }
            let Session { inbox, outbox, .. } = &mut self.session;
            let (unwritten, unread) = (outbox.remaining(), inbox.large_frame_bytes());
            self.backlog.shrink_to(unwritten);
            let may_write = unwritten > 0 || is_unflushed;
            tokio::select! {
                written = self.backlog.write(unwritten, write(writer, outbox, &mut is_unflushed)), if may_write => written?,
                read = self.arrival.read(unread, async { reader.read_buf(inbox.buffer()).await }), if may_read => match read? {
                    0 => return Err(Ending::HungUp),
                    _ => self.note_life(),
                },
                Some(batch) = self.events.recv() => self.take_batch(batch)?,
                () = &mut alarm, if alarm_for.is_some() => {
                    alarm_for = None;
                    self.session.pass_time(SystemTime::now().into())?;
                }
                () = self.hub.port.room(), if self.waiting.is_some() => {}
                Some(()) = async { self.doubt.as_mut()?.timeout.as_mut().await; Some(()) } => self.judge_doubt()?,
                _ = ticks.tick() => self.tick()?,
                () = &mut stopped => return Err(Ending::Stopping),
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.waiting.is_some() || self.arrival.is_waiting()
    }

    fn reads_its_answers(&self) -> bool {
        self.session.outbox.remaining() < self.deliveries.weight_in_outbox + UNREAD_ANSWER_BYTES_MAX
    }

    fn take_frames(&mut self) -> Result<(), Fault> {
        let mut now = None;
        if self.waiting.is_none() && !self.reads_its_answers() {
            return Ok(());
        }
        while let Some(frame) = match self.waiting.take() {
            None => self.session.inbox.next_frame()?,
            waiting => waiting,
        } {
            self.arrival.arrived();
            // Not reading is the only way to slow a Pulsar client down without closing it.
            if !self.hub.port.admits(matches!(frame.command, Some(Body::Send(_)))) {
                self.waiting = Some(frame);
                break;
            }
            let now = *now.get_or_insert_with(|| SystemTime::now().into());
            self.session.handle_frame(now, frame, &mut self.hub)?;
        }
        Ok(())
    }

    fn take_events(&mut self) -> Result<(), Fault> {
        for _ in 0..self.events.len() {
            let Ok(batch) = self.events.try_recv() else { break };
            self.take_batch(batch)?;
        }
        Ok(())
    }

    fn take_batch(&mut self, batch: EventBatch) -> Result<(), Fault> {
        let mut weight = 0;
        for event in &batch.events {
            if let Event::Delivery(delivery) = event {
                delivery.parcel.entry.prefetch();
                weight += delivery.parcel.entry.weight();
            }
        }
        for event in batch.events {
            match &event {
                Event::Doubted => self.doubt(batch.bundle),
                Event::BundleGone { bundle } => {
                    self.deliveries.forget(*bundle);
                    self.doubt
                        .iter_mut()
                        .for_each(|doubt| doubt.bundles.retain(|own| own != bundle));
                    self.hub.port.renew_route(*bundle);
                }
                Event::RightsChanged => self.session.check_rights(&self.hub)?,
                _ => {}
            }
            match event {
                Event::SchemaAnswered { request, answer } => self.session.schema_answered(
                    SystemTime::now().into(),
                    request,
                    answer,
                    &mut self.hub,
                ),
                event => self.session.handle_event(event),
            }
        }
        if let Some(bundle) = batch.bundle.filter(|_| weight > 0) {
            self.deliveries.pushed(self.session.outbox.pushed(), bundle, weight);
        }
        Ok(())
    }

    fn doubt(&mut self, bundle: Option<BundleId>) {
        let Doubt { bundles, .. } = self.doubt.get_or_insert_with(|| {
            self.session.ping();
            let (outbox, timeout) = (&self.session.outbox, Box::pin(sleep(PROOF_OF_LIFE_TIMEOUT)));
            Doubt {
                bundles: Vec::new(),
                timeout,
                ping_end: outbox.pushed(),
                written: outbox.written(),
            }
        });
        bundles.extend(bundle.filter(|bundle| !bundles.contains(bundle)));
    }

    fn judge_doubt(&mut self) -> Result<(), Ending> {
        let written = self.session.outbox.written();
        let is_paused = self.is_paused();
        match &mut self.doubt {
            // While we do not read, its silence means nothing.
            _ if is_paused => self.note_life(),
            // On a slow link, the ping has been waiting behind deliveries.
            Some(doubt)
                if doubt.written < written
                    && doubt.written + SOCKET_BUFFER_BYTES_MIN < doubt.ping_end =>
            {
                doubt.written = written;
                doubt.timeout.as_mut().reset(Instant::now() + PROOF_OF_LIFE_TIMEOUT);
            }
            _ => return Err(Ending::Dead),
        }
        Ok(())
    }

    fn note_life(&mut self) {
        self.silent_ticks = 0;
        for bundle in self.doubt.take().into_iter().flat_map(|doubt| doubt.bundles) {
            self.hub.port.gather(bundle, Command::Alive);
        }
    }

    fn tick(&mut self) -> Result<(), Ending> {
        // While we do not read, the client's silence means nothing, and it needs to hear from us.
        let is_paused = self.is_paused();
        self.silent_ticks = if is_paused { 0 } else { self.silent_ticks + 1 };
        if self.silent_ticks >= GIVE_UP_AFTER_TICKS {
            return Err(Ending::Silent);
        }
        if is_paused || self.silent_ticks >= PING_AFTER_TICKS {
            self.session.inbox.rest();
            self.session.ping();
        }
        Ok(())
    }
}
