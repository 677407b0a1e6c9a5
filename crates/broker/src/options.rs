use std::sync::Arc;
use std::time::Duration;

use crate::CacheBudget;

#[derive(Clone, Debug)]
pub struct BundleOptions {
    pub ledger_bytes_max: u64,
    pub ledger_age_max: Duration,
    /// A checkpoint follows after this much log, or after four times its own size if that is more.
    pub checkpoint_after_bytes: u64,
    /// How long an acknowledgement that asks for no receipt may wait to share another's sync.
    pub ack_delay_max: Duration,
    /// Shared by all bundles of a broker.
    pub cache: Arc<CacheBudget>,
}

impl Default for BundleOptions {
    fn default() -> Self {
        Self {
            ledger_bytes_max: 256 << 20,
            ledger_age_max: Duration::from_secs(600),
            checkpoint_after_bytes: 64 << 20,
            ack_delay_max: Duration::from_millis(10),
            cache: CacheBudget::new(64 << 20),
        }
    }
}
