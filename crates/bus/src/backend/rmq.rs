//! Apache RocketMQ, by its remoting protocol.

pub mod frame;
mod group;
mod holdings;
mod link;
mod member;
pub mod message;
mod name_servers;
pub mod route;
mod send;
#[cfg(test)]
mod tests;

use std::convert::Infallible;

use async_trait::async_trait;
use parking_lot::Mutex;

use self::group::Identity;
use self::member::Member;
use self::name_servers::NameServers;
use super::{Backend, check_name, host_and_port};
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::{Config, Error, Login};

const TOPIC_BYTES_MAX: usize = 127;
/// A broker makes a topic for the group's retries, whose name is 7 bytes longer.
const GROUP_BYTES_MAX: usize = 120;
const NAME_PUNCTUATION: &str = "%|_-";

pub struct Rmq {
    addresses: Vec<String>,
    login: Option<Login>,
    compresses: bool,
    /// Of members that have lost their connection. Under a new id they would have to wait for
    /// their own locks to expire.
    interrupted: Mutex<Vec<Identity>>,
}

impl Rmq {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let listed = config.address.split([';', ',']).map(str::trim).filter(|it| !it.is_empty());
        // The Go client takes this prefix, and speaks no HTTP either.
        let bare = listed.map(|it| host_and_port(it.strip_prefix("http://").unwrap_or(it), "rmq"));
        let addresses = bare.map(|it| it.map(String::from)).collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() {
            return Err(Error::invalid("rmq needs its name servers; give HOST:PORT;HOST:PORT"));
        }
        let login = config.login.clone();
        Ok(Self { addresses, login, compresses: config.compresses, interrupted: Mutex::default() })
    }

    fn name_servers(&self) -> NameServers {
        NameServers::new(self.addresses.clone(), self.login.clone())
    }

    fn identity(&self, topic: &str, group: &str) -> Identity {
        let mut interrupted = self.interrupted.lock();
        match interrupted.iter().position(|it| it.topic == topic && it.group == group) {
            Some(index) => interrupted.remove(index),
            None => Identity::new(topic, group),
        }
    }
}

#[async_trait]
impl Backend for Rmq {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        check_name(topic, NAME_PUNCTUATION, TOPIC_BYTES_MAX)?;
        send::produce(self, topic, outbox).await
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        check_name(topic, NAME_PUNCTUATION, TOPIC_BYTES_MAX)?;
        check_name(group, NAME_PUNCTUATION, GROUP_BYTES_MAX)?;
        let identity = self.identity(topic, group);
        let ended = Member::new(self, identity.clone()).run(inbox).await;
        ended.inspect_err(|_| self.interrupted.lock().push(identity))
    }
}
