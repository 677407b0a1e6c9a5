//! How far the broker may send one partition ahead of the merge.
//!
//! To wait for one partition is to take in what the others send, so only permits bound the memory.
//! They count messages and not bytes, so the window follows the size of recent messages.

use swarmlog_pulsar::message::Packed;

/// These two are shared by all partitions, though each may always have one entry.
const AHEAD_MESSAGES_MAX: usize = 10_000;
const AHEAD_BYTES_MAX: usize = 32 << 20;

pub struct Window {
    partitions: usize,
    /// A recent peak, which fades.
    message_bytes: usize,
    /// Permits given, less messages merged. A batch is sent whole, and can take it below 0.
    credit: i64,
}

impl Window {
    /// Nothing is known about sizes yet.
    pub const FIRST_PERMITS: u32 = 1;

    pub fn new(partitions: usize) -> Self {
        Self { partitions, message_bytes: 1, credit: Self::FIRST_PERMITS.into() }
    }

    /// Counts an entry as merged, and returns the permits to give once half are used.
    pub fn refill_after(&mut self, entry: &Packed) -> Option<u32> {
        let count = entry.count().max(1);
        let properties =
            entry.metadata.properties.iter().map(|one| one.key.len() + one.value.len());
        let bytes = entry.payload.len() + properties.sum::<usize>();
        let faded = self.message_bytes - self.message_bytes / 64;
        self.message_bytes = faded.max(bytes / count as usize);
        self.credit -= i64::from(count);

        let messages = AHEAD_MESSAGES_MAX.min(AHEAD_BYTES_MAX / self.message_bytes);
        let size = (messages / self.partitions).max(1) as i64;
        if self.credit > size / 2 {
            return None;
        }
        let permits = size - std::mem::replace(&mut self.credit, size);
        Some(permits.try_into().unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests;
