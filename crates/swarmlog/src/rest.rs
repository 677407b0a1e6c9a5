//! A client for a broker's REST API, whose errors name cause and remedy.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Method, StatusCode, Url, redirect};
use serde_json::Value;
use swarmlog_auth::TlsOptions;

use crate::endpoint::{Credentials, GIVE_TOKEN, patiently, tls_remedy};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
/// The statistics of a topic with thousands of partitions, or the largest message.
const ANSWER_BYTES_MAX: usize = 256 << 20;
const REASON_CHARS_MAX: usize = 1000;
const CHECK_ADDRESS: &str = "check that the address is the broker's webServicePort";

pub struct AdminClient {
    /// How long a request may take; `None` is for ever.
    pub patience: Option<Duration>,
    url: String,
    http: Client,
    authorization: Option<HeaderValue>,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// The error for an answer that is no success.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.status.as_u16())
    }
}

impl Error for Refused {}

/// Follows no redirect, which would take a secret to wherever an answer says.
pub fn http_client(url: &Url, tls: &TlsOptions) -> anyhow::Result<Client> {
    // The client insists on a provider, even without TLS.
    #[allow(deprecated, reason = "the post-quantum provider is harder to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().redirect(redirect::Policy::none());
    let builder = match url.scheme() {
        "https" => builder.tls_backend_preconfigured((*swarmlog_auth::client_tls(tls)?).clone()),
        _ => builder.tls_certs_only([]),
    };
    let builder = if is_this_machine(url) { builder.no_proxy() } else { builder };
    Ok(builder.connect_timeout(CONNECT_TIMEOUT).build()?)
}

fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next() == Some("localhost"),
    }
}

impl AdminClient {
    pub fn new(url: &str, credentials: &Credentials) -> anyhow::Result<Self> {
        ensure!(!url.contains('@'), "the HTTP address must hold no password; use --token");
        // Of a list of hosts, the first is used.
        let first = url.split(',').next().unwrap_or_default();
        let parsed = Url::parse(first).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        });
        let parsed = parsed.with_context(|| {
            format!("{url:?} is not an address of the form http://HOST:PORT or https://HOST:PORT")
        })?;
        Ok(Self {
            patience: Some(REQUEST_TIMEOUT),
            url: parsed.as_str().trim_end_matches('/').into(),
            http: http_client(&parsed, &credentials.tls)?,
            authorization: credentials.token.as_deref().map(bearer).transpose()?,
        })
    }

    pub fn is_tls(&self) -> bool {
        self.url.starts_with("https:")
    }

    /// `path` starts with a slash, and is encoded already. Any status but 2xx is a [`Refused`].
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> anyhow::Result<Answer> {
        let send = || {
            let mut request = self.http.request(method.clone(), format!("{}{path}", self.url));
            if let Some(authorization) = &self.authorization {
                request = request.header(AUTHORIZATION, authorization);
            }
            if let Some(patience) = self.patience {
                request = request.timeout(patience);
            }
            let body = body.map(Value::to_string).unwrap_or_default();
            request.header(CONTENT_TYPE, "application/json").body(body).send()
        };
        let mut response = patiently(send, is_absent).await.map_err(|it| self.explain(&it))?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let mut answer = Answer { status, headers, body: Vec::new() };
        while let Some(chunk) = response.chunk().await.map_err(|error| self.explain(&error))? {
            answer.body.extend(chunk);
            ensure!(
                answer.body.len() <= ANSWER_BYTES_MAX,
                "the answer is too long; {CHECK_ADDRESS}"
            );
        }
        match self.objection(&answer) {
            Some(message) => Err(Refused { status, message }.into()),
            None => Ok(answer),
        }
    }

    fn objection(&self, answer: &Answer) -> Option<String> {
        let (url, status) = (&self.url, answer.status);
        let is_page = answer.header(CONTENT_TYPE.as_str()).is_some_and(|it| it.contains("html"));
        if status.is_success() && !is_page {
            return None;
        }
        let reason = answer.json().ok().and_then(|json| json["reason"].as_str().map(one_line));
        let because = reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        Some(match (status.as_u16(), reason) {
            (401, _) if self.authorization.is_none() => {
                format!("{url} wants a login{because}; {GIVE_TOKEN}")
            }
            (401, _) => {
                format!("{url} does not accept the token{because}; see `swarmlog tokens show`")
            }
            (403, _) if !is_page => format!(
                "this login may not do that{because}; use another token, or have an admin grant \
                 the right"
            ),
            (300..=399, _) => format!(
                "{url} redirects to {}, and a login follows no redirect; if you trust that \
                 address, give it with --admin-url",
                one_line(answer.header(LOCATION.as_str()).unwrap_or("elsewhere"))
            ),
            (_, Some(reason)) => reason,
            _ if is_page => format!("{url} sent an HTML page where JSON was due; {CHECK_ADDRESS}"),
            _ => format!("{url} failed and gave no reason; {CHECK_ADDRESS}"),
        })
    }

    fn explain(&self, error: &reqwest::Error) -> anyhow::Error {
        let (url, cause) = (&self.url, one_line(&root_cause(error).to_string()));
        if let Some(remedy) = tls_remedy(error) {
            anyhow!("TLS with {url} failed: {cause}; {remedy}")
        } else if error.is_timeout() {
            anyhow!("{url} did not answer in time; {CHECK_ADDRESS}")
        } else if is_absent(error) || (error.is_connect() && url.starts_with("http:")) {
            anyhow!(
                "cannot reach a broker at {url}: {cause}; start one with `swarmlog serve`, or give \
                 its HTTP address with --admin-url"
            )
        } else {
            anyhow!(
                "{url} gave no answer in HTTP: {cause}; use http:// with the broker's \
                 webServicePort, or https:// with its webServicePortTls"
            )
        }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// An empty body is `null`.
    pub fn json(&self) -> anyhow::Result<Value> {
        match serde_json::from_slice(&self.body) {
            Ok(json) => Ok(json),
            Err(_) if self.body.is_empty() => Ok(Value::Null),
            Err(_) => bail!("the answer is not JSON; {CHECK_ADDRESS}"),
        }
    }
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("Bearer {token}"));
    let mut value = value.context("the token holds a line break or another control character")?;
    value.set_sensitive(true);
    Ok(value)
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

fn is_absent(error: &reqwest::Error) -> bool {
    let kind = root_cause(error).downcast_ref().map(io::Error::kind);
    kind == Some(io::ErrorKind::ConnectionRefused)
}

fn one_line(text: &str) -> String {
    text.chars().take(REASON_CHARS_MAX).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// For a path's segment, or a value in a query.
pub fn encode(text: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
