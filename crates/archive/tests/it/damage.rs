//! Whatever happens to an object is an error that names it, never a gap or wrong data.

use bytes::Bytes;
use swarmlog_archive::ArchiveOptions;
use swarmlog_model::store::StoreError;

use crate::history::{History, body};

fn small_history(changed: Option<u64>) -> History {
    let mut history =
        History::new(ArchiveOptions { object_bytes_max: 100, fan_out: 2, ..Default::default() });
    let body_of = |serial, offset| body(serial + u32::from(Some(offset) == changed), offset, 20);
    history.write_with((0..18).map(|index| index % 2), body_of);
    history
}

#[test]
fn every_changed_byte_and_every_cut_swapped_or_missing_object_is_named() {
    let history = small_history(None);
    let expected = [0, 1].map(|serial| history.read_all(&history.archive, serial).unwrap());
    let objects = history.bucket.objects.lock().clone();
    assert!(history.keys("catalog/").len() >= 2);
    for (key, object) in &objects {
        let flipped = (0..object.len()).map(|index| {
            let mut bytes = object.to_vec();
            bytes[index] ^= 1 << (index % 8);
            Some(Bytes::from(bytes))
        });
        let cut = [0, object.len() / 2, object.len() - 1].map(|size| Some(object.slice(..size)));
        let swapped = objects.values().filter(|other| *other != object).cloned().map(Some);
        // With no head there is no name to give.
        let missing = (!key.starts_with("heads/")).then_some(None);
        for replacement in flipped.chain(cut).chain(swapped).chain(missing) {
            let mut damaged = objects.clone();
            damaged.remove(key);
            damaged.extend(replacement.map(|bytes| (key.clone(), bytes)));
            *history.bucket.objects.lock() = damaged;

            let faults = history.verify(&[]).faults;
            assert!(faults.len() == 1 && faults[0].contains(key), "{key}: {faults:?}");
            for (serial, expected) in (0..).zip(&expected) {
                match history.read_all(&history.fresh_archive(), serial) {
                    Ok(found) => assert_eq!(&found, expected),
                    Err(StoreError::Damaged(fault)) => {
                        assert!(fault.contains(key), "{key}: {fault}")
                    }
                    Err(other) => panic!("{key}: {other}"),
                }
            }
        }
    }
}

#[test]
fn a_history_that_is_forged_whole_fails_the_digest() {
    let digest = small_history(None).verify(&[]).attestations;
    assert_eq!(small_history(None).verify(&digest).faults, [""; 0]);
    for changed in [0, 4, 8] {
        let mut forged = small_history(Some(changed));
        forged.write([0, 1], 20);
        assert_eq!(forged.verify(&[]).faults, [""; 0]);
        let faults = forged.verify(&digest).faults;
        assert!(faults.len() == 2 && faults[0].contains("t0 before offset 9"), "{faults:?}");
    }
}

#[test]
fn a_history_that_has_lost_its_end_or_its_head_fails_the_digest() {
    let mut longer = small_history(None);
    longer.write([0], 20);
    let digest = longer.verify(&[]).attestations;
    assert_eq!(small_history(None).verify(&digest).faults.len(), 1);

    longer.bucket.objects.lock().retain(|key, _| !key.starts_with("heads/"));
    assert!(
        longer.verify(&digest).faults[0].contains("the head of the objects in data/1 is missing")
    );
}

#[test]
fn a_read_recovers_once_its_object_is_put_back() {
    let history = small_history(None);
    let key = history.keys("data/").remove(0);
    let object = history.bucket.objects.lock().insert(key.clone(), vec![7; 500].into()).unwrap();
    history.read_all(&history.archive, 0).unwrap_err();
    history.bucket.objects.lock().insert(key, object);
    assert_eq!(history.read_all(&history.archive, 0).unwrap().len(), 9);
}
