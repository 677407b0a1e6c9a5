//! Connections to name servers and brokers. Each has a task that pairs responses with requests.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use super::frame::{Command, Malformed, request, response};
use super::route::Route;
use crate::backend::ANSWER_TIME_MAX;
use crate::{Error, Login};

const READ_BYTES: usize = 64 << 10;
const REMARK_CHARS_MAX: usize = 400;

type Reply = oneshot::Sender<Result<Command, Error>>;

/// Once it is dropped, what was asked is still written, and then the connection is closed.
pub struct Link {
    address: String,
    peer: Arc<str>,
    /// Its users await what they ask, which bounds it.
    requests: mpsc::UnboundedSender<(Command, Reply)>,
}

/// A response of any code.
pub struct Answer {
    pub command: Command,
    peer: Arc<str>,
}

impl Answer {
    /// `what` was asked for, as a noun.
    pub fn success(self, what: &str) -> Result<Command, Error> {
        match self.command.code {
            response::SUCCESS => Ok(self.command),
            _ => Err(Error::unavailable(self.refusal(what))),
        }
    }

    pub fn refusal(&self, what: &str) -> String {
        let Command { code, remark, .. } = &self.command;
        let meaning = match *code {
            response::FLUSH_DISK_TIMEOUT => " (not on its disk in time)",
            response::SLAVE_NOT_AVAILABLE | response::FLUSH_SLAVE_TIMEOUT => " (not replicated)",
            response::NO_PERMISSION => " (no permission; check the access key and the secret key)",
            _ => "",
        };
        let remark: String = remark.chars().take(REMARK_CHARS_MAX).collect();
        format!("{} refuses {what} with code {code}{meaning}: {remark:?}", self.peer)
    }
}

impl Link {
    /// `changed` is told when a group's members change, and when the connection fails.
    pub async fn open(
        role: &str,
        address: &str,
        login: Option<Login>,
        changed: Arc<Notify>,
    ) -> Result<Self, Error> {
        let peer = Arc::<str>::from(format!("the {role} at {}", address.escape_debug()));
        let dialled = timeout(ANSWER_TIME_MAX, TcpStream::connect(address)).await;
        let socket = dialled
            .unwrap_or_else(|late| Err(late.into()))
            .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
            .map_err(|cause| Error::unavailable(format!("cannot reach {peer}: {cause}")))?;
        let (requests, asked) = mpsc::unbounded_channel();
        let exchange = Exchange { asked, waiting: HashMap::new(), login, changed };
        tokio::spawn(exchange.run(socket, peer.clone()));
        Ok(Self { address: address.into(), peer, requests })
    }

    /// The request leaves at once. Servers work in parallel, so it may overtake an earlier one.
    pub fn ask(&self, request: Command) -> impl Future<Output = Result<Answer, Error>> + use<> {
        let ((reply, replied), peer) = (oneshot::channel(), self.peer.clone());
        _ = self.requests.send((request, reply));
        let replied = timeout(ANSWER_TIME_MAX, replied);
        async move {
            let cause = match replied.await {
                Ok(Ok(result)) => return result.map(|command| Answer { command, peer }),
                Ok(Err(_)) => format!("the connection to {peer} is closed"),
                Err(_) => format!("{peer} has not answered within {ANSWER_TIME_MAX:?}"),
            };
            Err(Error::unavailable(cause))
        }
    }
}

struct Exchange {
    asked: mpsc::UnboundedReceiver<(Command, Reply)>,
    waiting: HashMap<i32, Reply>,
    login: Option<Login>,
    changed: Arc<Notify>,
}

impl Exchange {
    async fn run(mut self, socket: TcpStream, peer: Arc<str>) {
        let Err(cause) = self.converse(socket).await else { return };
        let error = Error::unavailable(format!("the connection to {peer} has failed: {cause}"));
        self.changed.notify_one();
        self.waiting.drain().for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
        while let Some((_, reply)) = self.asked.recv().await {
            _ = reply.send(Err(error.clone()));
        }
    }

    async fn converse(&mut self, mut socket: TcpStream) -> io::Result<()> {
        let (mut reader, mut writer) = socket.split();
        let (mut received, mut unwritten, mut opaque) = (BytesMut::new(), BytesMut::new(), 0i32);
        loop {
            received.reserve(READ_BYTES);
            tokio::select! {
                asked = self.asked.recv() => {
                    let Some((mut request, reply)) = asked else { break };
                    opaque = opaque.wrapping_add(1);
                    request.opaque = opaque;
                    self.waiting.insert(opaque, reply);
                    if let Some(login) = &self.login {
                        request = request.signed(login);
                    }
                    request.encode(&mut unwritten);
                }
                written = writer.write_buf(&mut unwritten), if !unwritten.is_empty() => {
                    written?;
                }
                read = reader.read_buf(&mut received) => {
                    if read? == 0 {
                        return Err(io::Error::other("it has hung up"));
                    }
                    self.hand_out(&mut received).map_err(Error::from).map_err(io::Error::other)?;
                }
            }
        }
        timeout(ANSWER_TIME_MAX, writer.write_all(&unwritten)).await?
    }

    fn hand_out(&mut self, received: &mut BytesMut) -> Result<(), Malformed> {
        while let Some(command) = Command::decode(received)? {
            if !command.is_response {
                if command.code == request::MEMBERS_CHANGED {
                    self.changed.notify_one();
                }
            } else if let Some(reply) = self.waiting.remove(&command.opaque) {
                _ = reply.send(Ok(command));
            }
        }
        Ok(())
    }
}

/// A link to each master of a route.
pub struct Brokers {
    pub changed: Arc<Notify>,
    links: BTreeMap<String, Link>,
    login: Option<Login>,
}

impl Brokers {
    pub fn new(login: Option<Login>) -> Self {
        Self { changed: Arc::default(), links: BTreeMap::new(), login }
    }

    pub async fn follow(&mut self, route: &Route) -> Result<(), Error> {
        self.links.retain(|name, link| route.masters.get(name) == Some(&link.address));
        for (name, address) in &route.masters {
            if !self.links.contains_key(name) {
                let link = Link::open("broker", address, self.login.clone(), self.changed.clone());
                self.links.insert(name.clone(), link.await?);
            }
        }
        Ok(())
    }

    pub fn link(&self, name: &str) -> Result<&Link, Error> {
        let gone = || Error::unavailable(format!("the broker {name:?} has no master"));
        self.links.get(name).ok_or_else(gone)
    }

    pub fn links(&self) -> impl Iterator<Item = (&str, &Link)> {
        self.links.iter().map(|(name, link)| (name.as_str(), link))
    }

    pub async fn tell_all(&self, request: Command, what: &str) -> Result<(), Error> {
        all_succeed(self.links.values().map(|it| it.ask(request.clone())).collect(), what).await
    }
}

pub async fn all_succeed(
    answers: Vec<impl Future<Output = Result<Answer, Error>>>,
    what: &str,
) -> Result<(), Error> {
    for answer in answers {
        answer.await?.success(what)?;
    }
    Ok(())
}
