use std::fs::{self, File};

use swarmlog_bucket::DirectoryBucket;
use swarmlog_model::store::Bucket;
use tempfile::tempdir;

use crate::{KEY, assert_all_denied, assert_io, contract, delete, list, put};

#[test]
fn keeps_the_contract() {
    let root = tempdir().unwrap();
    contract::check(&DirectoryBucket::new(root.path(), 0).unwrap());
    assert_eq!(fs::read_dir(root.path().join("_drafts")).unwrap().count(), 0);
}

#[test]
fn creates_nothing_before_the_first_put() {
    let parent = tempdir().unwrap();
    let bucket = DirectoryBucket::new(&parent.path().join("far/away"), 0).unwrap();
    assert_eq!(list(&bucket, "logs", None).unwrap(), []);
    bucket.get(KEY, 0..1).unwrap_err();
    delete(&bucket, KEY).unwrap();
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);

    put(&bucket, KEY, b"x").unwrap();
    assert_eq!(fs::read(parent.path().join("far/away").join(KEY)).unwrap(), b"x");
}

#[test]
fn the_first_put_removes_only_abandoned_drafts() {
    let root = tempdir().unwrap();
    let [abandoned, live] = ["1", "2"].map(|name| root.path().join("_drafts").join(name));
    fs::create_dir(root.path().join("_drafts")).unwrap();
    fs::write(&abandoned, b"half").unwrap();
    let writer = File::create(&live).unwrap();
    writer.lock().unwrap();

    let bucket = DirectoryBucket::new(root.path(), 0).unwrap();
    list(&bucket, "logs", None).unwrap();
    assert!(abandoned.exists());
    put(&bucket, KEY, b"x").unwrap();
    assert!(!abandoned.exists() && live.exists());
}

#[test]
fn a_failed_put_leaves_no_draft() {
    let root = tempdir().unwrap();
    fs::create_dir_all(root.path().join(KEY)).unwrap();
    assert_io(put(&DirectoryBucket::new(root.path(), 0).unwrap(), KEY, b"x"), KEY);
    assert_eq!(fs::read_dir(root.path().join("_drafts")).unwrap().count(), 0);
}

#[test]
fn only_small_objects_may_use_the_reserve() {
    let root = tempdir().unwrap();
    let bucket = DirectoryBucket::new(root.path(), u64::MAX).unwrap();
    assert_io(put(&bucket, KEY, &vec![0; (4 << 20) + 1]), "must stay free");
    assert_eq!(list(&bucket, "logs", None).unwrap(), []);
    put(&bucket, KEY, &vec![0; 4 << 20]).unwrap();
}

#[test]
fn a_listing_passes_over_foreign_and_vanishing_files() {
    let root = tempdir().unwrap();
    let bucket = DirectoryBucket::new(root.path(), 0).unwrap();
    let keys = ["logs/a", "logs/b", "logs/c"].map(String::from);
    keys.iter().for_each(|key| put(&bucket, key, b"x").unwrap());
    fs::write(root.path().join("logs/.DS_Store"), b"x").unwrap();

    let mut visits = 0;
    let mut delete_all = |_: &str, _| {
        visits += 1;
        bucket.delete(&keys);
    };
    bucket.list("logs", None, &mut delete_all).unwrap();
    assert_eq!(visits, 1);
}

#[test]
fn a_root_that_is_a_file_is_denied() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_all_denied(&DirectoryBucket::new(file.path(), 0).unwrap(), &["Not a directory"]);
}
