//! Looks at what is really on the disk, without asking the broker.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::TempDir;

use crate::broker::data;

pub const FIRST_SEGMENT: &str = "journal/0000000001.segment";
const PAGE_BYTES: usize = 4096;

/// Paths from `root`. Files may come and go meanwhile.
pub fn files_under(root: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().is_ok_and(|kind| kind.is_file()) {
            found.insert(name);
        } else {
            found.extend(files_under(&entry.path()).iter().map(|path| format!("{name}/{path}")));
        }
    }
    found
}

pub fn any_file_holds(root: &Path, marker: &[u8]) -> bool {
    files_under(root).iter().filter_map(|path| fs::read(root.join(path)).ok()).any(|content| {
        // Most of a segment is empty, and slow to search.
        let pages = content.chunks(PAGE_BYTES).filter(|page| **page != [0; PAGE_BYTES]);
        pages.collect::<Vec<_>>().concat().windows(marker.len()).any(|bytes| bytes == marker)
    })
}

pub fn segments(folder: &TempDir) -> BTreeSet<String> {
    let is_segment = |name: &String| name.ends_with(".segment") && name.starts_with('0');
    files_under(&data(folder, "journal")).into_iter().filter(is_segment).collect()
}

/// Overwrites the first place where the file has `text`.
pub fn spoil(path: &Path, text: &str) {
    let content = fs::read(path).unwrap();
    let position = content.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap();
    fs::File::options()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(b"?", position as u64)
        .unwrap();
}
