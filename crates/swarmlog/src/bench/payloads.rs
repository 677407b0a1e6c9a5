//! The entries that a run sends in turn, packed ahead of time so that the generator is cheap.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use bytes::Bytes;
use swarmlog_pulsar::message::{Message, Packed};
use swarmlog_pulsar::proto::{Compression, MessageMetadata, SingleMessageMetadata};

use super::workload::{Name, Workload};

const KEYS: usize = 10_000;
const PREPARED_BYTES: usize = 16 << 20;
/// A text that repeats within LZ4's window would compress better than real traffic.
const TEXT_BYTES_MIN: usize = 256 << 10;

pub fn prepare(workload: &Workload, corpus: Option<&Path>) -> anyhow::Result<Vec<Packed>> {
    let mut random = fastrand::Rng::with_seed(1);
    let text = Bytes::from(match corpus {
        _ if workload.name == Name::Bulk => (0..PREPARED_BYTES).map(|_| random.u8(..)).collect(),
        Some(path) => {
            read_corpus(path).with_context(|| format!("cannot use {}", path.display()))?
        }
        None => agent_events(&mut random),
    });
    let size = workload.message_bytes();
    let mut slices = text.chunks_exact(size).cycle().map(|slice| {
        let key = format!("agent-{}", random.usize(..KEYS));
        let metadata =
            SingleMessageMetadata { partition_key: Some(key.into()), ..Default::default() };
        Message { metadata, value: text.slice_ref(slice) }
    });
    let entries = (0..PREPARED_BYTES / size / workload.entry_messages() as usize).map(|_| {
        let mut messages: Vec<_> =
            slices.by_ref().take(workload.entry_messages() as usize).collect();
        match workload.batch {
            Some(_) => Packed::batch(messages, Compression::Lz4),
            None => Ok(Packed::single(messages.remove(0), &MessageMetadata::default())),
        }
    });
    Ok(entries.collect::<Result<_, _>>()?)
}

fn read_corpus(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    std::fs::File::open(path)?.take(PREPARED_BYTES as u64).read_to_end(&mut text)?;
    ensure!(text.len() >= TEXT_BYTES_MIN, "a corpus needs at least {TEXT_BYTES_MIN} bytes");
    Ok(text)
}

/// Chat turns made of recurring sentences and fresh identifiers, as agents write them.
fn agent_events(random: &mut fastrand::Rng) -> Vec<u8> {
    const WORDS: &str = "the a your please confirm booking flight payment refund search result \
        tool call returned error retry user agent policy cabin baggage total change cancel \
        reservation details available before after with from to is are was can will not must";
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut sentence =
        |_| (0..random.usize(12..40)).map(|_| words[random.usize(..words.len())]).collect();
    let sentences: Vec<Vec<_>> = (0..120).map(&mut sentence).collect();
    let mut text = Vec::with_capacity(PREPARED_BYTES);
    while text.len() < PREPARED_BYTES / 4 {
        let role = ["user", "assistant", "tool"][random.usize(..3)];
        let said =
            (0..random.usize(1..6)).map(|_| sentences[random.usize(..sentences.len())].join(" "));
        let (content, id) = (said.collect::<Vec<_>>().join(". "), random.u64(..));
        writeln!(text, r#"{{"role":"{role}","call_id":"{id:016x}","content":"{content}"}}"#)
            .expect("writing to a vector cannot fail");
    }
    text
}
