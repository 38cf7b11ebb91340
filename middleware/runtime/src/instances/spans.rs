//! A set of instants.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use eventloom_model::Timestamp;

pub(crate) type Span = RangeInclusive<Timestamp>;

/// Each span's last instant, by its first. No two overlap or touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spans(BTreeMap<Timestamp, Timestamp>);

impl Spans {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn first(&self) -> Option<Timestamp> {
        self.0.first_key_value().map(|(first, _)| *first)
    }

    #[inline]
    pub fn contains(&self, time: Timestamp) -> bool {
        !self.is_empty() && self.0.range(..=time).next_back().is_some_and(|(_, last)| time <= *last)
    }

    /// The earliest first.
    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.0.iter().map(|(first, last)| *first..=*last)
    }

    pub fn add(&mut self, span: Span) {
        if span.is_empty() {
            return;
        }
        let (mut first, mut last) = span.into_inner();
        while let Some((&start, &end)) = self.0.range(..=last.next()).next_back()
            && end.next() >= first
        {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    /// Takes out the instants up to and including one.
    pub fn take_through(&mut self, time: Timestamp) -> Self {
        let later = self.0.split_off(&time.next());
        let mut taken = std::mem::replace(&mut self.0, later);
        if let Some(last) = taken.values_mut().next_back().filter(|last| **last > time) {
            self.0.insert(time.next(), std::mem::replace(last, time));
        }
        Self(taken)
    }

    /// Its instants that lie in a span.
    pub fn within(&self, span: Span) -> impl Iterator<Item = Span> {
        let overlap = move |own: Span| *own.start().max(span.start())..=*own.end().min(span.end());
        self.iter().map(overlap).filter(|overlap| !overlap.is_empty())
    }
}

impl Extend<Span> for Spans {
    fn extend<T: IntoIterator<Item = Span>>(&mut self, spans: T) {
        spans.into_iter().for_each(|span| self.add(span));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::{Spans, Timestamp};

    proptest! {
        #[test]
        fn it_holds_the_instants_that_a_plain_set_does(
            added in proptest::collection::vec((0..60_i64, 0..8_i64), 0..12),
            cut in 0..70_i64,
        ) {
            let mut spans = Spans::default();
            spans.extend(added.iter().map(|(first, more)| Timestamp(*first)..=Timestamp(first + more)));
            let plain: BTreeSet<_> = added.iter().flat_map(|(first, more)| *first..=first + more).collect();
            let taken = spans.take_through(Timestamp(cut));
            for time in 0..70 {
                prop_assert_eq!(taken.contains(Timestamp(time)), plain.contains(&time) && time <= cut);
                prop_assert_eq!(spans.contains(Timestamp(time)), plain.contains(&time) && time > cut);
            }
        }
    }
}
