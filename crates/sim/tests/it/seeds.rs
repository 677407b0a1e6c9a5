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

#[test]
fn an_ack_before_its_sync_is_caught() {
    let mut violations =
        (0..30).filter_map(|seed| simulate(seed, Plant::AckBeforeSync, false).err());
    assert!(violations.any(|violation| violation.contains(" lost ")));
}
