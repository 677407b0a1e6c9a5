//! Which parts of a segment hold which ledger, so that a replay skips other bundles' data.

use std::collections::BTreeMap;
use std::ops::Range;

use swarmlog_model::encoding::{Malformed, Reader, Writer};
use swarmlog_model::store::LedgerId;

/// Reading through a gap of this size costs about as much as one more read.
pub(crate) const GAP_BYTES_MAX: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Contents {
    /// Each run starts and ends with a frame of its ledger, and may have others' in between.
    runs: BTreeMap<LedgerId, Vec<Range<usize>>>,
}

impl Contents {
    pub fn add(&mut self, ledger: LedgerId, frame: Range<usize>) {
        let runs = self.runs.entry(ledger).or_default();
        match runs.last_mut() {
            Some(last) if frame.start - last.end <= GAP_BYTES_MAX => last.end = frame.end,
            _ => runs.push(frame),
        }
    }

    pub fn runs_of(&self, ledger: LedgerId) -> Vec<Range<usize>> {
        self.runs.get(&ledger).cloned().unwrap_or_default()
    }

    pub fn ledgers(&self) -> Vec<LedgerId> {
        self.runs.keys().copied().collect()
    }

    /// One run for each ledger.
    pub fn outline(&self) -> Self {
        let whole = |runs: &[Range<usize>]| Some(runs.first()?.start..runs.last()?.end);
        let runs = self.runs.iter().map(|(ledger, runs)| (*ledger, Vec::from_iter(whole(runs))));
        Self { runs: runs.collect() }
    }

    pub fn end(&self) -> usize {
        self.runs.values().flatten().map(|run| run.end).max().unwrap_or(0)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_count(self.runs.len());
        for (ledger, runs) in &self.runs {
            out.put_number(ledger.0);
            out.put_count(runs.len());
            for run in runs {
                out.put_count(run.start);
                out.put_count(run.end);
            }
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let ledgers = Reader::new(bytes).list(|reader| {
            let ledger = LedgerId(reader.number()?);
            let position = |reader: &mut Reader| reader.number::<u32>().map(|at| at as usize);
            Ok((ledger, reader.list(|reader| Ok(position(reader)?..position(reader)?))?))
        })?;
        Ok(Self { runs: ledgers.into_iter().collect() })
    }
}
