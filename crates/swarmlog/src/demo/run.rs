//! One simulated run, planned ahead: its spans in OpenInference's terms, tokens and tool calls.

use serde_json::{Value, json};

use super::tasks::{Errand, TASKS};
use super::{TOKENS, TOOL_CALLS, TRACES};

pub type Micros = u64;
pub const SECOND: Micros = 1_000_000;
const MILLISECOND: Micros = 1000;
const RUNS_PER_SESSION: u32 = 3;
/// In one run of so many a tool fails once, and is called again.
const FAILURE_PERIOD: u32 = 5;
const LARGE_MODEL: &str = "simulated-large";
const SMALL_MODEL: &str = "simulated-small";
const COORDINATOR: &str = "coordinator";
const COORDINATOR_PROMPT: &str = "You lead a small team of agents. Split the request, hand each \
    part to the agent that suits it, and answer only from what they report.";
const WORKER_PROMPT: &str = "Use your tool, and report what it shows in one or two sentences.";
const TIMEOUT: &str = "the tool gave no answer in time";

pub struct Emission {
    pub due: Micros,
    pub topic: &'static str,
    pub body: Value,
}

struct Run {
    trace: String,
    session: String,
    emissions: Vec<Emission>,
}

/// A span that has begun.
struct Open<'a> {
    id: String,
    parent: &'a str,
    agent: &'a str,
    start: Micros,
}

enum Turn<'a> {
    Says(&'a str, &'a str),
    /// Each tool's name and arguments.
    Calls(Vec<(&'a str, String)>),
}

pub fn plan(first_session: u32, number: u32, start: Micros) -> Vec<Emission> {
    let task = &TASKS[number as usize % TASKS.len()];
    let mut run = Run {
        trace: format!("{:032x}", fastrand::u128(1..)),
        session: format!("session-{:04x}", first_session + number / RUNS_PER_SESSION),
        emissions: Vec::new(),
    };
    let root = open("", COORDINATOR, start);
    let handoff = |it: &Errand| ("delegate", json!({ "to": it.agent, "task": it.ask }).to_string());
    let mut turns = vec![
        Turn::Says("system", COORDINATOR_PROMPT),
        Turn::Says("user", task.request),
        Turn::Calls(task.errands.iter().map(handoff).collect()),
    ];
    let planned = run.call_model(&root, "plan", LARGE_MODEL, &turns, root.start);
    let mut reported = planned;
    for (index, errand) in task.errands.iter().enumerate() {
        let fails = index == 0 && number.is_multiple_of(FAILURE_PERIOD);
        reported = reported.max(run.delegate(&root, errand, fails, planned));
        turns.push(Turn::Says("tool", errand.report));
    }
    turns.push(Turn::Says("assistant", task.answer));
    let end = run.call_model(&root, "answer", LARGE_MODEL, &turns, reported);
    let fields = json!({ "input.value": task.request, "output.value": task.answer });
    run.close(&root, (task.name, "AGENT"), end, fields, None);
    run.emissions
}

fn open<'a>(parent: &'a str, agent: &'a str, after: Micros) -> Open<'a> {
    Open { id: format!("{:016x}", fastrand::u64(1..)), parent, agent, start: after + millis(4, 30) }
}

fn millis(least: u64, most: u64) -> Micros {
    fastrand::u64(least * MILLISECOND..most * MILLISECOND)
}

/// Each step returns the time of its end.
impl Run {
    fn delegate(&mut self, root: &Open, errand: &Errand, fails: bool, after: Micros) -> Micros {
        let agent = open(&root.id, errand.agent, after);
        let mut turns = vec![
            Turn::Says("system", WORKER_PROMPT),
            Turn::Says("user", errand.ask),
            Turn::Calls(vec![(errand.tool, errand.arguments.into())]),
        ];
        let mut now = self.call_model(&agent, "choose tool", SMALL_MODEL, &turns, agent.start);
        if fails {
            now = self.call_tool(&agent, errand, Some(TIMEOUT), now);
        }
        now = self.call_tool(&agent, errand, None, now);
        turns.extend([Turn::Says("tool", errand.result), Turn::Says("assistant", errand.report)]);
        now = self.call_model(&agent, "report", SMALL_MODEL, &turns, now);
        let fields = json!({ "input.value": errand.ask, "output.value": errand.report });
        self.close(&agent, (errand.agent, "AGENT"), now, fields, None)
    }

    fn call_tool(
        &mut self,
        agent: &Open,
        errand: &Errand,
        error: Option<&str>,
        after: Micros,
    ) -> Micros {
        let span = open(&agent.id, agent.agent, after);
        let end = span.start + error.map_or(millis(150, 900), |_| SECOND);
        let mut fields = json!({ "tool.name": errand.tool, "input.value": errand.arguments });
        if error.is_none() {
            fields["output.value"] = errand.result.into();
        }
        let took = (end - span.start) / MILLISECOND;
        let call = json!({ "tool": errand.tool, "milliseconds": took, "error": error });
        self.publish(TOOL_CALLS, agent.agent, end, call);
        self.close(&span, (errand.tool, "TOOL"), end, fields, error)
    }

    /// The last turn is the model's answer.
    fn call_model(
        &mut self,
        agent: &Open,
        name: &str,
        model: &str,
        turns: &[Turn],
        after: Micros,
    ) -> Micros {
        let span = open(&agent.id, agent.agent, after);
        let (answer, prompt) = turns.split_last().expect("there is an answer");
        let mut fields = json!({ "llm.model_name": model });
        let describe = |(index, turn): (usize, &Turn)| {
            turn.describe(&format!("llm.input_messages.{index}.message"), &mut fields)
        };
        let read: usize = prompt.iter().enumerate().map(describe).sum();
        let written = answer.describe("llm.output_messages.0.message", &mut fields);
        fields["llm.token_count.prompt"] = (read / 4 + fastrand::usize(200..600)).into();
        fields["llm.token_count.completion"] = written.div_ceil(4).into();
        let mut now = span.start + millis(300, 900);
        if let Turn::Says(_, text) = answer {
            for word in text.split_inclusive(' ') {
                now += millis(15, 55);
                // The workers run side by side, and their words would mingle under one key.
                if agent.agent == COORDINATOR {
                    self.publish(TOKENS, agent.agent, now, word.into());
                }
            }
        }
        self.close(&span, (name, "LLM"), now, fields, None)
    }

    fn publish(&mut self, topic: &'static str, agent: &str, due: Micros, value: Value) {
        let properties = json!({ "session.id": self.session, "agent": agent, "simulated": true });
        let body = json!({ "key": self.trace, "value": value, "properties": properties });
        self.emissions.push(Emission { due, topic, body });
    }

    fn close(
        &mut self,
        span: &Open,
        (name, kind): (&str, &str),
        end: Micros,
        mut fields: Value,
        error: Option<&str>,
    ) -> Micros {
        fields["openinference.span.kind"] = kind.into();
        fields["session.id"] = self.session.as_str().into();
        fields["agent.name"] = span.agent.into();
        fields["simulated"] = true.into();
        let nanos = |time: Micros| (time * 1000).to_string();
        let mut body = json!({
            "traceId": self.trace,
            "spanId": span.id,
            "parentSpanId": span.parent,
            "name": name,
            "startTimeUnixNano": nanos(span.start),
            "endTimeUnixNano": nanos(end),
            "attributes": attributes(fields),
        });
        if let Some(message) = error {
            let cause =
                attributes(json!({ "exception.type": "Timeout", "exception.message": message }));
            body["status"] = json!({ "code": 2, "message": message });
            body["events"] =
                json!([{ "name": "exception", "timeUnixNano": nanos(end), "attributes": cause }]);
        }
        self.emissions.push(Emission { due: end, topic: TRACES, body });
        end
    }
}

impl Turn<'_> {
    /// Returns the length of its text.
    fn describe(&self, prefix: &str, fields: &mut Value) -> usize {
        let mut set = |name: &str, text: &str| {
            fields[format!("{prefix}.{name}")] = text.into();
            text.len()
        };
        match self {
            Self::Says(role, text) => set("role", role) + set("content", text),
            Self::Calls(calls) => {
                let mut length = set("role", "assistant");
                for (index, (tool, arguments)) in calls.iter().enumerate() {
                    let function = format!("tool_calls.{index}.tool_call.function");
                    length += set(&format!("{function}.name"), tool);
                    length += set(&format!("{function}.arguments"), arguments);
                }
                length
            }
        }
    }
}

/// An object's fields as OTLP has them.
pub fn attributes(fields: Value) -> Value {
    let wrap = |(key, value): (&String, &Value)| {
        let kind = match value {
            Value::Bool(_) => "boolValue",
            Value::Number(_) => "intValue",
            _ => "stringValue",
        };
        json!({ "key": key, "value": { kind: value } })
    };
    fields.as_object().into_iter().flatten().map(wrap).collect()
}
