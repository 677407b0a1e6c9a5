//! Who a client is, and what it may do. Every door asks here, and what is not granted is denied.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use swarmlog_auth::{
    AuthError, Login, Passwords, TlsOptions, TokenOptions, Verifier, certificate_login,
};
use swarmlog_model::{Answer, Proof, RefusalKind, Right, TopicName, UnixMillis};

use crate::catalog::Catalog;
use crate::places::Place;
use crate::rules::Action;

#[derive(Clone, Debug)]
pub struct Security {
    pub authenticates: bool,
    pub authorizes: bool,
    pub guards_metrics: bool,
    pub takes_certificates: bool,
    pub super_users: BTreeSet<String>,
    pub anonymous_role: Option<String>,
    pub password_file: Option<String>,
    pub tokens: TokenOptions,
    pub tls: TlsOptions,
}

impl Default for Security {
    fn default() -> Self {
        let (super_users, anonymous_role, password_file, tokens, tls) = Default::default();
        Self {
            authenticates: false,
            authorizes: false,
            guards_metrics: true,
            takes_certificates: true,
            super_users,
            anonymous_role,
            password_file,
            tokens,
            tls,
        }
    }
}

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    pub local: SocketAddr,
    /// One that the handshake has verified.
    pub certificate: Option<Arc<[u8]>>,
    pub place: Place,
}

/// Only [`Access::log_in`] makes one.
#[derive(Clone)]
pub struct Caller {
    role: Arc<str>,
    is_super: bool,
    pub expires: Option<UnixMillis>,
}

impl Caller {
    pub fn role(&self) -> &str {
        &self.role
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= SystemTime::now().into())
    }
}

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Broker,
    Tenant(&'a str),
    Namespace(&'a str),
    Topic(&'a TopicName),
}

impl<'a> Resource<'a> {
    pub fn namespace(self) -> Option<&'a str> {
        match self {
            Self::Broker | Self::Tenant(_) => None,
            Self::Namespace(name) => Some(name),
            Self::Topic(topic) => Some(topic.namespace()),
        }
    }

    pub fn tenant(self) -> Option<&'a str> {
        if let Self::Tenant(name) = self { Some(name) } else { self.namespace()?.split('/').next() }
    }

    /// Under which its rules are kept. Partitions share their topic's.
    pub fn name(self) -> &'a str {
        match self {
            Self::Broker => "",
            Self::Tenant(name) | Self::Namespace(name) => name,
            Self::Topic(topic) => topic.whole(),
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broker => f.write_str("the broker"),
            Self::Tenant(name) => write!(f, "tenant {name}"),
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::Topic(name) => write!(f, "topic {name}"),
        }
    }
}

pub struct Access {
    security: Security,
    verifier: Option<Verifier>,
    passwords: Option<Passwords>,
    pub login_failures: AtomicU64,
    pub denials: AtomicU64,
}

impl Access {
    pub fn new(security: &Security) -> Result<Self, AuthError> {
        let verifier = if security.authenticates { Verifier::new(&security.tokens)? } else { None };
        let file = security.password_file.as_deref().filter(|_| security.authenticates);
        let passwords = file.map(Passwords::load).transpose()?;
        let (login_failures, denials) = Default::default();
        Ok(Self { security: security.clone(), verifier, passwords, login_failures, denials })
    }

    /// `earlier` is the connection's login, if this one renews it.
    pub fn log_in(
        &self,
        peer: &Peer,
        proof: Option<Proof>,
        earlier: Option<&Caller>,
    ) -> Answer<Caller> {
        if !self.security.authenticates {
            return Ok(Caller { role: "anybody".into(), is_super: true, expires: None });
        }
        let login = self.identify(peer, proof).and_then(|login| match earlier {
            Some(earlier) if earlier.role != login.role => {
                Err("a connection cannot change its role".into())
            }
            _ => Ok(login),
        });
        let Login { role, expires } = login.map_err(|cause| {
            self.login_failures.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(peer = %peer.address, cause, "a login failed");
            RefusalKind::NotLoggedIn.because(format!("Authentication failed: {cause}"))
        })?;
        let is_super = !self.security.authorizes || self.security.super_users.contains(&*role);
        Ok(Caller { role, is_super, expires })
    }

    /// Whether a client that brings no token gets in.
    pub fn admits_without_token(&self, peer: &Peer) -> bool {
        !self.security.authenticates || self.identify(peer, None).is_ok()
    }

    fn identify(&self, peer: &Peer, proof: Option<Proof>) -> Result<Login, String> {
        let now = UnixMillis::from(SystemTime::now());
        let certificate = peer.certificate.as_ref().filter(|_| self.security.takes_certificates);
        match (proof, certificate, &self.security.anonymous_role) {
            (Some(Proof::Password(given)), ..) => {
                let passwords = self.passwords.as_ref().ok_or("this broker takes no passwords")?;
                passwords.verify(given).map_err(|error| error.to_string())
            }
            (Some(Proof::Token(token)), ..) => {
                let verifier = self.verifier.as_ref().ok_or("this broker takes no tokens")?;
                verifier
                    .verify(&String::from_utf8_lossy(token), now)
                    .map_err(|error| error.to_string())
            }
            (None, Some(certificate), _) => match certificate_login(certificate) {
                Ok(login) if login.expires.is_some_and(|at| at <= now) => {
                    Err("the certificate has expired".into())
                }
                login => login.map_err(|error| error.to_string()),
            },
            (None, None, Some(role)) => Ok(Login { role: role.as_str().into(), expires: None }),
            (None, None, None) => Err("no token was given".into()),
        }
    }

    /// It goes by names alone, so a denial tells nothing of what exists.
    pub fn check(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        right: Right,
        resource: Resource,
    ) -> Answer {
        if permits(catalog, caller, right, resource) {
            return Ok(());
        }
        self.denials.fetch_add(1, Ordering::Relaxed);
        let needed = match right {
            Right::Super => "is not a super-user".into(),
            Right::Admin => format!("is not an admin of {resource}"),
            Right::Produce => format!("may not produce to {resource}"),
            Right::Consume => format!("may not consume from {resource}"),
            _ => format!("may neither produce to nor consume from {resource}"),
        };
        Err(RefusalKind::Forbidden
            .because(format!("not authorized: role {:?} {needed}", caller.role)))
    }
}

pub fn permits(catalog: &Catalog, caller: &Caller, right: Right, resource: Resource) -> bool {
    let role = &*caller.role;
    let is_admin = || {
        resource
            .tenant()
            .and_then(|name| catalog.rules(name))
            .is_some_and(|rules| rules.admins.contains(role))
    };
    let is_granted = |action| {
        let places =
            resource.namespace().into_iter().flat_map(|namespace| [namespace, resource.name()]);
        places
            .filter_map(|name| catalog.rules(name)?.grants.get(role))
            .any(|actions| actions.contains(&action))
    };
    caller.is_super
        || match right {
            Right::Open | Right::Login => true,
            Right::Lookup => {
                is_granted(Action::Produce) || is_granted(Action::Consume) || is_admin()
            }
            Right::Produce => is_granted(Action::Produce) || is_admin(),
            Right::Consume => is_granted(Action::Consume) || is_admin(),
            Right::Admin => is_admin(),
            Right::Super => false,
        }
}
