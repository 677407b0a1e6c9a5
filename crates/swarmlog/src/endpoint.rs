//! Where a client command finds its broker and token: flags, the environment, or a file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::Value;
use swarmlog_pulsar::client::{Client, ClientError};

use crate::conf;

pub const CLIENT_FILE_VARIABLE: &str = "PULSAR_CLIENT_CONF";
const DEFAULT_URL: &str = "pulsar://127.0.0.1:6650";
const START_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct Endpoint {
    /// The broker's address [default: pulsar://127.0.0.1:6650]
    #[arg(long, env = "SWARMLOG_URL")]
    url: Option<String>,
    /// A token to log in with
    #[arg(long, env = "SWARMLOG_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A Pulsar client.conf, or a JSON file with a "pulsar" section
    #[arg(long, value_name = "FILE", env = CLIENT_FILE_VARIABLE)]
    pub config: Option<PathBuf>,
}

impl Endpoint {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let url = self
            .url
            .clone()
            .map_or_else(|| self.in_file("brokerServiceUrl"), |url| Ok(Some(url)))?;
        let token = match self.token.clone() {
            None => {
                self.in_file("authParams")?.map(|parameters| token_of(&parameters)).transpose()?
            }
            token => token,
        };
        let url = url.as_deref().unwrap_or(DEFAULT_URL);
        match connect_patiently(url, token.as_deref()).await {
            Err(error @ ClientError::Unreachable { .. }) => {
                bail!("{error}; start one with `swarmlog serve`, or give its address with --url")
            }
            connected => connected.with_context(|| format!("cannot connect to {url}")),
        }
    }

    fn in_file(&self, key: &str) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.config else { return Ok(None) };
        let Some(value) = raw_value(file, key)?.filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let expanded = conf::expand(&value, |name| std::env::var(name).ok());
        expanded.map(Some).with_context(|| format!("{}: {key}", file.display()))
    }
}

/// A broker that was started a moment ago may not be listening yet.
async fn connect_patiently(url: &str, token: Option<&str>) -> Result<Client, ClientError> {
    let give_up_at = Instant::now() + START_PATIENCE;
    loop {
        match Client::connect(url, token).await {
            Err(ClientError::Unreachable { .. }) if Instant::now() < give_up_at => {
                tokio::time::sleep(START_PATIENCE / 20).await;
            }
            connected => return connected,
        }
    }
}

fn raw_value(file: &Path, key: &str) -> anyhow::Result<Option<String>> {
    let text = conf::read_text(file)?;
    let is_json = file.extension().is_some_and(|extension| extension == "json");
    if !is_json && !text.trim_start().starts_with('{') {
        let found = conf::parse(&text, file)?.into_iter().rfind(|assignment| assignment.key == key);
        return Ok(found.map(|assignment| assignment.value));
    }
    let json: Value = serde_json::from_str(&text).with_context(|| file.display().to_string())?;
    let section = json.get("pulsar").filter(|section| section.is_object());
    let section =
        section.with_context(|| format!("{} has no \"pulsar\" section", file.display()))?;
    match &section[key] {
        Value::Null => Ok(None),
        Value::String(value) => Ok(Some(value.clone())),
        _ => bail!("{}: {key} must be a string", file.display()),
    }
}

fn token_of(parameters: &str) -> anyhow::Result<String> {
    match parameters.split_once(':') {
        Some(("token", token)) => Ok(token.trim().into()),
        Some(("file", path)) => {
            let path = Path::new(path.strip_prefix("//").unwrap_or(path));
            Ok(conf::read_text(path)?.trim().into())
        }
        _ => bail!("authParams must be token:TOKEN or file:PATH"),
    }
}
