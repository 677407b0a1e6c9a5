//! The words that every other crate shares: names, ids, entries, the commands that a door sends
//! to a bundle, and the traits behind which the stores sit.

mod bookmark;
mod command;
mod direct;
pub mod encoding;
mod entry;
mod event;
mod ids;
pub mod limits;
mod message;
mod names;
mod policy;
pub mod protobuf;
mod query;
mod reach;
mod refusal;
mod right;
mod schema;
pub mod stats;
pub mod store;
mod term;

pub use bookmark::{Bookmark, Bookmarks, GroupChange, PartitionName};
pub use command::{
    Access, Ack, AckScope, Command, ConsumerRequest, Deletion, MessageId, OpenProducer, Start,
    Subscribe, SubscriptionType, Ticket, Wishes,
};
pub use direct::{Answer, Appended, PartRead, Piece, Read, ReadPart, Sequel, Sequence, Use};
pub use entry::{Chunk, Converter, Entry, Format, Layout, Parcel};
pub use event::{Delivery, Event, LastEntry, Opened, Progress};
pub use ids::{
    BrokerId, BundleId, ConsumerId, Offset, ProducerId, RequestId, SessionId, Span, TopicId,
    UnixMillis,
};
pub use message::{Message, OPAQUE_HEADER};
pub use names::{NamespaceName, SubscriptionName, TenantName, TopicName};
pub use policy::{BacklogAction, BacklogQuota, Inactivity, Rate, TopicPolicy};
pub use query::{CursorChange, Query, Reply, TopicFacts};
pub use reach::{Extent, Mark, Reach, Target};
pub use refusal::{Refusal, RefusalKind};
pub use right::{Proof, Right};
pub use schema::{Schema, SchemaQuestion, SchemaReply, SchemaVersion};
pub use term::{Hits, SESSION_PROPERTY, Term, TermHash};
