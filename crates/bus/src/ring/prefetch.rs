//! Hints to the processor. They do nothing on others than x86-64.

#![allow(unsafe_code)]

macro_rules! hints {
    ($($name:ident $instruction:literal;)*) => {$(
        #[inline]
        pub fn $name(_address: *const u8) {
            // SAFETY: it changes nothing that a program can see, whatever the address.
            #[cfg(all(target_arch = "x86_64", not(miri)))]
            unsafe {
                std::arch::asm!($instruction, in(reg) _address, options(nostack, readonly, preserves_flags));
            }
        }
    )*};
}

// The intrinsic for writing would need a target feature.
hints! {
    for_reading "prefetcht0 [{}]";
    for_writing "prefetchw [{}]";
}
