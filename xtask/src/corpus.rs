//! The agent events that the suites and benchmarks send: `messages.jsonl` and `spans.jsonl`, with
//! one `{"key": …, "value": …}` a line.
//!
//! Recorded events are used where they lie beside the checkout. Elsewhere we generate files with
//! the same counts and sizes, which compress about as well.

use std::f64::consts::TAU;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use crate::workspace::{root, tools};

/// What a recorded file looks like. The sizes of its values are close to log-normal.
struct Shape {
    file: &'static str,
    events: usize,
    keys: usize,
    median_bytes: f64,
    mean_bytes: f64,
    largest_bytes: f64,
}

const SHAPES: [Shape; 2] = [
    Shape {
        file: "messages.jsonl",
        events: 5_308,
        keys: 200,
        median_bytes: 208.0,
        mean_bytes: 605.0,
        largest_bytes: 9_279.0,
    },
    Shape {
        file: "spans.jsonl",
        events: 702,
        keys: 22,
        median_bytes: 5_978.0,
        mean_bytes: 8_718.0,
        largest_bytes: 68_352.0,
    },
];

/// Agents repeat their prompts and tool results. This count sets how well the text compresses.
const SENTENCES: usize = 150;
const ROLES: [&str; 4] = ["system", "user", "assistant", "tool"];
const WORDS: &str = "the a to of and for with your please confirm reservation flight passenger \
    payment cabin economy business baggage refund cancel change search result tool call answer \
    question compare estimate population city average total price date origin destination \
    available policy before after must cannot first then Zürich 東京 km² \"quoted\"";

/// `SWARMLOG_CORPUS` if set, else the recorded events, else generated ones.
pub fn directory() -> Result<PathBuf> {
    if let Some(directory) = env::var_os("SWARMLOG_CORPUS") {
        return Ok(std::path::absolute(directory)?);
    }
    let recorded = root().join("../shared/corpus");
    if SHAPES.iter().all(|shape| recorded.join(shape.file).is_file()) {
        return Ok(recorded.canonicalize()?);
    }
    let generated = tools("corpus");
    fs::create_dir_all(&generated)?;
    for shape in &SHAPES {
        // Replaced whole, since another suite may be reading it.
        let draft = tempfile::NamedTempFile::new_in(&generated)?;
        fs::write(&draft, shape.generate())?;
        draft.persist(generated.join(shape.file))?;
    }
    Ok(generated)
}

impl Shape {
    fn generate(&self) -> String {
        let mut rng = Rng::with_seed(1);
        let words: Vec<_> = WORDS.split_whitespace().collect();
        let sentences: Vec<_> = (0..SENTENCES).map(|_| sentence(&words, &mut rng)).collect();
        let keys: Vec<_> = (0..self.keys).map(|_| format!("{:032x}", rng.u128(..))).collect();

        let mut lines = String::new();
        for _ in 0..self.events {
            let role = ROLES[rng.usize(..ROLES.len())];
            let envelope_bytes = json!({ "role": role, "content": "" }).to_string().len();
            let content_bytes = self.value_bytes(&mut rng).saturating_sub(envelope_bytes);
            let mut content = format!("#{} ", rng.u16(..));
            while content.len() < content_bytes {
                content += &sentences[rng.usize(..SENTENCES)];
            }
            content.truncate(content.floor_char_boundary(content_bytes));
            let value = json!({ "role": role, "content": content }).to_string();
            lines += &json!({ "key": keys[rng.usize(..self.keys)], "value": value }).to_string();
            lines.push('\n');
        }
        lines
    }

    fn value_bytes(&self, rng: &mut Rng) -> usize {
        let sigma = (2.0 * (self.mean_bytes / self.median_bytes).ln()).sqrt();
        // The Box-Muller transform.
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        (self.median_bytes * (sigma * normal).exp()).min(self.largest_bytes) as usize
    }
}

fn sentence(words: &[&str], rng: &mut Rng) -> String {
    let chosen: Vec<_> = (0..rng.usize(8..24)).map(|_| words[rng.usize(..words.len())]).collect();
    format!("{} {}. ", chosen.join(" "), rng.u32(..100_000))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Event {
        key: String,
        value: String,
    }

    #[test]
    fn generated_files_have_the_shape_of_the_recorded_ones() {
        for shape in &SHAPES {
            let events: Vec<Event> =
                shape.generate().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            let keys: BTreeSet<_> = events.iter().map(|event| &event.key).collect();
            assert_eq!((events.len(), keys.len()), (shape.events, shape.keys));

            let mut sizes: Vec<_> = events.iter().map(|event| event.value.len() as f64).collect();
            sizes.sort_by(f64::total_cmp);
            let mean = sizes.iter().sum::<f64>() / sizes.len() as f64;
            for ratio in [sizes[sizes.len() / 2] / shape.median_bytes, mean / shape.mean_bytes] {
                assert!((0.85..1.15).contains(&ratio), "{}: off by {ratio}", shape.file);
            }
        }
    }
}
