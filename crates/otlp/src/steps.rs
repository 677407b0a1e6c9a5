//! A trace as people read it: a tree of steps, and where the tokens went.

mod reading;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::meaning::{Mapping, Meaning};
use crate::stored::Trace;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub trace_id: String,
    pub span_id: String,
    pub parent_span_id: String,
    /// 0 for a root, and for a span whose parent has not come.
    pub depth: usize,
    pub name: String,
    pub service: Option<String>,
    /// Its agent is its nearest ancestor's, if it names none.
    #[serde(flatten)]
    pub meaning: Meaning,
    /// Since 1970.
    pub start_micros: u64,
    pub duration_micros: u64,
    /// The status's message, if it has failed.
    pub error: Option<String>,
    /// Only of model calls, since their parents may repeat them.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// As text, and what is no string as JSON.
    pub attributes: BTreeMap<String, String>,
    pub events: Vec<Happening>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Happening {
    pub name: String,
    pub time_micros: u64,
    pub attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub trace_id: String,
    /// These two are of its first step.
    pub name: String,
    pub service: Option<String>,
    pub session: Option<String>,
    pub has_root: bool,
    pub start_micros: u64,
    pub duration_micros: u64,
    pub spans: usize,
    pub errors: usize,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Story {
    #[serde(flatten)]
    pub outline: Outline,
    pub tokens: Vec<Tokens>,
    /// Each before its children, and those in the order of their starts.
    pub steps: Vec<Step>,
}

impl Step {
    fn is_model_call(&self) -> bool {
        match self.meaning.kind.as_deref() {
            Some(kind) => matches!(kind, "LLM" | "EMBEDDING"),
            None => self.meaning.model.is_some(),
        }
    }
}

impl Trace {
    pub fn story(&self, mapping: &Mapping) -> Story {
        let steps = arrange(self.steps(mapping).collect());
        let mut tokens = BTreeMap::<_, Tokens>::new();
        for step in steps.iter().filter(|step| step.is_model_call()) {
            let Meaning { agent, model, .. } = step.meaning.clone();
            let sum = tokens.entry((agent.clone(), model.clone()));
            let sum = sum.or_insert(Tokens { agent, model, ..Tokens::default() });
            sum.calls += 1;
            sum.input_tokens = sum.input_tokens.saturating_add(step.input_tokens);
            sum.output_tokens = sum.output_tokens.saturating_add(step.output_tokens);
        }
        Story { outline: outline(&steps), tokens: tokens.into_values().collect(), steps }
    }
}

/// Of spans from any traces. The latest comes first.
pub fn outlines(spans: &Trace, mapping: &Mapping) -> Vec<Outline> {
    let mut traces = HashMap::<_, Vec<_>>::new();
    for step in spans.steps(mapping).filter(|step| !step.trace_id.is_empty()) {
        let (attributes, events) = Default::default();
        traces.entry(step.trace_id.clone()).or_default().push(Step { attributes, events, ..step });
    }
    let mut all = Vec::from_iter(traces.into_values().map(|steps| outline(&arrange(steps))));
    all.sort_by(|one, next| {
        (next.start_micros, &next.trace_id).cmp(&(one.start_micros, &one.trace_id))
    });
    all
}

fn outline(steps: &[Step]) -> Outline {
    let Some(first) = steps.first() else { return Outline::default() };
    let starts = steps.iter().map(|step| step.start_micros);
    let start_micros = starts.filter(|start| *start > 0).min().unwrap_or(0);
    let end = steps.iter().map(|step| step.start_micros + step.duration_micros).max();
    let sum = |of: fn(&Step) -> u64| steps.iter().map(of).fold(0, u64::saturating_add);
    Outline {
        trace_id: first.trace_id.clone(),
        name: first.name.clone(),
        service: first.service.clone(),
        session: steps.iter().find_map(|step| step.meaning.session.clone()),
        has_root: first.parent_span_id.is_empty(),
        start_micros,
        duration_micros: end.unwrap_or(0).saturating_sub(start_micros),
        spans: steps.len(),
        errors: steps.iter().filter(|step| step.error.is_some()).count(),
        input_tokens: sum(|step| step.input_tokens),
        output_tokens: sum(|step| step.output_tokens),
    }
}

/// Every step appears once, also where parents are missing or form a ring.
fn arrange(mut steps: Vec<Step>) -> Vec<Step> {
    steps.sort_by_key(|step| (!step.parent_span_id.is_empty(), step.start_micros));
    let named = steps.iter().map(|step| step.span_id.as_str()).zip(0..);
    let indices: HashMap<_, usize> = named.filter(|(id, _)| !id.is_empty()).collect();
    let (mut children, mut tops) = (vec![Vec::new(); steps.len()], Vec::new());
    for (index, step) in steps.iter().enumerate() {
        indices.get(&*step.parent_span_id).map_or(&mut tops, |at| &mut children[*at]).push(index);
    }
    tops.extend(0..steps.len());
    let (mut left, mut arranged) = (Vec::from_iter(steps.into_iter().map(Some)), Vec::new());
    let mut stack = Vec::from_iter(tops.into_iter().rev().map(|index| (index, 0, None)));
    while let Some((index, depth, outer_agent)) = stack.pop() {
        let Some(mut step) = left[index].take() else { continue };
        let is_agent = step.meaning.kind.as_deref() == Some("AGENT");
        let by_name = is_agent.then(|| step.name.chars().take(200).collect());
        let agent: Option<String> = step.meaning.agent.take().or(by_name).or(outer_agent);
        stack.extend(children[index].iter().rev().map(|child| (*child, depth + 1, agent.clone())));
        (step.depth, step.meaning.agent) = (depth, agent);
        arranged.push(step);
    }
    arranged
}

#[cfg(test)]
mod tests;
