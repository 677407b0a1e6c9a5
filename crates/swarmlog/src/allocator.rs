//! The allocator, and the one option of it that its crate cannot set.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`.
const PURGE_DELAY: c_int = 15;

// SAFETY: this is its signature in `mimalloc.h`, and it checks the option's range.
#[expect(unsafe_code)]
unsafe extern "C" {
    safe fn mi_option_set_default(option: c_int, value: c_long);
}

/// With the default of a second, what jobs have freed adds tens of MB to each peak. Below 25 ms,
/// the page faults of busy buffers cost more CPU than the memory is worth.
pub fn return_memory_soon() {
    mi_option_set_default(PURGE_DELAY, 25);
}
