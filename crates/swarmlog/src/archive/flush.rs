//! `swarmlog archive flush`: asks the broker, or with none running does the work itself.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use swarmlog_disk::Directory;
use swarmlog_server::{Config, Server};
use tokio::runtime::Handle;

use crate::endpoint::{ADMIN_URL_VARIABLE, CLIENT_FILE_VARIABLE, CredentialFlags};
use crate::node::{self, Node, Setup};
use crate::progress;
use crate::rest::AdminClient;
use swarmlog_settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The broker's HTTP address [default: that of the data directory's broker, or else
    /// SWARMLOG_ADMIN_URL]
    #[arg(long, value_name = "URL", conflicts_with = "data_dir")]
    admin_url: Option<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    credentials: CredentialFlags,
}

pub fn run(Arguments { admin_url, setup, credentials }: &Arguments) -> anyhow::Result<()> {
    let waiting = progress::waiting("flushing");
    let settings = || setup.settings();
    let url = match (admin_url, Directory::is_in_use(setup.data_dir())) {
        (Some(url), _) => Some(url.clone()),
        // A cluster has no data directory, whatever lies here.
        (None, Some(_))
            if setup.quiet_settings().is_ok_and(|settings| settings.cluster.is_on()) =>
        {
            Some(configured_url(&settings()?)?)
        }
        (None, Some(true)) => Some(setup.noted_admin_url().context(
            "the data directory's broker has no HTTP port; stop it, or set its webServicePort",
        )?),
        (None, Some(false)) => None,
        (None, None) if setup.data_dir.is_some() => {
            bail!("{} is not a data directory", setup.data_dir().display())
        }
        (None, None) => {
            Some(std::env::var(ADMIN_URL_VARIABLE).or_else(|_| configured_url(&settings()?))?)
        }
    };
    match &url {
        Some(url) => crate::run_client(ask_broker(url, credentials))?,
        None => flush_directory(setup, settings()?)?,
    }
    waiting.finish_and_clear();
    eprintln!(
        "everything in {} is archived",
        url.unwrap_or(setup.data_dir().display().to_string())
    );
    Ok(())
}

fn configured_url(settings: &Settings) -> anyhow::Result<String> {
    let Config { bind_address, http_port, .. } = settings.server;
    let port = http_port.context("there is no data directory here; give --data-dir")?;
    Ok(node::admin_url(SocketAddr::new(bind_address, port)))
}

async fn ask_broker(url: &str, flags: &CredentialFlags) -> anyhow::Result<()> {
    // Here `--config` is the broker's file, so only the variable can name a client's.
    let file = std::env::var_os(CLIENT_FILE_VARIABLE).map(PathBuf::from);
    let mut client = AdminClient::new(url, &flags.resolve(file.as_deref())?)?;
    client.patience = None;
    let answer = client.request(Method::POST, "/api/v1/archive/flush", None).await;
    let status = answer.context("the broker cannot flush")?.status;
    ensure!(status == 204, "{url} answered {status}, and does not seem to be a swarmlog broker");
    Ok(())
}

/// Only archives. These need not be the broker's settings, so they must not expire anything.
fn flush_directory(setup: &Setup, settings: Settings) -> anyhow::Result<()> {
    crate::run_client(async {
        let node = Node::open(setup, &settings, &Handle::current())?;
        node.stores.archive.check_servable(&*node.stores.metadata)?;
        let security = swarmlog_server::Security::default();
        let mut config = Config { applies_policies: false, security, ..settings.server };
        config.close_ports();
        let retention = &mut config.bundle.retention;
        (retention.age, retention.topic_bytes, retention.ttl) = (None, None, None);
        let server = Server::start(config, node.stores.clone())?;
        let flushed = tokio::select! {
            flushed = server.flush() => flushed,
            error = server.failure() => return Err(error.into()),
        };
        server.stop().await;
        node.close().await.and(flushed.map_err(Into::into))
    })
}
