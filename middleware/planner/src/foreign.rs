//! Patterns that cross from one server to another: what they mean there, and which may be reused.

use eventloom_model::{Feature, Name, Offer, Pattern, Request, ServiceId, Signal, Unit};
use rustc_hash::FxHashMap;

use crate::brief::Brief;
use crate::catalog::Catalog;
use crate::outline::Outline;

impl Catalog {
    /// An instance's pattern with definite features and units, as text can carry it to another server.
    /// None if the request's words no longer mean what the instance runs.
    pub fn portable(&self, request: &Request, key: Option<&Name>, brief: &Brief) -> Option<Pattern> {
        // A query's graphs, and any other kind of feature, are something that only this server has.
        brief.pattern.conditions().iter().all(|condition| condition.query().is_none()).then_some(())?;
        brief.signals().try_for_each(|signal| matches!(signal.feature, Feature::Named(_)).then_some(()))?;
        let feature = key.map(|key| self.names.features.resolve(key));
        let pattern = self.spell_out(&request.pattern, feature.as_ref()).ok();
        pattern.filter(|pattern| pattern.canonical() == brief.pattern)
    }

    /// The unit in which a complex service's signal is taken here.
    pub fn unit_of(&self, signal: &Signal) -> Option<Unit> {
        signal.unit.clone().or_else(|| self.usual_unit(&self.key_of(signal)?).cloned())
    }

    /// Marks a complex service as a request of this seniority on a server that may reuse ours.
    pub fn set_seniority(&mut self, id: ServiceId, seniority: Option<u32>) {
        self.entry_mut(id).seniority = seniority;
    }

    /// Whether that seniority would keep a service from a brief.
    pub fn would_bar(&self, id: ServiceId, seniority: Option<u32>, brief: &Brief) -> bool {
        let pattern = self.entry(id).pattern.as_ref().filter(|_| seniority > self.entry(id).seniority);
        pattern.is_some_and(|pattern| brief.could_feed(&Outline::new(pattern), || seniority))
    }

    pub(crate) fn usual_unit(&self, key: &(Name, Name)) -> Option<&Unit> {
        self.units.get(key).or_else(|| self.borrowed_units.get(key))
    }

    /// With no sensor of its own, a request that names no unit could otherwise reuse nothing that does.
    pub(crate) fn borrow_units(&mut self) {
        let mut units = FxHashMap::default();
        for service in self.complex.iter().filter_map(|id| self.entry(*id).service.as_deref()) {
            let Offer::Matches(pattern) = &service.offer else { continue };
            for signal in pattern.signals() {
                if let Some(unit) = &signal.unit
                    && let Some(key) = self.key_of(signal).filter(|key| !self.providers.contains_key(key))
                {
                    units.entry(key).or_insert_with(|| unit.clone());
                }
            }
        }
        self.borrowed_units = units;
    }

    fn key_of(&self, signal: &Signal) -> Option<(Name, Name)> {
        let Feature::Named(feature) = &signal.feature else { return None };
        Some((self.names.terms.resolve(&signal.property), self.names.features.resolve(feature)))
    }
}

impl Brief {
    /// Whether another server's request might be resting on this one. Along every chain of reuse either
    /// the pattern shrinks or the seniority falls, so no chain closes, whatever each server decides.
    #[inline]
    pub(crate) fn could_feed(&self, offer: &Outline, seniority: impl FnOnce() -> Option<u32>) -> bool {
        offer.root().slots.len() >= self.slots.len() && seniority() >= Some(self.seniority)
    }
}
