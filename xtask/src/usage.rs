//! What any process, with all its threads, has used so far.

use std::fs;

use anyhow::{Context, Result};
use rustix::param::clock_ticks_per_second;

pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_mb: f64,
    pub peak_mb: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let read = |file| {
            let path = format!("/proc/{pid}/{file}");
            fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
        };
        let (stat, status) = (read("stat")?, read("status")?);
        // The user and system times are fields 14 and 15, and the name in field 2 may hold spaces.
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: f64 = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
        let megabytes = |field| -> Result<f64> {
            let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            let kibibytes = line.with_context(|| format!("process {pid} has ended"))?;
            Ok(kibibytes.trim().parse::<f64>()? * 1024.0 / 1e6)
        };
        Ok(Self {
            cpu_seconds: ticks / clock_ticks_per_second() as f64,
            resident_mb: megabytes("VmRSS:")?,
            peak_mb: megabytes("VmHWM:")?,
        })
    }
}
