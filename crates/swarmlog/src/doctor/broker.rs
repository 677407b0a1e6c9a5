//! A broker's settings: whether `serve` would start with them, and keep what it is given.

mod cluster;
mod ports;
mod security;
mod storage;

use std::collections::BTreeMap;

use super::report::{Problem, Report};
use crate::node::{self, Setup};
use swarmlog_settings::Settings;
use swarmlog_settings::conf::UnsetVariables;

const BAD_VALUES_MAX: usize = 50;
/// Variables with one of these in their name hold keys to the bucket.
const SECRET_WORDS: [&str; 2] = ["SECRET", "SESSION_TOKEN"];

pub fn check(setup: &Setup, report: &mut Report) -> anyhow::Result<()> {
    let environment = node::environment();
    let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.contains(word));
    environment.iter().filter(|(name, _)| is_secret(name)).for_each(|(_, key)| report.hide(key));
    // With a value left out, the other checks would try a default that the user did not mean.
    let Some(settings) = load(setup, &environment, report) else {
        report.skip("logins, ports and archive", "they need the settings above");
        return Ok(());
    };
    report.pass("settings", "every value is valid");
    settings.warnings.iter().for_each(|warning| report.warn("settings", warning));
    security::check(&settings.server, report);
    let has_served = match settings.cluster.is_on() {
        true => cluster::check(&settings.cluster, report),
        false => storage::check_data_directory(setup, report),
    };
    storage::check(setup, &settings, has_served, report);
    crate::run_client(async {
        ports::check(&settings.server, setup.data_dir(), report).await;
        Ok(())
    })
}

/// Loading stops at the first bad value, so each one is blanked in turn to reach the next.
fn load(
    setup: &Setup,
    environment: &BTreeMap<String, String>,
    report: &mut Report,
) -> Option<Settings> {
    let mut overrides = setup.overrides.clone();
    for blanked in 0..BAD_VALUES_MAX {
        let error = match Settings::load(setup.config.as_deref(), environment, &overrides) {
            Ok(settings) => return (blanked == 0).then_some(settings),
            Err(error) => error,
        };
        let blank = key_at_fault(&error).map(|key| format!("{key}="));
        let blank = blank.filter(|blank| overrides.last() != Some(blank));
        // Keys that do not fit together may be the blanks' doing.
        if blank.is_some() || blanked == 0 {
            report.fail("settings", problem_of(&error));
        }
        overrides.push(blank?);
    }
    None
}

/// The error for one value reads `ORIGIN: KEY: CAUSE`.
fn key_at_fault(error: &anyhow::Error) -> Option<String> {
    let text = format!("{error:#}");
    let (key, _cause) = text.split_once(": ")?.1.split_once(": ")?;
    swarmlog_settings::conf::is_key(key).then(|| key.into())
}

fn problem_of(error: &anyhow::Error) -> Problem {
    match error.is::<UnsetVariables>() {
        true => Problem::new(error, super::SET_VARIABLES),
        false => Problem::from_error(error, "correct or remove that setting"),
    }
}
