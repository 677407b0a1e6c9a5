//! `swarmlog salvage`. One that is cut short can simply be run again.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use swarmlog_broker::{Findings, Salvage, doubt_open_ledgers, listed_ledgers, used_bundles};
use swarmlog_disk::{Directory, JournalOptions, LocalMetadata, find_journal_faults, mend_journal};
use swarmlog_model::TopicId;
use swarmlog_server::{Home, Survey};
use swarmlog_settings::Settings;

use crate::node::{self, Node, Setup};
use crate::units::count;

const WAY_ON: &str =
    "put intact copies back, or run this again with --write to give up what is lost";

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep all that can be read, and give up the rest for good; without this it only reports
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    node::log_to_stderr(tracing::Level::WARN);
    let (setup, out) = (&arguments.setup, &mut io::stdout().lock());
    let settings = setup.settings()?;
    let needs_bucket =
        "what is saved goes into the archive, so start this cluster with a bucket first";
    ensure!(settings.server.bundle.archives, needs_bucket);
    if !settings.cluster.is_on() {
        salvage_journal(arguments, &settings, out)?;
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let node = Node::open(setup, &settings, runtime.handle())?;
    let damaged = node.alone(|| {
        if let Some(link) = node.cluster() {
            ensure!(!Survey::take(link.metadata.keeper())?.is_served, "stop every broker first");
        }
        // With the wrong place given, the whole archive would look lost.
        node.stores.archive.check_servable(&*node.stores.metadata)?;
        // This disowns any copy of the data directory, which a mere report must not do.
        if arguments.write {
            node.claim_archive(setup, &settings)?;
        }
        salvage_bundles(&node, arguments.write, out)
    });
    runtime.block_on(node.close())?;
    match damaged? {
        0 => writeln!(out, "every bundle is intact")?,
        damaged if arguments.write => writeln!(out, "salvaged {}", count(damaged, "bundle"))?,
        damaged => bail!("found damage in {}; {WAY_ON}", count(damaged, "bundle")),
    }
    Ok(())
}

/// Deals with what would keep the data directory from opening at all.
fn salvage_journal(
    arguments: &Arguments,
    settings: &Settings,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let root = arguments.setup.data_dir();
    ensure!(Directory::is_in_use(root).is_some(), "{} is no data directory", root.display());
    let directory = Directory::open(root)?;
    let metadata = LocalMetadata::open(&directory).context(
        "only what is archived can be saved, with `swarmlog archive restore` and a new --data-dir",
    )?;
    let listed = listed_ledgers(&metadata)?;
    let faults = find_journal_faults(&directory, &listed)?;
    if faults.is_empty() {
        return Ok(());
    }
    writeln!(out, "the journal, which all bundles share:")?;
    faults.iter().try_for_each(|fault| writeln!(out, "  damaged: {fault}"))?;
    ensure!(arguments.write, "any bundle may have lost something; {WAY_ON}");
    arguments.setup.existing_archive(settings)?.check_servable(&metadata)?;
    doubt_open_ledgers(&metadata)?;
    Ok(mend_journal(&directory, &listed, JournalOptions::for_disk(&directory)?)?)
}

/// Returns how many were damaged. One that fails does not keep the others from their turn.
fn salvage_bundles(node: &Node, writes: bool, out: &mut impl Write) -> anyhow::Result<u64> {
    let (stores, mut damaged, mut failed) = (&node.stores, 0, 0);
    let (homes, mut bundles) =
        (Home::load_all(&*stores.metadata)?, used_bundles(&*stores.metadata)?);
    bundles.sort_unstable();
    for bundle in bundles {
        let home = homes.get(&bundle);
        let owner = home.map_or("a deleted namespace", |home| &home.namespace);
        let name = |topic: TopicId| home?.name_like(&format!("salvaged-{topic}"));
        let outcome = match Salvage::examine(bundle, &name, SystemTime::now().into(), stores) {
            Ok(Some(salvage)) => {
                writeln!(out, "bundle {bundle} of {owner}:")?;
                report(&salvage.findings, out)?;
                damaged += 1;
                if writes { salvage.carry_out(stores) } else { Ok(()) }
            }
            examined => examined.map(drop),
        };
        if let Err(error) = outcome {
            eprintln!("cannot salvage bundle {bundle} of {owner}: {error}");
            failed += 1;
        }
    }
    ensure!(
        failed == 0,
        "failed on {}; remove the cause, and run this again",
        count(failed, "bundle")
    );
    Ok(damaged)
}

fn report(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    for fault in &findings.faults {
        writeln!(out, "  damaged: {fault}")?;
    }
    for (topic, span) in &findings.lost {
        writeln!(out, "  lost: offsets {span} of {topic}")?;
    }
    if findings.lacks_changes {
        writeln!(
            out,
            "  perhaps lost: a topic's last messages, acknowledgements or other recent changes; \
             so new offsets start far ahead"
        )?;
    }
    for topic in &findings.renamed {
        writeln!(out, "  renamed: a topic whose name is lost becomes {topic}")?;
    }
    writeln!(out, "  kept: {}", count(findings.messages_kept, "message"))
}
