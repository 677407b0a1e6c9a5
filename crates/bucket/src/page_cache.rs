//! Keeps archived bytes from pushing the journal's out of the page cache.
//!
//! This is only advice: a refusal costs nothing but memory, so none is reported.

pub use system::{bypass, forget, read_no_further};

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::num::NonZeroU64;
    use std::ops::Range;

    use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl};

    /// Turns direct I/O on or off. Returns whether the file system agrees.
    pub fn bypass(file: &File, is_on: bool) -> bool {
        fcntl_setfl(file, if is_on { OFlags::DIRECT } else { OFlags::empty() }).is_ok()
    }

    /// What the kernel read ahead would lie outside the range that we forget.
    pub fn read_no_further(file: &File) {
        let _ = fadvise(file, 0, None, Advice::Random);
    }

    /// Has no effect on bytes that are not synced yet.
    pub fn forget(file: &File, range: Range<u64>) {
        // The kernel keeps a page that the range covers only in part.
        let page = rustix::param::page_size() as u64;
        let start = range.start - range.start % page;
        let length = range.end.next_multiple_of(page) - start;
        let _ = fadvise(file, start, NonZeroU64::new(length), Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::ops::Range;

    pub fn bypass(_: &File, _: bool) -> bool {
        false
    }

    pub fn read_no_further(_: &File) {}

    pub fn forget(_: &File, _: Range<u64>) {}
}
