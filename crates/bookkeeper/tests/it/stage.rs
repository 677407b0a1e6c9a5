//! Four bookies, and short ways to write to them and to check what they hold.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use swarmlog_bookkeeper::{Bookie, BookieOptions, BookieStore, Quorums, bookies};
use swarmlog_model::store::{Frame, FrameAddress, LedgerId, LedgerStore, StoreError};
use swarmlog_rig::{Options, Rig};
use swarmlog_zookeeper::Keeper;
use tokio::runtime::{Builder, Runtime};

pub const PATIENCE: Duration = Duration::from_secs(60);
/// Of the one bookie whose id is not its address.
pub const NAME: &str = "named-bookie";

pub struct Stage {
    pub keeper: Arc<Keeper>,
    pub runtime: Runtime,
    pub rig: Rig,
}

impl Stage {
    pub fn start() -> Option<Self> {
        // A frozen bookie must keep its session, or the next scene could find it unlisted.
        let mut rig =
            Rig::start_or_skip(Options { bookie_session_timeout: PATIENCE, ..Options::default() })?;
        rig.add_bookie(&[&format!("bookieId={NAME}")]);
        let keeper = Keeper::connect(&rig.zookeeper.address(), PATIENCE).unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Some(Self { keeper, runtime, rig })
    }

    pub fn open(&self, options: BookieOptions) -> Result<Arc<BookieStore>, StoreError> {
        BookieStore::open(self.keeper.clone(), options, self.runtime.handle().clone())
    }

    pub fn store(&self, quorums: [usize; 3]) -> Arc<BookieStore> {
        self.open(options(quorums)).unwrap()
    }

    pub fn bookies(&self) -> Vec<Bookie> {
        bookies(&self.keeper, "/ledgers").unwrap()
    }

    pub fn children(&self, path: &str) -> Vec<String> {
        self.keeper.block_on(self.keeper.children(path)).unwrap()
    }

    pub fn names(&self, ledger: LedgerId, bookie: &Bookie) -> bool {
        let path = format!("/ledgers/00/0000/L{:04}", ledger.0);
        let node = self.keeper.block_on(self.keeper.read(&path)).unwrap().unwrap();
        String::from_utf8_lossy(&node.data).contains(&bookie.id)
    }

    /// A new ledger that has this bookie in its ensemble.
    pub fn ledger_on(&self, store: &BookieStore, bookie: &Bookie) -> LedgerId {
        let mut ledgers = (0..100).map(|_| store.create_ledger().unwrap());
        ledgers.find(|&ledger| self.names(ledger, bookie)).unwrap()
    }
}

/// No scene passes by waiting for these timeouts.
pub fn options([ensemble, write, ack]: [usize; 3]) -> BookieOptions {
    let (quorums, long) = (Quorums { ensemble, write, ack }, 2 * PATIENCE);
    BookieOptions { quorums, add_timeout: long, read_timeout: long, ..BookieOptions::default() }
}

/// In pieces of many sizes. Every fiftieth is as large as a frame can be.
pub fn chunks(sequence: u64) -> Vec<Bytes> {
    let label = Bytes::from(format!("frame-{sequence:08}."));
    let size = if sequence % 50 == 49 { (1 << 20) - 30 } else { sequence as usize % 7 * 900 };
    vec![label.clone(), vec![b'a' + (sequence % 26) as u8; size].into(), label]
}

pub type Receipts = mpsc::Receiver<Result<FrameAddress, StoreError>>;

pub fn send(store: &BookieStore, ledger: LedgerId, frames: Range<u64>) -> Receipts {
    let (sender, receipts) = mpsc::channel();
    for sequence in frames {
        let (frame, sender) =
            (Frame { ledger, sequence, chunks: chunks(sequence) }, sender.clone());
        store.append(frame, Box::new(move |result| drop(sender.send(result))));
    }
    receipts
}

pub fn append(store: &BookieStore, ledger: LedgerId, frames: Range<u64>) -> Result<(), StoreError> {
    let receipts = send(store, ledger, frames.clone());
    for sequence in frames {
        assert_eq!(receipts.recv_timeout(PATIENCE).unwrap()?, FrameAddress(sequence));
    }
    Ok(())
}

/// Checks every frame, and counts them.
pub fn scan(store: &BookieStore, ledger: LedgerId) -> Result<u64, StoreError> {
    let mut count = 0;
    store.scan(ledger, None, &mut |frame| {
        assert_eq!((frame.sequence, frame.address), (count, FrameAddress(count)));
        assert!(frame.content == chunks(count).concat());
        count += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(count)
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
