//! What a span is to an agent's run, by OpenInference's attributes or OpenTelemetry's for GenAI.

use serde::{Deserialize, Serialize};

/// A longer text is no name.
const NAME_BYTES_MAX: usize = 200;

/// For each meaning the attributes that give it. The first that a span has counts, and then the
/// first that its resource has.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub session: Vec<String>,
    pub agent: Vec<String>,
    pub kind: Vec<String>,
    pub model: Vec<String>,
}

impl Default for Mapping {
    fn default() -> Self {
        let list = |names: &str| names.split_whitespace().map(String::from).collect();
        Self {
            session: list("session.id gen_ai.conversation.id"),
            agent: list("agent.name gen_ai.agent.name gen_ai.agent.id graph.node.id"),
            kind: list("openinference.span.kind gen_ai.operation.name"),
            model: list(
                "llm.model_name llm.response.model_name llm.request.model_name \
                 gen_ai.response.model gen_ai.request.model embedding.model_name",
            ),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meaning {
    pub session: Option<String>,
    pub agent: Option<String>,
    /// One of OpenInference's, where the attribute has a counterpart there.
    pub kind: Option<String>,
    pub model: Option<String>,
}

impl Mapping {
    /// `text_of` is asked only for the values that matter. `fallback` fills what is left.
    pub(crate) fn read<'a, V>(
        &self,
        attributes: impl Iterator<Item = (&'a [u8], V)>,
        text_of: impl Fn(&V) -> Option<String>,
        fallback: &Meaning,
    ) -> Meaning {
        let lists = [&self.session, &self.agent, &self.kind, &self.model];
        let mut best = [const { (usize::MAX, None) }; 4];
        for (key, value) in attributes {
            for (names, best) in lists.iter().zip(&mut best) {
                if let Some(rank) = names.iter().position(|name| name.as_bytes() == key)
                    && rank < best.0
                    && let Some(text) = text_of(&value)
                    && (1..=NAME_BYTES_MAX).contains(&text.len())
                {
                    *best = (rank, Some(text));
                }
            }
        }
        let [session, agent, kind, model] = best.map(|(_, text)| text);
        Meaning {
            session: session.or_else(|| fallback.session.clone()),
            agent: agent.or_else(|| fallback.agent.clone()),
            kind: kind.map(usual_kind).or_else(|| fallback.kind.clone()),
            model: model.or_else(|| fallback.model.clone()),
        }
    }
}

fn usual_kind(kind: String) -> String {
    let usual = match kind.as_str() {
        "chat" | "text_completion" | "generate_content" => "LLM",
        "invoke_agent" | "create_agent" => "AGENT",
        "execute_tool" => "TOOL",
        "embeddings" => "EMBEDDING",
        "retrieval" => "RETRIEVER",
        "invoke_workflow" => "CHAIN",
        other => other,
    };
    usual.to_ascii_uppercase()
}
