//! Limits are tiny and vary by seed, so that every boundary is crossed often.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use swarmlog_archive::ArchiveOptions;
use swarmlog_broker::{BundleOptions, CacheBudget, HotLimits, Retention};
use swarmlog_disk::JournalOptions;

use crate::{NodeOptions, Plant};

/// Zero as often as not. A run lasts about twenty seconds.
fn some_time(random: &mut Rng) -> Duration {
    Duration::from_millis(u64::from(random.bool()) * random.u64(..8000))
}

pub fn choose(random: &mut Rng, plant: Plant) -> NodeOptions {
    let bundle = BundleOptions {
        consumer_unacked_max: 1 << random.u32(4..16),
        subscription_unacked_max: 1 << random.u32(5..16),
        ledger_bytes_max: 1 << random.u32(10..20),
        ledger_age_max: Duration::from_millis(1 << random.u32(7..16)),
        checkpoint_after_bytes: 1 << random.u32(10..20),
        ack_delay_max: Duration::from_millis(random.u64(..50)),
        frames_in_flight_max: if random.bool() { 2 } else { usize::MAX },
        cache: CacheBudget::new(1 << random.u32(0..24)),
        hot: HotLimits {
            bytes: random.bool().then(|| 1 << random.u32(0..20)),
            age: random.bool().then(|| some_time(random)),
            deletion_lag: some_time(random) / 8,
            inventory: Arc::default(),
        },
        retention: Retention {
            age: (random.u8(..3) == 0).then(|| some_time(random)),
            topic_bytes: (random.u8(..4) == 0).then(|| 1 << random.u32(8..17)),
            ttl: (random.u8(..5) == 0).then(|| Duration::from_millis(random.u64(500..8000))),
            check_interval: Duration::from_millis(random.u64(200..3000)),
        },
        ..BundleOptions::default()
    };
    NodeOptions {
        bundle_count: random.u32(1..=2),
        bundle,
        journal: JournalOptions {
            sync: plant != Plant::AckBeforeSync,
            segment_bytes: 1 << random.u32(14..19),
            reserve_bytes: 1,
        },
        archive: ArchiveOptions {
            prefix: String::new(),
            object_bytes_max: 1 << random.u32(8..23),
            object_bytes_per_topic: 0,
            purge_delay: some_time(random),
            cache_bytes: 1 << random.u32(0..24),
            fan_out: 1 << random.u32(1..6),
        },
    }
}
