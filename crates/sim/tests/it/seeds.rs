//! The simulator's own checks. `cargo xtask sim` runs the thousand seeds.

use swarmlog_sim::{Plant, simulate};

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| simulate(seed, Plant::Nothing, false).unwrap();
    let first = run(1);
    assert!(first.receipts > 0 && first.deliveries > 0 && first.power_losses > 0, "{first}");
    assert_eq!(run(1), first);
    assert_ne!(run(2).trace_hash, first.trace_hash);
}

/// Each has found a fault in salvage or recovery. They lose their point when the simulator changes.
#[test]
fn a_salvage_that_is_cut_short_and_a_spoilt_header_are_got_over() {
    for seed in [14_141, 21_731] {
        assert!(simulate(seed, Plant::Nothing, false).unwrap().damages > 0);
    }
}

/// This one too loses its point when the simulator changes.
#[test]
fn an_idle_bundle_deletes_again_what_it_has_failed_to() {
    assert!(simulate(81_201, Plant::Nothing, false).unwrap().damages > 0);
}

fn is_caught(plant: Plant, words: &str) -> bool {
    (0..30).filter_map(|seed| simulate(seed, plant, false).err()).any(|found| found.contains(words))
}

#[test]
fn an_ack_before_its_sync_is_caught() {
    assert!(is_caught(Plant::AckBeforeSync, " lost "));
}

#[test]
fn a_clean_up_after_an_unknown_outcome_is_caught() {
    assert!(is_caught(Plant::CleanUpAfterCrash, "is missing"));
}

#[test]
fn a_deletion_that_fails_in_silence_is_caught() {
    assert!(is_caught(Plant::SilentFailedDelete, "the bucket still holds"));
}

#[test]
fn a_trim_before_the_upload_is_caught() {
    assert!(is_caught(Plant::TrimBeforeUpload, "never delivered"));
}

#[test]
fn a_dropped_ack_hole_is_caught() {
    assert!(is_caught(Plant::DroppedAckHole, " before "));
}

#[test]
fn a_takeover_without_a_seal_is_caught() {
    assert!(is_caught(Plant::UnsealedTakeover, " lost "));
}
