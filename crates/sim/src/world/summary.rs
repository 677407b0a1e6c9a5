//! What a run has done, to show that its checks had something to check.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub receipts: u64,
    pub deliveries: u64,
    pub restarts: u64,
    pub power_losses: u64,
    pub takeovers: u64,
    pub clock_jumps: u64,
    /// Flipped bits and lost files.
    pub damages: u64,
    /// Of bundles.
    pub salvages: u64,
    /// Of the bucket.
    pub lost_replies: u64,
    /// Data objects found intact.
    pub objects_verified: u64,
    pub restores: u64,
    /// Of every event of a run, in order. Those of several runs are summed.
    pub trace_hash: u32,
}

impl Summary {
    fn counts(&mut self) -> [(&mut u64, &'static str); 11] {
        [
            (&mut self.receipts, "receipts"),
            (&mut self.deliveries, "deliveries"),
            (&mut self.restarts, "restarts"),
            (&mut self.power_losses, "power losses"),
            (&mut self.takeovers, "takeovers"),
            (&mut self.clock_jumps, "clock jumps"),
            (&mut self.damages, "flipped bits and lost files"),
            (&mut self.salvages, "salvages"),
            (&mut self.lost_replies, "lost replies of the bucket"),
            (&mut self.objects_verified, "objects verified"),
            (&mut self.restores, "restores"),
        ]
    }

    pub fn add(&mut self, mut other: Self) {
        self.counts()
            .into_iter()
            .zip(other.counts())
            .for_each(|((sum, _), (part, _))| *sum += *part);
        self.trace_hash = self.trace_hash.wrapping_add(other.trace_hash);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        { *self }.counts().iter().try_for_each(|(count, name)| write!(f, "{count} {name}, "))?;
        write!(f, "trace {:08x}", self.trace_hash)
    }
}
