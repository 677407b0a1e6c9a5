//! What a back end must do. Batching, resending, reconnecting and handlers are the same for all.

#[cfg(feature = "embedded")]
mod embedded;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "memory")]
mod memory;
#[cfg(feature = "nsq")]
mod nsq;
#[cfg(feature = "pulsar")]
mod pulsar;
#[cfg(feature = "rmq")]
mod rmq;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::{Config, Error, Kind};

/// A connection that owes an answer for this long is given up.
pub const ANSWER_TIME_MAX: Duration = Duration::from_secs(30);
const PAUSE_MIN: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(2);

/// Each call of `produce` or `consume` is one connection. After an error it is called again, and
/// it may be dropped at any await.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Connects, calls [`Outbox::begin`], and then passes batches on and confirms them in order.
    /// An error of the kind `Rejected` means that the oldest unconfirmed batch is not taken as it is.
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error>;

    /// Joins the group, calls [`Inbox::begin`], and then pushes messages in and acknowledges those
    /// that are handled. A new group starts at the oldest message. After `News::Stop` it returns
    /// once the broker has all acknowledgements, and the group is left.
    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error>;

    /// Called last.
    async fn close(&self) {}
}

/// Checks the settings, within the bus's runtime. It connects to nothing.
pub fn open(config: &Config) -> Result<Arc<dyn Backend>, Error> {
    // Before a list is split, which could cut a password off from its `@`.
    if config.address.contains('@') && !matches!(config.kind, Kind::Memory | Kind::Embedded) {
        let address = config.shown_address();
        return Err(Error::invalid(format!(
            "{address:?} has a login, which an address cannot carry"
        )));
    }
    match config.kind {
        #[cfg(feature = "memory")]
        Kind::Memory => Ok(Arc::new(memory::Memory::default())),
        #[cfg(feature = "embedded")]
        Kind::Embedded => Ok(Arc::new(embedded::Embedded::open(config)?)),
        #[cfg(feature = "pulsar")]
        Kind::Pulsar => Ok(Arc::new(pulsar::Pulsar::new(config)?)),
        #[cfg(feature = "kafka")]
        Kind::Kafka => Ok(Arc::new(kafka::Kafka::new(config)?)),
        #[cfg(feature = "nsq")]
        Kind::Nsq => Ok(Arc::new(nsq::Nsq::new(config)?)),
        #[cfg(feature = "rmq")]
        Kind::Rmq => Ok(Arc::new(rmq::Rmq::new(config)?)),
        #[allow(unreachable_patterns, reason = "all features may be on")]
        kind => Err(Error::invalid(format!(
            "this program was built without the back end {kind}; turn on that feature of \
             swarmlog-bus"
        ))),
    }
}

/// Before the next try, after this many have failed in a row.
pub fn pause_after(failures: u32) -> Duration {
    PAUSE_MAX.min(PAUSE_MIN * (1 << failures.saturating_sub(1).min(16)))
}

/// `HOST:PORT`, without the scheme that users tend to put before it.
#[cfg(any(feature = "kafka", feature = "nsq", feature = "rmq"))]
fn host_and_port<'a>(address: &'a str, scheme: &str) -> Result<&'a str, Error> {
    let bare = address.trim().trim_end_matches('/');
    let bare = match bare.split_once("://") {
        Some((own, rest)) if own == scheme || own == "tcp" => rest,
        _ => bare,
    };
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|it| it.is_alphanumeric() || ".-_:[]%".contains(it))
    };
    match bare.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(bare),
        _ => Err(Error::invalid(format!("{address:?} is no address for {scheme}; give HOST:PORT"))),
    }
}

/// Of a topic or a group, which may have ASCII letters, digits and `others`.
#[cfg(any(feature = "kafka", feature = "nsq", feature = "rmq"))]
fn check_name(name: &str, others: &str, bytes_max: usize) -> Result<(), Error> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || others.contains(it);
    if (1..=bytes_max).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} is no name on this back end, which takes from 1 to {bytes_max} letters, digits \
         and any of {others}"
    )))
}
