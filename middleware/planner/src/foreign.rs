//! Patterns shared between servers: how to send them with their meaning intact, and which may be reused.

use eventloom_model::{Condition, Feature, Name, Pattern, Request, ServiceId};

use crate::brief::Brief;
use crate::catalog::Catalog;
use crate::outline::Outline;
use crate::resolve::spell_out;

/// An instance's pattern with definite features and units, as text can carry it to another server. None if the
/// request's text no longer means what the instance runs.
pub fn portable_pattern(
    catalog: &Catalog,
    request: &Request,
    key: Option<&Name>,
    brief: &Brief,
) -> Option<Pattern> {
    // A query's graphs, and any other kind of feature, are something that only this server has.
    brief.pattern.conditions().iter().all(|condition| condition.query().is_none()).then_some(())?;
    brief.signals().try_for_each(|signal| matches!(signal.feature, Feature::Named(_)).then_some(()))?;
    let feature = key.map(|key| catalog.names.features.resolve(key));
    let pattern = spell_out(catalog, &request.pattern, feature.as_ref()).ok();
    // Where a constant has taken a signal's place, the text may no longer say what a label stands for.
    let keeps_label = |condition: &Condition| {
        condition
            .label
            .as_ref()
            .is_none_or(|label| condition.clone().labelled(label.name.clone()) == *condition)
    };
    pattern.filter(|pattern| {
        pattern.canonical() == brief.pattern && pattern.conditions().into_iter().all(keeps_label)
    })
}

/// Whether that seniority would keep a service from a brief.
pub fn would_bar(catalog: &Catalog, id: ServiceId, seniority: Option<u32>, brief: &Brief) -> bool {
    let pattern = catalog.entry(id).pattern.as_ref().filter(|_| seniority > catalog.entry(id).seniority);
    pattern.is_some_and(|pattern| brief.could_feed(&Outline::new(pattern), || seniority))
}

impl Brief {
    /// Whether another server's request might depend on this one. Along every chain of reuse either the pattern shrinks
    /// or the seniority falls, so no chain closes, whatever each server decides.
    #[inline]
    pub(crate) fn could_feed(&self, offer: &Outline, seniority: impl FnOnce() -> Option<u32>) -> bool {
        offer.root().slots.len() >= self.slots.len() && seniority() >= Some(self.seniority)
    }
}
