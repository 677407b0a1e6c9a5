use serde_json::json;

use super::*;

/// Each is an id, its parent's, a start, a kind, and input tokens.
fn story(spans: &[(&str, &str, u64, &str, u64)]) -> Story {
    let mut trace = Trace::default();
    trace.add(b"not a span");
    for (id, parent, start, kind, tokens) in spans {
        let span = json!({
            "traceId": "01", "spanId": id, "parentSpanId": parent, "name": id,
            "startTimeUnixNano": format!("{start}000"), "endTimeUnixNano": format!("{}000", start + 5),
            "attributes": [
                {"key": "openinference.span.kind", "value": {"stringValue": kind}},
                {"key": "llm.token_count.prompt", "value": {"intValue": tokens.to_string()}},
                {"key": "list", "value": {"arrayValue": {"values": [{"intValue": "1"}, {"stringValue": "x"}]}}},
            ],
        });
        trace.add(
            json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).to_string().as_bytes(),
        );
    }
    trace.story(&Mapping::default())
}

fn shape(story: &Story) -> Vec<(&str, usize)> {
    story.steps.iter().map(|step| (&*step.span_id, step.depth)).collect()
}

#[test]
fn children_that_came_first_lie_under_their_parent_whose_tokens_are_not_counted_again() {
    let story =
        story(&[("c", "a", 30, "LLM", 4), ("b", "a", 20, "LLM", 3), ("a", "", 10, "AGENT", 7)]);
    assert_eq!(shape(&story), [("a", 0), ("b", 1), ("c", 1)]);
    let (agent, calls) = (Some("a".into()), 2);
    assert_eq!(story.tokens, [Tokens { agent, calls, input_tokens: 7, ..Tokens::default() }]);
    let Outline { has_root, start_micros, duration_micros, input_tokens, .. } = story.outline;
    assert_eq!((has_root, start_micros, duration_micros, input_tokens), (true, 10, 25, 7));
    assert_eq!(story.steps[0].attributes["list"], r#"[1,"x"]"#);
}

#[test]
fn a_missing_root_and_a_ring_of_parents_lose_no_step() {
    let parents = [("b", "a"), ("c", "b"), ("d", "e"), ("e", "d"), ("f", "f")];
    let story = story(&parents.map(|(id, parent)| (id, parent, 1, "CHAIN", 0)));
    assert_eq!(shape(&story), [("b", 0), ("c", 1), ("d", 0), ("e", 1), ("f", 0)]);
    assert!(!story.outline.has_root);
}
