//! The data directory, the archive, and whether retention leaves the archive anything to keep.

use std::path::Path;
use std::time::Duration;

use rustix::fs::{Access, access};
use swarmlog_broker::BundleOptions;
use swarmlog_disk::Directory;
use swarmlog_model::store::StoreError;

use crate::doctor::report::{Outcome, Problem, Report};
use crate::node::Setup;
use swarmlog_settings::{RETENTION_TIME, Settings};

/// Returns whether a broker has used it.
pub fn check_data_directory(setup: &Setup, report: &mut Report) -> bool {
    report.check("data directory", check_directory(setup.data_dir(), "--data-dir"));
    Directory::is_in_use(setup.data_dir()).is_some()
}

pub fn check(setup: &Setup, settings: &Settings, has_served: bool, report: &mut Report) {
    if !settings.server.bundle.archives {
        return report.skip("archive", "this cluster has no bucket");
    }
    let archive = &settings.archive;
    let directory = archive.directory.as_deref().filter(|_| archive.remote.is_none());
    match directory.map(|directory| check_directory(directory, "fileSystemURI")) {
        Some(Err(problem)) => report.fail("archive", problem),
        _ => check_archive(setup, settings, has_served, report),
    }
    let has_own_place = archive.remote.is_some() || archive.directory.is_some();
    match check_retention(&settings.server.bundle) {
        // Whoever names no place for the archive may well want none.
        Err(problem) if !has_own_place => report.warn("retention", problem),
        outcome => report.check("retention", outcome),
    }
}

fn check_directory(path: &Path, setting: &str) -> Outcome {
    let unusable = |cause: String| {
        Problem::new(cause, format!("mend its owner and mode, or choose another {setting}"))
    };
    let path = std::path::absolute(path).map_err(|error| unusable(error.to_string()))?;
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
    if !existing.is_dir() {
        let cause = format!("{} is not a directory", existing.display());
        return Err(Problem::new(cause, format!("choose another {setting}")));
    }
    access(existing, Access::WRITE_OK | Access::EXEC_OK)
        .map_err(|error| unusable(format!("cannot write to {}: {error}", existing.display())))?;
    Ok(format!("{} can be {}", path.display(), if existing == path { "written" } else { "made" }))
}

/// It only lists, since to write would be to claim the place.
fn check_archive(setup: &Setup, settings: &Settings, has_served: bool, report: &mut Report) {
    let listed = setup.archive(settings, 0).and_then(|place| Ok((place.is_unclaimed()?, place)));
    match listed {
        Ok((true, place)) => report.pass("archive", format!("{place} is free for a new archive")),
        Ok((false, place)) if !has_served => report.warn(
            "archive",
            format!(
                "{place} holds an archive, which a new data directory or cluster cannot use; give \
                 the broker's --data-dir, or run `swarmlog archive restore`"
            ),
        ),
        Ok((false, place)) => report.pass("archive", format!("{place} holds an archive")),
        Err(error @ StoreError::Io(_)) if settings.archive.remote.is_some() => {
            let remedy = "start the store, or correct s3ManagedLedgerOffloadServiceEndpoint";
            let cause = format!("the bucket is unreachable: {error}");
            report.fail("archive", Problem::new(cause, remedy));
        }
        Err(error) => report.fail("archive", Problem::from_error(error, "correct that setting")),
    }
}

fn check_retention(options: &BundleOptions) -> Outcome {
    let BundleOptions { retention, hot, ledger_age_max, .. } = options;
    if retention.age == Some(Duration::ZERO) || retention.topic_bytes == Some(0) {
        return Err(Problem::new(
            "a retention of 0 deletes acknowledged messages before they are archived",
            format!("raise {RETENTION_TIME} and defaultRetentionSizeInMB, or set both to -1"),
        ));
    }
    let Some(age) = retention.age else { return Ok("no message expires by age".into()) };
    let too_short = |than: &str, other: Duration, effect: &str, setting: &str| {
        let (age, other) = (minutes(age), minutes(other));
        Err(Problem::new(
            format!("a retention of {age} is no longer than {than} ({other}), so {effect}"),
            format!("raise {RETENTION_TIME}, or lower {setting}"),
        ))
    };
    match hot.age {
        _ if age <= *ledger_age_max => too_short(
            "sealing a ledger takes",
            *ledger_age_max,
            "messages are deleted before they are archived",
            "managedLedgerMaxLedgerRolloverTimeMinutes",
        ),
        Some(hot_age) if age <= hot_age => too_short(
            "the offload age",
            hot_age,
            "messages are deleted from the archive before they leave the disk",
            "managedLedgerOffloadThresholdInSeconds",
        ),
        _ => Ok(format!("messages are kept for {}", minutes(age))),
    }
}

fn minutes(time: Duration) -> String {
    format!("{} min", time.as_secs().div_ceil(60))
}
