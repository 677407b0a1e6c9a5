//! What a run has done, to show that its checks had something to check.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub receipts: u64,
    pub deliveries: u64,
    pub restarts: u64,
    pub power_losses: u64,
    /// Of the bucket.
    pub lost_replies: u64,
    /// Data objects found intact.
    pub objects_verified: u64,
    pub restores: u64,
    /// Of every event, in order.
    pub trace_hash: u32,
}

impl Summary {
    pub fn add(&mut self, other: &Self) {
        self.receipts += other.receipts;
        self.deliveries += other.deliveries;
        self.restarts += other.restarts;
        self.power_losses += other.power_losses;
        self.lost_replies += other.lost_replies;
        self.objects_verified += other.objects_verified;
        self.restores += other.restores;
        self.trace_hash = crc32c::crc32c_append(self.trace_hash, &other.trace_hash.to_le_bytes());
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { receipts, deliveries, restarts, power_losses, .. } = self;
        let Self { lost_replies, objects_verified, restores, trace_hash, .. } = self;
        write!(f, "{receipts} receipts, {deliveries} deliveries, {restarts} restarts, ")?;
        write!(f, "{power_losses} power losses, {lost_replies} lost replies of the bucket, ")?;
        write!(
            f,
            "{objects_verified} objects verified, {restores} restores, trace {trace_hash:08x}"
        )
    }
}
