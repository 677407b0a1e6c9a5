//! A checkpoint is the whole state at an exact position of the log.

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BlobKind, FrameAddress, LedgerId, StoreError};
use swarmlog_model::{BundleId, LastEntry, Offset, Span, SubscriptionName, TopicId, TopicName};

use super::Owner;
use crate::cursor::Cursor;
use crate::index::{IndexBlob, Section, TopicIndex};
use crate::job::Stores;
use crate::log::LogPosition;
use crate::state::{State, Subscription, SubscriptionId, Topic};

const VERSION: u8 = 1;

struct TopicCopy {
    id: TopicId,
    name: TopicName,
    last: Option<LastEntry>,
    index: TopicIndex,
}

/// The job that stores a copy of the state.
pub(crate) struct WriteCheckpoint {
    owner: Owner,
    position: LogPosition,
    /// Where ledgers have ended that the manifest may still list as open.
    ledger_ends: Vec<LogPosition>,
    last_topic_serial: u32,
    last_subscription: SubscriptionId,
    topics: Vec<TopicCopy>,
    subscriptions: Vec<(SubscriptionId, Subscription)>,
}

pub(crate) struct Checkpointed {
    pub bytes: u64,
    /// For each topic whose rows were stored.
    pub new_roots: Vec<(TopicId, Vec<Section>)>,
}

impl WriteCheckpoint {
    pub fn new(
        owner: Owner,
        state: &State,
        position: LogPosition,
        ledger_ends: Vec<LogPosition>,
    ) -> Self {
        let topics = state.topics.iter().map(|(&id, topic)| TopicCopy {
            id,
            name: topic.name.clone(),
            last: topic.last,
            index: topic.index.clone(),
        });
        let durable = state.subscriptions.iter().filter(|(_, subscription)| subscription.durable);
        Self {
            owner,
            position,
            ledger_ends,
            last_topic_serial: state.last_topic_serial,
            last_subscription: state.last_subscription,
            topics: topics.collect(),
            subscriptions: durable.map(|(&id, subscription)| (id, subscription.clone())).collect(),
        }
    }

    pub fn run(mut self, stores: &Stores) -> Result<Checkpointed, StoreError> {
        let mut manifest = self.owner.load_manifest(stores)?;
        for ledger in manifest.ledgers.iter_mut().take_while(|l| l.id != self.position.ledger) {
            // One that was never entered comes from an attempt whose reply was lost.
            let end = self.ledger_ends.iter().find(|end| end.ledger == ledger.id);
            ledger.frames.get_or_insert(end.map_or(0, |end| end.frames));
        }
        let mut index = IndexBlob { generation: manifest.next, content: Vec::new() };
        let mut new_roots = Vec::new();
        for topic in self.topics.iter_mut().filter(|topic| topic.index.has_recent_rows()) {
            index.absorb(topic.id, &mut topic.index);
            new_roots.push((topic.id, topic.index.roots.clone()));
        }
        if !new_roots.is_empty() {
            stores
                .ledgers
                .put_blob(manifest.blob(manifest.next, BlobKind::Index), &index.content)?;
        }
        let content = block(VERSION, |out| self.encode(out));
        stores.ledgers.put_blob(manifest.blob(manifest.next, BlobKind::Checkpoint), &content)?;
        manifest.add_checkpoint();
        manifest.store(stores)?;
        Ok(Checkpointed { bytes: content.len() as u64, new_roots })
    }

    fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.owner.bundle.0);
        out.put_number(self.position.ledger.0);
        out.put_number(self.position.frames);
        out.put_number(self.position.last_frame.unwrap_or_default().0);
        out.put_number(self.last_topic_serial);
        out.put_number(self.last_subscription.0);
        out.put_count(self.topics.len());
        for topic in self.topics {
            out.put_number(topic.id.0);
            out.put_counted(topic.name.as_str().as_bytes());
            out.put_number(topic.last.map_or(0, |last| last.span.start.0));
            out.put_number(topic.last.map_or(0, |last| last.span.count()));
            out.put_number(topic.last.is_some_and(|last| last.is_batch));
            Section::encode_list(&topic.index.roots, out);
        }
        out.put_count(self.subscriptions.len());
        for (id, subscription) in self.subscriptions {
            out.put_number(id.0);
            out.put_number(subscription.topic.0);
            out.put_counted(subscription.name.as_str().as_bytes());
            subscription.cursor.encode(out);
        }
    }
}

pub(super) fn decode(bundle: BundleId, bytes: &[u8]) -> Result<(State, LogPosition), Malformed> {
    let mut reader = Reader::of_block(bytes, VERSION)?;
    if BundleId(reader.number()?) != bundle {
        return Err(Malformed::invalid("it belongs to another bundle"));
    }
    let (ledger, frames) = (LedgerId(reader.number()?), reader.number()?);
    let last_frame = (frames > 0).then_some(FrameAddress(reader.number()?));
    let mut state = State::new(bundle);
    state.last_topic_serial = reader.number()?;
    state.last_subscription = SubscriptionId(reader.number()?);
    reader.list(|reader| {
        let (id, name) = (TopicId(reader.number()?), TopicName::parse(reader.text()?)?);
        let span = Span::new(Offset(reader.number()?), reader.number()?);
        let last = (span.count() > 0).then_some(LastEntry { span, is_batch: reader.byte()? == 1 });
        let index = TopicIndex::of_roots(Section::decode_list(reader)?);
        state.add_topic(id, Topic::new(name, last, index));
        Ok(())
    })?;
    reader.list(|reader| {
        let (id, topic) = (SubscriptionId(reader.number()?), TopicId(reader.number()?));
        let (name, cursor) = (SubscriptionName::parse(reader.text()?)?, Cursor::decode(reader)?);
        state.add_subscription(id, Subscription { topic, name, durable: true, cursor })
    })?;
    Ok((state, LogPosition { ledger, frames, last_frame }))
}
