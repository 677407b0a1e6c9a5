//! A client's settings: its variables, its token, and each address that it would dial.

mod token;
mod variables;

use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use serde_json::Value;
use tokio::time::timeout;

use super::address::{ADMIN, Address, KAFKA, PULSAR};
use super::json::is_markup;
use super::report::{Outcome, Problem, Report};
use super::{NEEDS_VARIABLE, gateway};
use crate::endpoint::{Contents, Credentials, Endpoint, KafkaBus};
use crate::rest::{AdminClient, Answer, Refused};
use swarmlog_settings::conf::UnsetVariables;

const ANSWER_TIME_MAX: Duration = Duration::from_secs(5);
/// Any login may ask for this.
const ADMIN_ROUTE: &str = "/admin/v2/clusters";

pub async fn check(mut endpoint: Endpoint, contents: Option<&Contents>, report: &mut Report) {
    if let Some(contents) = contents {
        variables::check(contents, report);
    }
    let (gateways, has_hub_section) = match contents {
        Some(Contents::Json(json)) => (gateway::sections(json), json.get("pulsar").is_some()),
        _ => (Vec::new(), true),
    };
    let is_for_gateways_alone = !has_hub_section && !gateways.is_empty();
    if is_for_gateways_alone {
        endpoint.config = None;
    }
    check_hub(&endpoint, !is_for_gateways_alone, report).await;
    for (name, section) in gateways {
        gateway::check(&name, section, report).await;
    }
}

async fn check_hub(endpoint: &Endpoint, tries_defaults: bool, report: &mut Report) {
    let urls = match [endpoint.named_url(), endpoint.named_admin_url()].map(Result::transpose) {
        [None, None] if !tries_defaults => return,
        [None, None] => [Some(endpoint.url()), Some(endpoint.admin_url())],
        // Whoever has named one address has not meant the other's default.
        named => named,
    };
    let [url, admin_url] = urls;
    if let Some(KafkaBus(place)) = url.as_ref().and_then(|url| url.as_ref().err()?.downcast_ref()) {
        return report.check("broker", check_kafka(place).await);
    }
    let login = token::check(endpoint, report).then_some(endpoint);
    if let Some(url) = url.and_then(|url| known("broker", url, report)) {
        report.check("broker", check_broker(&url, login).await);
    }
    if let Some(url) = admin_url.and_then(|url| known("admin API", url, report)) {
        report.check("admin API", check_admin(&url, login).await);
    }
}

/// The value, or else a line that says why there is none.
fn known<T>(subject: &str, value: anyhow::Result<T>, report: &mut Report) -> Option<T> {
    match value {
        Ok(value) => return Some(value),
        Err(error) if error.is::<UnsetVariables>() => report.skip(subject, NEEDS_VARIABLE),
        Err(error) => report.fail(subject, Problem::from_error(error, "correct the file")),
    }
    None
}

async fn check_kafka(place: &str) -> Outcome {
    if place.contains("://") {
        let remedy = "write HOST:PORT with the broker's kafkaServicePort";
        return Err(Problem::new("Kafka's clients take no scheme in MQ_NAME_SERVER", remedy));
    }
    Address::parse(&format!("kafka://{place}"), &KAFKA)?.check_port().await
}

async fn check_broker(url: &str, login: Option<&Endpoint>) -> Outcome {
    let address = Address::parse(url, &PULSAR)?;
    let Some(endpoint) = login else { return check_without_login(&address).await };
    match in_time(endpoint.connect()).await {
        Ok(_) => Ok(format!("{} accepts the connection", address.shown)),
        Err(error) => Err(address.explain(error).await),
    }
}

async fn check_admin(url: &str, login: Option<&Endpoint>) -> Outcome {
    let address = Address::parse(url, &ADMIN)?;
    let client = match login {
        Some(endpoint) => endpoint.admin(),
        // Whom to trust is a part of the login.
        None if address.uses_tls => return check_without_login(&address).await,
        None => AdminClient::new(url, &Credentials::default()),
    };
    let error = match in_time(async { client?.request(Method::GET, ADMIN_ROUTE, None).await }).await
    {
        Ok(answer) => return expect_clusters(&answer, &address.shown),
        Err(error) => error,
    };
    match error.downcast_ref().map(|Refused { status, .. }| status.as_u16()) {
        Some(401) if login.is_none() => check_without_login(&address).await,
        Some(404) if address.has_path => Err(Problem::new(error, "give the address no path")),
        _ => Err(address.explain(error).await),
    }
}

fn expect_clusters(answer: &Answer, url: &str) -> Outcome {
    let what = match answer.json() {
        Ok(Value::Array(_)) => return Ok(format!("{url} accepts the request")),
        _ if is_markup(&answer.body) => "an HTML page where JSON was due",
        _ => "no list of clusters",
    };
    let cause = format!("{url}{ADMIN_ROUTE} answers with {what}");
    Err(Problem::new(cause, "use the broker's webServicePort"))
}

/// For a login that is known to be bad, so that one mistake makes one failure.
async fn check_without_login(address: &Address) -> Outcome {
    Ok(format!("{}; the login was not tried", address.check_port().await?))
}

async fn in_time<T>(request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(ANSWER_TIME_MAX, request).await.ok().context("there is no answer in time")?
}
