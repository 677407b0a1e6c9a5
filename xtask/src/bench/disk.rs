//! The disk's own limit, which `bulk` is read against.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::Run;
use crate::workspace::scratch_directory;

/// Has `fio` append 1 MiB blocks to a new file, with an `fdatasync` after each.
pub fn append_megabytes_per_second(seconds: u64) -> Result<f64> {
    let directory = scratch_directory()?;
    let output = Command::new("fio")
        .current_dir(directory.path())
        .args(["--name=append", "--rw=write", "--bs=1m", "--fdatasync=1", "--ioengine=psync"])
        // The size is only a ceiling: the file starts empty and grows with each write.
        .args(["--size=32g", "--fallocate=none", "--create_on_open=1", "--refill_buffers"])
        .args([&format!("--runtime={seconds}"), "--output-format=json"])
        .read()?;
    let report: Value = serde_json::from_str(&output).context("fio printed no JSON")?;
    let bytes_per_second = report["jobs"][0]["write"]["bw_bytes"].as_f64();
    Ok(bytes_per_second.context("fio reported no write rate")? / 1e6)
}
