//! Looks at what is really on the disk, without asking the broker.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::broker::data;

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
