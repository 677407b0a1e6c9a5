//! `swarmlog archive restore`. One that is cut short can simply be run again.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::SystemTime;

use anyhow::Context;
use swarmlog_broker::{Restored, Stores};
use swarmlog_server::Survey;
use swarmlog_server::time;
use swarmlog_zookeeper::VALUE_BYTES_MAX;

use crate::node::{Link, Node, Setup};
use crate::progress;
use crate::units::count;

pub fn run(setup: &Setup, out: &mut impl Write) -> anyhow::Result<()> {
    let settings = setup.settings()?;
    // Before a data directory is made for nothing.
    let archive = setup.existing_archive(&settings)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let node = Node::open(setup, &settings, runtime.handle())?;
    let restored =
        node.alone(|| restore(&node)).with_context(|| format!("cannot restore from {archive}"))?;
    let (place, kind) = match node.cluster() {
        Some(_) => ("the cluster".into(), "cluster"),
        None => (setup.data_dir().display().to_string(), "data directory"),
    };
    runtime.block_on(node.close())?;

    let sum = |of: fn(&Restored) -> u64| restored.iter().map(of).sum();
    writeln!(
        out,
        "restored {}, {} and {} into {place}",
        count(sum(|bundle| bundle.topics as u64), "topic"),
        count(sum(|bundle| bundle.subscriptions as u64), "subscription"),
        count(sum(|bundle| bundle.messages), "message"),
    )?;
    for (topic, span) in restored.iter().flat_map(|bundle| &bundle.lost) {
        writeln!(out, "lost: offsets {span} of {topic} were never archived")?;
    }
    writeln!(out, "the archive now belongs to this {kind}, and to no other")?;
    let times = || restored.iter().filter_map(|bundle| bundle.as_of);
    match (times().min(), times().max()) {
        (Some(oldest), Some(newest)) => {
            let [oldest, newest] = [oldest, newest].map(time::format);
            writeln!(out, "the bundles were last archived between {oldest} and {newest}")?;
            writeln!(out, "whatever was sent or acknowledged after that is lost")?;
        }
        _ => writeln!(out, "nothing had been archived, so whatever was sent is lost")?,
    }
    Ok(writeln!(out, "new offsets and topic ids start far ahead, so that none is given out twice")?)
}

fn restore(node: &Node) -> anyhow::Result<Vec<Restored>> {
    let stores @ Stores { archive, metadata, .. } = &node.stores;
    // A restore that cannot succeed must not take the archive from its owner.
    super::catalogs(archive)?.try_for_each(|catalog| catalog.map(drop))?;
    if let Some(link) = node.cluster() {
        check_cluster(link, stores)?;
    }
    let takeover = archive.take_over(&**metadata, fastrand::u64(..))?;
    // A bundle that has archived nothing may still have given out ids.
    let bundles: BTreeSet<_> =
        swarmlog_server::all_bundles(metadata.list("")?)?.into_iter().collect();
    if let Some(stray) = archive.bundles()?.iter().find(|bundle| !bundles.contains(bundle)) {
        anyhow::bail!("its settings have no namespace for bundle {stray}");
    }
    let done = progress::counter("bundles restored");
    let restore =
        |bundle| swarmlog_broker::restore(bundle, &takeover, SystemTime::now().into(), stores);
    let restored = done.wrap_iter(bundles.into_iter()).map(restore).collect::<Result<_, _>>()?;
    swarmlog_server::skip_bundle_ids(&**metadata)?;
    takeover.finish(&**metadata)?;
    Ok(restored)
}

fn check_cluster(link: &Link, stores: &Stores) -> anyhow::Result<()> {
    anyhow::ensure!(
        !Survey::take(link.metadata.keeper())?.has_served,
        "the cluster is in use already; restore into one whose brokers have never started"
    );
    if let Some((key, _)) =
        stores.archive.settings()?.iter().find(|(_, value)| value.len() > VALUE_BYTES_MAX)
    {
        anyhow::bail!(
            "its setting {key} is over the {VALUE_BYTES_MAX} bytes that ZooKeeper holds; delete those schemas or grants first"
        );
    }
    let trial = stores.ledgers.create_ledger()?;
    Ok(stores.ledgers.delete_ledgers(&[trial])?)
}
