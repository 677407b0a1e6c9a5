use swarmlog_disk::LocalMetadata;
use swarmlog_model::store::MetadataStore;

use super::*;

fn open(path: &Path) -> Result<LocalMetadata, StoreError> {
    LocalMetadata::open(&Directory::open(path)?)
}

#[test]
fn a_put_needs_the_current_version_and_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    drop(open(folder.path()).unwrap());
    drop(Store::open(folder.path()).unwrap());
    let store = open(folder.path()).unwrap();
    for key in ["a/1", "a/2", "b/1"] {
        store.put(key, b"old", None).unwrap();
    }
    let (_, version) = store.get("a/1").unwrap().unwrap();
    store.put("a/1", b"new", Some(version)).unwrap();
    for stale in [None, Some(version)] {
        assert_eq!(store.put("a/1", b"stale", stale), Err(StoreError::Conflict("a/1".into())));
    }
    drop(store);
    let listed = open(folder.path()).unwrap().list("a/").unwrap();
    assert_eq!(listed, [("a/1".into(), b"new".into()), ("a/2".into(), b"old".into())]);
}

#[test]
fn lost_metadata_is_never_taken_for_an_empty_broker() {
    let folder = tempfile::tempdir().unwrap();
    drop(open(folder.path()).unwrap());
    drop(Store::open(folder.path()).unwrap());
    std::fs::remove_file(folder.path().join("metadata.redb")).unwrap();
    assert!(matches!(open(folder.path()), Err(StoreError::Damaged(_))));
}

#[test]
fn a_lost_journal_is_never_taken_for_an_empty_broker() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path()).unwrap().put("key", b"value", None).unwrap();
    assert!(matches!(open(folder.path()), Err(StoreError::Damaged(_))));
}
