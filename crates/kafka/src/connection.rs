//! The task of one connection.
//!
//! Produce requests overlap, so that they share a sync. Any other request waits for those before
//! it, and the next waits for it, which keeps the answers in order.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use swarmlog_buffers::{Arrival, Backlog};
use swarmlog_model::{Event, Right};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::directory::Directory;
use crate::door::Listener;
use crate::fetch::Fetcher;
use crate::hub::{Gate, Hub, Link};
use crate::login::Login;
use crate::produce::Producer;
use crate::requests::{self, Context};
use crate::socket::{Ending, Inbox, Outbox, Socket};
use crate::wire::{Api, Code, Failure, Fault, Reader, Writer};

/// A client that leaves this much in answers unread is not read from either.
const UNREAD_BYTES_MAX: usize = 1 << 20;
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_secs(10);
/// Ten minutes, as on Kafka. Clients close theirs a little earlier.
const IDLE_TICKS_MAX: u32 = 60;

impl Listener {
    /// Serves the client until it leaves, or until `stopped`.
    pub async fn serve(
        self: Arc<Self>,
        socket: Socket,
        gate: Box<dyn Gate>,
        stopped: impl Future<Output = ()>,
    ) {
        let (peer, (source, sink)) = (gate.peer(), socket.split());
        let buffers = &self.options.buffers;
        let mut connection = Connection {
            inbox: Inbox::new(source, self.large_requests.clone(), Arrival::new(buffers.clone())),
            outbox: Outbox::new(sink),
            backlog: Backlog::new(buffers.clone()),
            link: gate.link(),
            login: Login::new(gate),
            producer: Producer::default(),
            fetcher: Fetcher::default(),
            context: None,
            listener: self,
        };
        if connection.login.gate.admits_without_token()
            && let Ok(hub) = connection.login.without_token()
        {
            connection.enter(hub);
        }
        tokio::select! {
            Err(ending) = connection.run() => match ending {
                Ending::Fault(fault) => tracing::warn!(%peer, "closing a connection: {fault}"),
                Ending::Misled => tracing::debug!(%peer, "closing a connection: {ending}"),
                Ending::Io(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                    return tracing::warn!(%peer, "closing a connection: {error}");
                }
                _ => return tracing::debug!(%peer, "connection closed: {ending}"),
            },
            () = stopped => {}
        }
        drop(timeout(FAREWELL_TIMEOUT, connection.say_farewell()).await);
    }
}

struct Connection {
    inbox: Inbox,
    outbox: Outbox,
    backlog: Backlog,
    link: Box<dyn Link>,
    producer: Producer,
    fetcher: Fetcher,
    listener: Arc<Listener>,
    login: Login,
    /// From its login on.
    context: Option<Context>,
}

impl Connection {
    async fn run(&mut self) -> Result<Infallible, Ending> {
        let mut ticks = interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut waiting, mut idle_ticks) = (None, 0);
        loop {
            self.take_events()?;
            while let Some(frame) =
                waiting.take().map_or_else(|| self.inbox.next_frame(), |frame| Ok(Some(frame)))?
            {
                if !self.is_ready_for(&frame) {
                    waiting = Some(frame);
                    break;
                }
                self.handle(frame).await?;
                idle_ticks = 0;
            }
            self.link.flush();
            if self.producer.is_spent() {
                return Err(Ending::Misled);
            }
            // The places for large requests are everybody's, so none is held through a pause.
            let is_held = (self.link.paused_until().is_some() && self.inbox.yield_place())
                || waiting.is_some();
            if is_held {
                self.inbox.pause();
            }
            let may_write = self.outbox.size() > 0;
            let held = self.outbox.memory_bytes()
                + self.fetcher.stocked_bytes()
                + waiting.as_ref().map_or(0, Bytes::len);
            self.backlog.shrink_to(if may_write { held } else { 0 });
            tokio::select! {
                biased;
                written = self.backlog.write(held, self.outbox.write()), if may_write => {
                    written?;
                    idle_ticks = 0;
                }
                events = self.link.events(is_held) => self.take(events)?,
                read = self.inbox.fill(), if !is_held => read?,
                _ = ticks.tick() => {
                    self.inbox.rest();
                    if !self.login.is_logged_in && self.login.is_expired() {
                        return Err(Ending::Idle);
                    }
                    match idle_ticks {
                        // It is we who make it wait.
                        _ if is_held && self.outbox.size() == 0 => continue,
                        0 => {}
                        IDLE_TICKS_MAX => return Err(Ending::Idle),
                        _ => self.fetcher.rest(),
                    }
                    idle_ticks += 1;
                }
            }
        }
    }

    fn is_ready_for(&self, frame: &[u8]) -> bool {
        if frame.starts_with(&(Api::Produce as i16).to_be_bytes()) {
            self.producer.has_room() && self.outbox.size() < UNREAD_BYTES_MAX && self.link.admits()
        } else {
            self.producer.is_idle() && self.outbox.size() == 0
        }
    }

    fn enter(&mut self, hub: Arc<dyn Hub>) {
        let peer = self.login.gate.peer();
        self.link.enter(hub.namespace().as_str());
        let (directory, takes_files) = (Directory::new(hub.clone()), self.outbox.takes_files());
        self.context =
            Some(Context { door: self.listener.door(hub), directory, peer, takes_files });
        self.fetcher.forget_ids();
        self.inbox.trust(self.listener.options.batch_bytes_max);
    }

    /// A failed login ends the connection, so that it cannot go on as whoever it was before.
    fn conclude_login(&mut self, hub: Result<Arc<dyn Hub>, Failure>) -> Result<(), Ending> {
        self.enter(hub.map_err(|failure| Fault::Unexpected(failure.to_string()))?);
        Ok(())
    }

    /// For the requests that need no login.
    fn greet(
        &mut self,
        api: Api,
        request: &mut Reader,
        mut response: Writer,
    ) -> Result<(), Ending> {
        let hub = match api {
            Api::SaslAuthenticate => Some(self.login.authenticate(request, &mut response)?),
            Api::SaslHandshake => match self.login.handshake(request, &mut response)? {
                Code::None => None,
                code => {
                    Some(Err(code.because("the SASL mechanism is neither PLAIN nor OAUTHBEARER")))
                }
            },
            _ => requests::versions(request, &mut response).map(|()| None)?,
        };
        self.outbox.push(response);
        hub.map_or(Ok(()), |hub| self.conclude_login(hub))
    }

    async fn handle(&mut self, frame: Bytes) -> Result<(), Ending> {
        if self.login.awaits_bare_frame {
            let hub = self.login.take_credentials(&frame);
            return self.conclude_login(hub).map(|()| self.outbox.push_empty_frame());
        }
        let mut header = Reader::plain(&frame);
        let (key, version, correlation): (i16, i16, i32) = header.get()?;
        let api = match Api::of_key(key) {
            Some(api) if api.versions().contains(&version) => api,
            Some(Api::ApiVersions) => {
                self.outbox.push(requests::refuse_version(correlation));
                return Ok(());
            }
            _ => {
                let fault = format!("request {key} at version {version} is not supported");
                return Err(Fault::Unexpected(fault).into());
            }
        };
        let client = header.get::<Option<&str>>()?.unwrap_or_default();
        let request = &mut Reader::new(header.rest(), api, version);
        request.end()?;
        let mut response = Writer::response(api, version, correlation);
        if api.right() == Right::Open {
            return self.greet(api, request, response);
        }
        let Self { inbox, outbox, link, producer, fetcher, context, login, .. } = self;
        let Some(context) =
            context.as_mut().filter(|_| !login.is_expired() && !login.is_under_way())
        else {
            return Err(Fault::Unexpected(format!("{api:?} came without a valid login")).into());
        };
        login.gate.note_request();
        context.directory.begin_request(api.right());
        if api == Api::Produce {
            producer.produce(context, &mut **link, request, response).await?;
            return Ok(producer.answer(context, outbox)?);
        }
        let handled = async {
            match api {
                Api::Fetch => {
                    fetcher
                        .fetch(context, &mut **link, login.deadline, request, &mut response)
                        .await
                }
                // Boxed, so that the many kinds do not weigh on every connection.
                _ => {
                    Box::pin(requests::handle(context, (api, client), request, &mut response)).await
                }
            }
        };
        // Only these wait long, and the others must not be left half done.
        let may_leave = matches!(api, Api::Fetch | Api::JoinGroup | Api::SyncGroup);
        tokio::select! {
            biased;
            handled = handled => handled?,
            ending = inbox.hung_up(), if may_leave => return Err(ending),
        }
        outbox.push(response);
        Ok(())
    }

    fn take_events(&mut self) -> Result<(), Fault> {
        while let Some(events) = self.link.try_events() {
            self.take(events)?;
        }
        Ok(())
    }

    fn take(&mut self, events: Vec<Event>) -> Result<(), Fault> {
        for event in events {
            match event {
                Event::Appended { request, answer } => self.producer.appended(request, answer),
                other => self.fetcher.take(other),
            }
        }
        self.context
            .as_mut()
            .map_or(Ok(()), |context| self.producer.answer(context, &mut self.outbox))
    }

    /// What was stored before is still answered.
    async fn say_farewell(&mut self) {
        self.link.flush();
        let owes_answers = !self.producer.is_idle() || self.outbox.size() > 0;
        while self.take_events().is_ok() && !self.producer.is_idle() {
            let events = self.link.events(false).await;
            if self.take(events).is_err() {
                break;
            }
        }
        if self.outbox.close().await.is_ok() && owes_answers {
            self.inbox.discard_all().await;
        }
    }
}
