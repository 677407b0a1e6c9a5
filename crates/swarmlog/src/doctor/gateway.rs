//! A model gateway that an application's JSON file names: one request of one token.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};
use swarmlog_auth::TlsOptions;

use super::address::{Address, GATEWAY};
use super::json::{is_markup, walk};
use super::report::{Outcome, Problem, Report};
use crate::endpoint::tls_remedy;
use crate::rest::http_client;
use swarmlog_settings::conf;

const KEYS: [&str; 3] = ["baseUrl", "apiKey", "modelId"];
const ROUTE: &str = "/v1/messages";
const API_VERSION: &str = "2023-06-01";
const ANSWER_TIME_MAX: Duration = Duration::from_secs(15);
const BODY_BYTES_MAX: usize = 64 << 10;

/// Each with its place in the file.
pub fn sections(file: &Value) -> Vec<(String, &Value)> {
    let mut sections = walk(file);
    sections.retain(|(_, section)| KEYS.iter().all(|key| section.get(key).is_some()));
    sections
}

pub async fn check(place: &str, section: &Value, report: &mut Report) {
    let name = if place.is_empty() { "gateway" } else { place };
    let values = KEYS.map(|key| section[key].as_str().filter(|value| !value.trim().is_empty()));
    if let Some((key, _)) = KEYS.iter().zip(values).find(|(_, value)| value.is_none()) {
        return report
            .fail(name, Problem::new(format!("{key} is empty or no string"), "fill it in"));
    }
    let expand = |value| conf::expand_from_environment(value).ok();
    let [Some(base_url), Some(key), Some(model)] = values.map(|value| expand(value?)) else {
        return report.skip(name, super::NEEDS_VARIABLE);
    };
    report.hide(key.trim());
    report.check(name, ask(base_url.trim().trim_end_matches('/'), &key, &model).await);
}

async fn ask(base_url: &str, key: &str, model: &str) -> Outcome {
    let address = Address::parse(base_url, &GATEWAY)?;
    let key = HeaderValue::from_str(key).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
        Problem::new("apiKey is empty or holds a line break", "set it to the key alone")
    })?;
    match Answer::fetch(base_url, key, model).await {
        Ok(answer) => judge(&answer, &address.shown, model),
        Err(error) if tls_remedy(&*error).is_some() => Err(Problem::new(
            error,
            "use a name that its certificate has, or name its authority in SSL_CERT_FILE",
        )),
        Err(error) => Err(address.explain(error).await),
    }
}

struct Answer {
    status: StatusCode,
    /// Null if the body is not JSON.
    json: Value,
    is_html: bool,
}

impl Answer {
    async fn fetch(base_url: &str, key: HeaderValue, model: &str) -> anyhow::Result<Self> {
        let url = Url::parse(&format!("{base_url}{ROUTE}"))?;
        let messages = json!([{ "role": "user", "content": "ping" }]);
        let request = http_client(&url, &TlsOptions::default())?
            .post(url)
            .timeout(ANSWER_TIME_MAX)
            .header("x-api-key", key)
            .header("anthropic-version", API_VERSION)
            .header(CONTENT_TYPE, "application/json")
            .body(json!({ "model": model, "max_tokens": 1, "messages": messages }).to_string());
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while body.len() < BODY_BYTES_MAX
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Self { status: response.status(), json, is_html: is_markup(&body) })
    }

    /// The words of a refusal, in Anthropic's shape or in those that gateways have.
    fn reason(&self) -> &str {
        let places = ["/error/message", "/message", "/error", "/detail"];
        let reason = places.iter().find_map(|place| self.json.pointer(place)?.as_str());
        reason.unwrap_or("no reason is given")
    }
}

fn judge(answer: &Answer, base_url: &str, model: &str) -> Outcome {
    let (url, status, reason) = (format!("{base_url}{ROUTE}"), answer.status, answer.reason());
    if status.is_success() && answer.json["content"].is_array() {
        return Ok(format!("{url} takes the key, and the model {model:?} answers"));
    }
    // A refusal of the route may quote a path that has the word in it.
    let is_about_model = reason.to_lowercase().contains("model") && !reason.contains(ROUTE);
    let is_off_route = answer.is_html || matches!(status.as_u16(), 404 | 405) && !is_about_model;
    let doubled = ["/v1", ROUTE].into_iter().find(|end| base_url.ends_with(end));
    if let Some(end) = doubled.filter(|_| is_off_route) {
        return Err(Problem::new(
            format!("{url} has a doubled /v1, and is not the API ({status})"),
            format!("remove {end} from the end of baseUrl, since clients add it"),
        ));
    }
    if answer.is_html || status.is_redirection() {
        let what = if status.is_redirection() { "a redirect" } else { "an HTML page" };
        return Err(Problem::new(
            format!("{url} answers with {what} where JSON was due ({status})"),
            "set baseUrl to the gateway's API, not to its console or to a proxy's page",
        ));
    }
    // The reason for refusing a key often quotes a part of it.
    let refused_key = || {
        Problem::new(
            format!("{url} refuses the key ({status})"),
            "set apiKey to one that it issued",
        )
    };
    Err(match status.as_u16() {
        401 => refused_key(),
        400 | 403 | 404 | 422 | 503 if is_about_model => Problem::new(
            format!("{url} does not offer the model {model:?} ({status}: {reason})"),
            "set modelId to a model that this key may use",
        ),
        403 => refused_key(),
        200..300 | 404 | 405 => Problem::new(
            format!("{url} does not answer as the Messages API does ({status})"),
            format!("set baseUrl to what comes before {ROUTE}"),
        ),
        402 | 429 => Problem::new(
            format!("{url} is over a limit ({status}: {reason})"),
            "wait, or raise the key's quota",
        ),
        _ => Problem::new(format!("{url} fails ({status}: {reason})"), "read the gateway's log"),
    })
}
