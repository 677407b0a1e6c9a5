//! One broker without threads. Its caller chooses when frames are committed and jobs are run.
//!
//! A bundle can also be taken over as in a cluster, while its old owner runs on unaware.

mod repair;

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use swarmlog_archive::{Archive, ArchiveOptions};
use swarmlog_broker::{Bundle, BundleOptions, Effect, Input, Job, Outcome, Stores};
use swarmlog_disk::{JournalOptions, LocalStore, Writer};
use swarmlog_model::store::{Frame, FrameAddress, StoreError};
use swarmlog_model::{BundleId, Command, Event, SessionId, UnixMillis};

use crate::bucket::SimBucket;
use crate::ledgers::SharedLedgers;
use crate::metadata::SimMetadata;
use crate::payload::SimConverter;
use crate::{Plant, SimDisk};

const IDLE_ROUNDS_MAX: u32 = 100_000;

type Reports = Arc<Mutex<VecDeque<(usize, Result<FrameAddress, StoreError>)>>>;

struct Owner {
    /// Of the bundle.
    index: usize,
    /// `None` once it has learnt that it is deposed.
    bundle: Option<Bundle>,
    is_deposed: bool,
    /// Sessions before this one reach an earlier owner.
    first_session: SessionId,
}

/// What a crash takes away. Frames, jobs and outcomes each come with their owner's position.
struct Process {
    stores: Stores,
    ledgers: Arc<SharedLedgers>,
    writer: Writer,
    owners: Vec<Owner>,
    /// On their way to the store.
    unsent: VecDeque<(usize, Frame)>,
    /// Sent, and not yet reported.
    frames_sent: usize,
    reports: Reports,
    jobs: Vec<(usize, Job)>,
    outcomes: Vec<(usize, Outcome)>,
}

impl Process {
    fn send_frames(&mut self, most: usize) {
        for (owner, frame) in self.unsent.drain(..most.min(self.unsent.len())) {
            let reports = self.reports.clone();
            self.ledgers.note_writer(BundleId(self.owners[owner].index as u32 + 1), frame.ledger);
            let done = move |address| reports.lock().push_back((owner, address));
            self.stores.ledgers.append(frame, Box::new(done));
            self.frames_sent += 1;
        }
    }

    fn bundles(&mut self) -> impl Iterator<Item = &mut Bundle> {
        self.owners.iter_mut().filter_map(|owner| owner.bundle.as_mut())
    }
}

#[derive(Clone)]
pub struct NodeOptions {
    pub bundle_count: u32,
    pub bundle: BundleOptions,
    pub journal: JournalOptions,
    pub archive: ArchiveOptions,
}

pub struct Node {
    /// The bundles' time, which steps only at a start.
    pub now: UnixMillis,
    /// How far the wall clock has been set ahead since the start.
    pub skew_millis: i64,
    pub are_sessions_crowded: bool,
    pub disk: Arc<SimDisk>,
    pub bucket: Arc<SimBucket>,
    pub metadata: Arc<SimMetadata>,
    pub options: NodeOptions,
    /// What the bundles have said, for the caller to take.
    pub events: VecDeque<(SessionId, Event)>,
    /// How many the last start found damaged. `None` if it did not come to them.
    pub damaged_bundles: Option<usize>,
    plant: Plant,
    process: Option<Process>,
}

impl Node {
    pub fn new(random: Rng, options: NodeOptions, plant: Plant) -> Self {
        let disk = Arc::new(SimDisk::new(random));
        Self {
            now: UnixMillis(1_000_000),
            skew_millis: 0,
            are_sessions_crowded: false,
            metadata: Arc::new(SimMetadata::new(disk.clone())),
            bucket: Arc::new(SimBucket::new(disk.clone(), plant)),
            disk,
            events: VecDeque::new(),
            damaged_bundles: None,
            options,
            plant,
            process: None,
        }
    }

    pub fn wall_clock(&self) -> UnixMillis {
        UnixMillis(self.now.0.saturating_add_signed(self.skew_millis))
    }

    /// An archive whose reads ahead happen at once.
    pub fn archive(&self) -> Archive {
        Archive::new(self.bucket.clone(), self.options.archive.clone(), Box::new(|work| work()))
    }

    fn open_stores(&mut self) -> Result<(Stores, Arc<SharedLedgers>, Writer), StoreError> {
        self.kill();
        (self.now, self.skew_millis) = (self.wall_clock(), 0);
        let (local, writer) = LocalStore::open(self.disk.clone(), self.options.journal)?;
        let ledgers = Arc::new(SharedLedgers::new(local, self.plant));
        let (metadata, archive) = (self.metadata.clone(), Arc::new(self.archive()));
        let converter = Arc::new(SimConverter);
        Ok((Stores { ledgers: ledgers.clone(), metadata, archive, converter }, ledgers, writer))
    }

    fn open_bundle(
        &self,
        index: usize,
        first_session: SessionId,
        stores: &Stores,
    ) -> Result<Owner, StoreError> {
        let bundle = Bundle::open(BundleId(index as u32 + 1), self.options.bundle.clone(), stores)?;
        Ok(Owner { index, bundle: Some(bundle), is_deposed: false, first_session })
    }

    pub fn start(&mut self) -> Result<(), StoreError> {
        self.damaged_bundles = None;
        let (stores, ledgers, writer) = self.open_stores()?;
        self.bucket.restarted();
        stores.archive.claim(&*stores.metadata, 1)?;
        self.options.bundle.hot.inventory = Arc::default();
        let indexes = 0..self.options.bundle_count as usize;
        let owners =
            Vec::from_iter(indexes.map(|index| self.open_bundle(index, SessionId(0), &stores)));
        let damaged = owners.iter().filter(|owner| matches!(owner, Err(StoreError::Damaged(_))));
        self.damaged_bundles = Some(damaged.count());
        self.process = Some(Process {
            owners: owners.into_iter().collect::<Result<_, _>>()?,
            stores,
            ledgers,
            writer,
            unsent: VecDeque::new(),
            frames_sent: 0,
            reports: Reports::default(),
            jobs: Vec::new(),
            outcomes: Vec::new(),
        });
        Ok(())
    }

    /// Opens the bundle again, once `frames_ahead` of those under way have reached the store.
    pub fn take_over(
        &mut self,
        index: usize,
        first_session: SessionId,
        frames_ahead: usize,
    ) -> Result<(), StoreError> {
        let process = self.process();
        process.send_frames(frames_ahead);
        while process.reports.lock().len() < process.frames_sent {
            process.writer.commit_group()?;
        }
        let stores = process.stores.clone();
        let successor = self.open_bundle(index, first_session, &stores)?;
        let owners = &mut self.process().owners;
        owners.iter_mut().for_each(|owner| owner.is_deposed |= owner.index == index);
        owners.push(successor);
        Ok(())
    }

    /// Their jobs still run.
    pub fn dismiss_deposed(&mut self) {
        let deposed = self.process().owners.iter_mut().filter(|owner| owner.is_deposed);
        deposed.for_each(|owner| owner.bundle = None);
    }

    fn owner_for(&mut self, index: usize, session: SessionId) -> usize {
        let is_reached = |owner: &Owner| owner.index == index && owner.first_session <= session;
        self.process().owners.iter().rposition(is_reached).expect("each bundle has a first owner")
    }

    pub fn is_with_deposed(&mut self, index: usize, session: SessionId) -> bool {
        let owner = self.owner_for(index, session);
        self.process().owners[owner].is_deposed
    }

    /// As `kill -9`: the disk's cache stays.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// As SIGTERM.
    pub fn stop(&mut self) -> Result<(), StoreError> {
        self.dismiss_deposed();
        self.process().bundles().for_each(Bundle::close);
        self.run_until_idle()?;
        let mut process = self.process.take().expect("the node runs");
        assert!(process.bundles().all(|bundle| bundle.is_closed()), "an idle bundle closes");
        process.writer.close()
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node runs")
    }

    pub fn command(&mut self, bundle: usize, session: SessionId, command: Command) {
        let owner = self.owner_for(bundle, session);
        self.input(owner, Input::Command(session, command));
    }

    fn input(&mut self, owner: usize, input: Input) {
        self.turn(owner, |bundle, now, effects| bundle.handle(now, input, effects));
    }

    pub fn settle(&mut self) {
        (0..self.process().owners.len()).for_each(|owner| self.turn(owner, Bundle::settle));
    }

    fn turn(&mut self, owner: usize, act: impl FnOnce(&mut Bundle, UnixMillis, &mut Vec<Effect>)) {
        let (wall, mut effects) = (self.wall_clock(), Vec::new());
        let process = self.process.as_mut().expect("the node runs");
        let Some(bundle) = &mut process.owners[owner].bundle else { return };
        bundle.set_wall_clock(self.now, wall);
        bundle.set_sessions_crowded(self.are_sessions_crowded);
        bundle.set_store_full(process.stores.ledgers.is_full());
        act(bundle, self.now, &mut effects);
        for effect in effects {
            match effect {
                Effect::Send(session, event) => self.events.push_back((session, event)),
                Effect::Run(job) => process.jobs.push((owner, job)),
                Effect::Append(frame) => process.unsent.push_back((owner, frame)),
            }
        }
    }

    /// Only an owner that has been deposed may meet a conflict, and that is its end.
    fn meet_conflict(&mut self, owner: usize, conflict: &StoreError) {
        let owner = &mut self.process().owners[owner];
        assert!(owner.is_deposed, "without a successor, {conflict}");
        owner.bundle = None;
    }

    pub fn commit_group(&mut self) -> Result<(), StoreError> {
        self.process().send_frames(usize::MAX);
        self.process().writer.commit_group()
    }

    /// What the journal's thread does when it is idle.
    pub fn tend_journal(&mut self) -> Result<(), StoreError> {
        let writer = &mut self.process().writer;
        writer.check_room();
        writer.mark()
    }

    /// Tells the bundles of up to `most` committed frames.
    pub fn report_frames(&mut self, most: usize) -> Result<(), StoreError> {
        for _ in 0..most {
            let report = self.process().reports.lock().pop_front();
            let Some((owner, address)) = report else { break };
            self.process().frames_sent -= 1;
            match address {
                Err(conflict @ StoreError::Conflict(_)) => self.meet_conflict(owner, &conflict),
                address => self.input(owner, Input::Appended(address?)),
            }
        }
        Ok(())
    }

    /// Runs one of the waiting jobs, chosen by `pick`.
    pub fn run_job(&mut self, pick: usize) {
        let process = self.process();
        if !process.jobs.is_empty() {
            let (owner, job) = process.jobs.remove(pick % process.jobs.len());
            process.outcomes.push((owner, job.run(&process.stores)));
        }
    }

    pub fn report_outcome(&mut self, pick: usize) {
        let outcomes = &mut self.process().outcomes;
        if !outcomes.is_empty() {
            let (owner, outcome) = outcomes.remove(pick % outcomes.len());
            match outcome.conflict() {
                Some(conflict) => self.meet_conflict(owner, conflict),
                None => self.input(owner, Input::Finished(outcome)),
            }
        }
    }

    /// Does all that can be done without time passing.
    pub fn run_until_idle(&mut self) -> Result<(), StoreError> {
        for _ in 0..IDLE_ROUNDS_MAX {
            self.settle();
            let Process { unsent, frames_sent, jobs, outcomes, .. } = self.process();
            if unsent.len() + *frames_sent + jobs.len() + outcomes.len() == 0 {
                return Ok(());
            }
            self.commit_group()?;
            self.report_frames(usize::MAX)?;
            self.run_job(0);
            self.report_outcome(0);
        }
        panic!("the node keeps working although nothing more is asked of it")
    }

    /// Moves the clock to `until`, settling only when a bundle has asked for it.
    pub fn sleep_until(&mut self, until: UnixMillis) -> Result<(), StoreError> {
        loop {
            let deadline = self.process().bundles().filter_map(|bundle| bundle.deadline()).min();
            let Some(deadline) = deadline.filter(|deadline| *deadline <= until) else { break };
            assert!(deadline > self.now, "a settled bundle has no deadline in the past");
            self.now = deadline;
            self.run_until_idle()?;
        }
        self.now = until;
        Ok(())
    }
}
