//! A directory bucket that never syncs, so that a million objects take minutes and not hours.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fmt, io};

use bytes::Bytes;
use swarmlog_model::store::{Bucket, StoreError};

pub struct PlainFiles(pub PathBuf);

impl fmt::Display for PlainFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

fn attempt<T>(key: &str, work: impl FnOnce() -> io::Result<T>) -> Result<T, StoreError> {
    work().map_err(|error| StoreError::Io(format!("{key}: {error}")))
}

impl Bucket for PlainFiles {
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError> {
        let path = self.0.join(key);
        attempt(key, || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content.concat())
        })
    }

    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let mut content = vec![0; (range.end - range.start) as usize];
        attempt(key, || File::open(self.0.join(key))?.read_exact_at(&mut content, range.start))?;
        Ok(content.into())
    }

    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        let path = self.0.join(folder);
        attempt(folder, || {
            fs::create_dir_all(&path)?;
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if let Some(name) = entry.file_name().to_str().filter(|name| Some(*name) > after) {
                    visit(name, entry.metadata()?.len());
                }
            }
            Ok(())
        })
    }

    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>> {
        keys.iter().map(|key| attempt(key, || fs::remove_file(self.0.join(key)))).collect()
    }
}
