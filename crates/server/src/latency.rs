//! How long frames take to become durable, which is what a publish waits for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const BUCKETS: usize = 32;
const FIRST_BOUND_MICROS: f64 = 62.5;

/// Each bucket ends √2 times as late as the one before.
#[derive(Default)]
pub struct Latencies([AtomicU64; BUCKETS]);

impl Latencies {
    pub fn note(&self, time: Duration) {
        let ratio = time.as_micros() as f64 / FIRST_BOUND_MICROS;
        let bucket = (2.0 * ratio.log2()).ceil() as usize;
        self.0[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    /// Each bucket's end in milliseconds, and its count since the start. The last takes all else.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        let end = |bucket: u8| FIRST_BOUND_MICROS / 1e3 * (f64::from(bucket) / 2.0).exp2();
        self.0.iter().zip(0..).map(move |(count, bucket)| (end(bucket), count.load(Relaxed)))
    }
}

#[test]
fn a_time_counts_in_the_first_bucket_that_holds_it() {
    let latencies = Latencies::default();
    [0, 1000, 1001, u64::MAX]
        .map(Duration::from_micros)
        .into_iter()
        .for_each(|it| latencies.note(it));
    let ends =
        latencies.buckets().filter(|(_, count)| *count == 1).map(|(end, _)| format!("{end:.2}"));
    assert_eq!(Vec::from_iter(ends), ["0.06", "1.00", "1.41", "2896.31"]);
}
