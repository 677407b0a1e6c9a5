//! Bounds on what clients can ask for.

/// The longest tenant, namespace, topic, subscription, producer or consumer name.
pub const NAME_BYTES_MAX: usize = 512;
/// The highest value that `maxMessageSize` may have.
pub const MESSAGE_BYTES_MAX: usize = 128 << 20;
/// The most that an entry may expand to when it is opened.
pub const EXPANDED_BYTES_MAX: usize = 128 << 20;
pub const ENTRY_MESSAGES_MAX: u32 = 1 << 20;
/// The most message ids in one acknowledgement or redelivery request.
pub const COMMAND_IDS_MAX: usize = 100_000;
/// Of each, on one broker.
pub const TENANTS_MAX: usize = 10_000;
pub const NAMESPACES_MAX: usize = 10_000;
pub const NAMESPACE_BUNDLES_MAX: u32 = 128;
pub const NAMESPACE_PARTITIONS_MAX: u32 = 500_000;
/// So that one tenant's admin cannot use them all up.
pub const TENANT_NAMESPACES_MAX: usize = 256;
pub const PARTITIONS_MAX: u32 = 10_000;
pub const BUNDLE_TOPICS_MAX: usize = 1_000_000;
pub const BUNDLE_SUBSCRIPTIONS_MAX: usize = 4_000_000;
pub const BUNDLE_BOOKMARK_BYTES_MAX: usize = 512 << 20;
/// Pairs of an idempotent producer and a topic that a bundle remembers.
pub const BUNDLE_SEQUENCES_MAX: usize = 1_000_000;
/// Delayed entries that are not yet due.
pub const BUNDLE_TIMERS_MAX: usize = 16_000_000;
pub const SUBSCRIPTION_CONSUMERS_MAX: usize = 10_000;
pub const CONSUMER_RANGES_MAX: usize = 4096;
pub const TOPIC_WAITING_PRODUCERS_MAX: usize = 1000;
/// Producers and consumers together.
pub const SESSION_HANDLES_MAX: usize = 250_000;

/// How much one bundle may hand to one session before the session reports it written.
pub const SESSION_WINDOW_BYTES: usize = 1 << 20;
/// The same, while all sessions together hold much.
pub const NARROW_WINDOW_BYTES: usize = 32 << 10;
/// A session reports what it wrote in steps of this size.
pub const SESSION_WINDOW_STEP_BYTES: usize = NARROW_WINDOW_BYTES / 2;

// A full window must always lead to a report, or delivery would never resume.
const _: () = assert!(SESSION_WINDOW_STEP_BYTES < NARROW_WINDOW_BYTES);
