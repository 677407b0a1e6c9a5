//! A client's file: Pulsar's `client.conf`, or JSON with the same keys in a `pulsar` section.

use std::path::Path;

use anyhow::{Context, bail};
use serde_json::Value;

use super::bus;
use swarmlog_settings::conf::{self, Assignment};

/// No broker's file has any of these.
const CLIENT_KEYS: [&str; 4] = ["brokerServiceUrl", "webServiceUrl", "authPlugin", "authParams"];

pub enum Contents {
    Conf(Vec<Assignment>),
    Json(Value),
}

impl Contents {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let text = conf::read_text(file)?;
        let is_json = file.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        if !is_json && !text.trim_start().starts_with('{') {
            return conf::parse(&text, file).map(Self::Conf);
        }
        let json = serde_json::from_str(&text);
        json.map(Self::Json).with_context(|| format!("{} is not valid JSON", file.display()))
    }

    /// Or else it is a broker's.
    pub fn is_clients(&self) -> bool {
        let Self::Conf(assignments) = self else { return true };
        let mut keys = assignments.iter().map(|one| one.key.as_str());
        keys.any(|key| CLIENT_KEYS.contains(&key) || bus::KEYS.contains(&key))
    }
}

/// A flag wins, and then a mistake in the file's value does not matter.
pub fn unless_given<T: Clone + From<String>>(
    flag: &Option<T>,
    file: Option<&Path>,
    key: &str,
) -> anyhow::Result<Option<T>> {
    match flag {
        Some(given) => Ok(Some(given.clone())),
        None => Ok(value(file, key)?.map(Into::into)),
    }
}

/// An empty value is none.
pub fn value(file: Option<&Path>, key: &str) -> anyhow::Result<Option<String>> {
    let Some(file) = file else { return Ok(None) };
    let Some(value) = raw_value(file, key)?.filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let expanded = conf::expand_from_environment(&value);
    expanded.map(Some).with_context(|| format!("{}: {key}", file.display()))
}

fn raw_value(file: &Path, key: &str) -> anyhow::Result<Option<String>> {
    let json = match Contents::read(file)? {
        Contents::Conf(assignments) => {
            return Ok(assignments.into_iter().rfind(|one| one.key == key).map(|one| one.value));
        }
        Contents::Json(json) => json,
    };
    let section = json.get("pulsar").filter(|section| section.is_object());
    let section =
        section.with_context(|| format!("{} has no \"pulsar\" section", file.display()))?;
    match &section[key] {
        Value::Null => Ok(None),
        Value::String(value) => Ok(Some(value.clone())),
        _ => bail!("{}: {key} must be a string", file.display()),
    }
}
