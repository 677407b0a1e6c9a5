//! The place of an archive, with the settings that its broker and commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use serde_json::Value;
use swarmlog_minio::{Minio, Relay};
use tempfile::TempDir;

use crate::broker::{Broker, Ran, data, run, swarmlog};
use crate::files::{any_file_holds, files_under};
use crate::traffic::parse;

pub const BUCKET: &str = "agent-cold-events";
pub const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", Minio::KEY_ID), ("AWS_SECRET_ACCESS_KEY", Minio::SECRET)];
pub const LEDGER_BYTES: u64 = 1 << 20;

/// All topics share small ledgers, and whatever may go, goes at once.
const EAGER: [&str; 10] = [
    "brokerServicePort=0",
    "webServicePort=0",
    "kafkaServicePort=0",
    "otlpGrpcPort=",
    "otlpHttpPort=",
    "defaultNumberOfNamespaceBundles=1",
    "managedLedgerMaxSizePerLedgerMbytes=1",
    "managedLedgerOffloadThresholdInSeconds=0",
    "retentionCheckIntervalInSeconds=1",
    "archivePurgeDelaySeconds=0",
];

pub fn endpoint(url: &str) -> String {
    format!("s3ManagedLedgerOffloadServiceEndpoint={url}")
}

pub fn new_folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

#[derive(Clone)]
pub struct Site {
    pub root: PathBuf,
    settings: Vec<String>,
    scratch: Rc<TempDir>,
}

impl Site {
    /// A directory apart from the data directory.
    pub fn directory() -> Self {
        let scratch = Rc::new(new_folder());
        let root = scratch.path().join("bucket");
        let place = format!("fileSystemURI={}", root.display());
        Self { root, settings: vec![place], scratch }.with(&EAGER)
    }

    pub fn on(minio: &Minio) -> Self {
        minio.create_bucket(BUCKET);
        let settings = vec![
            "managedLedgerOffloadDriver=aws-s3".into(),
            format!("s3ManagedLedgerOffloadBucket={BUCKET}"),
            endpoint(&minio.endpoint()),
        ];
        let (root, scratch) = (minio.bucket_folder(BUCKET), Rc::new(new_folder()));
        Self { root, settings, scratch }.with(&EAGER)
    }

    pub fn through(&self, relay: &Relay) -> Self {
        self.with(&[&endpoint(&relay.endpoint())])
    }

    pub fn with(&self, settings: &[&str]) -> Self {
        let mut site = self.clone();
        site.settings.extend(settings.iter().map(ToString::to_string));
        site
    }

    pub fn start(&self) -> Broker {
        self.start_in(new_folder())
    }

    pub fn start_in(&self, folder: TempDir) -> Broker {
        Broker::spawn(self.command(&folder, "serve"), folder)
    }

    pub fn command(&self, folder: &TempDir, words: &str) -> Command {
        let mut command = swarmlog();
        command.args(words.split(' ')).arg("--data-dir").arg(data(folder, "")).envs(KEYS);
        command.args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    pub fn run_in(&self, folder: &TempDir, words: &str) -> Ran {
        run(&mut self.command(folder, words), b"")
    }

    /// Runs a command that needs only the archive.
    pub fn run(&self, words: &str) -> Ran {
        self.run_in(&self.scratch, words)
    }

    /// Returns the new data directory and the report.
    #[track_caller]
    pub fn restore(&self) -> (TempDir, String) {
        let folder = new_folder();
        let report = self.run_in(&folder, "archive restore").output();
        (folder, report)
    }

    /// The keys that are really there.
    pub fn keys(&self, prefix: &str) -> BTreeSet<String> {
        let files = files_under(&self.root).into_iter();
        let files = files.filter(|path| path.starts_with(prefix) && !path.contains("/part."));
        files.map(|path| path.trim_end_matches("/xl.meta").into()).collect()
    }

    pub fn holds(&self, marker: &[u8]) -> bool {
        any_file_holds(&self.root, marker)
    }

    /// The data objects that the catalog names.
    pub fn listed_keys(&self) -> BTreeSet<String> {
        let rows = parse(&self.run("archive list --objects --jsonl").output());
        rows.iter().map(|row| row["key"].as_str().unwrap().into()).collect()
    }

    pub fn listed_topic(&self, topic: &str) -> Option<Value> {
        let name = format!("persistent://public/default/{topic}");
        let rows = parse(&self.run("archive list --jsonl").output());
        rows.into_iter().find(|row| row["topic"] == name)
    }

    /// For an archive of one bundle.
    #[track_caller]
    pub fn assert_no_orphans(&self) {
        let (data, others): (BTreeSet<_>, _) =
            self.keys("").into_iter().partition(|key| key.starts_with("data/"));
        assert_eq!(data, self.listed_keys());
        let folders = others.iter().map(|key| key.split('/').next().unwrap());
        let folders: Vec<_> = folders.filter(|folder| *folder != "catalog").collect();
        assert_eq!(folders, ["heads", "settings"], "{others:?}");
    }
}
