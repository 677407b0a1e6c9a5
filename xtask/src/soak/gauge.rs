//! Whether a process's memory and open files stay flat.

use std::fs;

use anyhow::{Result, ensure};

use crate::usage::Usage;

/// A figure may swing by this share, and by so many megabytes or files.
const GROWTH_MAX: f64 = 0.2;
const SLACK: f64 = 8.0;
const PARTS: usize = 4;

#[derive(Default)]
pub struct Gauge {
    megabytes: Vec<f64>,
    files: Vec<f64>,
}

impl Gauge {
    pub fn sample(&mut self, pid: u32) -> Result<()> {
        self.megabytes.push(Usage::of(pid)?.resident_mb);
        self.files.push(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64);
        Ok(())
    }

    pub fn judge(&self) -> Result<()> {
        judge("resident MB", &self.megabytes).and(judge("open files", &self.files))
    }
}

/// By the median of each quarter. In the first, caches may still be filling.
fn judge(what: &str, samples: &[f64]) -> Result<()> {
    ensure!(samples.len() >= PARTS, "the run was too short to judge its {what}");
    let medians: [f64; PARTS] = std::array::from_fn(|part| {
        let mut own =
            samples[part * samples.len() / PARTS..(part + 1) * samples.len() / PARTS].to_vec();
        own.sort_by(f64::total_cmp);
        own[own.len() / 2]
    });
    println!("{what}, in each quarter of the second half: {medians:.0?}");
    let [first, second, .., last] = medians;
    let rises_throughout = medians.is_sorted_by(|one, next| one < next) && last > second + SLACK;
    let has_leapt = last > first.max(second) * (1.0 + GROWTH_MAX) + SLACK;
    ensure!(!rises_throughout && !has_leapt, "{what} keeps growing");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_fails_and_a_cache_that_fills_does_not() {
        let samples =
            |shape: fn(f64) -> f64| Vec::from_iter((0..40).map(|step| shape(step.into())));
        assert!(judge("a leak", &samples(|step| 100.0 + step / 2.0)).is_err());
        assert!(judge("a cache", &samples(|step| (9.0 * step).min(90.0))).is_ok());
    }
}
