//! `swarmlog archive verify`. It prints a digest only if all is well.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use swarmlog_archive::{Attestation, digest};
use swarmlog_settings::conf;

use crate::node::Setup;
use crate::progress;
use crate::units::count;

const DIGEST_BYTES_MAX: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// A digest from an earlier run, whose messages must all still be there, unchanged
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Do not fail for messages of that digest that have expired or whose topic was deleted
    #[arg(long, requires = "against")]
    allow_expired: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let earlier = arguments.against.as_deref().map(read_digest).transpose()?.unwrap_or_default();
    let archive = arguments.setup.existing_archive(&arguments.setup.settings()?)?;
    let read = progress::counter("bytes checked");
    let (mut attestations, mut objects, mut messages) = (Vec::new(), 0, 0);
    let (mut faults, mut gone) = (0, 0);
    let mut report = |fault: &dyn std::fmt::Display| {
        read.suspend(|| eprintln!("{fault}"));
        faults += 1;
    };
    let bundles = super::bundles(&archive).or_else(|fault| {
        report(&fault);
        archive.bundles().map(BTreeSet::from_iter)
    });
    let mut bundles: BTreeMap<_, _> = bundles?.into_iter().map(|id| (id, Vec::new())).collect();
    earlier.into_iter().for_each(|one| bundles.entry(one.topic.bundle()).or_default().push(one));
    for (bundle, earlier) in bundles {
        let found = archive.verify(bundle, earlier, &mut |bytes| read.inc(bytes))?;
        found.faults.iter().for_each(|fault| report(fault));
        for (Attestation { name, start, .. }, end) in &found.gone {
            read.suspend(|| eprintln!("offsets {start}..{end} of {name} are no longer there"));
            gone += 1;
        }
        attestations.extend(found.attestations);
        (objects, messages) = (objects + found.objects, messages + found.messages);
    }
    let mut names = BTreeSet::new();
    for twin in attestations.iter().filter(|one| !names.insert(&one.name)) {
        report(&format_args!("{} is in two bundles", twin.name));
    }
    read.finish_and_clear();
    ensure!(faults == 0, "{archive} has {}", count(faults, "fault"));
    ensure!(
        gone == 0 || arguments.allow_expired,
        "messages of {} in the digest are gone; if retention or deletion was meant to take them, \
         add --allow-expired",
        count(gone, "topic")
    );
    digest::write(&attestations, out)?;
    out.flush()?;
    let (messages, objects) = (count(messages, "message"), count(objects, "data object"));
    let against = if arguments.against.is_some() { ", and agree with the digest" } else { "" };
    eprintln!("{messages} in {objects} are intact{against}");
    Ok(())
}

fn read_digest(path: &Path) -> anyhow::Result<Vec<Attestation>> {
    let text = conf::read_text_up_to(path, DIGEST_BYTES_MAX)?;
    digest::parse(&text)
        .map_err(|fault| anyhow::anyhow!("cannot use the digest {}: {fault}", path.display()))
}
