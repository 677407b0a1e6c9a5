//! What a key may be, and what every bucket says about the object behind one.

use std::fmt::Display;
use std::ops::Range;

use swarmlog_model::store::StoreError;

use crate::line::one_line;

/// The limit of OSS, one under that of S3.
const KEY_BYTES_MAX: usize = 1023;
/// The limit of most file systems.
const NAME_BYTES_MAX: usize = 255;

/// Whether this can be one part of a key. Whatever else lies in a folder is not ours.
pub fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= NAME_BYTES_MAX
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
}

fn is_path(path: &str) -> bool {
    path.len() <= KEY_BYTES_MAX && path.split('/').all(is_name)
}

/// Checks a key, and returns its folder.
pub fn check_key(key: &str) -> Result<&str, StoreError> {
    match key.rsplit_once('/') {
        Some((folder, _)) if is_path(key) => Ok(folder),
        _ => Err(refused(key, "key")),
    }
}

pub fn check_folder(folder: &str) -> Result<(), StoreError> {
    if is_path(folder) { Ok(()) } else { Err(refused(folder, "folder")) }
}

/// Returns the length of a range.
pub fn check_range(key: &str, range: &Range<u64>) -> Result<usize, StoreError> {
    let length = usize::try_from(range.end.saturating_sub(range.start)).ok();
    let refusal = || StoreError::Denied(format!("{range:?} is not a range to read of {key}"));
    length.filter(|&length| length > 0).ok_or_else(refusal)
}

fn refused(path: &str, what: &str) -> StoreError {
    let path = one_line(path);
    StoreError::Denied(format!("`{path}` is not a valid {what}: a key is folder/name in a-z0-9.-"))
}

pub fn missing(key: &str, place: &dyn Display) -> StoreError {
    StoreError::Damaged(format!("object {key} is missing from {place}"))
}

pub fn cut_short(key: &str, place: &dyn Display) -> StoreError {
    StoreError::Damaged(format!("object {key} is cut short in {place}"))
}
