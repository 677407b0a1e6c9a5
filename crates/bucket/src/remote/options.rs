//! What the user says about a bucket, and the address that follows from it.
//!
//! `object_store` panics on a URL or a header that it cannot build, so all that goes into one is
//! checked here first.

use std::fmt;

use reqwest::Url;
use swarmlog_model::store::StoreError;

use crate::line::one_line;

pub const BUCKET_SETTING: &str = "s3ManagedLedgerOffloadBucket";
pub const REGION_SETTING: &str = "s3ManagedLedgerOffloadRegion";
pub const ENDPOINT_SETTING: &str = "s3ManagedLedgerOffloadServiceEndpoint";

const DEFAULT_REGION: &str = "us-east-1";
const ENDPOINT_BYTES_MAX: usize = 512;
const LABEL_BYTES_MAX: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    S3,
    /// Alibaba's, which takes the bucket's name only as a part of the host's.
    Oss,
}

#[derive(Clone)]
pub enum Credentials {
    Static {
        key_id: String,
        secret: String,
        token: Option<String>,
    },
    /// A web identity, a container's role or the instance's, as the `AWS_*` variables describe it.
    Role,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Static { .. } => "Static { .. }",
            Self::Role => "Role",
        })
    }
}

#[derive(Clone, Debug)]
pub struct RemoteOptions {
    pub dialect: Dialect,
    pub bucket: String,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub credentials: Credentials,
}

pub struct Address {
    pub region: String,
    /// Holds no password, so it may be shown.
    pub endpoint: Url,
    /// A key follows this, after a slash.
    pub bucket: Url,
}

impl RemoteOptions {
    pub(super) fn address(&self) -> Result<Address, StoreError> {
        let name = &self.bucket;
        // Old buckets of S3 have capitals and underscores, which do no harm in a path.
        let (signs, rule) = match self.dialect {
            Dialect::S3 => (".-_", "3 to 63 letters, digits, dots and hyphens"),
            Dialect::Oss => ("-", "3 to 63 small letters, digits and hyphens"),
        };
        let capitals = self.dialect == Dialect::Oss && name.contains(char::is_uppercase);
        if name.len() < 3 || capitals || !is_label(name, signs) {
            let name = one_line(name);
            return Err(denied(BUCKET_SETTING, &format!("must be {rule}, not `{name}`")));
        }
        let region = self.region.as_deref().unwrap_or(DEFAULT_REGION);
        if !is_label(region, "-_") {
            let problem = format!("must be a name like eu-west-1, not `{}`", one_line(region));
            return Err(denied(REGION_SETTING, &problem));
        }

        let endpoint = parse_endpoint(&self.endpoint_or_default(region)?)?;
        let bucket = match self.dialect {
            Dialect::S3 => format!("{}/{name}", without_slash(&endpoint)),
            Dialect::Oss => virtual_host(&endpoint, name)?,
        };
        let bucket = parse_url(&bucket).ok_or_else(|| denied(ENDPOINT_SETTING, "is not a URL"))?;
        Ok(Address { region: region.to_owned(), endpoint, bucket })
    }

    fn endpoint_or_default(&self, region: &str) -> Result<String, StoreError> {
        match (&self.endpoint, self.dialect) {
            (Some(endpoint), _) => Ok(endpoint.clone()),
            (None, Dialect::S3) if region.starts_with("cn-") => {
                Ok(format!("https://s3.{region}.amazonaws.com.cn"))
            }
            (None, Dialect::S3) => Ok(format!("https://s3.{region}.amazonaws.com")),
            (None, Dialect::Oss) if self.region.is_some() => {
                Ok(format!("https://s3.oss-{}.aliyuncs.com", region.trim_start_matches("oss-")))
            }
            (None, Dialect::Oss) => {
                Err(denied(ENDPOINT_SETTING, &format!("or {REGION_SETTING} must be set for OSS")))
            }
        }
    }
}

fn is_label(text: &str, signs: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.len() <= LABEL_BYTES_MAX
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|character| is_plain(character) || signs.contains(character))
}

/// Requests pass through two parsers, which do not accept the same URLs.
pub fn parse_url(text: &str) -> Option<Url> {
    text.parse::<http::Uri>().ok()?;
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok()
    })
}

/// The errors do not repeat the text, which could hold a password.
fn parse_endpoint(text: &str) -> Result<Url, StoreError> {
    let Some(url) = parse_url(text).filter(|_| text.len() <= ENDPOINT_BYTES_MAX) else {
        return Err(denied(
            ENDPOINT_SETTING,
            "must be a URL like https://host or http://host:9000",
        ));
    };
    if text.contains(['@', '?', '#']) {
        return Err(denied(ENDPOINT_SETTING, "must have no user, password, query or fragment"));
    }
    Ok(url)
}

fn virtual_host(endpoint: &Url, bucket: &str) -> Result<String, StoreError> {
    let Some(host) = endpoint.domain().filter(|_| endpoint.path() == "/") else {
        return Err(denied(ENDPOINT_SETTING, "must have a host's name and no path for OSS"));
    };
    let prefix = format!("{bucket}.");
    let host = host.strip_prefix(&prefix).unwrap_or(host);
    let port = endpoint.port().map(|port| format!(":{port}")).unwrap_or_default();
    Ok(format!("{}://{prefix}{host}{port}", endpoint.scheme()))
}

pub fn without_slash(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

pub fn denied(setting: &str, problem: &str) -> StoreError {
    StoreError::Denied(format!("{setting} {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dialect_has_its_address() {
        use Dialect::{Oss, S3};
        let hangzhou = "https://logs.s3.oss-cn-hangzhou.aliyuncs.com";
        for (dialect, region, endpoint, expected) in [
            (S3, None, None, "https://s3.us-east-1.amazonaws.com/logs"),
            (S3, Some("cn-north-1"), None, "https://s3.cn-north-1.amazonaws.com.cn/logs"),
            (S3, None, Some("http://[::1]:9000/"), "http://[::1]:9000/logs"),
            (S3, None, Some("https://gate.test/s3/"), "https://gate.test/s3/logs"),
            (Oss, Some("cn-hangzhou"), None, hangzhou),
            (Oss, Some("oss-cn-hangzhou"), None, hangzhou),
            (Oss, None, Some(hangzhou), hangzhou),
            (Oss, None, Some("http://oss.test:81"), "http://logs.oss.test:81"),
        ] {
            let options = RemoteOptions {
                dialect,
                bucket: "logs".into(),
                region: region.map(Into::into),
                endpoint: endpoint.map(Into::into),
                credentials: Credentials::Static {
                    key_id: "k".into(),
                    secret: "s".into(),
                    token: None,
                },
            };
            assert_eq!(without_slash(&options.address().unwrap().bucket), expected);
        }
    }
}
