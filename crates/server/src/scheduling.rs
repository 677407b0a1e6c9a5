//! Tells the kernel which threads carry live traffic. These are hints, so a refusal is no error.

pub use system::{lower_priority, shorten_time_slices};

#[cfg(target_os = "linux")]
mod system {
    /// A tenth of a normal thread's share under contention: low, but never starved.
    const NICENESS: i32 = 10;
    const SHORTEST_SLICE_NANOS: u64 = 100_000;
    /// The kernel takes it for its default.
    const USUAL_SLICE_NANOS: u64 = 0;

    /// For the calling thread, and those that it starts. From Linux 6.12 on, such a thread takes a
    /// busy core as it wakes, and otherwise waits up to a tick. Its share stays the same.
    pub fn shorten_time_slices() {
        set_slice(SHORTEST_SLICE_NANOS);
    }

    /// For the calling thread.
    pub fn lower_priority() {
        set_slice(USUAL_SLICE_NANOS);
        if let Err(error) = rustix::process::setpriority_process(None, NICENESS) {
            tracing::debug!(%error, "cannot lower a thread's priority");
        }
    }

    #[expect(unsafe_code)]
    fn attributes() -> Option<libc::sched_attr> {
        // SAFETY: all of its fields are integers.
        let mut found: libc::sched_attr = unsafe { std::mem::zeroed() };
        let size = size_of_val(&found);
        // SAFETY: the kernel writes at most `size` bytes to `found`.
        let result = unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut found, size, 0) };
        (result == 0).then_some(found)
    }

    /// A policy that the operator has chosen is left alone.
    #[expect(unsafe_code)]
    fn set_slice(nanos: u64) {
        let usual = attributes().filter(|found| found.sched_policy == libc::SCHED_OTHER as u32);
        let Some(usual) = usual else { return };
        let wanted = libc::sched_attr { sched_runtime: nanos, ..usual };
        // SAFETY: the kernel reads `wanted` up to the size that it has itself put there.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const wanted, 0) } != 0 {
            tracing::debug!(error = %std::io::Error::last_os_error(), "cannot set a time slice");
        }
    }

    #[test]
    fn a_thread_of_low_priority_does_not_keep_the_slice_of_the_one_that_started_it() {
        let settings = || attributes().map(|found| (found.sched_runtime, found.sched_nice));
        let Some((usual, niceness)) = settings() else { return };
        shorten_time_slices();
        let started = std::thread::spawn(move || (settings(), lower_priority(), settings()));
        let (before, (), after) = started.join().unwrap();
        // Older kernels report no slice.
        assert_eq!(before, Some((usual.min(SHORTEST_SLICE_NANOS), niceness)));
        assert_eq!(after.map(|(slice, _)| slice), Some(usual));
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn shorten_time_slices() {}

    pub fn lower_priority() {}
}
