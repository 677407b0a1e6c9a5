//! What every bucket promises.

use std::ops::Range;
use std::thread;

use bytes::Bytes;
use swarmlog_model::store::{Bucket, StoreError};

use crate::{delete, list, put};

pub fn check(bucket: &dyn Bucket) {
    reads_any_range(bucket);
    absence_is_damage(bucket);
    lists_one_folder(bucket);
    lists_and_deletes_more_than_a_page(bucket);
    refuses_bad_keys(bucket);
}

fn reads_any_range(bucket: &dyn Bucket) {
    let mut content = vec![0; (9 << 20) + 17];
    fastrand::Rng::with_seed(1).fill(&mut content);
    let (size, content) = (content.len(), Bytes::from(content));
    let cuts = [0, 0, 1, 70_000, 70_000, 6 << 20, size, size];
    let chunks = cuts.windows(2).map(|cut| content.slice(cut[0]..cut[1])).collect();
    bucket.put("ranges/large", chunks).unwrap();

    thread::scope(|scope| {
        for range in [0..size, 0..1, size - 1..size, 69_999..70_001, 5..(4 << 20) + 5] {
            let expected = content.slice(range.clone());
            let range = range.start as u64..range.end as u64;
            scope.spawn(move || assert!(bucket.get("ranges/large", range).unwrap() == expected));
        }
    });
}

fn absence_is_damage(bucket: &dyn Bucket) {
    let assert_damaged = |key: &str, range: Range<u64>, how: &str| {
        let error = bucket.get(key, range).unwrap_err();
        let expected = format!("object {key} is {how}");
        assert!(matches!(&error, StoreError::Damaged(text) if text.contains(&expected)), "{error}");
    };
    assert_damaged("damage/short", 0..1, "missing");
    put(bucket, "damage/short", b"12345").unwrap();
    for range in [0..6, 4..6, 5..6, 100..200, 0..1 << 50, 0..u64::MAX] {
        assert_damaged("damage/short", range, "cut short");
    }
    bucket.put("damage/empty", Vec::new()).unwrap();
    assert_damaged("damage/empty", 0..1, "cut short");
    delete(bucket, "damage/short").unwrap();
    assert_damaged("damage/short", 0..1, "missing");
    delete(bucket, "damage/short").unwrap();
    delete(bucket, "never/written").unwrap();
}

fn lists_one_folder(bucket: &dyn Bucket) {
    assert_eq!(list(bucket, "a/b", None).unwrap(), []);
    // The repeat is a retry after an answer that was lost.
    for key in ["a/b/x", "a/b/x", "a/b/y.1", "a/b/z/deeper", "a/b-c/x", "a/bc/x", "a/c"] {
        put(bucket, key, key.as_bytes()).unwrap();
    }
    let both = [("x".to_owned(), 5), ("y.1".to_owned(), 7)];
    for (after, skipped) in
        [(None, 0), (Some(""), 0), (Some("x"), 1), (Some("y"), 1), (Some("~"), 2)]
    {
        assert_eq!(list(bucket, "a/b", after).unwrap(), both[skipped..], "{after:?}");
    }
}

fn lists_and_deletes_more_than_a_page(bucket: &dyn Bucket) {
    let objects: Vec<_> = (0..1030).map(|number| (format!("{number:04}"), 1)).collect();
    let keys: Vec<_> = objects.iter().map(|(name, _)| format!("many/{name}")).collect();
    thread::scope(|scope| {
        for share in keys.chunks(130) {
            scope.spawn(move || share.iter().for_each(|key| put(bucket, key, b"x").unwrap()));
        }
    });
    assert_eq!(list(bucket, "many", None).unwrap(), objects);
    assert_eq!(list(bucket, "many", Some("0009")).unwrap(), objects[10..]);
    assert_eq!(list(bucket, "many", Some("1029")).unwrap(), []);

    assert_eq!(bucket.delete(&keys[1..]), vec![Ok(()); 1029]);
    assert_eq!(list(bucket, "many", None).unwrap(), objects[..1]);
    assert_eq!(bucket.delete(&[]), []);
}

fn refuses_bad_keys(bucket: &dyn Bucket) {
    let is_denied =
        |result| matches!(result, Err(StoreError::Denied(text)) if !text.contains('\n'));
    let long = format!("a/{}", "b".repeat(100_000));
    for key in
        ["", "/a", "a/", "a//b", "../a", "a/../b", "a/.", "a/B", "a/b?c", "a/\n", "a/é", &long]
    {
        assert!(is_denied(put(bucket, key, b"x")), "{key}");
        assert!(is_denied(bucket.get(key, 0..1).map(drop)), "{key}");
        assert!(is_denied(list(bucket, key, None).map(drop)), "{key}");
        assert!(is_denied(delete(bucket, key)), "{key}");
    }
    assert!(is_denied(put(bucket, "no-folder", b"x")));
    assert!(is_denied(bucket.get("good/key", 3..3).map(drop)));

    put(bucket, "good/key", b"x").unwrap();
    let results = bucket.delete(&["good/gone", "bad key", "good/key"].map(String::from));
    assert!(matches!(results[..], [Ok(()), Err(_), Ok(())]), "{results:?}");
    assert_eq!(list(bucket, "good", None).unwrap(), []);
}
