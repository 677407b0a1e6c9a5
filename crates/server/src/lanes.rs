//! Runs each of the bundles' jobs on the threads of its lane.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use swarmlog_broker::{Job, Lane, Outcome, Stores};

use crate::Config;
use crate::governor::Governor;
use crate::pool::Pool;

const LOG_THREADS_MAX: usize = 8;
const ARCHIVE_THREADS_MAX: usize = 16;

pub struct Lanes {
    pub governor: Arc<Governor>,
    pub uploads: Pool,
    log: Pool,
    archive: Pool,
}

impl Lanes {
    pub fn new(config: &Config) -> Self {
        Self {
            governor: Arc::new(Governor::new(config.cold_bytes_per_second_min)),
            uploads: Pool::new("upload", config.uploads_max),
            log: Pool::new("log-read", LOG_THREADS_MAX),
            archive: Pool::new("archive-read", ARCHIVE_THREADS_MAX),
        }
    }

    pub fn run(&self, job: Job, stores: Stores, done: impl FnOnce(Outcome) + Send + 'static) {
        let (lane, governor) = (job.lane(), self.governor.clone());
        let work = move || {
            let outcome = job.run(&stores);
            if let cold_bytes @ 1.. = outcome.cold_bytes() {
                governor.admit(cold_bytes);
                stores.archive.pace_read_ahead(governor.limit.load(Ordering::Relaxed));
            }
            done(outcome);
        };
        match lane {
            Lane::Prompt => drop(tokio::task::spawn_blocking(work)),
            Lane::Log => self.log.run(work),
            Lane::Archive => self.archive.run(work),
            Lane::Upload => self.uploads.run(work),
        }
    }
}
