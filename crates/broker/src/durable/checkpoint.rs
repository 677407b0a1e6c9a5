//! A checkpoint is the whole state at an exact position of the log.

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::store::{BlobId, BlobKind, FrameAddress, LedgerId, StoreError};
use swarmlog_model::{BundleId, SubscriptionName, TopicId};

use super::Owner;
use crate::bookmarks::GroupBookmarks;
use crate::cursor::Cursor;
use crate::delays::{Delays, TopicDelays};
use crate::index::{IndexBlob, Section};
use crate::job::Stores;
use crate::log::LogPosition;
use crate::sequences::Sequences;
use crate::state::{State, Subscription, SubscriptionId};
use crate::tier::{HotStart, Tiers};
use crate::topic::Topic;

const VERSION: u8 = 1;

/// The job that stores a copy of the state.
pub(crate) struct WriteCheckpoint {
    owner: Owner,
    position: LogPosition,
    /// Where ledgers have ended that the manifest may still list as open.
    ledger_ends: Vec<LogPosition>,
    /// The ledgers before this one may go.
    trim_end: LedgerId,
    /// Its state does not follow from the log, so nothing before it may be fallen back on.
    pub is_fresh_start: bool,
    tiers: Tiers,
    last_topic_serial: u32,
    last_subscription: SubscriptionId,
    topics: Vec<(TopicId, Topic)>,
    subscriptions: Vec<(SubscriptionId, Subscription)>,
    sequences: Sequences,
    delays: Delays,
    groups: GroupBookmarks,
}

pub(crate) struct Checkpointed {
    pub bytes: u64,
    pub hot_start: HotStart,
    pub has_leftovers: bool,
    /// For each topic whose rows were stored.
    pub new_roots: Vec<(TopicId, Vec<Section>)>,
}

impl WriteCheckpoint {
    pub fn new(
        owner: Owner,
        state: &State,
        position: LogPosition,
        ledger_ends: Vec<LogPosition>,
        trim_end: LedgerId,
    ) -> Self {
        let topics = state.topics.iter().map(|(&id, topic)| (id, topic.without_subscriptions()));
        let durable = state.subscriptions.iter().filter(|(_, subscription)| subscription.durable);
        Self {
            owner,
            position,
            ledger_ends,
            trim_end,
            is_fresh_start: false,
            tiers: state.tiers.clone(),
            last_topic_serial: state.last_topic_serial,
            last_subscription: state.last_subscription,
            topics: topics.collect(),
            subscriptions: durable.map(|(&id, subscription)| (id, subscription.clone())).collect(),
            sequences: state.sequences.clone(),
            delays: state.delays.clone(),
            groups: state.groups.clone(),
        }
    }

    pub fn run(mut self, stores: &Stores) -> Result<Checkpointed, StoreError> {
        let mut manifest = self.owner.load_manifest(stores)?;
        if self.is_fresh_start {
            manifest.release_all_before(self.position.ledger);
        }
        for ledger in manifest.ledgers.iter_mut().take_while(|l| l.id != self.position.ledger) {
            if ledger.frames.is_none() {
                stores.ledgers.seal(ledger.id)?;
            }
            // One that was never entered comes from an attempt whose reply was lost.
            let end = self.ledger_ends.iter().find(|end| end.ledger == ledger.id);
            ledger.frames.get_or_insert(end.map_or(0, |end| end.frames));
        }
        let (generation, hot_start) = (manifest.next, manifest.hot_start());
        let mut index = IndexBlob { generation, hot_start, content: Vec::new() };
        let mut new_roots = Vec::new();
        for (id, topic) in self.topics.iter_mut().filter(|(_, topic)| topic.index.has_recent_rows())
        {
            index.absorb(*id, &mut topic.index);
            new_roots.push((*id, topic.index.roots.clone()));
        }
        let last = self.tiers.ledgers.back().map(|ledger| ledger.id);
        // Its ledger is gone if the last attempt, whose reply was lost, has trimmed it.
        let holder = manifest.ledgers.iter_mut().find(|ledger| Some(ledger.id) == last);
        let holder = holder.filter(|_| !new_roots.is_empty());
        let is_needed = holder.map(|ledger| ledger.indexes.push(generation)).is_some();
        let blob = manifest.blob(generation, BlobKind::Index);
        match is_needed {
            true => stores.ledgers.put_blob(blob, &index.content)?,
            // An attempt that failed may have written it.
            false => stores.ledgers.delete_blob(blob)?,
        }
        let (ledger, trim_end) = (self.position.ledger, self.trim_end);
        let content = block(VERSION, |out| self.encode(out));
        stores.ledgers.put_blob(manifest.blob(generation, BlobKind::Checkpoint), &content)?;
        manifest.add_checkpoint(ledger);
        manifest.trim(trim_end);
        let hot_start = manifest.hot_start();
        manifest.store(stores)?;
        let has_leftovers = manifest.has_leftovers();
        Ok(Checkpointed { bytes: content.len() as u64, hot_start, has_leftovers, new_roots })
    }

    fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.owner.bundle.0);
        out.put_number(self.position.ledger.0);
        out.put_number(self.position.frames);
        out.put_number(self.position.last_frame.unwrap_or_default().0);
        out.put_number(self.last_topic_serial);
        out.put_number(self.last_subscription.0);
        self.tiers.encode(out);
        out.put_count(self.topics.len());
        for (id, topic) in self.topics {
            out.put_number(id.0);
            topic.encode(out);
            TopicDelays::encode(self.delays.of(id), out);
        }
        out.put_count(self.subscriptions.len());
        for (id, subscription) in self.subscriptions {
            out.put_number(id.0);
            out.put_number(subscription.topic.0);
            out.put_counted(subscription.name.as_str().as_bytes());
            subscription.cursor.encode(out);
        }
        self.sequences.encode(out);
        self.groups.encode(out);
    }
}

/// Also returns its size.
pub(crate) fn load_checkpoint(
    blob: BlobId,
    stores: &Stores,
) -> Result<(State, LogPosition, u64), StoreError> {
    let bytes = stores.ledgers.read_blob(blob, None)?;
    let (state, position) =
        decode(blob.bundle, &bytes).map_err(|fault| fault.within(format_args!("blob {blob}")))?;
    Ok((state, position, bytes.len() as u64))
}

fn decode(bundle: BundleId, bytes: &[u8]) -> Result<(State, LogPosition), Malformed> {
    let mut reader = Reader::of_block(bytes, VERSION)?;
    if BundleId(reader.number()?) != bundle {
        return Err(Malformed::invalid("it belongs to another bundle"));
    }
    let (ledger, frames) = (LedgerId(reader.number()?), reader.number()?);
    let last_frame = (frames > 0).then_some(FrameAddress(reader.number()?));
    let mut state = State::new(bundle);
    state.last_topic_serial = reader.number()?;
    state.last_subscription = SubscriptionId(reader.number()?);
    state.tiers = Tiers::decode(&mut reader)?;
    reader.list(|reader| {
        let id = TopicId(reader.number()?);
        state.add_topic(id, Topic::decode(reader)?);
        state.delays.replace(id, TopicDelays::decode(reader)?);
        Ok(())
    })?;
    reader.list(|reader| {
        let (id, topic) = (SubscriptionId(reader.number()?), TopicId(reader.number()?));
        let (name, cursor) = (SubscriptionName::parse(reader.text()?)?, Cursor::decode(reader)?);
        state.add_subscription(id, Subscription::new(topic, name, true, cursor));
        Ok(())
    })?;
    state.sequences = Sequences::decode(&mut reader)?;
    state.groups = GroupBookmarks::decode(&mut reader)?;
    Ok((state, LogPosition { ledger, frames, last_frame }))
}
