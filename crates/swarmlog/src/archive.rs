//! `swarmlog archive`. All but `flush` work on the bucket alone, with or without a broker.

mod cost;
mod flush;
mod list;
mod restore;
mod verify;

use std::collections::BTreeSet;
use std::io::{self, Write};

use swarmlog_archive::{Archive, Catalog};
use swarmlog_model::BundleId;
use swarmlog_model::store::StoreError;

use crate::node::{self, Setup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what the archive holds of each topic
    List(list::Arguments),
    /// Archive everything now, and delete all that has expired
    Flush(flush::Arguments),
    /// Check every byte, and print a digest to check the history against later
    Verify(verify::Arguments),
    /// Make a data directory from the archive alone
    Restore(Setup),
    /// Work out the monthly bill from what the archive has measured
    Cost(cost::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    node::log_to_stderr(tracing::Level::WARN);
    let mut out = io::BufWriter::new(io::stdout().lock());
    let is_list = matches!(command, Command::List(_));
    let result = match command {
        Command::List(arguments) => list::run(&arguments, &mut out),
        Command::Flush(arguments) => flush::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments, &mut out),
        Command::Restore(setup) => restore::run(&setup, &mut out),
        Command::Cost(arguments) => cost::run(&arguments, &mut out),
    };
    let is_closed_pipe = |error: &anyhow::Error| {
        error
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match result.and_then(|()| Ok(out.flush()?)) {
        Err(error) if is_list && is_closed_pipe(&error) => Ok(()),
        result => result,
    }
}

/// With those that have no head, since that may have been lost.
fn bundles(archive: &Archive) -> Result<BTreeSet<BundleId>, StoreError> {
    let named = swarmlog_server::all_bundles(archive.settings()?)?;
    Ok(archive.bundles()?.into_iter().chain(named).collect())
}

/// The newest of each bundle, read one at a time.
pub fn catalogs(
    archive: &Archive,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Catalog>>> {
    let bundles = bundles(archive)?.into_iter();
    Ok(bundles.filter_map(|bundle| archive.newest_catalog(bundle).map_err(Into::into).transpose()))
}
