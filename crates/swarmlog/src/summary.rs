//! The last line of a command that moves messages.

use std::io::{self, Write};

use anyhow::Context;
use indicatif::ProgressBar;

/// Says how many messages were counted, and their `fate`: on standard error, or in the error.
pub fn conclude(
    counter: &ProgressBar,
    fate: &str,
    result: anyhow::Result<()>,
) -> anyhow::Result<()> {
    counter.finish_and_clear();
    let count = counter.position();
    let summary = format!("{count} message{} {fate}", if count == 1 { "" } else { "s" });
    result.with_context(|| format!("stopped with {summary}"))?;
    // The work is done, even if nobody is left to read this.
    drop(writeln!(io::stderr(), "{summary}"));
    Ok(())
}
