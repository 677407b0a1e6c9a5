//! Where the keys that sign a request come from.
//!
//! Given no keys, `object_store` asks the instance's metadata service. Only [`role`] lets it.

use std::env;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::AmazonS3ConfigKey as Setting;
use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{
    ClientConfigKey, ClientOptions, CredentialProvider, RetryConfig, StaticCredentialProvider,
};
use swarmlog_model::store::StoreError;

use super::failure::Failure;
use super::options::{Credentials, Dialect, RemoteOptions, denied, parse_url};
use super::transport::{RETRIES_MAX, client_builder};
use crate::line::one_line;

const KEY_BYTES_MAX: usize = 16 << 10;

/// The settings that describe a role, each read from the variable of its name. One that is a URL
/// or the end of one comes with what must go before it to make a whole one.
const ROLE_SETTINGS: [(Setting, Option<&str>); 7] = [
    (Setting::WebIdentityTokenFile, None),
    (Setting::RoleArn, None),
    (Setting::RoleSessionName, None),
    (Setting::StsEndpoint, Some("")),
    (Setting::ContainerCredentialsRelativeUri, Some("http://host:80")),
    (Setting::ContainerCredentialsFullUri, Some("")),
    (Setting::ContainerAuthorizationTokenFile, None),
];

pub fn provider(
    options: &RemoteOptions,
    region: &str,
) -> Result<AwsCredentialProvider, StoreError> {
    match (options.credentials.clone(), options.dialect) {
        (Credentials::Static { key_id, secret, token }, _) => {
            let keys = AwsCredential { key_id, secret_key: secret, token };
            match malformed(&keys) {
                Some(name) => Err(denied(name, "is empty, too long or has a stray character")),
                None => Ok(Arc::new(StaticCredentialProvider::new(keys))),
            }
        }
        (Credentials::Role, Dialect::S3) => role(&options.bucket, region),
        (Credentials::Role, Dialect::Oss) => Err(StoreError::Denied(
            "OSS accepts no role of AWS; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into(),
        )),
    }
}

/// Names the part that cannot be right. Only the secret never goes into a header.
fn malformed(keys: &AwsCredential) -> Option<&'static str> {
    let fits = |text: &str| (1..=KEY_BYTES_MAX).contains(&text.len());
    let is_word = |text: &str| fits(text) && text.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_word(&keys.key_id) {
        Some("AWS_ACCESS_KEY_ID")
    } else if !fits(&keys.secret_key) || keys.secret_key.contains(char::is_control) {
        Some("AWS_SECRET_ACCESS_KEY")
    } else if !keys.token.as_deref().is_none_or(is_word) {
        Some("AWS_SESSION_TOKEN")
    } else {
        None
    }
}

fn role(bucket: &str, region: &str) -> Result<AwsCredentialProvider, StoreError> {
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_retry(RetryConfig { max_retries: RETRIES_MAX, ..RetryConfig::default() })
        .with_http_connector(RoleConnector);
    for (setting, url_start) in ROLE_SETTINGS {
        let variable = setting.as_ref().to_uppercase();
        let Some(value) = env::var(&variable).ok().filter(|value| !value.is_empty()) else {
            continue;
        };
        if url_start.is_some_and(|start| parse_url(&format!("{start}{value}")).is_none()) {
            return Err(denied(&variable, "does not make a URL"));
        }
        builder = builder.with_config(setting, value);
    }
    let store = builder.build().map_err(|error| {
        StoreError::Denied(format!("cannot use a role: {}", one_line(&error.to_string())))
    })?;
    Ok(Arc::new(Role(store.credentials().clone())))
}

/// Keeps a failure to get keys from being taken for an answer about an object.
#[derive(Debug)]
struct Role(AwsCredentialProvider);

#[async_trait]
impl CredentialProvider for Role {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let problem = match self.0.get_credential().await {
            Ok(keys) if malformed(&keys).is_none() => return Ok(keys),
            Ok(_) => "they are malformed".to_owned(),
            // What follows a bracket is a body in XML.
            Err(error) => one_line(error.to_string().split('<').next().unwrap_or_default()),
        };
        let failure = Failure::Other(format!("cannot get the role's keys: {problem}"));
        Err(object_store::Error::Generic { store: "role", source: Box::new(failure) })
    }
}

#[derive(Debug)]
struct RoleConnector;

impl HttpConnector for RoleConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // Plain HTTP is allowed only for the services of the machine itself, which no proxy reaches.
        let local =
            options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() == Some("true");
        let builder =
            || if local { client_builder().no_proxy() } else { client_builder().https_only(true) };
        // Without the system's certificates, what needs none still works.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        let failed =
            |error| object_store::Error::Generic { store: "role", source: Box::new(error) };
        client.map(HttpClient::new).map_err(failed)
    }
}
