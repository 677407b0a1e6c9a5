//! One trace by its id, and the latest ones.

use hyper::StatusCode;
use swarmlog_model::{Offset, Term};
use swarmlog_otlp::{Mapping, Trace, outlines, parse_trace_id};

use super::call::{Call, Failure, Outcome, content};
use crate::allowance::Held;
use crate::reading::{Form, Part, Reader};

const TRACE_BYTES_MAX: usize = 256 << 20;
const RECENT_SPANS: u64 = 2000;
const RECENT_BYTES_MAX: usize = 32 << 20;
const SPAN_OVERHEAD_BYTES: usize = 512;
const LISTED: u64 = 100;

pub async fn get(call: Call) -> Outcome {
    let typed = call.segment("trace").unwrap_or_default();
    let id = parse_trace_id(typed).ok_or_else(|| {
        Failure::malformed(format!("{typed:.80?} is no trace id, which has 32 hex digits"))
    })?;
    let tells_story = match call.given("view") {
        None | Some("otlp") => false,
        Some("steps") => true,
        Some(other) => {
            return Err(Failure::malformed(format!("view is otlp or steps, not {other:.40?}")));
        }
    };
    let term = Some(Term::Key(id.clone().into()));
    let spans = Spans::gather(&call, &call.all_parts().await?, term, TRACE_BYTES_MAX).await?;
    if !spans.is_whole {
        return Err(too_large());
    }
    let missing = Failure::missing(format!("{} has no trace {id}", call.topic()));
    let render = move |trace: Trace, mapping: &Mapping| match tells_story {
        _ if trace.is_empty() => Err(missing),
        true => Ok(serde_json::to_vec(&trace.story(mapping)).expect("its keys are text")),
        false => Ok(trace.to_json()),
    };
    spans.answer(&call, render).await
}

/// Those of a session, or else those among the topic's last spans.
pub async fn list(call: Call) -> Outcome {
    let term = call.term()?;
    let limit = call.count("limit")?.unwrap_or(if term.is_some() { u64::MAX } else { LISTED });
    let mut parts = call.all_parts().await?;
    let mut recent = RECENT_SPANS.div_ceil(parts.len() as u64);
    let spans = loop {
        for Part { span, .. } in parts.iter_mut().filter(|_| term.is_none()) {
            span.start = span.start.max(Offset(span.end.0.saturating_sub(recent)));
        }
        let bytes_max =
            if term.is_none() && recent > 1 { RECENT_BYTES_MAX } else { TRACE_BYTES_MAX };
        match Spans::gather(&call, &parts, term.clone(), bytes_max).await? {
            spans if spans.is_whole => break spans,
            _ if bytes_max == TRACE_BYTES_MAX => return Err(too_large()),
            _ => recent = recent.div_ceil(4),
        }
    };
    let render = move |trace: Trace, mapping: &Mapping| {
        let all = outlines(&trace, mapping);
        Ok(serde_json::to_vec(&all[..all.len().min(limit as usize)]).expect("its keys are text"))
    };
    spans.answer(&call, render).await
}

fn too_large() -> Failure {
    let reason = format!(
        "the spans take over {} MiB; read them as messages, by their key or session",
        TRACE_BYTES_MAX >> 20
    );
    Failure(StatusCode::UNPROCESSABLE_ENTITY, reason)
}

struct Spans {
    documents: Vec<Vec<u8>>,
    is_whole: bool,
    held: Held,
}

impl Spans {
    async fn gather(
        call: &Call,
        parts: &[Part],
        term: Option<Term>,
        bytes_max: usize,
    ) -> Outcome<Self> {
        let mut reader = Reader::new(&call.broker, parts, term, Form::Value);
        let (mut documents, mut bytes) = (Vec::new(), 0);
        let mut held = call.broker.readers.traces.hold(0);
        while bytes <= bytes_max {
            if let Some((_, found)) = reader.next_at_hand() {
                let weight = found.text.len() + SPAN_OVERHEAD_BYTES;
                held.grow(weight)?;
                bytes += weight;
                documents.push(found.text.to_vec());
            } else if !reader.step().await? {
                break;
            }
        }
        Ok(Self { documents, is_whole: bytes <= bytes_max, held })
    }

    async fn answer(
        self,
        call: &Call,
        render: impl FnOnce(Trace, &Mapping) -> Outcome<Vec<u8>> + Send + 'static,
    ) -> Outcome {
        let (Self { documents, held, .. }, broker) = (self, call.broker.clone());
        let work = move || {
            let (mut trace, _held) = (Trace::default(), held);
            documents.into_iter().for_each(|document| trace.add(&document));
            Ok(broker.readers.traces.share(render(trace, &broker.config.otlp_mapping)?))
        };
        let json: Outcome<_> = call.broker.intake.run(work).await?;
        Ok(content("application/json", json?))
    }
}
