//! Where the archive lies, and the keys to it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use swarmlog_archive::ArchiveOptions;
use swarmlog_bucket::{Credentials, Dialect, RemoteOptions};

/// The variables of the key's id, its secret and a session's token.
const AWS_VARIABLES: [&str; 3] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const OSS_VARIABLES: [&str; 3] =
    ["ALIYUN_OSS_ACCESS_KEY_ID", "ALIYUN_OSS_ACCESS_KEY_SECRET", "ALIYUN_OSS_SESSION_TOKEN"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Driver {
    #[default]
    Directory,
    Remote(Dialect),
    /// Any store with the protocol of S3, so it must be named.
    LikeS3,
}

#[derive(Debug, Default)]
pub struct ArchiveSettings {
    pub(super) driver: Driver,
    pub(super) bucket: Option<String>,
    pub(super) region: Option<String>,
    pub(super) endpoint: Option<String>,
    pub(super) uses_role: bool,
    /// In place of the folder in the data directory.
    pub directory: Option<PathBuf>,
    /// Without it, the archive is a directory.
    pub remote: Option<RemoteOptions>,
    pub options: ArchiveOptions,
}

impl ArchiveSettings {
    /// Checks the keys against each other, once all are read.
    pub(super) fn complete(
        &mut self,
        environment: &BTreeMap<String, String>,
    ) -> anyhow::Result<()> {
        let dialect = match self.driver {
            Driver::Directory => return Ok(()),
            Driver::Remote(dialect) => dialect,
            Driver::LikeS3 => Dialect::S3,
        };
        let bucket = self.bucket.clone().context(
            "managedLedgerOffloadDriver needs a bucket; set s3ManagedLedgerOffloadBucket",
        )?;
        let variable =
            |name: &str| environment.get(name).filter(|value| !value.is_empty()).cloned();
        let keys_in = |[key_id, secret, token]: [&str; 3]| {
            let (key_id, secret) = (variable(key_id)?, variable(secret)?);
            Some(Credentials::Static { key_id, secret, token: variable(token) })
        };
        let oss_keys = keys_in(OSS_VARIABLES).filter(|_| dialect == Dialect::Oss);
        let credentials = match oss_keys.or_else(|| keys_in(AWS_VARIABLES)) {
            _ if self.uses_role => Credentials::Role,
            Some(keys) => keys,
            None => bail!(
                "there are no keys for the bucket {bucket:?}; set the variables AWS_ACCESS_KEY_ID \
                 and AWS_SECRET_ACCESS_KEY, or s3ManagedLedgerOffloadUseInstanceRole=true"
            ),
        };
        ensure!(
            self.driver != Driver::LikeS3 || self.endpoint.is_some(),
            "the driver S3 needs s3ManagedLedgerOffloadServiceEndpoint; for Amazon, use aws-s3"
        );
        let region = self.region.clone().or_else(|| variable("AWS_REGION"));
        let endpoint = self.endpoint.clone();
        self.remote = Some(RemoteOptions { dialect, bucket, region, endpoint, credentials });
        Ok(())
    }

    pub(super) fn has_unused_bucket(&self) -> bool {
        self.bucket.is_some() && self.remote.is_none()
    }
}

pub(super) fn driver(text: &str) -> anyhow::Result<Driver> {
    match text.to_ascii_lowercase().as_str() {
        "filesystem" => Ok(Driver::Directory),
        "aws-s3" => Ok(Driver::Remote(Dialect::S3)),
        "s3" => Ok(Driver::LikeS3),
        "aliyun-oss" => Ok(Driver::Remote(Dialect::Oss)),
        _ => bail!("expected filesystem, aws-s3, S3 or aliyun-oss, found {text:?}"),
    }
}

pub(super) fn directory(text: &str) -> anyhow::Result<PathBuf> {
    let path = text.strip_prefix("file://").filter(|path| path.starts_with('/')).unwrap_or(text);
    ensure!(!path.contains("://"), "expected a path or file:///PATH, found {text:?}");
    Ok(path.into())
}

pub(super) fn prefix(text: &str) -> anyhow::Result<String> {
    let prefix = text.trim_matches('/');
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_plain);
    ensure!(
        prefix.len() <= 200 && prefix.split('/').all(is_name),
        "expected folders of a-z, 0-9 and -, such as hub/prod, found {text:?}"
    );
    Ok(prefix.into())
}
