//! Puts the stored documents of spans together again. Their parts stay the text that they were.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(borrow)]
    resource_spans: Vec<ResourceSpans<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    resource: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_url: Option<&'a RawValue>,
    scope_spans: Vec<ScopeSpans<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScopeSpans<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    scope: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_url: Option<&'a RawValue>,
    spans: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids<'a> {
    #[serde(default)]
    trace_id: &'a str,
    #[serde(default)]
    span_id: &'a str,
}

/// A resource or a scope, with its schema URL.
pub(crate) type Origin = [Option<Box<RawValue>>; 2];

pub(crate) struct StoredSpan {
    /// Indices of [`Trace::origins`].
    pub resource: usize,
    scope: usize,
    pub json: Box<RawValue>,
}

/// Spans in the order of their arrival. One that is sent again replaces the earlier.
#[derive(Default)]
pub struct Trace {
    pub(crate) spans: Vec<StoredSpan>,
    pub(crate) origins: Vec<Origin>,
    origin_indices: HashMap<[String; 2], usize>,
    span_indices: HashMap<(String, String), usize>,
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Anybody may publish to the topic, so what is no document with one span is passed over.
    pub fn add(&mut self, document: &[u8]) {
        let Ok(Document { resource_spans }) = serde_json::from_slice(document) else { return };
        let [ResourceSpans { resource, schema_url, scope_spans }] = &resource_spans[..] else {
            return;
        };
        let [ScopeSpans { scope, schema_url: scope_url, spans }] = &scope_spans[..] else { return };
        let [json] = spans[..] else { return };
        let Ok(Ids { trace_id, span_id }) = serde_json::from_str(json.get()) else { return };
        let (resource, scope) =
            (self.origin([*resource, *schema_url]), self.origin([*scope, *scope_url]));
        let span = StoredSpan { resource, scope, json: json.to_owned() };
        let id = (trace_id.into(), if span_id.is_empty() { json.get() } else { span_id }.into());
        let index = *self.span_indices.entry(id).or_insert(self.spans.len());
        match self.spans.get_mut(index) {
            Some(earlier) => *earlier = span,
            None => self.spans.push(span),
        }
    }

    fn origin(&mut self, parts: [Option<&RawValue>; 2]) -> usize {
        let texts = parts.map(|part| part.map_or("", RawValue::get).to_owned());
        *self.origin_indices.entry(texts).or_insert_with(|| {
            self.origins.push(parts.map(|part| part.map(ToOwned::to_owned)));
            self.origins.len() - 1
        })
    }

    /// One export request in OTLP's JSON.
    pub fn to_json(&self) -> Vec<u8> {
        let mut groups = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for StoredSpan { resource, scope, json } in &self.spans {
            groups.entry(*resource).or_default().entry(*scope).or_default().push(&**json);
        }
        let parts = |index: usize| self.origins[index].each_ref().map(Option::as_deref);
        let of_scope = |(index, spans)| {
            let [scope, schema_url] = parts(index);
            ScopeSpans { scope, schema_url, spans }
        };
        let resource_spans = groups.into_iter().map(|(index, scopes)| {
            let [resource, schema_url] = parts(index);
            ResourceSpans {
                resource,
                schema_url,
                scope_spans: scopes.into_iter().map(of_scope).collect(),
            }
        });
        let document = Document { resource_spans: resource_spans.collect() };
        serde_json::to_vec(&document).expect("writing to memory cannot fail")
    }
}
