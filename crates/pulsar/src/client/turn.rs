//! Whether a Failover consumer may take what its broker sends.
//!
//! Apache Pulsar rewinds a subscription only a second after it has changed the active consumer.
//! A read from within that second skips what the former one has left unacknowledged, and if it is
//! still waiting at the rewind, that is not sent before the next publish. So a consumer takes
//! nothing until it is told that it is active, and then asks for a rewind of its own.

#[derive(Default)]
pub struct Turn {
    is_active: bool,
    /// Of the last rewind that was asked for.
    epoch: u64,
    withheld_permits: u32,
}

impl Turn {
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// If the turn begins, returns the epoch in which to ask for all that is unacknowledged.
    pub fn change(&mut self, is_active: bool) -> Option<u64> {
        self.is_active = is_active;
        self.epoch += u64::from(is_active);
        is_active.then_some(self.epoch)
    }

    /// Returns the permits that may be sent now.
    pub fn grant(&mut self, permits: u32) -> u32 {
        self.withheld_permits = self.withheld_permits.saturating_add(permits);
        if self.is_active { std::mem::take(&mut self.withheld_permits) } else { 0 }
    }

    /// Brokers before Pulsar 2.10 know no epochs.
    pub fn admits(&self, epoch: Option<u64>) -> bool {
        self.is_active && epoch.is_none_or(|epoch| epoch >= self.epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_after_its_own_rewind_is_taken() {
        let mut turn = Turn::default();
        assert_eq!((turn.grant(100), turn.admits(None)), (0, false));
        assert_eq!((turn.change(true), turn.grant(0)), (Some(1), 100));
        assert_eq!([None, Some(0), Some(1)].map(|epoch| turn.admits(epoch)), [true, false, true]);
        assert_eq!((turn.change(false), turn.grant(7), turn.admits(Some(1))), (None, 0, false));
        assert_eq!((turn.change(true), turn.grant(1)), (Some(2), 8));
        assert_eq!([Some(1), Some(2)].map(|epoch| turn.admits(epoch)), [false, true]);
    }
}
