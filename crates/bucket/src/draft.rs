//! An object while it is being written.
//!
//! All drafts lie in one folder, and each is locked by its writer. One that nobody has locked was
//! left by a crash.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::page_cache;

const PIECE_BYTES: usize = 1 << 20;
/// A sync of the journal on the same disk can have to wait for all that we have not synced.
const UNSYNCED_BYTES_MAX: u64 = 4 << 20;

/// Removes its file when dropped, unless that has been published.
pub struct Draft {
    path: PathBuf,
    file: File,
}

impl Draft {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("{:032x}", fastrand::u128(..)));
        let draft = Self { file: File::create_new(&path)?, path };
        // Without the lock, the worst case is that the draft is removed and this put fails.
        let _ = draft.file.try_lock();
        Ok(draft)
    }

    pub fn write_durably(&self, content: &[Bytes]) -> io::Result<()> {
        let mut writer = BufWriter::with_capacity(PIECE_BYTES, &self.file);
        let (mut synced, mut written) = (0, 0);
        for piece in content.iter().flat_map(|chunk| chunk.chunks(PIECE_BYTES)) {
            if written - synced >= UNSYNCED_BYTES_MAX {
                self.sync(&mut writer, written)?;
                synced = written;
            }
            writer.write_all(piece)?;
            written += piece.len() as u64;
        }
        self.sync(&mut writer, written)
    }

    fn sync(&self, writer: &mut impl Write, written: u64) -> io::Result<()> {
        writer.flush()?;
        self.file.sync_data()?;
        page_cache::forget(&self.file, 0..written);
        Ok(())
    }

    pub fn publish(self, path: &Path) -> io::Result<()> {
        fs::rename(&self.path, path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// One that cannot be removed wastes space, which is no reason to stop archiving.
pub fn remove_abandoned(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let Ok(file) = File::open(&path) else { continue };
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let _ = fs::remove_file(&path);
        }
    }
    Ok(())
}
