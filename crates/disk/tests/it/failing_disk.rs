use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use swarmlog_disk::{Access, File, Space};

use super::*;

#[derive(Default)]
struct Probe {
    fails_next_sync: AtomicBool,
    writes_and_syncs: AtomicUsize,
    /// With this, files can grow only by what others have given back.
    free_bytes: Mutex<Option<u64>>,
}

impl Probe {
    fn resize(&self, from: u64, to: u64) -> io::Result<()> {
        if let Some(free) = &mut *self.free_bytes.lock().unwrap() {
            *free = (*free + from).checked_sub(to).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(())
    }
}

struct Probed<T>(T, Arc<Probe>);

impl FileSystem for Probed<Directory> {
    fn create(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Probed(self.0.create(path, access)?, self.1.clone())))
    }
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Probed(self.0.open(path, access)?, self.1.clone())))
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&self, path: &str) -> io::Result<()> {
        self.0.remove(path)
    }
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.0.list(folder)
    }
    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.0.sync_folder(folder)
    }
    fn space(&self) -> io::Result<Space> {
        let (space, free) = (self.0.space()?, *self.1.free_bytes.lock().unwrap());
        Ok(Space { available_bytes: free.unwrap_or(space.available_bytes), ..space })
    }
    fn salt(&self) -> u32 {
        self.0.salt()
    }
}

impl File for Probed<Arc<dyn File>> {
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.1.writes_and_syncs.fetch_add(1, SeqCst);
        self.1.resize(self.size()?, self.size()?.max(position + bytes.len() as u64))?;
        self.0.write_at(bytes, position)
    }
    fn sync(&self) -> io::Result<()> {
        self.1.writes_and_syncs.fetch_add(1, SeqCst);
        match self.1.fails_next_sync.swap(false, SeqCst) {
            true => Err(io::Error::other("the disk is failing")),
            false => self.0.sync(),
        }
    }
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.0.read_at(buffer, position)
    }
    fn allocate(&self, size: u64) -> io::Result<()> {
        self.1.resize(self.size()?, self.size()?.max(size))?;
        self.0.allocate(size)
    }
    fn truncate(&self, size: u64) -> io::Result<()> {
        self.1.resize(self.size()?, size)?;
        self.0.truncate(size)
    }
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
}

#[test]
fn a_group_shares_one_sync_and_a_failed_sync_is_final() {
    let (folder, probe) = (tempfile::tempdir().unwrap(), Arc::new(Probe::default()));
    let files = Probed(Directory::open(folder.path()).unwrap(), probe.clone());
    let mut store = Store::open_on(Arc::new(files)).unwrap();
    let [one, other] = [(); 2].map(|()| store.ledgers.create_ledger().unwrap());
    let operations = || probe.writes_and_syncs.swap(0, SeqCst);

    operations();
    store.commit(&[(one, 0, b"a"), (other, 0, b"b"), (one, 1, b"c")]).unwrap();
    assert_eq!(operations(), 2);

    probe.fails_next_sync.store(true, SeqCst);
    let failure = store.commit(&[(one, 2, b"d")]).unwrap_err();
    assert!(failure.to_string().contains("cannot sync journal/"), "{failure}");
    operations();
    assert_eq!(store.commit(&[(other, 1, b"e")]), Err(failure.clone()));
    assert_eq!(store.writer.mark(), Err(failure.clone()));
    assert_eq!(store.writer.close(), Err(failure));
    assert_eq!(operations(), 0);
}

#[test]
fn a_start_on_a_full_disk_lives_off_the_room_that_was_allocated_ahead() {
    let (folder, probe) = (tempfile::tempdir().unwrap(), Arc::new(Probe::default()));
    drop(Store::open(folder.path()).unwrap());
    std::fs::remove_file(folder.path().join("journal/spare")).unwrap();
    *probe.free_bytes.lock().unwrap() = Some(0);
    let files = Probed(Directory::open(folder.path()).unwrap(), probe);
    let mut store = Store::open_on(Arc::new(files)).unwrap();
    assert!(store.ledgers.is_full());
    let ledger = store.ledgers.create_ledger().unwrap();
    store.commit(&[(ledger, 0, b"an acknowledgement")]).unwrap();
}
