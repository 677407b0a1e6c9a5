use std::sync::Arc;
use std::time::Duration;

use swarmlog_model::limits::{BUNDLE_SUBSCRIPTIONS_MAX, BUNDLE_TIMERS_MAX, BUNDLE_TOPICS_MAX};
use swarmlog_model::{Inactivity, TopicPolicy};

use crate::{CacheBudget, Inventory, Policies};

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
    /// Without an archive, a ledger stays until all that is in it has expired.
    pub archives: bool,
    /// While so many frames are not yet durable, records gather for the next.
    pub frames_in_flight_max: usize,
    pub hot: HotLimits,
    pub retention: Retention,
    /// These five hold where no policy says otherwise.
    pub deduplicates: bool,
    /// 0 is no bound.
    pub consumer_unacked_max: u32,
    pub subscription_unacked_max: u32,
    /// 0 is for ever.
    pub subscription_idle_max: Duration,
    pub inactivity: Inactivity,
    /// Shared by all bundles of a broker.
    pub policies: Arc<Policies>,
    pub capacity: Capacity,
}

/// When a ledger that is archived leaves the hot tier. `None` is no bound.
#[derive(Clone, Debug)]
pub struct HotLimits {
    /// For all bundles together.
    pub bytes: Option<u64>,
    pub age: Option<Duration>,
    /// Whatever the bounds say, it stays this long after it was archived.
    pub deletion_lag: Duration,
    /// Shared by all bundles of a broker.
    pub inventory: Arc<Inventory>,
}

/// The most that one bundle holds. Only tests change it, to reach it sooner.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub topics: usize,
    pub subscriptions: usize,
    pub timers: usize,
}

/// How long messages are kept, over both tiers. `None` is no bound.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// These two never take a message that a subscription has yet to acknowledge.
    pub age: Option<Duration>,
    pub topic_bytes: Option<u64>,
    /// At this age a message counts as acknowledged by every subscription.
    pub ttl: Option<Duration>,
    pub check_interval: Duration,
}

impl Retention {
    pub fn under(self, policy: TopicPolicy) -> Self {
        let bound = |limit| Some(limit).filter(|limit| *limit != TopicPolicy::UNBOUNDED);
        let age = policy.retention_millis.map(|millis| bound(millis).map(Duration::from_millis));
        let topic_bytes = policy.retention_bytes.map_or(self.topic_bytes, bound);
        let ttl =
            policy.ttl_millis.map(|millis| (millis > 0).then(|| Duration::from_millis(millis)));
        Self { age: age.unwrap_or(self.age), topic_bytes, ttl: ttl.unwrap_or(self.ttl), ..self }
    }
}

impl BundleOptions {
    /// What they amount to.
    pub fn default_policy(&self) -> TopicPolicy {
        let (retention, millis) = (self.retention, |time: Duration| time.as_millis() as u64);
        TopicPolicy {
            retention_millis: Some(retention.age.map_or(TopicPolicy::UNBOUNDED, millis)),
            retention_bytes: Some(retention.topic_bytes.unwrap_or(TopicPolicy::UNBOUNDED)),
            ttl_millis: Some(retention.ttl.map_or(0, millis)),
            deduplicates: Some(self.deduplicates),
            consumer_unacked_max: Some(self.consumer_unacked_max),
            subscription_unacked_max: Some(self.subscription_unacked_max),
            subscription_idle_millis: Some(millis(self.subscription_idle_max)),
            inactivity: Some(self.inactivity),
            ..TopicPolicy::default()
        }
    }
}

impl Default for BundleOptions {
    fn default() -> Self {
        Self {
            ledger_bytes_max: 256 << 20,
            ledger_age_max: Duration::from_secs(600),
            checkpoint_after_bytes: 64 << 20,
            ack_delay_max: Duration::from_millis(10),
            cache: CacheBudget::new(64 << 20),
            archives: true,
            frames_in_flight_max: usize::MAX,
            hot: HotLimits {
                bytes: Some(10 << 30),
                age: Some(Duration::from_secs(4 * 3600)),
                deletion_lag: Duration::ZERO,
                inventory: Arc::default(),
            },
            retention: Retention {
                age: Some(Duration::from_secs(7 * 24 * 3600)),
                topic_bytes: None,
                ttl: None,
                check_interval: Duration::from_secs(120),
            },
            deduplicates: false,
            consumer_unacked_max: 50_000,
            subscription_unacked_max: 200_000,
            subscription_idle_max: Duration::ZERO,
            inactivity: Inactivity { deletes: false, takes_subscriptions: false, millis: 60_000 },
            policies: Arc::default(),
            capacity: Capacity {
                topics: BUNDLE_TOPICS_MAX,
                subscriptions: BUNDLE_SUBSCRIPTIONS_MAX,
                timers: BUNDLE_TIMERS_MAX,
            },
        }
    }
}
