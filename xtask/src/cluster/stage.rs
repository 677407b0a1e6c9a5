//! What the scenarios share, and how each gets it as new.

use std::cell::OnceCell;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use swarmlog_minio::Minio;
use swarmlog_rig::Tuning;
use tempfile::TempDir;

use super::fleet::Fleet;
use super::load::Load;
use super::storage::Storage;
use crate::brokers::archive::start_minio;
use crate::brokers::end_of;
use crate::brokers::swarmlog::{LOG, Node};
use crate::workspace::{scratch_directory, tools};

/// One more than an ensemble, so that a failed one can be replaced.
const BOOKIES: usize = 4;

pub struct Stage {
    pub storage: Storage,
    pub minio: Minio,
    pub binary: PathBuf,
    /// For the logs of the present scenario. They stay there if it fails.
    pub directory: PathBuf,
    plays: u32,
    load_program: OnceCell<PathBuf>,
    scratch: TempDir,
}

impl Stage {
    pub fn set_up(binary: PathBuf, tuning: Tuning) -> Result<Self> {
        let scratch = scratch_directory()?;
        let minio = start_minio(&scratch.path().join("minio"))?;
        let storage = Storage::start(BOOKIES, tuning)?;
        let (directory, load_program) = (PathBuf::new(), OnceCell::new());
        Ok(Self { storage, minio, binary, directory, plays: 0, load_program, scratch })
    }

    /// Gives the scenario an empty cluster, healthy bookies, and an unused part of the bucket.
    pub fn play<T>(
        &mut self,
        name: &str,
        scenario: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.plays += 1;
        fs::create_dir_all(tools("cluster"))?;
        let mut folder =
            tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(tools("cluster"))?;
        self.directory = folder.path().to_owned();
        // The rig reports its failures by panicking.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.storage.mend()?;
            self.storage.empty()?;
            scenario(self)
        }));
        match outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            Ok(value) => {
                folder.disable_cleanup(std::env::var_os("CLUSTER_KEEP_LOGS").is_some());
                Ok(value)
            }
            Err(error) => {
                let folder = folder.keep();
                self.show_logs()?;
                bail!("{error:#}\nthe logs are in {}", folder.display())
            }
        }
    }

    /// A broker's settings for this cluster, without a bucket.
    pub fn node(&self) -> Node {
        let store = format!("metadataStoreUrl=zk:{}", self.storage.rig.zookeeper.address());
        Node::without_disk(&self.binary, &self.directory)
            .with([&store, "advertisedAddress=127.0.0.1"])
    }

    /// Adds the scenario's part of the bucket.
    pub fn archiving(&self, node: Node) -> Node {
        node.with_bucket(&self.minio).with([format!("archivePrefix=play-{}", self.plays)])
    }

    /// Starts brokers that archive to MinIO.
    pub fn fleet(&self, brokers: usize, settings: &[&str]) -> Result<Fleet> {
        Fleet::start(self.archiving(self.node()).with(settings), brokers)
    }

    /// Builds `interop/go/cluster`, the first time.
    pub(super) fn load_program(&self) -> Result<&Path> {
        let program = self.scratch.path().join("load");
        if self.load_program.get().is_none() {
            Load::build(&program)?;
        }
        Ok(self.load_program.get_or_init(|| program))
    }

    /// Each broker and each load has a folder with a log. The servers' are only saved.
    fn show_logs(&self) -> Result<()> {
        for folder in fs::read_dir(&self.directory)? {
            let log = folder?.path().join(LOG);
            if log.exists() {
                eprintln!("\nthe end of {}:\n{}", log.display(), end_of(&log));
            }
        }
        let rig = &self.storage.rig;
        fs::write(self.directory.join("zookeeper.log"), rig.zookeeper.log())?;
        for bookie in &rig.bookies {
            fs::write(self.directory.join(format!("bookie-{}.log", bookie.port())), bookie.log())?;
        }
        Ok(())
    }
}
