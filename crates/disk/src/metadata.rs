//! The [`MetadataStore`] of one node, in redb. It is never on the path of a publish.

use std::path::PathBuf;

use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition};
use swarmlog_model::store::{MetadataStore, StoreError, Version};

use crate::directory::Directory;
use crate::file_system::{Doing, FileSystem, JOURNAL_FOLDER};
use crate::segment::number_of;

const FILE_NAME: &str = "metadata.redb";
const TABLE: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("metadata-1");
const CACHE_BYTES: usize = 4 << 20;

pub struct LocalMetadata {
    path: PathBuf,
    /// redb refuses all work after one I/O error, so it is then dropped and opened again.
    database: Mutex<Option<Database>>,
}

impl LocalMetadata {
    /// Call this before the [`LocalStore`](crate::LocalStore) is opened.
    pub fn open(directory: &Directory) -> Result<Self, StoreError> {
        let path = directory.root().join(FILE_NAME);
        let names = directory.list(JOURNAL_FOLDER).doing("list", JOURNAL_FOLDER)?;
        let has_segments = names.iter().any(|name| number_of(name).is_some());
        if path.metadata().map_or(true, |file| file.len() == 0) {
            if has_segments {
                return Err(StoreError::Damaged(format!("{FILE_NAME} is missing or empty")));
            }
            // Built under another name, so that a crash leaves no half of a database.
            let draft = path.with_extension("new");
            std::fs::File::create(&draft).doing("create", FILE_NAME)?;
            create_table(&draft).map_err(describe)?;
            std::fs::rename(&draft, &path).doing("create", FILE_NAME)?;
            directory.sync_folder(".").doing("sync", "the data directory")?;
        }
        let metadata = Self { path, database: Mutex::new(None) };
        let has_keys = metadata.with_database(|database| {
            Ok(!database.begin_read()?.open_table(TABLE)?.is_empty()?)
        })?;
        if has_keys && !has_segments {
            return Err(StoreError::Damaged(format!(
                "every segment in {JOURNAL_FOLDER} is missing"
            )));
        }
        Ok(metadata)
    }

    fn with_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T, StoreError> {
        let mut slot = self.database.lock();
        let database = match slot.take() {
            Some(database) => database,
            None => Database::builder()
                .set_cache_size(CACHE_BYTES)
                .set_check_integrity_on_open(true)
                .open(&self.path)
                .map_err(|error| describe(error.into()))?,
        };
        let result = work(&database).map_err(describe)?;
        *slot = Some(database);
        Ok(result)
    }
}

fn create_table(path: &std::path::Path) -> Result<(), redb::Error> {
    let database = Database::create(path)?;
    let transaction = database.begin_write()?;
    transaction.open_table(TABLE)?;
    Ok(transaction.commit()?)
}

fn begin_write(database: &Database) -> Result<redb::WriteTransaction, redb::Error> {
    let mut transaction = database.begin_write()?;
    // Without this, redb takes a damaged last commit for a torn one, and undoes it.
    transaction.set_two_phase_commit(true);
    Ok(transaction)
}

fn describe(error: redb::Error) -> StoreError {
    match error {
        redb::Error::Corrupted(_) => StoreError::Damaged(format!("{FILE_NAME}: {error}")),
        _ => StoreError::Io(format!("{FILE_NAME}: {error}")),
    }
}

impl MetadataStore for LocalMetadata {
    fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        self.with_database(|database| {
            let transaction = database.begin_read()?;
            let table = transaction.open_table(TABLE)?;
            Ok(table.get(key)?.map(|found| (found.value().1.to_vec(), Version(found.value().0))))
        })
    }

    fn put(&self, key: &str, value: &[u8], expected: Option<Version>) -> Result<(), StoreError> {
        let written = self.with_database(|database| {
            let transaction = begin_write(database)?;
            let mut table = transaction.open_table(TABLE)?;
            if table.get(key)?.map(|found| Version(found.value().0)) != expected {
                return Ok(false);
            }
            table.insert(key, (expected.map_or(0, |version| version.0 + 1), value))?;
            drop(table);
            transaction.commit()?;
            Ok(true)
        })?;
        written.then_some(()).ok_or_else(|| StoreError::Conflict(key.into()))
    }

    fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.with_database(|database| {
            let transaction = begin_write(database)?;
            transaction.open_table(TABLE)?.remove(key)?;
            Ok(transaction.commit()?)
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        self.with_database(|database| {
            let transaction = database.begin_read()?;
            let table = transaction.open_table(TABLE)?;
            let mut found = Vec::new();
            for item in table.range(prefix..)? {
                let (key, value) = item?;
                if !key.value().starts_with(prefix) {
                    break;
                }
                found.push((key.value().to_owned(), value.value().1.to_vec()));
            }
            Ok(found)
        })
    }
}
