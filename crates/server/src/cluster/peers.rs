//! Calling other brokers, and which of them have fallen silent.
//!
//! A call shows a pass, made from a secret in ZooKeeper and the run of the broker that is called.
//! So a stranger who has taken over an old address learns nothing of use.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::AUTHORIZATION;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use swarmlog_model::encoding::{Reader, block};
use swarmlog_model::store::StoreError;
use swarmlog_model::{Answer, BrokerId, Refusal, RefusalKind};
use swarmlog_zookeeper::Keeper;
use tokio::sync::Semaphore;

use super::messages::{MESSAGE_BYTES_MAX, PEER_PATH, Request, decode, encode};
use super::view::Member;
use super::{Cluster, random};
use crate::inspect::Look;

const SECRET: &str = "/swarmlog/secret";
const VERSION: u8 = 1;
const PASS_SCHEME: &str = "Broker ";
/// Well before the other side closes an idle connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(10);
const CALLS_AT_ONCE_MAX: usize = 16;

pub enum CallFailure {
    /// Nothing listens at its address.
    Refused,
    NotSent(String),
    Unanswered(String),
}

impl CallFailure {
    fn of(error: hyper_util::client::legacy::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        let kind = causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
        let cause = kind.map_or(error.to_string(), |kind| kind.to_string());
        match kind {
            Some(io::ErrorKind::ConnectionRefused) => Self::Refused,
            _ if error.is_connect() => Self::NotSent(cause),
            _ => Self::Unanswered(cause),
        }
    }

    pub fn at(self, member: &Member) -> Refusal {
        let name = member.site.name();
        match self {
            Self::Refused => RefusalKind::NotOwner.because(format!("broker {name} does not run")),
            Self::NotSent(cause) => {
                RefusalKind::NotOwner.because(format!("broker {name} cannot be reached: {cause}"))
            }
            Self::Unanswered(cause) => {
                RefusalKind::Interrupted.because(format!("broker {name} has not answered: {cause}"))
            }
        }
    }
}

pub struct Peers {
    secret: [u8; 32],
    client: Client<HttpConnector, Full<Bytes>>,
    pub(super) silent_since: Mutex<FxHashMap<BrokerId, Instant>>,
    pub(super) lines: Mutex<FxHashMap<BrokerId, Arc<Line>>>,
}

pub struct Line {
    /// The revision of the view that the broker is known to have.
    pub shown: tokio::sync::Mutex<u64>,
    /// For clients' requests, each of which takes a connection.
    places: Semaphore,
}

impl Peers {
    pub async fn new(keeper: &Keeper) -> Result<Self, StoreError> {
        let proposal: [u8; 32] = random()?;
        match keeper.write(SECRET, &block(VERSION, |out| out.extend(proposal)), None).await {
            Ok(()) | Err(StoreError::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
        let stored = keeper.read(SECRET).await?.map(|node| node.data).unwrap_or_default();
        let secret = Reader::of_block(&stored, VERSION).and_then(|mut reader| reader.array());
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut client = Client::builder(TokioExecutor::new());
        client
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIME_MAX)
            .pool_max_idle_per_host(CALLS_AT_ONCE_MAX);
        Ok(Self {
            secret: secret.map_err(|fault| fault.within(SECRET))?,
            client: client.build(connector),
            silent_since: Mutex::default(),
            lines: Mutex::default(),
        })
    }

    pub fn line_to(&self, broker: BrokerId) -> Arc<Line> {
        let new = || {
            Arc::new(Line { shown: Default::default(), places: Semaphore::new(CALLS_AT_ONCE_MAX) })
        };
        self.lines.lock().entry(broker).or_insert_with(new).clone()
    }

    pub fn silence_of(&self, broker: BrokerId) -> Option<Duration> {
        self.silent_since.lock().get(&broker).map(Instant::elapsed)
    }

    /// Waits for as long as it takes.
    pub async fn call<T: DeserializeOwned>(
        &self,
        member: &Member,
        request: &Request,
    ) -> Result<Answer<T>, CallFailure> {
        let request = hyper::Request::post(format!("http://{}{PEER_PATH}", member.site.name()))
            .header(AUTHORIZATION, format!("{PASS_SCHEME}{}", self.pass_for(member.run)))
            .body(Full::new(encode(request)))
            .map_err(|error| CallFailure::NotSent(error.to_string()))?;
        let response = self.client.request(request).await.map_err(CallFailure::of)?;
        if !response.status().is_success() {
            return Err(CallFailure::NotSent(format!(
                "what listens there answers {}",
                response.status()
            )));
        }
        let body = Limited::new(response.into_body(), MESSAGE_BYTES_MAX).collect().await;
        decode(&body.map_err(|error| CallFailure::Unanswered(error.to_string()))?.to_bytes())
            .map_err(CallFailure::Unanswered)
    }

    fn pass_for(&self, run: u64) -> blake3::Hash {
        blake3::keyed_hash(&self.secret, &run.to_le_bytes())
    }
}

impl Cluster {
    /// Takes the header's value. Hashes are compared in constant time.
    pub fn admits_peer(&self, authorization: &[u8]) -> bool {
        let pass = authorization.strip_prefix(PASS_SCHEME.as_bytes()).map(blake3::Hash::from_hex);
        pass.is_some_and(|pass| pass.is_ok_and(|pass| pass == self.peers.pass_for(self.run)))
    }

    /// Gives up once the broker has left the view, or has been silent for too long.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        broker: BrokerId,
        request: &Request,
    ) -> Answer<T> {
        let member = self.view().members.get(&broker).cloned();
        let member = member
            .ok_or_else(|| RefusalKind::NotOwner.because("the broker that served it has left"))?;
        let is_there = || {
            self.view().members.contains_key(&broker)
                && self.peers.silence_of(broker).is_none_or(|silence| silence < self.patience())
        };
        let lost = async {
            // One that has just left may yet answer.
            loop {
                let was_there = is_there();
                self.pause().await;
                if !was_there {
                    break;
                }
            }
        };
        let call = async {
            let line = self.peers.line_to(broker);
            let _place = match request {
                Request::Obey(_) | Request::Inspect(Look { waits: false, .. }) => {
                    line.places.acquire().await.ok()
                }
                _ => None,
            };
            self.peers.call(&member, request).await
        };
        tokio::select! {
            answer = call => answer.map_err(|failure| failure.at(&member))?,
            () = lost => Err(CallFailure::Unanswered("it is taken for dead".into()).at(&member)),
        }
    }
}
