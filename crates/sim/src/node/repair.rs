//! What an operator does while the node is stopped.

use swarmlog_broker::{Findings, Restored, Salvage, doubt_open_ledgers, listed_ledgers};
use swarmlog_disk::{find_journal_faults, mend_journal};
use swarmlog_model::store::StoreError;
use swarmlog_model::{BundleId, TopicId, TopicName};

use super::Node;

impl Node {
    /// Loses the disk and the metadata.
    pub fn erase(&mut self) {
        self.kill();
        self.disk.erase();
        self.metadata.erase();
    }

    pub fn restore(&mut self) -> Result<Vec<Restored>, StoreError> {
        let (stores, _, writer) = self.open_stores()?;
        let id = self.disk.faults().random.u64(..);
        let takeover = stores.archive.take_over(&*stores.metadata, id)?;
        let restore = |id| swarmlog_broker::restore(BundleId(id), &takeover, self.now, &stores);
        let restored = (1..=self.options.bundle_count).map(restore).collect::<Result<_, _>>()?;
        writer.close()?;
        takeover.finish(&*stores.metadata).map(|()| restored)
    }

    /// As `swarmlog salvage --write`, with a shorter jump. It reports each bundle before it acts.
    pub fn salvage(
        &mut self,
        namer: &dyn Fn(TopicId) -> Option<TopicName>,
        offset_jump: u64,
        reports: &mut Vec<(usize, Findings)>,
    ) -> Result<(), StoreError> {
        self.kill();
        let listed = listed_ledgers(&*self.metadata)?;
        if !find_journal_faults(&*self.disk, &listed)?.is_empty() {
            doubt_open_ledgers(&*self.metadata)?;
            mend_journal(&*self.disk, &listed, self.options.journal)?;
        }
        let (stores, _, writer) = self.open_stores()?;
        for index in 0..self.options.bundle_count {
            if let Some(mut salvage) =
                Salvage::examine(BundleId(index + 1), namer, self.now, &stores)?
            {
                reports.push((index as usize, std::mem::take(&mut salvage.findings)));
                salvage.offset_jump = salvage.offset_jump.min(offset_jump);
                salvage.carry_out(&stores)?;
            }
        }
        writer.close()
    }
}
