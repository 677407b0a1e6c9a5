//! An object while it is being written.
//!
//! All drafts lie in one folder, and each is locked by its writer. One that nobody has locked was
//! left by a crash.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::page_cache;

const PIECE_BYTES: usize = 1 << 20;
/// Of positions, lengths and buffers, for direct I/O.
const ALIGNMENT: usize = 4096;
/// A sync of the journal on the same disk can have to wait for all that we have not synced.
const UNSYNCED_BYTES_MAX: usize = 4 << 20;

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

    /// Direct I/O takes a third of the processor time that the page cache does.
    pub fn write_durably(&self, content: &[Bytes]) -> io::Result<()> {
        let size = content.iter().map(Bytes::len).sum();
        if size > PIECE_BYTES && page_cache::bypass(&self.file, true) {
            match self.write(content, size, ALIGNMENT) {
                // The device wants larger blocks.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                written => return written,
            }
            page_cache::bypass(&self.file, false);
        }
        self.write(content, size, 1)
    }

    fn write(&self, content: &[Bytes], size: usize, alignment: usize) -> io::Result<()> {
        let mut storage = vec![0; size.min(PIECE_BYTES).next_multiple_of(alignment) + alignment];
        let skip = storage.as_ptr().addr().wrapping_neg() % alignment;
        let (mut chunks, mut chunk) = (content.iter(), &[][..]);
        for start in (0..size).step_by(PIECE_BYTES) {
            let length = PIECE_BYTES.min(size - start);
            let mut room = &mut storage[skip..][..length];
            while !room.is_empty() {
                if chunk.is_empty() {
                    chunk = chunks.next().expect("the size is theirs");
                }
                chunk = &chunk[io::Write::write(&mut room, chunk)?..];
            }
            if start > 0 && start % UNSYNCED_BYTES_MAX == 0 {
                self.sync(start)?;
            }
            let piece = &storage[skip..][..length.next_multiple_of(alignment)];
            self.file.write_all_at(piece, start as u64)?;
        }
        self.file.set_len(size as u64)?;
        self.sync(size)
    }

    fn sync(&self, written: usize) -> io::Result<()> {
        self.file.sync_data()?;
        page_cache::forget(&self.file, 0..written as u64);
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

#[test]
fn it_holds_exactly_its_chunks_with_and_without_direct_io() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let all = Bytes::from_iter((0..UNSYNCED_BYTES_MAX + 9999).map(|_| random.u8(..)));
    for size in [0, 1, PIECE_BYTES, PIECE_BYTES + 1, 2 * PIECE_BYTES - 1, all.len()] {
        let mut cuts = [0, size, random.usize(..=size), random.usize(..=size), size];
        cuts.sort();
        let chunks = Vec::from_iter(cuts.windows(2).map(|cut| all.slice(cut[0]..cut[1])));
        let [usual, cached, direct] = [(); 3].map(|()| Draft::create(folder.path()).unwrap());
        usual.write_durably(&chunks).unwrap();
        cached.write(&chunks, size, 1).unwrap();
        // With nothing to fall back on.
        page_cache::bypass(&direct.file, true);
        direct.write(&chunks, size, ALIGNMENT).unwrap();
        for draft in [usual, cached, direct] {
            assert!(fs::read(&draft.path).unwrap() == all[..size], "{size} bytes");
        }
    }
}
