//! The processes of a soak, and what can be done to each.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use swarmlog_minio::Minio;
use swarmlog_rig::{Server, Tuning, free_port};

use crate::brokers::Broker;
use crate::brokers::archive::start_minio;
use crate::brokers::swarmlog::{LOG, Node};
use crate::cluster::Storage;
use crate::cluster::load::SETTINGS;
use crate::process::{Process, Run};

const BROKERS: usize = 3;
const BOOKIES: usize = 4;
/// So that nearly all is read back from the bucket.
const HOT_TIME: &str = "managedLedgerOffloadThresholdInSeconds=20";
/// Full-size caches take many minutes to fill, which would look like a leak, or hide one.
const CACHES: [&str; 2] = ["archiveCacheSizeMB=8", "managedLedgerCacheSizeMB=8"];
const RECOVERY_MILLIS: std::ops::Range<u64> = 5..150;

/// Each needs those before it in order to start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Bucket,
    ZooKeeper,
    Bookie(usize),
    Broker(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Kill,
    KillAgainAtStart,
    Freeze,
    Stop,
}

#[derive(Clone, Copy)]
pub struct Fault {
    pub victim: Victim,
    pub harm: Harm,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let victim = match self.victim {
            Victim::Bucket => "MinIO",
            Victim::ZooKeeper => "ZooKeeper",
            Victim::Bookie(_) => "a bookie",
            Victim::Broker(_) => "a broker",
        };
        let harm = match self.harm {
            Harm::Kill => "killed",
            Harm::KillAgainAtStart => "killed, and again as it starts",
            Harm::Freeze => "frozen",
            Harm::Stop => "stopped",
        };
        write!(f, "{victim} {harm}")
    }
}

/// A broker that comes back on the same ports.
struct Member {
    node: Node,
    folder: PathBuf,
    running: Option<Broker>,
}

pub struct Servers {
    members: Vec<Member>,
    storage: Option<Storage>,
    minio: Minio,
}

impl Servers {
    pub fn start(binary: &Path, folder: &Path, is_cluster: bool) -> Result<Self> {
        let minio = start_minio(&folder.join("minio"))?;
        let storage =
            is_cluster.then(|| Storage::start(BOOKIES, Tuning::QuickStart)).transpose()?;
        let mut members = Vec::new();
        for index in 0..if is_cluster { BROKERS } else { 1 } {
            let folder = folder.join(format!("broker-{index}"));
            let node = match &storage {
                None => Node::new(binary, &folder),
                Some(storage) => Node::without_disk(binary, &folder)
                    .with([format!("metadataStoreUrl=zk:{}", storage.rig.zookeeper.address())]),
            };
            let ports = ["brokerServicePort", "kafkaServicePort", "webServicePort"]
                .map(|key| format!("{key}={}", free_port()));
            let node = node.with_bucket(&minio).with(SETTINGS).with(CACHES).with(ports).with([
                HOT_TIME,
                "otlpGrpcPort=",
                "otlpHttpPort=",
            ]);
            members.push(Member { running: Some(node.start()?), node, folder });
        }
        Ok(Self { members, storage, minio })
    }

    pub fn brokers(&self) -> Vec<&Broker> {
        self.members.iter().flat_map(|member| &member.running).collect()
    }

    pub fn any(&self, random: &mut Rng) -> Victim {
        match (random.u32(..10), &self.storage) {
            (0..2, _) | (2, None) => Victim::Bucket,
            (2, Some(_)) => Victim::ZooKeeper,
            (3..5, Some(_)) => Victim::Bookie(random.usize(..BOOKIES)),
            _ => Victim::Broker(random.usize(..self.members.len())),
        }
    }

    pub fn inflict(&mut self, Fault { victim, harm }: Fault) -> Result<()> {
        match (victim, harm) {
            (_, Harm::Freeze) => self.signal(victim, Signal::STOP)?,
            (Victim::Broker(index), Harm::Stop) => {
                self.members[index].running.take().context("it is down")?.terminate()?
            }
            (Victim::Broker(index), _) => self.members[index].running = None,
            (Victim::Bucket, _) => self.minio.stop(),
            _ => self.jvm(victim)?.kill(),
        }
        Ok(())
    }

    pub fn lift(&mut self, Fault { victim, harm }: Fault, random: &mut Rng) -> Result<()> {
        match (victim, harm) {
            (_, Harm::Freeze) => self.signal(victim, Signal::CONT)?,
            (Victim::Broker(index), _) => {
                let short_life = Duration::from_millis(random.u64(RECOVERY_MILLIS));
                self.members[index]
                    .restart(Some(short_life).filter(|_| harm == Harm::KillAgainAtStart))?
            }
            (Victim::Bucket, _) => self.minio.resume(),
            _ => self.jvm(victim)?.restart(),
        }
        Ok(())
    }

    /// No fault is a reason for a broker to exit. A stock bookie does when it has lost ZooKeeper.
    pub fn ensure_running(&mut self) -> Result<()> {
        for bookie in self.storage.iter_mut().flat_map(|storage| &mut storage.rig.bookies) {
            if !bookie.is_running() {
                bookie.restart();
            }
        }
        self.members
            .iter_mut()
            .flat_map(|member| &mut member.running)
            .try_for_each(Broker::ensure_running)
    }

    /// Stops the brokers, and has every byte of the archive checked.
    pub fn finish(&mut self) -> Result<()> {
        self.members
            .iter_mut()
            .flat_map(|member| member.running.take())
            .try_for_each(Broker::terminate)?;
        self.members[0].node.command(&["archive", "verify"]).stdout(Stdio::null()).run()
    }

    fn signal(&mut self, victim: Victim, signal: Signal) -> Result<()> {
        let pid = match victim {
            Victim::Bucket => self.minio.pid(),
            Victim::Broker(index) => {
                self.members[index].running.as_ref().context("it is down")?.pid()
            }
            _ => self.jvm(victim)?.pid(),
        };
        Ok(kill_process(Pid::from_raw(pid.cast_signed()).context("it has no process")?, signal)?)
    }

    fn jvm(&mut self, victim: Victim) -> Result<&mut Server> {
        let rig = &mut self.storage.as_mut().context("this is no cluster")?.rig;
        Ok(if let Victim::Bookie(index) = victim {
            &mut rig.bookies[index]
        } else {
            &mut rig.zookeeper
        })
    }
}

impl Member {
    fn restart(&mut self, short_life: Option<Duration>) -> Result<()> {
        let mut earlier = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.folder.join("earlier-logs"))?;
        io::copy(&mut File::open(self.folder.join(LOG))?, &mut earlier)?;
        if let Some(short_life) = short_life {
            let _doomed = Process::spawn(
                self.node.command(&["serve"]).stdout(Stdio::null()).stderr(earlier),
            )?;
            sleep(short_life);
        }
        self.running = Some(self.node.start()?);
        Ok(())
    }
}
