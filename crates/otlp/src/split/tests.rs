use serde_json::{Value, json};
use swarmlog_model::encoding::Writer;

use super::*;
use crate::{Trace, json_to_protobuf, parse_trace_id};

const TRACE: &str = "b47d761fe79be88aee41342cdd527268";

fn spans_of(request: &str) -> Result<Vec<Span>, String> {
    let protobuf = json_to_protobuf(request.as_bytes()).map_err(|error| error.to_string())?;
    let mut spans = Vec::new();
    let keep = |span| {
        spans.push(span);
        Ok(())
    };
    let count = split(&protobuf, &Mapping::default(), keep).map_err(|error| error.to_string())?;
    count.map(|_| spans).map_err(|error| error.to_string())
}

fn around(span: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{span}]}}]}}]}}"#)
}

fn stored(span: &str) -> Value {
    let whole: Value = serde_json::from_slice(&spans_of(&around(span)).unwrap()[0].json).unwrap();
    whole["resourceSpans"][0]["scopeSpans"][0]["spans"][0].clone()
}

fn full_request() -> Value {
    let attributes = json!([
        {"key": "text", "value": {"stringValue": "<b>\"\n\u{0}é"}},
        {"key": "empty", "value": {"stringValue": ""}},
        {"key": "no", "value": {"boolValue": false}},
        {"key": "low", "value": {"intValue": "-9223372036854775808"}},
        {"key": "third", "value": {"doubleValue": 0.1 + 0.2}},
        {"key": "odd", "value": {"doubleValue": "NaN"}},
        {"key": "list", "value": {"arrayValue": {"values": [{"arrayValue": {}}, {}]}}},
        {"key": "map", "value": {"kvlistValue": {"values": [{"key": "a", "value": {"bytesValue": "/wA="}}]}}},
    ]);
    let span = json!({
        "traceId": TRACE, "spanId": "00000000000000aa", "parentSpanId": "00000000000000bb",
        "traceState": "a=b", "name": "n", "kind": 3, "flags": 257, "attributes": attributes,
        "startTimeUnixNano": "1751474840301046016", "endTimeUnixNano": "18446744073709551615",
        "droppedAttributesCount": 1, "droppedEventsCount": 2, "droppedLinksCount": 3,
        "events": [{"timeUnixNano": "5", "name": "e", "attributes": attributes}],
        "links": [{"traceId": TRACE, "spanId": "00000000000000cc", "flags": 1}],
        "status": {"code": 2, "message": "m"},
    });
    json!({"resourceSpans": [{
        "resource": {"attributes": attributes, "entityRefs": [{"type": "t", "idKeys": ["a", ""]}]},
        "schemaUrl": "r",
        "scopeSpans": [{"scope": {"name": "s", "version": "1"}, "schemaUrl": "s", "spans": [span]}],
    }]})
}

#[test]
fn every_field_comes_back_as_it_was_sent_and_a_repeated_span_once() {
    let (request, mut trace) = (full_request(), Trace::default());
    for span in spans_of(&format!("[{request}, {request}]\n{request}")).unwrap() {
        assert_eq!(serde_json::from_slice::<Value>(&span.json).unwrap(), request);
        assert_eq!((&span.trace_id[..], span.start.0), (TRACE.as_bytes(), 1_751_474_840_301));
        trace.add(&span.json);
    }
    assert_eq!(serde_json::from_slice::<Value>(&trace.to_json()).unwrap(), request);
}

#[test]
fn what_real_dumps_write_is_stored_in_the_standard_form() {
    let dumped = r#"{"trace_id": "tH12H+eb6IruQTQs3VJyaA==", "spanId": "00000000000000AA",
        "parentSpanId": null, "kind": "SPAN_KIND_CLIENT", "status": {"code": "Error"}, "new": [{}],
        "name": "cut \ud83d", "start_time_unix_nano": 1751474840301046017, "endTimeUnixNano": 2e3,
        "traceState": "", "events": []}"#;
    let standard = json!({"traceId": TRACE, "spanId": "00000000000000aa", "kind": 3,
        "status": {"code": 2}, "name": "cut \u{fffd}\u{fffd}\u{fffd}",
        "startTimeUnixNano": "1751474840301046017", "endTimeUnixNano": "2000"});
    assert_eq!(stored(dumped), standard);
    for id in [TRACE, &TRACE.to_uppercase(), &format!("0x{TRACE}"), "tH12H-eb6IruQTQs3VJyaA"] {
        assert_eq!(parse_trace_id(id).as_deref(), Some(TRACE));
    }
    assert_eq!(["", "nonsense", "abc"].map(parse_trace_id), [None, None, None]);
}

#[test]
fn a_fault_names_its_field() {
    for (span, words) in [
        (r#"{"traceId": "not an id"}"#, "no valid traceId"),
        (r#"{"kind": "SIDEWAYS"}"#, "no valid kind"),
        (r#"{"startTimeUnixNano": -1}"#, "no valid startTimeUnixNano"),
        (r#"{"name": 7}"#, "a valid name"),
        (r#"{"attributes": {"a": 1}}"#, "no valid attributes"),
    ] {
        let fault = spans_of(&around(span)).err().unwrap();
        assert!(fault.contains(words), "{fault}");
    }
    assert!(["", "7", "{", "{} x"].iter().all(|text| spans_of(text).is_err()));
}

#[test]
fn both_conventions_give_a_meaning_and_the_resource_fills_the_rest() {
    let pairs = |pairs: &[(&str, &str)]| {
        Value::from_iter(
            pairs.iter().map(|(key, it)| json!({"key": key, "value": {"stringValue": it}})),
        )
    };
    let spans = [
        pairs(&[("llm.model_name", "m"), ("openinference.span.kind", "LLM"), ("agent.name", "a")]),
        pairs(&[
            ("gen_ai.request.model", "wanted"),
            ("gen_ai.response.model", "m"),
            ("gen_ai.operation.name", "chat"),
            ("gen_ai.agent.name", "a"),
        ]),
    ];
    let request = json!({"resourceSpans": [{
        "resource": {"attributes": pairs(&[("session.id", "s"), ("agent.name", "outer")])},
        "scopeSpans": [{"spans": spans.map(|attributes| json!({"attributes": attributes}))}],
    }]});
    let [session, agent, kind, model] = ["s", "a", "LLM", "m"].map(|text| Some(text.into()));
    let meanings = spans_of(&request.to_string()).unwrap().into_iter().map(|span| span.meaning);
    assert_eq!(Vec::from_iter(meanings), vec![Meaning { session, agent, kind, model }; 2]);
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut out = vec![number << 3 | 2];
    out.put_counted(content);
    out
}

#[test]
fn depth_and_repetition_have_limits() {
    let outcome = |group: Vec<u8>| split(&field(1, &group), &Mapping::default(), |_| Ok(()));
    let deep = (0..60).fold(Vec::new(), |value, _| field(5, &field(1, &value)));
    let nested = field(2, &field(2, &field(9, &field(2, &deep))));
    assert!(outcome(nested).unwrap().unwrap_err().to_string().contains("nested"));
    let repeated = [field(3, &vec![b'x'; 1 << 20]), field(2, &field(2, &[]).repeat(2000))];
    assert!(outcome(repeated.concat()).unwrap_err().reason.contains("1024 MiB"));
}

#[test]
fn a_span_that_escaping_makes_too_large_is_refused() {
    let name = "\\u0001".repeat((64 << 20) / 6);
    let span = format!(r#"{{"traceId":"{TRACE}","spanId":"00000000000000aa","name":"{name}"}}"#);
    assert!(spans_of(&around(&span)).is_err_and(|cause| cause.contains("a span is over 64 MiB")));
}

#[test]
fn a_damaged_request_is_refused_or_gives_sound_json() {
    let sound = json_to_protobuf(full_request().to_string().as_bytes()).unwrap();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let mut damaged = sound.clone();
        damaged[random.usize(..sound.len())] = random.u8(..);
        let check = |span: Span| {
            serde_json::from_slice::<Value>(&span.json).unwrap();
            Ok(())
        };
        accepted += split(&damaged, &Mapping::default(), check).unwrap().unwrap_or(0);
    }
    assert!((500..2500).contains(&accepted), "{accepted}");
}
