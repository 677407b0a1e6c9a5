//! Starts runs, and sends what they emit when it is due, over HTTP as any agent could.

use std::time::{Duration, SystemTime};

use anyhow::ensure;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use swarmlog_auth::TlsOptions;

use super::run::{self, Emission, Micros, SECOND};
use super::{TOKENS, TOOL_CALLS, TRACES};
use crate::rest::http_client;

const SERVICE: &str = "simulated-agents";
const TICK: Duration = Duration::from_millis(100);
/// Runs of the recent past fill the pages at once.
const HISTORY: Micros = 45 * SECOND;

pub async fn produce(url: &str) -> anyhow::Result<()> {
    let http = http_client(&url.parse()?, &TlsOptions::default())?;
    let (mut pending, mut next_start, mut number) = (Vec::<Emission>::new(), 0, 0);
    let first_session = fastrand::u32(..0xf000);
    loop {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as Micros;
        // A machine that has slept does not make up for all of it.
        next_start = next_start.max(now - HISTORY);
        while next_start <= now {
            pending.extend(run::plan(first_session, number, next_start));
            next_start += fastrand::u64(SECOND..4 * SECOND);
            number += 1;
        }
        pending.sort_by_key(|one| one.due);
        let due = Vec::from_iter(pending.drain(..pending.partition_point(|one| one.due <= now)));
        send(&http, url, &due).await?;
        tokio::time::sleep(TICK).await;
    }
}

async fn send(http: &Client, url: &str, due: &[Emission]) -> anyhow::Result<()> {
    let bodies = |topic| due.iter().filter(move |one| one.topic == topic).map(|one| &one.body);
    let messages = |topic| format!("{url}/api/v1/topics/public/default/{topic}/messages");
    let spans = Vec::from_iter(bodies(TRACES));
    if !spans.is_empty() {
        post(http, format!("{url}/v1/traces"), export(&spans)).await?;
    }
    let tokens = String::from_iter(bodies(TOKENS).map(|token| format!("{token}\n")));
    if !tokens.is_empty() {
        post(http, messages(TOKENS), tokens).await?;
    }
    // Not as a batch, which the slow consumer would get and acknowledge as one.
    for call in bodies(TOOL_CALLS) {
        post(http, messages(TOOL_CALLS), call.to_string()).await?;
    }
    Ok(())
}

fn export(spans: &[&Value]) -> String {
    let resource = json!({ "attributes": run::attributes(json!({ "service.name": SERVICE })) });
    let scoped = json!({ "scope": { "name": "swarmlog-demo" }, "spans": spans });
    json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [scoped] }] }).to_string()
}

/// What an overloaded broker turns away is dropped, since nobody waits for it.
async fn post(http: &Client, url: String, body: String) -> anyhow::Result<()> {
    let answer = http.post(&url).header(CONTENT_TYPE, "application/json").body(body).send().await?;
    let (status, reason) = (answer.status(), answer.text().await?);
    let is_busy = matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS);
    ensure!(status.is_success() || is_busy, "{url} answered {status}: {reason}");
    Ok(())
}
