//! From a stored span to a step.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Happening, Step};
use crate::meaning::{Mapping, Meaning};
use crate::stored::Trace;

const INPUT_TOKENS: [&str; 3] =
    ["llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];
const OUTPUT_TOKENS: [&str; 3] =
    ["llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"];
const SERVICE: [&str; 2] = ["openinference.project.name", "service.name"];
const FAILED: i32 = 2;
/// A larger list or map is shown as it is stored, since opening it takes many times its size.
const OPENED_BYTES_MAX: usize = 1 << 20;

/// Also an event or a resource, which have some of these fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Span<'a> {
    trace_id: String,
    span_id: String,
    parent_span_id: String,
    name: String,
    #[serde(alias = "timeUnixNano")]
    start_time_unix_nano: &'a str,
    end_time_unix_nano: &'a str,
    #[serde(borrow)]
    attributes: Vec<Attribute<'a>>,
    events: Vec<&'a RawValue>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attribute<'a> {
    key: String,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: i32,
    message: String,
}

impl Span<'_> {
    fn take_attributes(&mut self) -> BTreeMap<String, String> {
        let all = std::mem::take(&mut self.attributes).into_iter();
        all.map(|one| (one.key, one.value.map(text_of).unwrap_or_default())).collect()
    }
}

fn text_of(stored: &RawValue) -> String {
    let is_text = stored.get().starts_with("{\"stringValue\":\"");
    let opened = (is_text || stored.get().len() <= OPENED_BYTES_MAX).then(|| stored.get().parse());
    match opened.and_then(Result::ok).map(plain) {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => stored.get().into(),
    }
}

/// Takes an AnyValue out of its wrapping.
fn plain(wrapped: Value) -> Value {
    let Value::Object(wrapped) = wrapped else { return Value::Null };
    let Some((kind, mut value)) = wrapped.into_iter().next() else { return Value::Null };
    let items = value.get_mut("values").and_then(Value::as_array_mut).map(std::mem::take);
    let items = items.unwrap_or_default().into_iter();
    let entry = |mut pair: Value| {
        let value = pair.get_mut("value").map(Value::take).unwrap_or_default();
        (pair["key"].as_str().unwrap_or_default().to_owned(), plain(value))
    };
    match kind.as_str() {
        "intValue" => {
            value.as_str().and_then(|it| it.parse::<i64>().ok()).map_or(value, Into::into)
        }
        "arrayValue" => items.map(plain).collect(),
        "kvlistValue" => Map::from_iter(items.map(entry)).into(),
        _ => value,
    }
}

fn micros(nanos: &str) -> u64 {
    nanos.parse::<u64>().unwrap_or(0) / 1000
}

fn meaning_of(all: &BTreeMap<String, String>, mapping: &Mapping, fallback: &Meaning) -> Meaning {
    let attributes = all.iter().map(|(key, text)| (key.as_bytes(), text));
    mapping.read(attributes, |text| Some(String::clone(text)), fallback)
}

impl Trace {
    /// In the order of their arrival, and all at depth 0.
    pub(super) fn steps(&self, mapping: &Mapping) -> impl Iterator<Item = Step> {
        let resources = Vec::from_iter(self.origins.iter().map(|[resource, _]| {
            let resource = resource.as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
            let all = Span::take_attributes(&mut resource.unwrap_or_default());
            let service = SERVICE.iter().find_map(|name| all.get(*name));
            let service = service.map(|name| name.chars().take(200).collect::<String>());
            (service, meaning_of(&all, mapping, &Meaning::default()))
        }));
        self.spans.iter().filter_map(move |stored| {
            let mut span: Span = serde_json::from_str(stored.json.get()).ok()?;
            let (attributes, (service, shared)) =
                (span.take_attributes(), &resources[stored.resource]);
            let start_micros = micros(span.start_time_unix_nano);
            let mut step = Step {
                trace_id: span.trace_id,
                span_id: span.span_id,
                parent_span_id: Some(span.parent_span_id)
                    .filter(|id| id.contains(|digit| digit != '0'))
                    .unwrap_or_default(),
                name: span.name,
                service: service.clone(),
                meaning: meaning_of(&attributes, mapping, shared),
                start_micros,
                duration_micros: micros(span.end_time_unix_nano).saturating_sub(start_micros),
                error: (span.status.code == FAILED).then_some(span.status.message),
                events: span.events.into_iter().filter_map(happening).collect(),
                ..Step::default()
            };
            let count = |names: [&str; 3]| {
                names.iter().find_map(|name| attributes.get(*name)?.parse::<f64>().ok())
            };
            if step.is_model_call() {
                [step.input_tokens, step.output_tokens] =
                    [INPUT_TOKENS, OUTPUT_TOKENS].map(|names| count(names).unwrap_or(0.0) as u64);
            }
            Some(Step { attributes, ..step })
        })
    }
}

fn happening(stored: &RawValue) -> Option<Happening> {
    let mut event: Span = serde_json::from_str(stored.get()).ok()?;
    let (attributes, time_micros) = (event.take_attributes(), micros(event.start_time_unix_nano));
    Some(Happening { name: event.name, time_micros, attributes })
}
