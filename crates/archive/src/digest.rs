//! The digest that an auditor keeps: a line for each topic, and a last line that vouches for all.

use std::fmt::Write as _;
use std::io::{self, Write};

use swarmlog_model::{Offset, TopicId, TopicName};

use crate::{Attestation, Chain};

const FIRST_LINE: &str = "swarmlog digest 1";
const LAST_WORD: &str = "digest ";

fn line_of(Attestation { topic, name, start, end, chain }: &Attestation) -> String {
    format!("{} {topic} {start}..{end} {name}\n", blake3::Hash::from(chain.0))
}

/// Of what the lines mean, so that it survives a change of line ends.
fn hash_of(attestations: &[Attestation]) -> blake3::Hash {
    let mut lines = format!("{FIRST_LINE}\n");
    attestations.iter().for_each(|one| _ = lines.write_str(&line_of(one)));
    blake3::hash(lines.as_bytes())
}

pub fn write(attestations: &[Attestation], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{FIRST_LINE}")?;
    attestations.iter().try_for_each(|one| out.write_all(line_of(one).as_bytes()))?;
    writeln!(out, "{LAST_WORD}{}", hash_of(attestations))
}

pub fn parse(text: &str) -> Result<Vec<Attestation>, String> {
    let mut lines = text.lines().zip(1u64..).filter(|(line, _)| !line.trim().is_empty());
    if lines.next().map(|(line, _)| line.trim()) != Some(FIRST_LINE) {
        return Err(format!("it does not start with {FIRST_LINE:?}"));
    }
    let mut attestations = Vec::new();
    while let Some((line, number)) = lines.next() {
        if let Some(hash) = line.trim().strip_prefix(LAST_WORD) {
            return match lines.next() {
                _ if hash != hash_of(&attestations).to_hex().as_str() => {
                    Err("it has been changed".into())
                }
                Some(_) => Err(format!("it goes on after line {number}")),
                None => Ok(attestations),
            };
        }
        let malformed = || format!("line {number} is not of the form HASH ID START..END TOPIC");
        attestations.push(parse_line(line).ok_or_else(malformed)?);
    }
    Err("it lacks its last line".into())
}

fn parse_line(line: &str) -> Option<Attestation> {
    let mut words = line.splitn(4, ' ');
    let chain = Chain(blake3::Hash::from_hex(words.next()?).ok()?.into());
    let topic = TopicId(words.next()?.parse().ok()?);
    let (start, end) = words.next()?.split_once("..")?;
    let (start, end) = (Offset(start.parse().ok()?), Offset(end.parse().ok()?));
    Some(Attestation { topic, name: TopicName::parse(words.next()?).ok()?, start, end, chain })
}
