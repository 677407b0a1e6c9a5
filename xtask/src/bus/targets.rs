//! The servers that the bus is tested against, each able to start again where it was.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::brokers::jvm::QUICK_START;
use crate::brokers::kafka::{Durability, Kafka};
use crate::brokers::pulsar::{Pulsar, Tuning};
use crate::brokers::swarmlog::Node;
use crate::brokers::{Broker, free_address};
use crate::process::Run;
use crate::toolchains::go;
use crate::workspace::{swarmlog_binary, tools};

/// Installs a server, and prepares an empty directory for it.
pub type Target = fn(&Path) -> Result<Site>;

pub const TARGETS: [(&str, Target); 6] = [
    ("pulsar", pulsar),
    ("kafka", kafka),
    ("swarmlog-pulsar", swarmlog_by_pulsar),
    ("swarmlog-kafka", swarmlog_by_kafka),
    ("nsqd", nsqd),
    ("rocketmq", rocketmq),
];

/// For Pulsar and swarmlog. The tests of `embedded` cover topics without partitions.
const PARTITIONED: [&str; 2] = ["allowAutoTopicCreationType=partitioned", "defaultNumPartitions=3"];
const USER: &str = "conformance";
const ROCKETMQ_SECRET: &str = "not-a-secret";

/// A server's directory and ports.
pub struct Site {
    /// The back end and its address, as the bus's variables take them.
    pub kind: &'static str,
    pub address: String,
    /// Further variables, if it wants a login.
    pub login: Vec<(&'static str, String)>,
    /// Returns once it serves.
    pub start: Box<dyn Fn() -> Result<Broker>>,
    /// Whether it keeps what it has confirmed through `kill -9`. If not, it is stopped by SIGTERM.
    pub survives_a_kill: bool,
}

impl Site {
    fn new(
        kind: &'static str,
        address: impl ToString,
        start: impl Fn() -> Result<Broker> + 'static,
    ) -> Self {
        let (address, start) = (address.to_string(), Box::new(start));
        Self { kind, address, login: Vec::new(), start, survives_a_kill: true }
    }
}

fn pulsar(directory: &Path) -> Result<Site> {
    let (pulsar, directory) = (Pulsar::install()?, directory.to_owned());
    let mut settings = pulsar.settings(Tuning::Throughput)?;
    settings.extend(PARTITIONED.map(String::from));
    let addresses = pulsar.configure(&directory, settings)?;
    let start = move || pulsar.launch(&directory, addresses, &QUICK_START);
    Ok(Site::new("pulsar", format!("pulsar://{}", addresses.0), start))
}

fn kafka(directory: &Path) -> Result<Site> {
    let kafka = Kafka::install(Durability::Unsynced)?;
    let (address, directory) =
        (kafka.format(directory, &["num.partitions=3"])?, directory.to_owned());
    Ok(Site::new("kafka", address, move || kafka.launch(&directory, address, &QUICK_START)))
}

fn swarmlog_by_pulsar(directory: &Path) -> Result<Site> {
    let (node, address, token) = swarmlog("brokerServicePort", directory)?;
    let login = vec![("SWARMLOG_BUS_TOKEN", token)];
    Ok(Site { login, ..Site::new("pulsar", format!("pulsar://{address}"), move || node.start()) })
}

fn swarmlog_by_kafka(directory: &Path) -> Result<Site> {
    let (node, address, token) = swarmlog("kafkaServicePort", directory)?;
    Ok(Site {
        login: login("public/default", &token),
        ..Site::new("kafka", address, move || node.start())
    })
}

/// With the address of that port, and a token that gets in.
fn swarmlog(port_setting: &str, directory: &Path) -> Result<(Node, SocketAddr, String)> {
    let (binary, key) = (swarmlog_binary("dev")?, directory.join("secret.key"));
    let tokens = |words: &[&str]| Command::new(&binary).arg("tokens").args(words).arg(&key).read();
    tokens(&["create-secret-key", "--output"])?;
    let token = tokens(&["create", "--subject", USER, "--secret-key"])?;
    let address = free_address();
    let node = Node::new(&binary, directory)
        .with(PARTITIONED)
        .with(["authenticationEnabled=true", &format!("tokenSecretKey={}", key.display())])
        .with([format!("{port_setting}={}", address.port())]);
    Ok((node, address, token.trim().into()))
}

fn login(user: &str, secret: &str) -> Vec<(&'static str, String)> {
    vec![("SWARMLOG_BUS_USER", user.into()), ("SWARMLOG_BUS_SECRET", secret.into())]
}

fn nsqd(directory: &Path) -> Result<Site> {
    let program = build_go("interop/nsqd", "github.com/nsqio/nsq/apps/nsqd", "nsqd")?;
    let (address, http, directory) = (free_address(), free_address(), directory.to_owned());
    let start = move || {
        let mut nsqd = Command::new(&program);
        nsqd.args([format!("--tcp-address={address}"), format!("--http-address={http}")])
            .args(["--https-address=", "--broadcast-address=127.0.0.1", "--log-level=warn"])
            .args(["--mem-queue-size=0", "--data-path"])
            .arg(&directory);
        Broker::listening_on(address, &mut nsqd, &directory)
    };
    // Even with no queue in memory, nsqd confirms before it syncs, and a kill loses messages.
    Ok(Site { survives_a_kill: false, ..Site::new("nsq", address, start) })
}

fn rocketmq(directory: &Path) -> Result<Site> {
    let program = build_go("interop/rocketmq", ".", "rocketmq")?;
    let (name_server, broker, directory) = (free_address(), free_address(), directory.to_owned());
    let start = move || {
        let mut mock = Command::new(&program);
        mock.args([format!("--name-server={name_server}"), format!("--broker={broker}")])
            .args(["--access-key", USER, "--secret-key", ROCKETMQ_SECRET, "--data"])
            .arg(directory.join("data"));
        Broker::listening_on(name_server, &mut mock, &directory)
    };
    Ok(Site { login: login(USER, ROCKETMQ_SECRET), ..Site::new("rmq", name_server, start) })
}

fn build_go(module: &str, package: &str, name: &str) -> Result<PathBuf> {
    let program = tools("go/bin").join(name);
    go(module).args(["build", "-o"]).arg(&program).arg(package).run()?;
    Ok(program)
}
