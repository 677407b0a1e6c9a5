//! Carries the requests that `object_store` has signed, and repeats those that fail in passing.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::{Client, ClientBuilder, Url, redirect};
use swarmlog_model::store::StoreError;

use super::answer;
use super::failure::{Failure, causes};
use crate::line::one_line;

pub const RETRIES_MAX: usize = 2;
const RETRY_PAUSES_MS: [u64; RETRIES_MAX] = [50, 200];
const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
/// S3 closes a connection that has been idle for about 20 seconds.
const IDLE_TIME_MAX: Duration = Duration::from_secs(15);

pub fn client_builder() -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "the post-quantum provider is harder to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("swarmlog/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME_MAX)
        .pool_idle_timeout(IDLE_TIME_MAX)
        // A signature holds for one host, and the token must go to no other.
        .redirect(redirect::Policy::none())
        // Reads that shared one connection would share its window.
        .http1_only()
}

#[derive(Clone, Debug)]
pub struct Transport(Client);

impl Transport {
    pub fn new(bucket: &Url) -> Result<Self, StoreError> {
        let mut builder = client_builder();
        if bucket.scheme() == "http" {
            // Loading the system's certificates fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let host = bucket.host_str().unwrap_or_default();
        if host.rsplit('.').next() == Some("localhost") {
            // Every name under `localhost` is loopback, but not every resolver knows that.
            let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            let addresses = loopback.map(|address| SocketAddr::new(address, 0));
            builder = builder.no_proxy().resolve_to_addrs(host, &addresses);
        } else if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>()
            && address.to_canonical().is_loopback()
        {
            builder = builder.no_proxy();
        }
        builder.build().map(Self).map_err(|error| {
            let cause = one_line(&causes(&error).last().unwrap_or(&error).to_string());
            StoreError::Denied(format!(
                "cannot prepare to connect to {host}: {cause}; install the system's CA \
                 certificates, or name a file of them in SSL_CERT_FILE"
            ))
        })
    }

    async fn try_once(&self, request: &HttpRequest) -> Result<HttpResponse, Failure> {
        let answer = self.0.call(request.clone()).await;
        answer::read(request, answer.map_err(|error| Failure::from_connection(&error))?).await
    }
}

#[async_trait]
impl HttpService for Transport {
    /// Every request may be repeated, because a key is only ever given one content.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut outcome = self.try_once(&request).await;
        for pause in RETRY_PAUSES_MS {
            let Err(Failure::Passing(_)) = outcome else { break };
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause))).await;
            outcome = self.try_once(&request).await;
        }
        // `object_store` repeats no request that fails with this kind.
        outcome.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, failure))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
