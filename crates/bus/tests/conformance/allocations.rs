//! A send allocates nothing, whatever the back end.

use swarmlog_bus::{Ring, SLAB_BYTES};

use crate::counting::count;
use crate::letters::{Repeats, numbered};
use crate::stage::{PATIENCE, on_each_back_end};

#[test]
fn a_send_allocates_nothing_on_its_thread() {
    const SLOTS: usize = 256;
    on_each_back_end(|stage| {
        // So small that the sends must also wait for room. No pool can run dry.
        let stage = stage.with(|config| config.ring = Ring::with_slots(SLOTS));
        let mut letters = numbered(0..3000);
        for (letter, size) in letters.iter_mut().step_by(SLOTS).zip(SLAB_BYTES.iter().cycle()) {
            letter.payload.resize(size / 2, 0);
        }
        let (member, mut producer) = (stage.join("all"), stage.producer());
        assert_eq!(count(|| letters.iter().for_each(|letter| letter.send(&mut producer))), 0);
        assert!(count(|| producer.close(PATIENCE).wait().unwrap()) > 0, "the count is blind");
        member.expect(&letters, Repeats::Forbidden);
    });
}
