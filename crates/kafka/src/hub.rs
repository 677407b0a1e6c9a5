//! What the door needs of the broker around it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use swarmlog_model::{
    Answer, BundleId, Command, Event, NamespaceName, Offset, Parcel, Query, Reply, Right,
    TopicFacts, TopicId, TopicName, TopicPolicy, UnixMillis,
};

/// One connection's way in.
pub trait Gate: Send + Sync {
    fn peer(&self) -> SocketAddr;

    /// The client has made one after its login.
    fn note_request(&self);

    fn admits_without_token(&self) -> bool;

    /// Also returns when the login expires. A second token must be for the same role.
    fn log_in(
        &mut self,
        token: Option<&[u8]>,
        namespace: NamespaceName,
    ) -> Answer<(Arc<dyn Hub>, Option<UnixMillis>)>;

    fn link(&self) -> Box<dyn Link>;
}

/// A broker as clients reach it.
#[derive(Clone)]
pub struct Node {
    pub id: i32,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy)]
pub struct Leader {
    pub node: i32,
    pub epoch: i32,
}

/// One namespace, as far as a login may use it. A topic's id comes only from [`Self::describe`],
/// and so stands for the right that was asked for there.
///
/// A topic is named as a whole, with or without partitions. One without is its partition 0.
#[async_trait]
pub trait Hub: Send + Sync {
    fn namespace(&self) -> &NamespaceName;

    /// Tells the namespace from earlier ones of its name. `None` if it does not exist.
    fn first_bundle(&self) -> Option<BundleId>;

    /// On the topic, or else on the namespace.
    fn check(&self, right: Right, topic: Option<&TopicName>) -> Answer;

    /// While it stays the same, so do ids and rights.
    fn generation(&self) -> Option<u64>;

    /// Oldest first.
    fn nodes(&self) -> Vec<Node>;

    /// Whether leaders can change, and so have epochs beyond the first.
    fn is_clustered(&self) -> bool;

    /// For each partition of a topic that exists.
    async fn leaders(&self, topic: &TopicName) -> Answer<Vec<Leader>>;

    async fn find_coordinator(&self, group: &str) -> Answer<i32>;

    /// If this broker coordinates the group: a number that changes when another has done so.
    fn term_of(&self, group: &str) -> Option<i32>;

    async fn ask_topic(&self, topic: TopicId, query: Query) -> Answer<Reply>;

    /// The query is with the group's bundle once this has been polled.
    async fn ask_group(&self, name: &str, query: Query) -> Answer<Reply>;

    /// Those that this broker coordinates.
    async fn ask_all_groups(&self) -> Answer<Vec<Reply>>;

    async fn entry_at(&self, topic: TopicId, offset: Offset) -> Answer<Option<Parcel>>;

    async fn list_topics(&self) -> Answer<Vec<TopicName>>;

    /// For a topic that exists.
    fn count_partitions(&self, topic: &TopicName) -> u32;

    /// Answers in order.
    async fn describe(
        &self,
        right: Right,
        partitions: Vec<(TopicName, u32)>,
    ) -> Vec<Answer<TopicFacts>>;

    /// Creates the topic as the settings say, if they allow it, and describes its first partition.
    async fn auto_create(&self, topic: TopicName) -> Answer<TopicFacts>;

    async fn create(&self, topic: TopicName, partitions: u32, policy: TopicPolicy) -> Answer;

    async fn grow(&self, topic: TopicName, partitions: u32) -> Answer;

    async fn delete(&self, topic: TopicName) -> Answer;

    fn policy(&self, topic: &TopicName) -> TopicPolicy;

    /// What holds where a topic has none of its own.
    fn default_policy(&self) -> TopicPolicy;

    async fn change_policy(&self, topic: TopicName, change: PolicyChange) -> Answer;
}

pub type PolicyChange = Arc<dyn Fn(TopicPolicy) -> TopicPolicy + Send + Sync>;

/// One session with the bundles.
#[async_trait]
pub trait Link: Send {
    /// Whether there is room for more entries, and no rate holds them back.
    fn admits(&self) -> bool;

    /// Charges messages and bytes to the rates. `topic` names the partition.
    fn brake(
        &mut self,
        bundle: BundleId,
        namespace: &str,
        amount: (u32, usize),
        topic: &dyn Fn() -> Option<TopicName>,
    );

    /// It then hears of changed rights, and waits while others have overdrawn the rates.
    fn enter(&mut self, namespace: &str);

    fn paused_until(&self) -> Option<Instant>;

    async fn sit_out_pause(&mut self);

    /// Keeps the command until [`Self::flush`].
    fn send(&mut self, bundle: BundleId, command: Command);

    fn flush(&mut self);

    fn try_events(&mut self) -> Option<Vec<Event>>;

    /// May be cancelled. With `wants_room` it also returns, with none, when there may be room.
    async fn events(&mut self, wants_room: bool) -> Vec<Event>;
}
