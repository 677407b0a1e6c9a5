//! The lists of topics that clients match their patterns against.

use swarmlog_model::{Answer, RefusalKind, RequestId, TopicName};

use super::replies::outcome;
use crate::proto::{self, Body, TopicsMode};

/// Leaves out topics that cannot match. The client applies the pattern, in its own dialect.
pub struct TopicFilter {
    mode: TopicsMode,
    prefix: String,
}

impl TopicFilter {
    pub(super) fn new(ask: &proto::GetTopics) -> Self {
        let mode = TopicsMode::try_from(ask.mode()).unwrap_or(TopicsMode::Persistent);
        Self { mode, prefix: literal_prefix(without_domain(ask.topics_pattern())).into() }
    }

    pub fn admits(&self, topic: &TopicName) -> bool {
        let excluded =
            if topic.is_persistent() { TopicsMode::NonPersistent } else { TopicsMode::Persistent };
        self.mode != excluded && without_domain(topic.as_str()).starts_with(&self.prefix)
    }
}

fn without_domain(name: &str) -> &str {
    let path = |domain: &&str| name.strip_prefix(domain)?.strip_prefix("://");
    TopicName::DOMAINS.iter().find_map(path).unwrap_or(name)
}

/// What every match starts with. A pattern that names no namespace is left to the client.
fn literal_prefix(pattern: &str) -> &str {
    let is_literal = |c: char| c.is_ascii_alphanumeric() || "-_=:/".contains(c);
    let (literal, rest) =
        pattern.split_at(pattern.find(|c| !is_literal(c)).unwrap_or(pattern.len()));
    if pattern.contains('|') || literal.matches('/').count() != 2 {
        return "";
    }
    &literal[..literal.len() - usize::from(rest.starts_with(['*', '?', '{']))]
}

pub fn listed(request: RequestId, answer: Answer<Vec<TopicName>>, bytes_max: usize) -> Body {
    let size =
        |topics: &[TopicName]| topics.iter().map(|topic| 3 + topic.as_str().len()).sum::<usize>();
    match answer {
        Ok(topics) if size(&topics) <= bytes_max => {
            let topics = topics.iter().map(TopicName::to_string).collect();
            Body::GetTopicsOfNamespaceResponse(proto::TopicsResponse {
                request_id: request.0,
                topics,
            })
        }
        Ok(topics) => {
            let reason =
                format!("the names of these {} topics are over maxMessageSize", topics.len());
            outcome(request, Err(RefusalKind::NotAllowed.because(reason)))
        }
        Err(refusal) => outcome(request, Err(refusal)),
    }
}

#[test]
fn only_what_every_match_starts_with_is_a_prefix() {
    for (pattern, prefix) in [
        ("t/n/agent-.*", "t/n/agent-"),
        ("t/n/agents?", "t/n/agent"),
        ("t/n/ab{0,2}", "t/n/a"),
        ("t/n/ab+", "t/n/ab"),
        ("t/n/a|t/n/b", ""),
        ("t.x/n/a", ""),
        ("agent-.*", ""),
        ("(?i)t/n/a", ""),
        ("t/n/é*", "t/n/"),
    ] {
        assert_eq!(literal_prefix(pattern), prefix, "{pattern}");
    }
}

#[test]
fn names_that_fit_no_frame_are_refused_and_not_cut() {
    let topic = TopicName::parse("persistent://t/n/agent").unwrap();
    let list = |count| listed(RequestId(1), Ok(vec![topic.clone(); count]), 100);
    assert!(matches!(list(4), Body::GetTopicsOfNamespaceResponse(all) if all.topics.len() == 4));
    assert!(matches!(list(5), Body::Error(error) if error.message.contains("maxMessageSize")));
}
