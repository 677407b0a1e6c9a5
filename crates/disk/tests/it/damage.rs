use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

const FIRST_FRAME: u64 = 8192;
const FRAME_BYTES: u64 = 32 + 8;

fn contents(count: u8) -> Vec<Vec<u8>> {
    (1..=count).map(|fill| vec![fill; 8]).collect()
}

/// Three frames, each a group of its own.
fn three_groups(finish: impl FnOnce(Store)) -> (TempDir, LedgerId) {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    let ledger = store.ledgers.create_ledger().unwrap();
    for (content, sequence) in contents(3).iter().zip(0..) {
        store.commit(&[(ledger, sequence, content)]).unwrap();
    }
    finish(store);
    (folder, ledger)
}

fn segment(folder: &TempDir, number: u32) -> PathBuf {
    folder.path().join(format!("journal/{number:010}.segment"))
}

fn flip(path: &Path, position: u64) {
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (position % 8)], position).unwrap();
}

fn reopen_and_scan(folder: &TempDir, ledger: LedgerId) -> Result<Vec<Vec<u8>>, StoreError> {
    Store::open(folder.path())?.scan(ledger, None)
}

#[track_caller]
fn assert_damaged(result: Result<Vec<Vec<u8>>, StoreError>, words: &str) {
    assert!(
        matches!(&result, Err(StoreError::Damaged(cause)) if cause.contains(words)),
        "{result:?}"
    );
}

#[test]
fn a_torn_last_group_is_cut_and_a_copy_is_kept() {
    let (folder, ledger) = three_groups(drop);
    flip(&segment(&folder, 1), FIRST_FRAME + 3 * FRAME_BYTES - 1);
    for _ in 0..2 {
        assert_eq!(reopen_and_scan(&folder, ledger), Ok(contents(2)));
    }
    let copy = format!("torn/0000000001-{}", FIRST_FRAME + 2 * FRAME_BYTES);
    assert_eq!(fs::read(folder.path().join(copy)).unwrap()[32..39], [3; 7]);
}

#[test]
fn a_file_that_ends_within_its_last_frame_is_cut() {
    let (folder, ledger) = three_groups(drop);
    let file = fs::File::options().write(true).open(segment(&folder, 1)).unwrap();
    file.set_len(FIRST_FRAME + 3 * FRAME_BYTES - 3).unwrap();
    assert_eq!(reopen_and_scan(&folder, ledger), Ok(contents(2)));
}

#[test]
fn a_flipped_bit_before_a_mark_fails_only_its_own_ledger() {
    for position in (FIRST_FRAME..FIRST_FRAME + 3 * FRAME_BYTES).step_by(3) {
        let mut other = LedgerId(0);
        let (folder, ledger) = three_groups(|mut store| {
            other = store.ledgers.create_ledger().unwrap();
            store.commit(&[(other, 0, &contents(1)[0])]).unwrap();
            store.writer.mark().unwrap();
        });
        flip(&segment(&folder, 1), position);
        let store = Store::open(folder.path()).unwrap();
        assert_damaged(store.scan(ledger, None), "0000000001.segment");
        assert_eq!(store.scan(other, None), Ok(contents(1)));
        flip(&segment(&folder, 1), position);
        assert_eq!(store.scan(ledger, None), Ok(contents(3)));
    }
}

#[test]
fn a_flipped_bit_in_a_segments_header_costs_nothing() {
    for position in 0..29 {
        let (folder, ledger) = three_groups(|mut store| store.writer.mark().unwrap());
        flip(&segment(&folder, 1), position);
        assert_eq!(reopen_and_scan(&folder, ledger), Ok(contents(3)));
    }
}

#[test]
fn a_flipped_bit_in_a_sealed_segment_fails_the_scan_unless_it_is_in_the_table() {
    let (folder, ledger) = three_groups(|store| store.writer.close().unwrap());
    let (store, path) = (Store::open(folder.path()).unwrap(), segment(&folder, 1));
    for position in FIRST_FRAME..fs::metadata(&path).unwrap().len() {
        flip(&path, position);
        match position < FIRST_FRAME + 3 * FRAME_BYTES {
            true => assert_damaged(store.scan(ledger, None), "0000000001.segment"),
            false => assert_eq!(store.scan(ledger, None), Ok(contents(3))),
        }
        flip(&path, position);
    }
    assert_eq!(store.scan(ledger, None), Ok(contents(3)));
}

#[test]
fn a_sealed_segment_outlives_its_first_blocks() {
    let (folder, ledger) = three_groups(|store| store.writer.close().unwrap());
    let file = fs::File::options().write(true).open(segment(&folder, 1)).unwrap();
    file.write_all_at(&[0; (FIRST_FRAME + FRAME_BYTES) as usize], 0).unwrap();
    let (store, mut left) = (Store::open(folder.path()).unwrap(), Vec::new());
    let scanned = store.ledgers.scan_past_damage(ledger, &mut |frame, _| {
        left.push(frame.content.to_vec());
        Ok(ControlFlow::Continue(()))
    });
    assert_eq!((scanned, &left[..]), (Ok(()), &contents(3)[1..]));
}

#[test]
fn a_damaged_table_does_not_stop_the_start() {
    let (folder, ledger) = three_groups(|store| store.writer.close().unwrap());
    flip(&segment(&folder, 1), FIRST_FRAME + 3 * FRAME_BYTES + 33);
    Store::open(folder.path()).unwrap().writer.close().unwrap();
    // This one never held a frame.
    flip(&segment(&folder, 3), FIRST_FRAME);
    drop(Store::open(folder.path()).unwrap());
    flip(&segment(&folder, 2), FIRST_FRAME);
    assert_eq!(reopen_and_scan(&folder, ledger), Ok(contents(3)));
}

#[test]
fn a_lost_block_or_end_is_not_taken_for_a_torn_tail() {
    let finishes: [fn(Store); 2] =
        [|mut store| store.writer.mark().unwrap(), |store| store.writer.close().unwrap()];
    for (finish, is_zeroed) in
        finishes.into_iter().flat_map(|finish| [(finish, true), (finish, false)])
    {
        let (folder, ledger) = three_groups(finish);
        let file = fs::File::options().write(true).open(segment(&folder, 1)).unwrap();
        match is_zeroed {
            true => file.write_all_at(&[0; 4096], FIRST_FRAME).unwrap(),
            false => file.set_len(FIRST_FRAME + FRAME_BYTES).unwrap(),
        }
        assert_damaged(reopen_and_scan(&folder, ledger), "0000000001.segment");
    }
}

#[test]
fn a_missing_segment_stops_the_start_wherever_it_was() {
    for number in 1..=3 {
        let (folder, ledger) = three_groups(|store| store.writer.close().unwrap());
        drop(Store::open(folder.path()).unwrap());
        fs::remove_file(segment(&folder, number)).unwrap();
        assert_damaged(reopen_and_scan(&folder, ledger), &format!("{number}.segment is missing"));
    }
}
