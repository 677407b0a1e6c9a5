//! ZooKeeper, whether there are enough bookies, and whether brokers keep losing their bundles.

use std::time::{Duration, SystemTime};

use swarmlog_bookkeeper::{Bookie, Quorums, bookies};
use swarmlog_model::UnixMillis;
use swarmlog_server::{Fencing, Survey};

use crate::doctor::report::{Outcome, Problem, Report};
use crate::node::connect_to;
use swarmlog_settings::ClusterSettings;

const RECENT: Duration = Duration::from_secs(3600);
const FENCINGS_MAX: usize = 2;
const CORRECT_ADDRESS: &str = "correct bookkeeperMetadataServiceUri";

/// Returns whether the cluster has ever had a broker.
pub fn check(settings: &ClusterSettings, report: &mut Report) -> bool {
    let [keeper, ledger_keeper] = match connect_to(settings) {
        Ok(Some(keepers)) => keepers,
        Ok(None) => return false,
        Err(error) => {
            report.fail("ZooKeeper", Problem::from_error(error, CORRECT_ADDRESS));
            return true;
        }
    };
    let listed = bookies(&ledger_keeper, &settings.bookies.ledgers_root);
    match listed.map_err(|error| Problem::from_error(error, CORRECT_ADDRESS)) {
        Ok(listed) => {
            report.check("bookies", check_bookies(&listed, settings.bookies.quorums));
            if let Some(problem) = lack_of_spare(&listed, settings.bookies.quorums) {
                report.warn("bookies", problem);
            }
        }
        Err(problem) => report.fail("bookies", problem),
    }
    let survey = match Survey::take(&keeper) {
        Ok(survey) => survey,
        Err(error) => {
            report.fail("ZooKeeper", Problem::from_error(error, "correct metadataStoreUrl"));
            return true;
        }
    };
    report.pass(
        "ZooKeeper",
        format!(
            "it answers, and lists {} brokers: {}",
            survey.brokers.len(),
            survey.brokers.join(", ")
        )
        .trim_end_matches(": "),
    );
    report.check("fencing", check_fencings(&survey.fencings, SystemTime::now().into()));
    survey.has_served
}

fn count_writable(bookies: &[Bookie]) -> usize {
    bookies.iter().filter(|bookie| bookie.is_writable).count()
}

fn check_bookies(bookies: &[Bookie], Quorums { ensemble, .. }: Quorums) -> Outcome {
    let writable = count_writable(bookies);
    let finding = format!("{writable} are writable, and a ledger needs {ensemble}");
    if writable >= ensemble {
        return Ok(finding);
    }
    let read_only = match bookies.len() - writable {
        0 => String::new(),
        count => format!("make room on the disks of the {count} that are read-only, "),
    };
    let lower = match writable {
        0 => String::new(),
        _ => format!(
            ", or lower managedLedgerDefaultEnsembleSize and its two quorums to {writable}, which keeps fewer copies"
        ),
    };
    Err(Problem::new(finding, format!("{read_only}start {} more{lower}", ensemble - writable)))
}

fn lack_of_spare(bookies: &[Bookie], Quorums { ensemble, .. }: Quorums) -> Option<Problem> {
    let cause =
        "there is no spare, so while one is down no ledger can be started, and no bundle can move";
    (count_writable(bookies) == ensemble).then(|| Problem::new(cause, "start one more"))
}

fn check_fencings(all: &[Fencing], now: UnixMillis) -> Outcome {
    let recent = Vec::from_iter(all.iter().filter(|fencing| fencing.at + RECENT > now));
    let finding = format!("running brokers were fenced {} times in the last hour", recent.len());
    let Some(Fencing { broker, cause, .. }) = recent.last().filter(|_| recent.len() > FENCINGS_MAX)
    else {
        return Ok(finding);
    };
    Err(Problem::new(
        format!("{finding}, last {broker}, as {cause}"),
        "nothing is lost, but each time its clients wait: look for pauses of its machine, a lack of \
         CPU and losses on the way to ZooKeeper, or raise metadataStoreSessionTimeoutMillis",
    ))
}

#[test]
fn too_few_bookies_are_explained_with_both_counts_and_each_remedy() {
    let bookie = |is_writable| Bookie { id: "b".into(), address: "b".into(), is_writable };
    let problem = check_bookies(&[bookie(true), bookie(false)], Quorums::default()).err().unwrap();
    assert_eq!(
        problem.to_string(),
        "1 are writable, and a ledger needs 3; make room on the disks of the 1 that are read-only, start 2 more, \
         or lower managedLedgerDefaultEnsembleSize and its two quorums to 1, which keeps fewer copies"
    );
}
