//! Which back end a bus has, and how it is fed.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Ring};

/// In each pair ours comes first, and wins over Coze Studio's.
const KIND: [&str; 2] = ["SWARMLOG_BUS", "COZE_MQ_TYPE"];
const ADDRESS: [&str; 2] = ["SWARMLOG_BUS_ADDRESS", "MQ_NAME_SERVER"];
const TOKEN: [&str; 2] = ["SWARMLOG_BUS_TOKEN", "PULSAR_JWT_TOKEN"];
const USER: [&str; 2] = ["SWARMLOG_BUS_USER", "RMQ_ACCESS_KEY"];
const SECRET: [&str; 2] = ["SWARMLOG_BUS_SECRET", "RMQ_SECRET_KEY"];
const TRUSTED_CERTIFICATES: [&str; 1] = ["SWARMLOG_TLS_TRUST_CERTS"];

/// A back end. Each needs the cargo feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Topics in this process's memory. It takes no address.
    Memory,
    /// A durable swarmlog in this process. The address is its data directory.
    Embedded,
    /// swarmlog or Apache Pulsar, at `pulsar://HOST:PORT` or `pulsar+ssl://HOST:PORT`.
    Pulsar,
    /// swarmlog or Apache Kafka, at `HOST:PORT,HOST:PORT`.
    Kafka,
    /// One nsqd, at `HOST:PORT`.
    Nsq,
    /// RocketMQ, by its name servers at `HOST:PORT;HOST:PORT`.
    Rmq,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Memory, Self::Embedded, Self::Pulsar, Self::Kafka, Self::Nsq, Self::Rmq];

    fn names() -> String {
        Self::ALL.map(|kind| kind.to_string()).join(", ")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|kind| name.eq_ignore_ascii_case(&kind.to_string()));
        found.ok_or_else(|| {
            Error::invalid(format!("{name:?} is no back end; the valid ones are {}", Self::names()))
        })
    }
}

/// SASL/PLAIN for `kafka`, and the access and secret keys for `rmq`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Login {
    /// Or the access key.
    pub user: String,
    /// `Debug` does not show it.
    pub secret: String,
}

impl Login {
    /// For [`Config::login`].
    pub fn new(user: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { user: user.into(), secret: secret.into() }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

/// The settings of a [`Bus`](crate::Bus).
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The back end.
    pub kind: Kind,
    /// In the form that [`Kind`] gives.
    pub address: String,
    /// A JWT, for `pulsar`.
    pub token: Option<String>,
    /// For `kafka` and `rmq`.
    pub login: Option<Login>,
    /// A PEM file of the authorities for `pulsar+ssl://`. Without it, the system's are trusted.
    pub trusted_certificates: Option<PathBuf>,
    /// For how long `embedded` keeps what is handled; [`Duration::MAX`] is for ever. Without it,
    /// a directory keeps the time that it had, and a new one has seven days.
    pub retention: Option<Duration>,
    /// A batch leaves once it is this large, 256 KiB by default...
    pub batch_bytes: usize,
    /// ...or once its first message has waited this long, 1 ms by default.
    pub linger: Duration,
    /// Whether batches are compressed, as they are by default.
    pub compresses: bool,
    /// Each producer has such a ring. The default has 16,384 slots.
    pub ring: Ring,
    /// The threads that feed the back end and read from it. The default is half the cores, to 4.
    pub threads: usize,
}

impl Config {
    /// With the defaults for all else.
    pub fn new(kind: Kind, address: impl Into<String>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            kind,
            address: address.into(),
            token: None,
            login: None,
            trusted_certificates: None,
            retention: None,
            batch_bytes: 256 << 10,
            linger: Duration::from_millis(1),
            compresses: true,
            ring: Ring::with_slots(1 << 14),
            threads: (cores / 2).clamp(1, 4),
        }
    }

    /// Reads these variables. An empty one counts as not set, and the left one wins.
    ///
    /// | Ours | Coze Studio's | Sets |
    /// |---|---|---|
    /// | `SWARMLOG_BUS` | `COZE_MQ_TYPE` | [`Self::kind`] |
    /// | `SWARMLOG_BUS_ADDRESS` | `MQ_NAME_SERVER`, but not for `embedded` | [`Self::address`] |
    /// | `SWARMLOG_BUS_TOKEN` | `PULSAR_JWT_TOKEN` | [`Self::token`] |
    /// | `SWARMLOG_BUS_USER` | `RMQ_ACCESS_KEY`, for `rmq` only | [`Self::login`] |
    /// | `SWARMLOG_BUS_SECRET` | `RMQ_SECRET_KEY`, for `rmq` only | [`Self::login`] |
    /// | `SWARMLOG_TLS_TRUST_CERTS` | | [`Self::trusted_certificates`] |
    pub fn from_env() -> Result<Self, Error> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    /// What precedes an `@` may be a password.
    pub(crate) fn shown_address(&self) -> String {
        let address = &self.address;
        address.rsplit_once('@').map_or_else(|| address.clone(), |(_, rest)| format!("***@{rest}"))
    }

    fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let first_of = |names: &[&'static str]| {
            for name in names {
                let value = get(name).unwrap_or_default().into_string();
                let value = value.map_err(|_| Error::invalid(format!("{name} is not UTF-8")))?;
                if !plain(&value).is_empty() {
                    return Ok(Some((*name, plain(&value).to_owned())));
                }
            }
            Ok::<_, Error>(None)
        };
        let value_of = |names| first_of(names).map(|found| found.map(|(_, value)| value));
        let unset = |[ours, theirs]: [&str; 2], wanted: String| {
            Error::invalid(format!("neither {ours} nor {theirs} is set; give {wanted}"))
        };

        let (name, kind) =
            first_of(&KIND)?.ok_or_else(|| unset(KIND, format!("one of {}", Kind::names())))?;
        let kind = kind.parse().map_err(|error| Error::invalid(format!("{name}: {error}")))?;
        // A broker's address would pass for the name of a directory.
        let names = ..1 + usize::from(kind != Kind::Embedded);
        let address = match (value_of(&ADDRESS[names])?, kind) {
            (Some(address), _) => address,
            (None, Kind::Memory) => String::new(),
            (None, Kind::Embedded) => {
                return Err(Error::invalid(format!(
                    "{} is not set; give a data directory",
                    ADDRESS[0]
                )));
            }
            (None, _) => return Err(unset(ADDRESS, format!("the address for {kind}"))),
        };
        // One file often holds every back end's secrets, and none may go to another's server.
        let names = ..1 + usize::from(kind == Kind::Rmq);
        let login = match (value_of(&USER[names])?, value_of(&SECRET[names])?) {
            (Some(user), Some(secret)) => Some(Login::new(user, secret)),
            (None, None) => None,
            (Some(_), None) => return Err(unset(SECRET, "the user's secret".into())),
            (None, Some(_)) => return Err(unset(USER, "the secret's user".into())),
        };
        Ok(Self {
            token: value_of(&TOKEN[..1 + usize::from(kind == Kind::Pulsar)])?,
            login,
            trusted_certificates: value_of(&TRUSTED_CERTIFICATES)?.map(Into::into),
            ..Self::new(kind, address)
        })
    }
}

/// `docker --env-file` passes on the quotes and line ends that a shell would take off.
fn plain(value: &str) -> &str {
    let value = value.trim();
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\'')).unwrap_or(value)
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Config");
        shown
            .field("kind", &self.kind)
            .field("address", &self.shown_address())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
