//! Reads Pulsar's `.conf` files as people type them: Java properties, plus trailing comments.

use std::fmt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Assignment {
    pub key: String,
    /// Still to be [expanded](expand).
    pub value: String,
    /// Where it was written, for messages.
    pub origin: String,
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    read_text_up_to(path, FILE_BYTES_MAX)
}

pub fn read_text_up_to(path: &Path, bytes_max: u64) -> anyhow::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(bytes_max + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= bytes_max,
        "{} is larger than {} MiB",
        path.display(),
        bytes_max >> 20
    );
    // Honours a byte order mark; without one, a comment in another encoding does no harm.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn parse(text: &str, file: &Path) -> anyhow::Result<Vec<Assignment>> {
    // Files that were joined keep their byte order marks.
    let text = text.replace("\r\n", "\n").replace('\u{feff}', "");
    let mut lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
    let mut assignments = Vec::new();
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let (mut line, mut last) = (first.to_owned(), first);
        // A backslash that ends a comment must not swallow the next setting.
        while last.ends_with('\\') && without_comment(last) == last {
            line.pop();
            last = lines.next().map_or("", |(more, _)| more);
            line.push_str(last);
        }
        let origin = format!("{} line {number}", file.display());
        let (key, value) = line.split_once(['=', ':']).unwrap_or_default();
        let key = key.strip_prefix("export ").unwrap_or(key).trim();
        if !is_key(key) {
            bail!("{origin}: expected KEY=VALUE");
        }
        // Java escapes these two when it writes such a file.
        let value = bare_value(value).replace("\\:", ":").replace("\\=", "=");
        assignments.push(Assignment { key: key.into(), value, origin });
    }
    Ok(assignments)
}

pub fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Drops a trailing comment, and quotes around the value.
fn bare_value(text: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some((quoted, rest)) =
            text.trim().strip_prefix(quote).and_then(|t| t.split_once(quote))
            && (rest.is_empty() || rest.trim_start().starts_with('#'))
        {
            return quoted;
        }
    }
    without_comment(text)
}

/// A comment needs a space before its `#`.
fn without_comment(text: &str) -> &str {
    let mut hashes = text.match_indices('#').map(|(at, _)| &text[..at]);
    hashes.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(text).trim()
}

#[derive(Debug)]
pub struct UnsetVariables(Vec<String>);

impl fmt::Display for UnsetVariables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|name| format!("{name:?}")).collect();
        match &names[..] {
            [name] => write!(f, "the environment variable {name} is not set"),
            _ => write!(f, "the environment variables {} are not set", names.join(", ")),
        }
    }
}

impl std::error::Error for UnsetVariables {}

pub fn expand_from_environment(value: &str) -> anyhow::Result<String> {
    expand(value, |name| std::env::var(name).ok())
}

/// Replaces each `${NAME}` by that environment variable.
pub fn expand(value: &str, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<String> {
    let (mut expanded, mut rest, mut unset) = (String::new(), value, Vec::new());
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').context("a `${` has no `}`")?;
        expanded += before;
        match variable(name) {
            Some(found) => expanded += &found,
            None => unset.push(name.to_owned()),
        }
        rest = after;
    }
    ensure!(unset.is_empty(), UnsetVariables(unset));
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests;
