//! The local store on real files.

mod damage;
mod failing_disk;
mod metadata;
mod model;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use swarmlog_disk::{Directory, FileSystem, JournalOptions, LocalStore, Writer};
use swarmlog_model::store::{Frame, FrameAddress, LedgerId, LedgerStore, StoreError};

const OPTIONS: JournalOptions =
    JournalOptions { sync: true, segment_bytes: 128 << 10, reserve_bytes: 0 };

/// Dropping it is a crash of the process.
struct Store {
    ledgers: Arc<LocalStore>,
    writer: Writer,
}

impl Store {
    fn open(path: &Path) -> Result<Self, StoreError> {
        Self::open_on(Arc::new(Directory::open(path)?))
    }

    fn open_on(files: Arc<dyn FileSystem>) -> Result<Self, StoreError> {
        LocalStore::open(files, OPTIONS).map(|(ledgers, writer)| Self { ledgers, writer })
    }

    /// Appends the frames as one group.
    fn commit(
        &mut self,
        frames: &[(LedgerId, u64, &[u8])],
    ) -> Result<Vec<FrameAddress>, StoreError> {
        let (sender, reports) = mpsc::channel();
        for &(ledger, sequence, content) in frames {
            let (sender, chunks) =
                (sender.clone(), content.chunks(1000).map(Bytes::copy_from_slice));
            let frame = Frame { ledger, sequence, chunks: chunks.collect() };
            self.ledgers.append(frame, Box::new(move |report| sender.send(report).unwrap()));
        }
        let committed = self.writer.commit_group();
        let reports: Vec<_> = reports.try_iter().collect();
        assert_eq!(reports.len(), frames.len(), "every frame is reported");
        assert!(reports.iter().all(|report| report.is_ok() == committed.is_ok()));
        reports.into_iter().collect()
    }

    fn scan(
        &self,
        ledger: LedgerId,
        from: Option<FrameAddress>,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let mut contents = Vec::new();
        self.ledgers.scan(ledger, from, &mut |frame| {
            contents.push(frame.content.to_vec());
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(contents)
    }
}
