//! Cuts the range out of each log, and merges the logs by publish time.
//!
//! Publish times come from the producers' clocks, so they may fall within a log. A log's own order
//! always wins: only the next entry of each is compared.

use std::collections::BTreeMap;

use swarmlog_model::UnixMillis;

use super::source::{Entry, Source};

pub struct Range {
    pub since: Option<UnixMillis>,
    pub until: Option<UnixMillis>,
}

pub struct Merge<S> {
    pub source: S,
    range: Range,
    /// The next entry of each log, by its time and the log.
    heads: BTreeMap<(UnixMillis, usize), Entry>,
    unstarted: std::ops::Range<usize>,
    /// The log whose head went last. It is read on only later, so that an error loses no entry.
    headless: Option<usize>,
}

impl<S: Source> Merge<S> {
    pub fn new(source: S, range: Range) -> Self {
        let unstarted = 0..source.log_count();
        Self { source, range, heads: BTreeMap::new(), unstarted, headless: None }
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<Entry>> {
        while let Some(log) = self.unstarted.next() {
            self.read_head(log, self.range.since).await?;
        }
        if let Some(log) = self.headless.take() {
            self.read_head(log, None).await?;
        }
        let Some(((_, log), entry)) = self.heads.pop_first() else { return Ok(None) };
        self.headless = Some(log);
        Ok(Some(entry))
    }

    async fn read_head(&mut self, log: usize, since: Option<UnixMillis>) -> anyhow::Result<()> {
        while let Some(entry) = self.source.next(log).await? {
            let time = entry.publish_time();
            if self.range.until.is_some_and(|until| time >= until) {
                break;
            }
            if since.is_none_or(|since| time >= since) {
                self.heads.insert((time, log), entry);
                return Ok(());
            }
        }
        self.source.release(log);
        Ok(())
    }
}
