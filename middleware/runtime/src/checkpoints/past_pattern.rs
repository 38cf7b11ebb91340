//! The pattern that an instance had before an edit, or before its names came to resolve to other features.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_language::parse_requests;
use eventloom_model::{Feature, Name, Request};
use eventloom_planner::{Brief, Catalog, Meanings};

use crate::instances::Epoch;

/// How an epoch's pattern differs from the next one's.
#[derive(Clone, Debug, PartialEq)]
pub struct PastPattern {
    /// None if it was written in the same way.
    pub request: Option<String>,
    /// All of its meanings if it has a text of its own, and otherwise those that only one of the two has.
    pub meanings: Meanings,
}

/// Strips the common prefix and suffix from two lists.
pub(super) fn differing<'a, T: PartialEq>(one: &'a [T], other: &'a [T]) -> (&'a [T], &'a [T]) {
    let head = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    let (one, other) = (&one[head..], &other[head..]);
    let tail = one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count();
    (&one[..one.len() - tail], &other[..other.len() - tail])
}

fn symmetric_difference(one: &[(u32, Name)], other: &[(u32, Name)]) -> Meanings {
    let (one, other) = differing(one, other);
    BTreeSet::from_iter(one).symmetric_difference(&BTreeSet::from_iter(other)).copied().cloned().collect()
}

/// Whether an earlier pattern can be rebuilt from its text and meanings. It cannot if it differs in a stream or in a
/// property's synonyms, or if it reads matches, whose own pattern may have changed too.
pub(super) fn can_be_stored(epoch: &Epoch, next: &Epoch) -> bool {
    let reads_matches =
        || epoch.brief.signals().any(|signal| matches!(signal.feature, Feature::Matches { .. }));
    !has_other_pattern(epoch, next) || (!reads_matches() && PastPattern::of(epoch, next).is_some())
}

pub(super) fn has_other_pattern(epoch: &Epoch, next: &Epoch) -> bool {
    !Arc::ptr_eq(&epoch.brief, &next.brief) && epoch.brief.pattern != next.brief.pattern
}

impl PastPattern {
    /// None if they do not differ.
    pub(super) fn of(epoch: &Epoch, next: &Epoch) -> Option<Self> {
        if epoch.request.pattern == next.request.pattern {
            let meanings = symmetric_difference(&epoch.brief.meanings, &next.brief.meanings);
            return (!meanings.is_empty()).then_some(Self { request: None, meanings });
        }
        // The name of a `clear when` pattern cannot be written.
        let request = Request { name: "former".into(), ..epoch.request.unwritten() };
        Some(Self { request: Some(request.to_string()), meanings: epoch.brief.meanings.clone() })
    }

    /// `feature` is what the instance's `for each` variable stands for.
    pub(super) fn restore(
        &self,
        catalog: &Catalog,
        next: &Epoch,
        feature: Option<&Name>,
        seniority: u32,
    ) -> Option<(Arc<Request>, Arc<Brief>)> {
        let (request, meanings) = match &self.request {
            Some(text) => (Arc::new(parse_requests(text).ok()?.pop()?), self.meanings.clone()),
            None => (next.request.clone(), symmetric_difference(&next.brief.meanings, &self.meanings)),
        };
        let brief = Brief::former(catalog, &request, feature, seniority, &meanings).ok()?;
        Some((request, Arc::new(brief)))
    }
}
