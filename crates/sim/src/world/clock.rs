//! The wall clock is set back and forth. The bundles' own time follows it at each start.

use swarmlog_model::UnixMillis;

use super::World;

/// Up to a day and a half.
const JUMP_BITS_MAX: u32 = 27;
/// Far enough from 1970 for every jump.
pub const START: UnixMillis = UnixMillis(1 << 40);

/// The furthest that each clock has been. What was due by then stays due.
#[derive(Default)]
pub struct Latest {
    pub wall: UnixMillis,
    pub bundles: UnixMillis,
}

impl World {
    pub(super) fn note_time(&mut self) {
        self.latest.wall = self.latest.wall.max(self.node.wall_clock());
        self.latest.bundles = self.latest.bundles.max(self.node.now);
    }

    pub(super) fn jump_clock(&mut self) {
        // Most are short, or all would expire in nearly every run.
        let bits_max = if self.random.u8(..8) == 0 { JUMP_BITS_MAX } else { 13 };
        let reach = 1 << self.random.u32(..=bits_max);
        self.node.skew_millis += self.random.i64(-reach..=reach);
        self.summary.clock_jumps += 1;
    }

    /// So that nobody waits long for what was delayed while it was ahead.
    pub(super) fn catch_clock_up(&mut self) {
        self.node.skew_millis += self.latest.wall.0.saturating_sub(self.node.wall_clock().0) as i64;
    }
}
