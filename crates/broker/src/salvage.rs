//! Finds the damage in a bundle that no broker serves, and makes the bundle anew from the rest.
//!
//! Every entry that either tier still has goes into the archive, and the offsets of the others
//! become gaps. The bundle then starts from that head as after a restore. Nothing old is given up
//! before the last step, so a salvage that is cut short can be run again.

mod diagnosis;
mod reading;
mod reconstruction;
mod spans;

use swarmlog_archive::{Catalog, Remnant, Snapshot, Transaction};
use swarmlog_model::store::{Generation, StoreError};
use swarmlog_model::{BundleId, Span, TopicId, TopicName, UnixMillis};

use self::diagnosis::Diagnosis;
use self::reading::read_past_damage;
use self::reconstruction::Reconstruction;
use crate::durable::{FRAMES_UNKNOWN, Ledger, Manifest, start_afresh};
use crate::job::Stores;
use crate::log::Record;
use crate::sequences::Sequences;
use crate::tier::{OFFSET_JUMP, resume};

#[derive(Debug, Default)]
pub struct Findings {
    /// Each names a file, a ledger or an object.
    pub faults: Vec<String>,
    /// Offsets whose messages are in neither tier.
    pub lost: Vec<(TopicName, Span)>,
    /// Whether changes since the last checkpoint are missing, of which nothing more is known: they
    /// may be any topic's last messages, acknowledgements, commits, or new subscriptions and topics.
    pub lacks_changes: bool,
    /// The new names of topics whose own were lost.
    pub renamed: Vec<TopicName>,
    pub messages_kept: u64,
}

pub struct Salvage {
    pub findings: Findings,
    /// How far new offsets start ahead, so that none is given out twice.
    pub offset_jump: u64,
    bundle: BundleId,
    manifest: Manifest,
    snapshot: Snapshot,
    sequences: Sequences,
    catalog: Option<Catalog>,
    /// What there is to copy, if the archive itself is damaged.
    remnants: Option<Vec<Remnant>>,
}

/// Gives a topic that has lost its name another, which belongs in the same bundle.
pub type Namer<'a> = &'a dyn Fn(TopicId) -> Option<TopicName>;

impl Salvage {
    /// Reads all that the bundle has in both tiers, and changes none of it. `None` if it is intact.
    pub fn examine(
        bundle: BundleId,
        namer: Namer,
        now: UnixMillis,
        stores: &Stores,
    ) -> Result<Option<Self>, StoreError> {
        let mut manifest = Manifest::load(bundle, &*stores.metadata)?;
        let Diagnosis { faults, base, catalog, is_archive_intact } =
            Diagnosis::of(bundle, &manifest, stores)?;
        let mut whole = Reconstruction::new(bundle, base, catalog.as_ref(), namer)?;
        for ledger in &mut manifest.ledgers {
            let frames = whole.replay(ledger, stores)?;
            ledger.frames.get_or_insert(frames.unwrap_or(FRAMES_UNKNOWN));
        }
        let mut findings = Findings { faults, ..Findings::default() };
        let is_archive_intact = is_archive_intact
            && whole.check_committed_head(catalog.as_ref(), stores, &mut findings.faults)?;
        if findings.faults.is_empty() {
            return Ok(None);
        }
        let mut remnants = None;
        if is_archive_intact {
            catalog.iter().for_each(|catalog| whole.note_archived(catalog));
        } else {
            let catalog = catalog.as_ref().filter(|catalog| !whole.knows_later_than(catalog));
            let note = &mut |topic, span| whole.note_entry(topic, span);
            remnants = Some(stores.archive.find_remnants(bundle, catalog, note)?);
        }
        let (snapshot, sequences) = whole.conclude(catalog.as_ref(), now, &mut findings)?;
        let offset_jump = if findings.lacks_changes { OFFSET_JUMP } else { 0 };
        Ok(Some(Self {
            findings,
            offset_jump,
            bundle,
            manifest,
            snapshot,
            sequences,
            catalog,
            remnants,
        }))
    }

    /// Gives up for good what the findings call lost.
    pub fn carry_out(self, stores: &Stores) -> Result<(), StoreError> {
        let Self {
            offset_jump, bundle, mut manifest, snapshot, sequences, catalog, remnants, ..
        } = self;
        let (archive, now) = (&*stores.archive, snapshot.taken_at);
        manifest.delete_released(stores);
        let ledgers = manifest.ledgers.clone();
        let (owner, fresh_ledger) = (manifest.take_over(), manifest.add_ledger(stores)?);
        manifest.store(stores)?;

        let topics = Vec::from_iter(snapshot.topics.keys().copied());
        let mut next = Generation { epoch: owner.epoch, serial: 0 };
        let mut transaction = match (catalog, &remnants) {
            (Some(Catalog { head, .. }), None) => {
                Transaction::begin(archive, bundle, Some(&head), &mut next, snapshot)?
            }
            (old, _) => Transaction::begin_anew(
                archive,
                bundle,
                old.map(|old| old.content),
                &mut next,
                snapshot,
            ),
        };
        let remnants = remnants.iter().flatten().map(Source::Archive);
        copy(
            remnants.chain(ledgers.iter().map(Source::Log)).collect(),
            &topics,
            &mut transaction,
            stores,
        )?;
        let catalog = archive.catalog_at(&transaction.finish()?.head)?;

        let (mut state, _) = resume(bundle, Some(catalog), offset_jump, (next, now), stores)?;
        state.sequences = sequences;
        start_afresh(&state, owner, fresh_ledger, stores)
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Archive(&'a Remnant),
    Log(&'a Ledger),
}

/// A source whose entries come too early is read again, once the others have had their turn.
fn copy(
    mut sources: Vec<Source>,
    topics: &[TopicId],
    transaction: &mut Transaction,
    stores: &Stores,
) -> Result<(), StoreError> {
    let (converter, mut wanted_before) = (&*stores.converter, Vec::new());
    loop {
        let wanted =
            Vec::from_iter(topics.iter().filter_map(|id| Some((*id, transaction.wanted(*id)?))));
        let Some((topic, offset)) = wanted.first().copied() else { return Ok(()) };
        if std::mem::replace(&mut wanted_before, wanted) == wanted_before {
            let fault =
                format!("offset {offset} of topic {topic} can no longer be read; run this again");
            return Err(StoreError::Damaged(fault));
        }
        for source in std::mem::take(&mut sources) {
            let mut has_later = false;
            match source {
                Source::Archive(remnant) => {
                    has_later = transaction.offer_remnant(remnant, converter)?
                }
                Source::Log(ledger) => {
                    read_past_damage(ledger, stores, |_, bytes, _| {
                        if let Ok(Some((topic, entry))) = Record::decode_logged_entry(bytes) {
                            has_later |= transaction.offer(topic, &entry, converter)?;
                        }
                        Ok(())
                    })?;
                }
            }
            sources.extend(has_later.then_some(source));
        }
    }
}
