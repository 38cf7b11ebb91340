//! Why a search found no plan, in numbers. The diagnosis finds the names behind them.

use std::collections::BTreeSet;

use eventloom_model::{Bound, Metrics, Quality, ServiceId, Utility};
use eventloom_search::{Method, Options, Outcome, Problem, solve};
use itertools::Itertools;

use crate::choices::Choices;

#[derive(Clone, Debug)]
pub enum Shortfall {
    /// No service can fill these slots.
    Unfilled(Vec<u32>),
    /// Every slot has a service, but their parts do not fit together.
    Misfit,
    /// Each with the value and the members of the best plan for its metric alone.
    OutOfReach(Vec<(Bound, f64, Vec<ServiceId>)>),
    /// Any one of these can be given up, and then a plan meets the others.
    Conflict(Vec<Bound>),
    /// The search ran out of budget, so a plan may exist.
    Undecided,
}

impl Choices {
    fn unfilled(&self) -> Vec<u32> {
        let mut filled = vec![false; self.problem.slots];
        let offered: BTreeSet<usize> =
            self.problem.candidates.iter().map(|candidate| candidate.class).collect();
        let parts = offered.into_iter().flat_map(|class| &self.problem.classes[class]);
        parts.flat_map(|part| &part.slots).for_each(|slot| filled[*slot as usize] = true);
        (0..).zip(filled).filter(|(_, filled)| !filled).map(|(slot, _)| slot).collect()
    }

    /// Explains a failed search. `proven` is whether the search proved that no plan meets all the bounds.
    pub(crate) fn shortfall(&self, proven: bool, options: &Options) -> Shortfall {
        let unfilled = self.unfilled();
        if !unfilled.is_empty() {
            return Shortfall::Unfilled(unfilled);
        }
        let options = Options { method: Method::Auto, ..*options };
        let search = |bounds: &[Bound], rates: Metrics<f64>| {
            let mut problem =
                Problem { bounds: bounds.to_vec(), utility: Utility { rates }, ..self.problem.clone() };
            problem.candidates.iter_mut().for_each(|candidate| candidate.penalty = 0.0);
            solve(&problem, &options)
        };
        let impossible = |outcome: &Outcome| outcome.proven && outcome.picks.is_none();
        let usual = self.problem.utility.rates;
        if impossible(&search(&[], usual)) {
            return Shortfall::Misfit;
        }
        let mut out_of_reach = Vec::new();
        for bound in &self.problem.bounds {
            let best = search(&[], Metrics::from_fn(|metric| f64::from(metric == bound.metric)));
            let Some(picks) = best.picks.filter(|_| best.proven) else { continue };
            let members: BTreeSet<usize> = picks.iter().map(|pick| pick.candidate).collect();
            let quality = Quality::fold(members.iter().map(|index| &self.problem.candidates[*index].quality));
            if !bound.holds(quality[bound.metric]) {
                let services = members.iter().flat_map(|index| self.members(*index)).copied().unique();
                out_of_reach.push((*bound, quality[bound.metric], services.collect()));
            }
        }
        if !out_of_reach.is_empty() {
            return Shortfall::OutOfReach(out_of_reach);
        }
        if !proven {
            return Shortfall::Undecided;
        }
        let mut conflict = self.problem.bounds.clone();
        for index in (0..conflict.len()).rev() {
            let spared = conflict.remove(index);
            if !impossible(&search(&conflict, usual)) {
                conflict.insert(index, spared);
            }
        }
        Shortfall::Conflict(conflict)
    }
}
