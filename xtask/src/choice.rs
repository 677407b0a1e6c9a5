//! Choosing tests by their names.

use anyhow::{Context, Result};

/// `names` has commas between them.
pub fn named<T: Copy>(all: &[(&'static str, T)], names: &str) -> Result<Vec<(&'static str, T)>> {
    let known = || Vec::from_iter(all.iter().map(|(name, _)| *name)).join(", ");
    let find = |wanted| {
        let found = all.iter().copied().find(|(name, _)| *name == wanted);
        found.with_context(|| format!("`{wanted}` is none of {}", known()))
    };
    names.split(',').map(find).collect()
}
