//! `swarmlog trace`.

use reqwest::Method;
use serde::de::DeserializeOwned;
use swarmlog_model::{TopicName, UnixMillis};
use swarmlog_otlp::{Outline, Step, Story, Tokens, parse_trace_id};
use swarmlog_server::time;

use crate::endpoint::Endpoint;
use crate::rest::encode;
use crate::terminal;

const NAME_CHARS_MAX: usize = 60;
/// A longer cell sticks out.
const COLUMN_CHARS_MAX: usize = 300;
const INDENT_MAX: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// In hex or base64; without one, the latest traces are listed
    #[arg(value_name = "TRACE_ID", value_parser = parse_id)]
    id: Option<String>,
    /// List the traces of this session
    #[arg(long, value_name = "ID", conflicts_with = "id", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Where the spans were sent
    #[arg(long, default_value = "traces", value_parser = TopicName::parse)]
    topic: TopicName,
    /// Print a trace as OTLP JSON, and a list as a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    endpoint: Endpoint,
}

fn parse_id(text: &str) -> Result<String, &'static str> {
    parse_trace_id(text).ok_or("a trace id has 32 hex digits")
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { id, session, topic, json, endpoint } = arguments;
    let (base, local) = (format!("/api/v1/traces/{}", topic.namespace()), encode(topic.local()));
    let path = match &id {
        Some(id) => {
            format!("{base}/{id}?topic={local}&view={}", if json { "otlp" } else { "steps" })
        }
        None => format!("{base}?topic={local}&session={}", encode(&session.unwrap_or_default())),
    };
    let body = endpoint.admin()?.request(Method::GET, &path, None).await?.body;
    let lines = match id {
        _ if json => vec![String::from_utf8(body)?],
        Some(_) => tree(&parse(&body)?),
        None => list(&parse::<Vec<_>>(&body)?),
    };
    lines.iter().try_for_each(|line| terminal::line(line))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(body)
        .map_err(|_| anyhow::anyhow!("the answer is not a swarmlog broker's"))
}

fn list(outlines: &[Outline]) -> Vec<String> {
    let row = |one: &Outline| {
        let start = time::format(UnixMillis(one.start_micros / 1000));
        let (duration, tokens) =
            (duration(one.duration_micros), tokens(one.input_tokens, one.output_tokens));
        [one.trace_id.clone(), start, duration, one.spans.to_string(), tokens, short(&one.name)]
    };
    table(["TRACE", "START", "TOOK", "SPANS", "TOKENS", "NAME"], outlines.iter().map(row))
}

fn tree(Story { outline, tokens: sums, steps }: &Story) -> Vec<String> {
    let row = |(step, branch): (&Step, String)| {
        let after = duration(step.start_micros.saturating_sub(outline.start_micros));
        let error = step.error.as_ref().map(|error| format!("FAILED {}", short(error)));
        let notes = Vec::from_iter(step.meaning.model.iter().cloned().chain(error)).join("  ");
        let (kind, tokens) =
            (step.meaning.kind.clone(), tokens(step.input_tokens, step.output_tokens));
        let name = branch + &short(&step.name);
        [
            name,
            kind.unwrap_or_default(),
            format!("+{after}"),
            duration(step.duration_micros),
            tokens,
            notes,
        ]
    };
    let Outline { trace_id, spans, start_micros, duration_micros, .. } = outline;
    let (start, took) = (time::format(UnixMillis(start_micros / 1000)), duration(*duration_micros));
    let mut lines = vec![format!("trace {trace_id}: {spans} spans, from {start}, for {took}")];
    lines.extend(outline.session.iter().map(|session| format!("session {session}")));
    lines.extend((!outline.has_root).then(|| "its root span has not arrived".into()));
    lines.push(String::new());
    let rows = steps.iter().zip(branches(steps)).map(row);
    lines.extend(table(["SPAN", "KIND", "START", "TOOK", "TOKENS", ""], rows));
    let sum = |sum: &Tokens| {
        let [agent, model] =
            [&sum.agent, &sum.model].map(|name| name.clone().unwrap_or("-".into()));
        [agent, model, sum.calls.to_string(), tokens(sum.input_tokens, sum.output_tokens)]
    };
    if !sums.is_empty() {
        lines.push(String::new());
        lines.extend(table(["AGENT", "MODEL", "CALLS", "TOKENS"], sums.iter().map(sum)));
    }
    lines
}

/// What is drawn before each name. Going backwards shows which levels have more to come.
fn branches(steps: &[Step]) -> Vec<String> {
    let mut has_more = Vec::new();
    let branch = |step: &Step| {
        let depth = step.depth.min(INDENT_MAX);
        has_more.resize(depth, false);
        let Some((own, outer)) = has_more.split_last_mut() else { return String::new() };
        let outer = outer.iter().map(|has_more| if *has_more { "│  " } else { "   " });
        outer.chain([if std::mem::replace(own, true) { "├─ " } else { "└─ " }]).collect()
    };
    let mut branches = Vec::from_iter(steps.iter().rev().map(branch));
    branches.reverse();
    branches
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] =
        std::array::from_fn(|column| width(column).unwrap_or(0).min(COLUMN_CHARS_MAX));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn short(text: &str) -> String {
    let is_long = text.chars().nth(NAME_CHARS_MAX).is_some();
    format!("{text:.NAME_CHARS_MAX$}{}", if is_long { "…" } else { "" })
}

fn duration(micros: u64) -> String {
    match micros as f64 / 1e3 {
        millis @ ..10.0 => format!("{millis:.1} ms"),
        millis @ ..1000.0 => format!("{millis:.0} ms"),
        millis => format!("{:.2} s", millis / 1e3),
    }
}

fn tokens(input: u64, output: u64) -> String {
    if (input, output) == (0, 0) { String::new() } else { format!("{input} in, {output} out") }
}
