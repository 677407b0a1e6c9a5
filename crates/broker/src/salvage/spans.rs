//! A set of offsets in which a run of any length costs the same.

use std::collections::BTreeMap;

use swarmlog_model::{Offset, Span};

/// The end of each run, by its start. No two touch.
#[derive(Clone, Default)]
pub(super) struct Spans(BTreeMap<Offset, Offset>);

impl Spans {
    pub fn insert(&mut self, Span { mut start, mut end }: Span) {
        if start >= end {
            return;
        }
        while let Some((&other_start, &other_end)) =
            self.0.range(..=end).next_back().filter(|(_, other_end)| **other_end >= start)
        {
            self.0.remove(&other_start);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.0.insert(start, end);
    }

    pub fn end(&self) -> Offset {
        self.0.values().next_back().copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.0.iter().map(|(&start, &end)| Span { start, end })
    }

    /// The runs of `within` that are not in the set.
    pub fn missing(&self, within: Span) -> Vec<Span> {
        let (mut missing, mut start) = (Vec::new(), within.start);
        for run in self.iter().chain([Span { start: within.end, end: within.end }]) {
            let end = run.start.min(within.end);
            missing.extend((start < end).then_some(Span { start, end }));
            start = start.max(run.end);
        }
        missing
    }
}

impl Extend<Span> for Spans {
    fn extend<I: IntoIterator<Item = Span>>(&mut self, spans: I) {
        spans.into_iter().for_each(|span| self.insert(span));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_and_what_is_left_out_is_missing() {
        let span = |(start, end)| Span { start: Offset(start), end: Offset(end) };
        let mut spans = Spans::default();
        spans.extend([(8, 9), (0, 2), (4, 5), (2, 3), (6, 6), (7, 12), (20, 1 << 50)].map(span));
        assert!(spans.iter().eq([(0, 3), (4, 5), (7, 12), (20, 1 << 50)].map(span)));
        assert_eq!(spans.missing(span((1, 15))), [(3, 4), (5, 7), (12, 15)].map(span));
        assert_eq!(spans.missing(span((15, 13))), []);
    }
}
