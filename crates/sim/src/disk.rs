//! A disk that keeps only what was synced.
//!
//! At a power loss each unsynced sector survives or not by itself, and of a folder's unsynced
//! changes some first part survives. A failed sync drops the file's unsynced writes for good,
//! while reads still see them, as Linux does.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use swarmlog_disk::{Access, File, FileSystem, Space};

const SECTOR_BYTES: usize = 512;
const BLOCK_BYTES: usize = 4096;
const TOTAL_BYTES: u64 = 1 << 40;

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

fn write_into(content: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    content.resize(content.len().max(position + bytes.len()), 0);
    content[position..][..bytes.len()].copy_from_slice(bytes);
}

impl Inode {
    fn persist(&mut self, mut survives: impl FnMut() -> bool) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Resize(size) if survives() => self.durable.resize(size, 0),
                Change::Resize(_) => {}
                Change::Write(position, bytes) => {
                    let sectors =
                        (position..).step_by(SECTOR_BYTES).zip(bytes.chunks(SECTOR_BYTES));
                    for (position, sector) in sectors.filter(|_| survives()) {
                        write_into(&mut self.durable, position, sector);
                    }
                }
            }
        }
    }
}

type Names = BTreeMap<String, Arc<Mutex<Inode>>>;

#[derive(Default)]
struct Folder {
    names: Names,
    /// The durable names, then the names after each unsynced change.
    history: Vec<Names>,
}

pub(crate) struct Faults {
    pub random: Rng,
    /// The machine dies after this many more operations.
    pub fuse: Option<u32>,
    /// One in this many operations fails.
    pub failure_odds: Option<u32>,
    pub is_full: bool,
}

impl Faults {
    pub fn is_dead(&self) -> bool {
        self.fuse == Some(0)
    }

    pub fn strike(&mut self) -> io::Result<()> {
        self.fuse = self.fuse.map(|left| left.saturating_sub(1));
        if self.is_dead() || self.failure_odds.is_some_and(|odds| self.random.u32(..odds) == 0) {
            return Err(io::Error::other("simulated fault"));
        }
        Ok(())
    }
}

pub struct SimDisk {
    folders: Mutex<BTreeMap<String, Folder>>,
    faults: Arc<Mutex<Faults>>,
}

impl SimDisk {
    pub(crate) fn new(random: Rng) -> Self {
        let faults = Faults { random, fuse: None, failure_odds: None, is_full: false };
        Self { folders: Mutex::default(), faults: Arc::new(Mutex::new(faults)) }
    }

    pub(crate) fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock()
    }

    pub fn set_full(&self, is_full: bool) {
        self.faults().is_full = is_full;
    }

    pub fn erase(&self) {
        self.folders.lock().clear();
    }

    pub fn paths(&self) -> Vec<String> {
        self.folders.lock().values().flat_map(|folder| folder.names.keys().cloned()).collect()
    }

    /// Changes a file behind the store's back, on the disk and in the cache alike.
    pub fn tamper(&self, path: &str, change: impl Fn(&mut Vec<u8>)) {
        let folders = self.folders.lock();
        let inode = folders.values().find_map(|folder| folder.names.get(path)).expect("it exists");
        let Inode { cached, durable, .. } = &mut *inode.lock();
        change(cached);
        change(durable);
    }

    pub fn content(&self, path: &str) -> Vec<u8> {
        let folders = self.folders.lock();
        let inode = folders.values().find_map(|folder| folder.names.get(path)).expect("it exists");
        inode.lock().cached.clone()
    }

    /// No power loss brings it back.
    pub fn lose_file(&self, path: &str) {
        for Folder { names, history } in self.folders.lock().values_mut() {
            history.iter_mut().chain([names]).for_each(|names| drop(names.remove(path)));
        }
    }

    pub fn lose_power(&self) {
        let random = &mut self.faults().random;
        let survival = [0.0, 0.5, 0.95, 1.0][random.usize(..4)];
        for folder in self.folders.lock().values_mut() {
            folder.names = folder.history.swap_remove(random.usize(..folder.history.len()));
            folder.history = vec![folder.names.clone()];
            for inode in folder.names.values() {
                let inode = &mut *inode.lock();
                inode.persist(|| random.f32() < survival);
                inode.cached.clone_from(&inode.durable);
            }
        }
    }

    fn in_folder<T>(
        &self,
        path: &str,
        work: impl FnOnce(&mut Folder) -> Option<T>,
    ) -> io::Result<T> {
        self.faults().strike()?;
        let mut folders = self.folders.lock();
        let name = path.split('/').next().unwrap_or_default().into();
        let empty = || Folder { names: Names::new(), history: vec![Names::new()] };
        work(folders.entry(name).or_insert_with(empty)).ok_or(io::ErrorKind::NotFound.into())
    }

    fn change_names<T>(
        &self,
        path: &str,
        change: impl FnOnce(&mut Names) -> Option<T>,
    ) -> io::Result<T> {
        self.in_folder(path, |folder| {
            change(&mut folder.names).inspect(|_| folder.history.push(folder.names.clone()))
        })
    }

    fn file(&self, inode: Arc<Mutex<Inode>>, access: Access) -> Arc<dyn File> {
        Arc::new(SimFile { inode, access, faults: self.faults.clone() })
    }
}

impl FileSystem for SimDisk {
    fn create(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let inode =
            self.change_names(path, |names| Some(names.entry(path.into()).or_default().clone()));
        let file = self.file(inode?, access);
        file.truncate(0).map(|()| file)
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(self.file(self.in_folder(path, |folder| folder.names.get(path).cloned())?, access))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_names(from, |names| {
            names.remove(from).map(|inode| drop(names.insert(to.into(), inode)))
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.change_names(path, |names| names.remove(path).map(drop))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |path: &String| path[folder.len() + 1..].into();
        self.in_folder(folder, |folder| Some(folder.names.keys().map(name).collect()))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.in_folder(folder, |folder| {
            Some(vec![folder.names.clone()]).map(|now| folder.history = now)
        })
    }

    fn space(&self) -> io::Result<Space> {
        let available_bytes = if self.faults().is_full { 0 } else { TOTAL_BYTES };
        Ok(Space { total_bytes: TOTAL_BYTES, available_bytes })
    }

    fn salt(&self) -> u32 {
        self.faults().random.u32(..)
    }
}

struct SimFile {
    inode: Arc<Mutex<Inode>>,
    access: Access,
    faults: Arc<Mutex<Faults>>,
}

impl SimFile {
    fn operate(&self) -> io::Result<MutexGuard<'_, Inode>> {
        self.faults.lock().strike().map(|()| self.inode.lock())
    }

    fn check_alignment(&self, bytes: &[u8], position: u64) {
        let bits = bytes.as_ptr().addr() | bytes.len() | position as usize;
        assert!(
            self.access == Access::Cached || bytes.is_empty() || bits.is_multiple_of(BLOCK_BYTES)
        );
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.check_alignment(buffer, position);
        let inode = self.operate()?;
        io::Read::read(&mut inode.cached.get(position as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.check_alignment(bytes, position);
        let mut inode = self.operate()?;
        write_into(&mut inode.cached, position as usize, bytes);
        inode.unsynced.push(Change::Write(position as usize, bytes.into()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (struck, mut inode) = (self.faults.lock().strike(), self.inode.lock());
        if struck.is_ok() {
            inode.persist(|| true);
            let size = inode.cached.len();
            inode.durable.resize(size, 0);
        } else if !self.faults.lock().is_dead() {
            inode.unsynced.retain(|change| matches!(change, Change::Resize(_)));
        }
        struck
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.truncate(self.size()?.max(size))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut inode = self.operate()?;
        inode.cached.resize(size as usize, 0);
        inode.unsynced.push(Change::Resize(size as usize));
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.operate()?.cached.len() as u64)
    }
}
