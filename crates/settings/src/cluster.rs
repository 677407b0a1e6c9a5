//! Where a cluster's ZooKeeper and bookies are, and how many copies they keep.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use swarmlog_bookkeeper::BookieOptions;

use super::values;

const LEDGERS_ROOT: &str = "/ledgers";
const ZOOKEEPER_PORT: u16 = 2181;
const LAYOUTS: [&str; 4] = ["zk", "zk+null", "zk+hierarchical", "zk+longhierarchical"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Each `host:port`, with commas between.
    pub hosts: String,
    /// Empty, or with a slash in front.
    pub path: String,
}

#[derive(Debug)]
pub struct ClusterSettings {
    pub(super) metadata: Option<Place>,
    pub(super) ledgers: Option<Place>,
    pub session_timeout: Duration,
    pub bookies: BookieOptions,
    pub balances: bool,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        let (session_timeout, bookies) = (Duration::from_secs(6), BookieOptions::default());
        Self { metadata: None, ledgers: None, session_timeout, bookies, balances: true }
    }
}

impl ClusterSettings {
    pub fn is_on(&self) -> bool {
        self.metadata.is_some() || self.ledgers.is_some()
    }

    /// Where the brokers' nodes lie, and where BookKeeper's do. Either setting stands for both.
    pub fn places(&self) -> Option<(Place, Place)> {
        let own = self.metadata.clone();
        let own = own.or_else(|| Some(Place { path: String::new(), ..self.ledgers.clone()? }))?;
        let below_own = || Place { path: format!("{}{LEDGERS_ROOT}", own.path), ..own.clone() };
        let ledgers = self.ledgers.clone().unwrap_or_else(below_own);
        Some((own, ledgers))
    }

    /// Checks the keys against each other, once all are read.
    pub(super) fn complete(&mut self) -> anyhow::Result<()> {
        let Some((own, ledgers)) = self.places() else { return Ok(()) };
        // Clusters that share bookies must not share the names of their checkpoints.
        self.bookies.own_root = format!("{}{}", own.path, swarmlog_zookeeper::ROOT);
        self.bookies.ledgers_root = ledgers.path;
        self.bookies.quorums.check().or_else(|fault| {
            bail!("managedLedgerDefaultEnsembleSize, …WriteQuorum and …AckQuorum do not fit together: {fault}")
        })
    }
}

pub(super) fn metadata_url(text: &str) -> anyhow::Result<Option<Place>> {
    let rest = text.strip_prefix("zk://").or(text.strip_prefix("zk:")).unwrap_or(text);
    let expected = || format!("expected ZooKeeper's address, as zk:HOST:PORT, found {text:?}");
    place(rest).with_context(expected).map(Some)
}

pub(super) fn ledgers_uri(text: &str) -> anyhow::Result<Option<Place>> {
    if let Some(url) = text.strip_prefix("metadata-store:") {
        return Ok(
            metadata_url(url)?.map(|found| Place { path: found.path + LEDGERS_ROOT, ..found })
        );
    }
    let expected = || {
        format!("expected zk://HOST:PORT or zk+hierarchical://HOST:PORT/ledgers, found {text:?}")
    };
    let (_, rest) = text
        .split_once("://")
        .filter(|(scheme, _)| LAYOUTS.contains(scheme))
        .with_context(expected)?;
    let Place { hosts, path } = place(rest).with_context(expected)?;
    Ok(Some(Place { hosts, path: if path.is_empty() { LEDGERS_ROOT.into() } else { path } }))
}

fn place(text: &str) -> anyhow::Result<Place> {
    let (hosts, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let path = path.trim_end_matches('/');
    let is_name = |name: &str| {
        !["", ".", ".."].contains(&name) && name.bytes().all(|byte| byte.is_ascii_graphic())
    };
    ensure!(path.split('/').skip(1).all(is_name), "its path is not one of ZooKeeper's");
    let server = |text: &str| {
        let (host, port) =
            match text.trim().rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
                Some((host, port)) => (host, values::number(port, 1..=u16::MAX)?),
                None => (text.trim(), ZOOKEEPER_PORT),
            };
        ensure!(!values::host(host.trim_matches(['[', ']']))?.is_empty(), "a host is missing");
        Ok(format!("{host}:{port}"))
    };
    let hosts = hosts.split([',', ';']).map(server).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(Place { hosts: hosts.join(","), path: path.into() })
}

#[test]
fn each_spelling_of_an_address_finds_the_same_nodes() {
    let found = |metadata: &str, ledgers: &str| {
        let given = |text: &str, parse: fn(&str) -> anyhow::Result<_>| {
            if text.is_empty() { None } else { parse(text).unwrap() }
        };
        let settings = ClusterSettings {
            metadata: given(metadata, metadata_url),
            ledgers: given(ledgers, ledgers_uri),
            ..Default::default()
        };
        let (own, ledgers) = settings.places().unwrap();
        [own, ledgers].map(|place| place.hosts + &place.path)
    };
    for metadata in ["zk:a:2181", "zk://a:2181/", "a:2181", "zk:a"] {
        assert_eq!(found(metadata, ""), ["a:2181", "a:2181/ledgers"]);
    }
    for ledgers in ["zk://a:2181", "zk+hierarchical://a:2181/ledgers", "metadata-store:zk:a:2181"] {
        assert_eq!(found("", ledgers), ["a:2181", "a:2181/ledgers"]);
    }
    assert_eq!(found("zk:a:1, [::1]:2/hub", ""), ["a:1,[::1]:2/hub", "a:1,[::1]:2/hub/ledgers"]);
    assert_eq!(found("zk:a:1", "zk+null://b:2;c:3/bk"), ["a:1", "b:2,c:3/bk"]);
    for text in [
        "rocksdb://data/metadata",
        "etcd:http://a:2379",
        "oxia://a:6648/n",
        "memory:local",
        "zk:",
        "zk:a:0",
        "zk:a:1/../b",
    ] {
        assert!(metadata_url(text).is_err(), "{text}");
    }
    for text in ["a:2181", "etcd://a:2379", "zk+flat://a:2181/ledgers", "zk://"] {
        assert!(ledgers_uri(text).is_err(), "{text}");
    }
}
