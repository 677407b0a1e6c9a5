//! A BookKeeper cluster: ZooKeeper, the bookies, and the tools that come with them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use tempfile::TempDir;

use crate::bookie::{self, Bookie};
use crate::jars::{Jars, NOT_FOUND};
use crate::jvm::{Jvm, Tuning};
use crate::process::{LastWill, Process};
use crate::server::{SETTINGS_FILE, Server, WAIT_TIME_MAX, free_port};
use crate::zookeeper::ZooKeeper;

/// It acts at once, and fences a ledger that its writer leaves on a lost bookie for two seconds.
const AUTO_RECOVERY_SETTINGS: &str = "\
lostBookieRecoveryDelay=0
openLedgerRereplicationGracePeriod=2000
rwRereplicateBackoffMs=500
lockReleaseOfFailedLedgerGracePeriod=2000
";

const SHELL: [&str; 5] = [
    // It prints most of its answers through the logger.
    "-Dorg.slf4j.simpleLogger.log.org.apache.bookkeeper.tools=info",
    "-Dorg.slf4j.simpleLogger.log.org.apache.bookkeeper.bookie.BookieShell=info",
    "org.apache.bookkeeper.bookie.BookieShell",
    "-conf",
    SETTINGS_FILE,
];

pub struct Options {
    pub bookies: usize,
    pub tuning: Tuning,
    /// How long a bookie that is killed or frozen stays listed. Its restart waits as long.
    pub bookie_session_timeout: Duration,
    /// Lines of the form `KEY=VALUE`, which replace our own for every bookie and tool.
    pub settings: Vec<String>,
    /// Where the rig makes its folder.
    pub parent: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bookies: 3,
            tuning: Tuning::QuickStart,
            bookie_session_timeout: Duration::from_secs(6),
            settings: Vec::new(),
            parent: env::temp_dir(),
        }
    }
}

/// Its servers are killed, and its folder is deleted, when it is dropped or this process ends.
pub struct Rig {
    pub bookies: Vec<Bookie>,
    pub zookeeper: ZooKeeper,
    options: Options,
    jvm: Jvm,
    folder: TempDir,
    _will: LastWill,
}

impl Rig {
    /// For a test that is skipped without the jars. Under CI, it fails instead.
    pub fn start_or_skip(options: Options) -> Option<Self> {
        if Jars::find().is_none() && env::var_os("CI").is_none() {
            // The test harness would hide what `eprintln!` prints.
            let test = thread::current().name().unwrap_or("a test").to_owned();
            let _ = writeln!(io::stderr(), "skipping {test}: {NOT_FOUND}");
            return None;
        }
        Some(Self::start(options))
    }

    /// Returns once every bookie is listed as writable. The cluster is formatted, with the
    /// hierarchical layout under `/ledgers`, even if it has no bookies.
    pub fn start(options: Options) -> Self {
        Self::start_from(Jars::find().expect(NOT_FOUND), options)
    }

    pub(crate) fn start_from(jars: Jars, options: Options) -> Self {
        let folder = tempfile::Builder::new().prefix("rig-").tempdir_in(&options.parent);
        let folder = folder.expect("cannot create a directory for the rig");
        // The servers are killed meanwhile.
        let _will = LastWill::new("sleep 1; rm -rf -- \"$1\"", folder.path());
        let jvm = Jvm::new(&jars, options.tuning);
        let zookeeper = ZooKeeper::start(&jvm, folder.path().join("zookeeper"));
        let mut rig = Self { bookies: Vec::new(), zookeeper, options, jvm, folder, _will };
        rig.shell(&["initnewcluster"]);
        rig.bookies = (0..rig.options.bookies).map(|_| rig.launch_bookie(&rig.jvm, &[])).collect();
        rig.bookies.iter_mut().for_each(|bookie| bookie.wait_until_ready());
        rig
    }

    /// As BookKeeper's `metadataServiceUri`.
    pub fn metadata_uri(&self) -> String {
        format!("zk+hierarchical://{}/ledgers", self.zookeeper.address())
    }

    /// The bookie with this `HOST:PORT`.
    pub fn bookie(&mut self, address: &str) -> &mut Bookie {
        let found = self.bookies.iter_mut().find(|bookie| bookie.address() == address);
        found.unwrap_or_else(|| panic!("there is no bookie {address}"))
    }

    /// Starts an empty one, with these further settings, such as `forceReadOnlyBookie=true`.
    pub fn add_bookie(&mut self, settings: &[&str]) -> &mut Bookie {
        let mut bookie = self.launch_bookie(&self.jvm, settings);
        bookie.wait_until_ready();
        self.bookies.push(bookie);
        self.bookies.last_mut().expect("one was just added")
    }

    /// The addresses that ZooKeeper lists as writable.
    pub fn writable_bookies(&self) -> Vec<String> {
        let nodes = self.zookeeper.ephemeral_nodes();
        let listed = nodes.iter().filter_map(|node| node.strip_prefix("/ledgers/available/"));
        listed.filter(|name| !name.contains('/')).map(Into::into).collect()
    }

    /// Starts an auditor and a replication worker, which run until the result is dropped.
    pub fn start_auto_recovery(&self) -> Server {
        let main = "org.apache.bookkeeper.replication.AutoRecoveryMain";
        let jvm = self.jvm.with([bookie::GREETER, main, "-c", SETTINGS_FILE]);
        // It opens no port, but stands for election under the address of a bookie.
        let name = format!("bookiePort={}", free_port());
        let settings = self.settings(&format!("{AUTO_RECOVERY_SETTINGS}{name}"), &[]);
        let directory = self.new_directory("recovery-");
        let mut server = Server::launch(jvm, directory, &settings, bookie::GREETING);
        server.wait_until_ready();
        server
    }

    /// Runs a command of BookKeeper's shell, which must succeed, and returns all that it printed.
    pub fn shell(&self, words: &[&str]) -> String {
        self.try_shell(words).unwrap_or_else(|output| panic!("{words:?} failed:\n{output}"))
    }

    pub fn try_shell(&self, words: &[&str]) -> Result<String, String> {
        let directory = self.new_directory("shell-");
        let settings = self.settings("", &[]);
        fs::write(directory.join(SETTINGS_FILE), settings).expect("cannot write settings");
        let path = directory.join("output");
        let output = File::create(&path).expect("cannot create a file");
        let mut command = self.jvm.with(SHELL).with(words).command(&directory);
        command.stdout(output.try_clone().expect("cannot share a file")).stderr(output);
        let status = Process::spawn(&mut command).wait(WAIT_TIME_MAX);
        let output = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        if status.is_some_and(|status| status.success()) { Ok(output) } else { Err(output) }
    }

    /// A JVM writes its archive as it exits.
    pub(crate) fn archive_classes(&self, archive: &Path) {
        let jvm = self.jvm.with([format!("-XX:ArchiveClassesAtExit={}", archive.display())]);
        let mut bookie = self.launch_bookie(&jvm, &[]);
        bookie.wait_until_ready();
        bookie.stop();
    }

    fn launch_bookie(&self, jvm: &Jvm, further: &[&str]) -> Bookie {
        let settings = self.settings(Bookie::tuned_settings(self.options.tuning), further);
        Bookie::launch(jvm, self.new_directory("bookie-"), &settings)
    }

    /// Each key once, with its last value: BookKeeper would make a list of them.
    fn settings(&self, ours: &str, further: &[&str]) -> String {
        let timeout = self.options.bookie_session_timeout.as_millis();
        let zookeeper = format!("metadataServiceUri={}\nzkTimeout={timeout}", self.metadata_uri());
        let lines = [bookie::SETTINGS, &zookeeper, ours].into_iter().flat_map(str::lines);
        let lines = lines.chain(self.options.settings.iter().map(String::as_str));
        let values: BTreeMap<_, _> = lines
            .chain(further.iter().copied())
            .map(|line| line.split_once('=').expect("a setting is KEY=VALUE"))
            .collect();
        values.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
    }

    fn new_directory(&self, prefix: &str) -> PathBuf {
        let directory = tempfile::Builder::new().prefix(prefix).tempdir_in(&self.folder);
        directory.expect("cannot create a directory").keep()
    }
}
