//! One instance of a request, as the planner takes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{Bound, Combine, EngineKind, Metrics, Name, Pattern, Request, Signal, Strategy, Unit};

use crate::catalog::{Catalog, FIRST_REQUEST_RANK, features_of};
use crate::outline::Outline;
use crate::refusal::Reason;
use crate::resolve::{Meanings, spell_out_as};
use crate::streams::check_seniority;

pub struct Brief {
    /// Resolved and canonical.
    pub pattern: Pattern,
    pub meanings: Meanings,
    /// Those of its labels, if any has one.
    pub units: Option<Arc<[(Name, Unit)]>>,
    pub bounds: Vec<Bound>,
    pub(crate) weights: Metrics<f64>,
    pub strategy: Strategy,
    pub engine: EngineKind,
    pub combine: Option<Combine>,
    pub(crate) margin: Option<f64>,
    pub(crate) outline: Outline,
    /// Its distinct signals, each with its slots.
    pub(crate) signals: Box<[(Signal, Vec<u32>)]>,
    /// By slot, the place of its signal in `signals`.
    pub(crate) slots: Vec<usize>,
    /// It may use the services that rank before this.
    pub(crate) rank: u32,
    pub(crate) seniority: u32,
}

fn weights(request: &Request) -> Metrics<f64> {
    if request.weights.iter().all(|(_, weight)| *weight == 0.0) { Metrics([1.0; 8]) } else { request.weights }
}

impl Brief {
    /// Builds the brief of one instance. `feature` is what the `for each` variable stands for. An instance reuses only
    /// running requests of a lower `seniority`, so none can come to depend on itself.
    pub fn new(
        catalog: &Catalog,
        request: &Request,
        feature: Option<&Name>,
        seniority: u32,
    ) -> Result<Self, Reason> {
        Self::resolved(catalog, request, feature, seniority, None)
    }

    /// Rebuilds an earlier brief from the [`Self::meanings`] that it had.
    pub fn former(
        catalog: &Catalog,
        request: &Request,
        feature: Option<&Name>,
        seniority: u32,
        meanings: &[(u32, Name)],
    ) -> Result<Self, Reason> {
        Self::resolved(catalog, request, feature, seniority, Some(meanings))
    }

    fn resolved(
        catalog: &Catalog,
        request: &Request,
        feature: Option<&Name>,
        seniority: u32,
        former: Option<&[(u32, Name)]>,
    ) -> Result<Self, Reason> {
        let (pattern, meanings) = spell_out_as(catalog, &request.pattern, feature, former)?;
        let pattern = pattern.canonical();
        pattern.signals().try_for_each(|signal| check_seniority(catalog, signal, seniority))?;
        let mut signals: BTreeMap<Signal, Vec<u32>> = BTreeMap::new();
        pattern
            .signals()
            .zip(0..)
            .for_each(|(signal, slot)| signals.entry(signal.clone()).or_default().push(slot));
        let mut slots = vec![0; signals.values().map(Vec::len).sum()];
        for (number, own) in signals.values().enumerate() {
            own.iter().for_each(|slot| slots[*slot as usize] = number);
        }
        // A reused request changes its sources as it likes. One that limits its own changes cannot rest on that.
        // Nor can one that asks for a median.
        let reuses = matches!(request.strategy, Strategy::Incremental | Strategy::Global)
            && request.combine != Some(Combine::Median);
        Ok(Self {
            outline: Outline::new(&pattern),
            units: Some(pattern.label_units()).filter(|units| !units.is_empty()).map(Arc::from),
            pattern,
            meanings,
            bounds: request.bounds.clone(),
            weights: weights(request),
            strategy: request.strategy,
            engine: request.engine,
            combine: request.combine,
            margin: request.margin,
            signals: signals.into_iter().collect(),
            slots,
            rank: FIRST_REQUEST_RANK + if reuses { seniority } else { 0 },
            seniority,
        })
    }

    /// A copy with this request's `prefer`.
    pub fn preferring(&self, request: &Request) -> Self {
        Self { weights: weights(request), ..self.copy() }
    }

    /// A copy with `combine auto`.
    pub(crate) fn combining(&self) -> Self {
        Self { combine: Some(Combine::Auto), ..self.copy() }
    }

    fn copy(&self) -> Self {
        Self {
            pattern: self.pattern.clone(),
            meanings: self.meanings.clone(),
            units: self.units.clone(),
            bounds: self.bounds.clone(),
            outline: Outline::new(&self.pattern),
            signals: self.signals.clone(),
            slots: self.slots.clone(),
            ..*self
        }
    }

    pub fn signals(&self) -> impl Iterator<Item = &Signal> {
        self.signals.iter().map(|(signal, _)| signal)
    }

    /// How many signals it reads, counting each for every condition that reads it.
    pub fn breadth(&self) -> usize {
        self.slots.len()
    }

    pub fn mentions_any(&self, features: &BTreeSet<Name>) -> bool {
        features_of(&self.pattern).any(|feature| features.contains(&feature))
    }

    /// Whether it moves to another plan even while its bounds hold.
    pub fn improves(&self) -> bool {
        (self.margin.is_some() || self.combine == Some(Combine::Median)) && self.strategy != Strategy::Never
    }
}
