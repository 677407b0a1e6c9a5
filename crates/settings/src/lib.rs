//! The broker's settings. Later wins: the file, `PULSAR_PREFIX_<key>` variables, `--set`.

mod archive;
mod cluster;
pub mod conf;
mod keys;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use swarmlog_server::Config;

use self::archive::ArchiveSettings;
pub use self::cluster::ClusterSettings;
use self::conf::Assignment;
pub use self::keys::RETENTION_TIME;
use self::keys::{ALIASES, Handling, KEYS, OBJECT_SIZE, RETENTION_SIZE, UPLOADS};

/// A bookie pays for each entry, so what arrives during a round trip goes as one.
const CLUSTER_FRAMES_IN_FLIGHT_MAX: usize = 2;
const VARIABLE_PREFIX: &str = "PULSAR_PREFIX_";

#[derive(Debug)]
pub struct Settings {
    pub server: Config,
    pub archive: ArchiveSettings,
    pub cluster: ClusterSettings,
    /// Or else it is the default.
    pub sets_retention_time: bool,
    pub syncs_journal: bool,
    pub logs_json: bool,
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

    pub fn from_assignments(
        assignments: Vec<Assignment>,
        environment: &BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        let mut settings = Self {
            server: Config::default(),
            archive: ArchiveSettings::default(),
            cluster: ClusterSettings::default(),
            sets_retention_time: false,
            syncs_journal: true,
            logs_json: false,
            disk_reserve_bytes: None,
            io_threads: None,
            warnings: Vec::new(),
        };
        let latest: BTreeMap<_, _> =
            assignments.iter().map(|one| (usual_name(&one.key), one)).collect();
        let mut given = Vec::new();
        let mut ignored = Vec::new();
        for Assignment { key, value, origin } in latest.into_values() {
            let place = || format!("{origin}: {key}");
            let value =
                conf::expand(value, |name| environment.get(name).cloned()).with_context(place)?;
            match KEYS.iter().find(|(name, _)| name == key).map(|(_, handling)| handling) {
                // Pulsar's own files leave many keys empty.
                Some(Handling::Value(_)) if value.is_empty() => {}
                Some(Handling::Value(apply) | Handling::ValueOrEmpty(apply)) => {
                    apply(&mut settings, &value).with_context(place)?;
                    given.push(key.as_str());
                }
                Some(Handling::Unsupported(feature)) if !values::is_off(&value) => {
                    bail!("{}: this version of swarmlog does not support {feature}", place());
                }
                Some(Handling::Unsupported(_)) => {}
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
        settings.complete_uploads(&given);
        settings.complete_cluster()?;
        settings.complete_retention(&given)?;
        settings.check_security()?;
        if !ignored.is_empty() {
            let list = ignored.join(", ");
            settings
                .warnings
                .push(format!("ignoring settings that do not apply to swarmlog: {list}"));
        }
        if !settings.syncs_journal && !settings.cluster.is_on() {
            let warning = "journalSyncData is off: a power loss can take acknowledged messages";
            settings.warnings.push(warning.into());
        }
        Ok(settings)
    }

    pub fn keys() -> impl Iterator<Item = &'static str> {
        KEYS.iter().map(|(name, _)| *name)
    }

    pub fn warn(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    fn complete_uploads(&mut self, given: &[&str]) {
        let is_open =
            |key| self.archive.remote.is_none() && !given.iter().any(|own| usual_name(own) == key);
        let [is_size_open, is_count_open] = [OBJECT_SIZE, UPLOADS].map(is_open);
        if is_size_open {
            self.archive.options.suit_a_directory();
        }
        if is_count_open {
            self.server.upload_to_a_directory();
        }
    }

    fn complete_cluster(&mut self) -> anyhow::Result<()> {
        self.cluster.complete()?;
        if !self.cluster.is_on() {
            return Ok(());
        }
        if self.server.http_port.is_none() {
            bail!("a cluster needs webServicePort, on which its brokers call each other");
        }
        let bundle = &mut self.server.bundle;
        bundle.frames_in_flight_max = CLUSTER_FRAMES_IN_FLIGHT_MAX;
        bundle.archives = self.archive.remote.is_some() || self.archive.directory.is_some();
        if !bundle.archives {
            let warning = "this cluster has no bucket, so its data stays on the bookies until it \
                expires; to archive it, set managedLedgerOffloadDriver";
            self.warnings.push(warning.into());
        }
        Ok(())
    }

    fn check_security(&mut self) -> anyhow::Result<()> {
        let (security, address) = (&self.server.security, self.server.bind_address);
        let has_key = security.tokens.secret_key.is_some() || security.tokens.public_key.is_some();
        let warning = match (security.authenticates, security.authorizes) {
            (false, true) => bail!("authorizationEnabled needs authenticationEnabled"),
            (true, _)
                if !has_key
                    && security.password_file.is_none()
                    && security.tls.trusted.is_none() =>
            {
                bail!(
                    "authenticationEnabled needs tokenSecretKey, tokenPublicKey, basicAuthConf or tlsTrustCertsFilePath"
                )
            }
            (false, _) if !address.to_canonical().is_loopback() => format!(
                "binding {address} without logins: whoever reaches it can read and delete everything; \
                 set authenticationEnabled and authorizationEnabled"
            ),
            (true, false) => "authorizationEnabled is off, so every login may do everything".into(),
            (true, true) if security.super_users.is_empty() => {
                "superUserRoles is empty, so nobody can create a tenant".into()
            }
            _ => return Ok(()),
        };
        self.warnings.push(warning);
        Ok(())
    }

    fn complete_retention(&mut self, given: &[&str]) -> anyhow::Result<()> {
        let retention = &mut self.server.bundle.retention;
        self.server.optional_ports.retain(|port| !given.contains(port));
        self.sets_retention_time = given.contains(&RETENTION_TIME);
        if self.archive.remote.is_some() && !self.sets_retention_time {
            retention.age = None;
        }
        let zeros = [retention.age == Some(Duration::ZERO), retention.topic_bytes == Some(0)];
        // Pulsar's own file has both at 0, and it is easy to change only one.
        if self.sets_retention_time && given.contains(&RETENTION_SIZE) && zeros[0] != zeros[1] {
            bail!(
                "{RETENTION_TIME} and {RETENTION_SIZE} must both be 0 or neither, since a 0 keeps \
                 nothing that is acknowledged; -1 is no bound"
            );
        }
        if zeros.contains(&true) {
            let warning = "a retention of 0 deletes acknowledged messages, from the archive too";
            self.warnings.push(warning.into());
        }
        Ok(())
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
