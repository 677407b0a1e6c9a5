//! A bucket that is a directory, with a file for each object.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use swarmlog_model::store::{Bucket, StoreError};

use crate::draft::{self, Draft};
use crate::key::{check_folder, check_key, check_range, cut_short, is_name, missing};
use crate::line::one_line;
use crate::page_cache;

/// No key can name it.
const DRAFT_FOLDER: &str = "_drafts";
/// Smaller objects may use the reserve, since freeing space can take a small write first.
const SMALL_OBJECT_BYTES_MAX: u64 = 4 << 20;

#[derive(Debug)]
pub struct DirectoryBucket {
    root: PathBuf,
    reserve_bytes: u64,
    /// Whether abandoned drafts have been removed. Only a put does so, so readers change nothing.
    tidied: Mutex<bool>,
}

impl DirectoryBucket {
    /// Does not create anything until the first put. A put of over 4 MiB fails if it would leave
    /// less than `reserve_bytes` free.
    pub fn new(root: &Path, reserve_bytes: u64) -> Result<Self, StoreError> {
        let root = std::path::absolute(root).map_err(|error| {
            StoreError::Denied(format!("cannot find the directory {root:?}: {error}"))
        })?;
        Ok(Self { root, reserve_bytes, tidied: Mutex::new(false) })
    }

    fn write(&self, key: &str, folder: &str, content: &[Bytes]) -> io::Result<()> {
        let drafts = self.prepare_drafts()?;
        self.check_room(content.iter().map(|chunk| chunk.len() as u64).sum())?;
        let draft = Draft::create(&drafts)?;
        draft.write_durably(content)?;
        fs::create_dir_all(self.root.join(folder))?;
        draft.publish(&self.root.join(key))?;
        // That a folder exists does not prove that its creator lived to sync its parent.
        Path::new(folder).ancestors().try_for_each(|folder| sync_folder(&self.root.join(folder)))
    }

    fn prepare_drafts(&self) -> io::Result<PathBuf> {
        let drafts = self.root.join(DRAFT_FOLDER);
        // The lock also keeps a second put from trusting a root that is not durable yet.
        let mut tidied = self.tidied.lock();
        create_folder_durably(&drafts)?;
        if !*tidied {
            draft::remove_abandoned(&drafts)?;
            *tidied = true;
        }
        Ok(drafts)
    }

    fn check_room(&self, size: u64) -> io::Result<()> {
        if size <= SMALL_OBJECT_BYTES_MAX {
            return Ok(());
        }
        let disk = rustix::fs::statvfs(&self.root)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free < size.saturating_add(self.reserve_bytes) {
            let [size, free, reserve] = [size, free, self.reserve_bytes].map(|bytes| bytes >> 20);
            return Err(io::Error::other(format!(
                "the disk is too full for {size} MiB more: {free} MiB are free, and {reserve} MiB \
                 must stay free"
            )));
        }
        Ok(())
    }

    fn read(&self, key: &str, range: Range<u64>, length: usize) -> io::Result<Bytes> {
        let file = File::open(self.root.join(key))?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(ErrorKind::NotFound.into());
        }
        if metadata.len() < range.end {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let mut content = vec![0; length];
        page_cache::read_no_further(&file);
        file.read_exact_at(&mut content, range.start)?;
        page_cache::forget(&file, range);
        Ok(content.into())
    }

    fn failure(&self, verb: &str, key: &str, error: &io::Error) -> StoreError {
        let text = format!("cannot {verb} {key} in {self}: {error}");
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::NotADirectory => StoreError::Denied(text),
            _ => StoreError::Io(text),
        }
    }
}

impl fmt::Display for DirectoryBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the directory {}", one_line(&self.root.to_string_lossy()))
    }
}

impl Bucket for DirectoryBucket {
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError> {
        let folder = check_key(key)?;
        self.write(key, folder, &content).map_err(|error| self.failure("write", key, &error))
    }

    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        check_key(key)?;
        let length = check_range(key, &range)?;
        self.read(key, range, length).map_err(|error| match error.kind() {
            ErrorKind::NotFound => missing(key, self),
            ErrorKind::UnexpectedEof => cut_short(key, self),
            _ => self.failure("read", key, &error),
        })
    }

    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        check_folder(folder)?;
        list_files(&self.root.join(folder), after.unwrap_or_default(), visit)
            .map_err(|error| self.failure("list", folder, &error))
    }

    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>> {
        let remove = |key| {
            let folder = check_key(key)?;
            unless_gone(fs::remove_file(self.root.join(key)))
                .map_err(|error| self.failure("delete", key, &error))?;
            Ok(folder)
        };
        let removed: Vec<_> = keys.iter().map(|key| remove(key.as_str())).collect();

        // A file that was gone already needs the sync too: an earlier call may have failed at it.
        let mut syncs = BTreeMap::new();
        let results = keys.iter().zip(removed).map(|(key, folder)| {
            let sync = |folder: &&str| unless_gone(sync_folder(&self.root.join(folder)));
            match syncs.entry(folder?).or_insert_with_key(sync) {
                Ok(_) => Ok(()),
                Err(error) => Err(self.failure("delete", key, error)),
            }
        });
        results.collect()
    }
}

fn list_files(folder: &Path, after: &str, visit: &mut dyn FnMut(&str, u64)) -> io::Result<()> {
    for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        if let Some(name) = name.to_str().filter(|&name| name > after && is_name(name))
            && let Some(metadata) = unless_gone(fs::metadata(entry.path()))?
            && metadata.is_file()
        {
            visit(name, metadata.len());
        }
    }
    Ok(())
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn create_folder_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    create_folder_durably(parent)?;
    fs::create_dir_all(path)?;
    sync_folder(parent)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
