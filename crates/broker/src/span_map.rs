//! Values for spans of offsets that do not overlap.

use std::collections::BTreeMap;

use swarmlog_model::{Offset, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SpanMap<T> {
    by_end: BTreeMap<Offset, (Offset, T)>,
}

impl<T> Default for SpanMap<T> {
    fn default() -> Self {
        Self { by_end: BTreeMap::new() }
    }
}

impl<T> SpanMap<T> {
    pub fn len(&self) -> usize {
        self.by_end.len()
    }

    pub fn insert(&mut self, span: Span, value: T) -> Option<T> {
        self.by_end.insert(span.end, (span.start, value)).map(|(_, old)| old)
    }

    pub fn remove(&mut self, span: Span) -> Option<T> {
        self.by_end.remove(&span.end).map(|(_, value)| value)
    }

    /// The spans that end after `offset`, in order.
    pub fn iter_from(&self, offset: Offset) -> impl DoubleEndedIterator<Item = (Span, &T)> {
        self.by_end
            .range(offset + 1..)
            .map(|(&end, (start, value))| (Span { start: *start, end }, value))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Span, &T)> {
        self.iter_from(Offset(0))
    }

    pub fn containing(&self, offset: Offset) -> Option<(Span, &T)> {
        self.iter_from(offset).next().filter(|(span, _)| span.start <= offset)
    }

    /// Removes the spans that overlap `within` and pass `test`, and hands their values to `taken`.
    pub fn take_where(
        &mut self,
        within: Span,
        test: impl Fn(Span) -> bool,
        mut taken: impl FnMut(T),
    ) {
        let mut from = within.start;
        while from < within.end {
            let next = self.iter_from(from).next().map(|(span, _)| span);
            let Some(span) = next.filter(|span| span.start < within.end) else { return };
            if test(span) {
                self.remove(span).map(&mut taken);
            }
            from = span.end;
        }
    }
}
