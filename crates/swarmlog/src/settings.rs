//! The broker's settings. Later wins: the file, `PULSAR_PREFIX_<key>` variables, `--set`.

mod archive;
mod keys;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use swarmlog_server::Config;

use self::archive::ArchiveSettings;
use self::keys::{ALIASES, Handling, KEYS};
use crate::conf::{self, Assignment};

const VARIABLE_PREFIX: &str = "PULSAR_PREFIX_";

#[derive(Debug)]
pub struct Settings {
    pub server: Config,
    pub archive: ArchiveSettings,
    pub syncs_journal: bool,
    pub disk_reserve_bytes: Option<u64>,
    pub io_threads: Option<usize>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn load(
        file: Option<&Path>,
        environment: &BTreeMap<String, String>,
        overrides: &[String],
    ) -> anyhow::Result<Self> {
        let mut assignments = match file {
            Some(file) => conf::parse(&conf::read_text(file)?, file)?,
            None => Vec::new(),
        };
        assignments.extend(environment.iter().filter_map(|(name, value)| {
            let key = name.strip_prefix(VARIABLE_PREFIX)?.into();
            Some(Assignment { key, value: value.clone(), origin: format!("the variable {name}") })
        }));
        for text in overrides {
            let Some((key, value)) = text.split_once('=') else {
                bail!("--set {text:?}: expected KEY=VALUE");
            };
            let (key, value) = (key.trim().into(), value.trim().into());
            assignments.push(Assignment { key, value, origin: "--set".into() });
        }
        Self::from_assignments(assignments, environment)
    }

    fn from_assignments(
        assignments: Vec<Assignment>,
        environment: &BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        let mut settings = Self {
            server: Config::default(),
            archive: ArchiveSettings::default(),
            syncs_journal: true,
            disk_reserve_bytes: None,
            io_threads: None,
            warnings: Vec::new(),
        };
        let latest: BTreeMap<_, _> =
            assignments.iter().map(|one| (usual_name(&one.key), one)).collect();
        let sets_retention =
            latest.get(keys::RETENTION_TIME).is_some_and(|one| !one.value.is_empty());
        let mut ignored = Vec::new();
        for Assignment { key, value, origin } in latest.into_values() {
            let place = || format!("{origin}: {key}");
            let value =
                conf::expand(value, |name| environment.get(name).cloned()).with_context(place)?;
            match KEYS.iter().find(|(name, _)| name == key).map(|(_, handling)| handling) {
                // Pulsar's own files leave many keys empty.
                Some(Handling::Value(_) | Handling::Ignored(_)) if value.is_empty() => {}
                Some(Handling::Value(apply) | Handling::ValueOrEmpty(apply)) => {
                    apply(&mut settings, &value).with_context(place)?;
                }
                Some(Handling::Unsupported(feature)) if !values::is_off(&value) => {
                    bail!("{}: this version of swarmlog does not support {feature}", place());
                }
                Some(Handling::Unsupported(_)) => {}
                Some(Handling::Ignored(instead)) => {
                    let warning =
                        format!("{} has no effect on this version of swarmlog: {instead}", place());
                    settings.warnings.push(warning);
                }
                None => {
                    ignored.push(key.escape_debug().to_string());
                    let suggest =
                        |known| format!("{origin}: unknown key {key:?}; did you mean {known}?");
                    settings.warnings.extend(near_miss(key).map(suggest));
                }
            }
        }
        settings.archive.complete(environment)?;
        if settings.archive.has_unused_bucket() {
            let warning =
                "the bucket is not used, since managedLedgerOffloadDriver is not set to it";
            settings.warnings.push(warning.into());
        }
        let retention = &mut settings.server.bundle.retention;
        if settings.archive.remote.is_some() {
            retention.age = retention.age.filter(|_| sets_retention);
            if retention.age == Some(Duration::ZERO) || retention.topic_bytes == Some(0) {
                let warning = "a retention of 0 deletes acknowledged messages, from the bucket too";
                settings.warnings.push(warning.into());
            }
        }
        if !ignored.is_empty() {
            let list = ignored.join(", ");
            settings
                .warnings
                .push(format!("ignoring settings that do not apply to swarmlog: {list}"));
        }
        if !settings.syncs_journal {
            let warning = "journalSyncData is off: a power loss can take acknowledged messages";
            settings.warnings.push(warning.into());
        }
        Ok(settings)
    }
}

/// Two spellings of one setting override each other like two uses of one.
fn usual_name(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, usual)| usual)
}

fn near_miss(key: &str) -> Option<&'static str> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', '.'], "");
    let distances =
        KEYS.iter().map(|(name, _)| (strsim::osa_distance(&plain(name), &plain(key)), *name));
    distances.min().filter(|(distance, _)| *distance <= 2).map(|(_, name)| name)
}

#[cfg(test)]
mod tests;
