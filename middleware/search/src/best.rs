//! The best cover so far, judged by the problem's own rules.

use eventloom_model::{Metrics, Quality, Utility};

use crate::Pick;
use crate::draft::Cover;
use crate::region::{Market, Region};

/// Costs this close count as equal.
pub fn tolerance(cost: f64) -> f64 {
    1e-12 * cost
}

pub struct Best<'a> {
    market: &'a Market<'a>,
    /// Infinite until there is a cover.
    pub cost: f64,
    /// How many members are not current.
    pub changes: usize,
    /// The members' ranks, sorted.
    pub ranks: Vec<u32>,
    picks: Option<Vec<Pick>>,
}

impl<'a> Best<'a> {
    pub fn new(market: &'a Market<'a>) -> Self {
        Self { market, cost: f64::INFINITY, changes: 0, ranks: Vec::new(), picks: None }
    }

    pub fn picks(&self) -> Option<&[Pick]> {
        self.picks.as_deref()
    }

    pub fn into_picks(self) -> Option<Vec<Pick>> {
        self.picks
    }

    /// Whether a cover of this cost would be better or tied.
    pub fn admits(&self, cost: f64) -> bool {
        cost <= self.cost + tolerance(self.cost)
    }

    /// Keeps the cover if it meets the bounds and is better.
    pub fn offer(&mut self, region: &Region, cover: &Cover) {
        let Market { problem, layout, budget, losses, .. } = self.market;
        let members = || cover.members.iter().map(|&member| &region.members[member]);
        budget.add(4 * cover.members.len());

        // Summing losses, unlike taking the logarithm of a product, keeps a small cost's digits.
        let mut cost = members().fold(0.0, |sum, member| sum + problem.candidates[member.candidate].penalty);
        let total = members().fold(Metrics([0.0_f64; 8]), |total, member| {
            let own = &losses[member.candidate];
            Metrics::from_fn(|m| if m.is_bottleneck() { total[m].max(own[m]) } else { total[m] + own[m] })
        });
        for (metric, rate) in problem.utility.rates.iter().filter(|(_, rate)| **rate > 0.0) {
            let cap = if metric.is_probability() { Utility::TOTAL_LOSS } else { f64::INFINITY };
            cost += rate * total[metric].min(cap);
        }
        let qualities = members().map(|member| &problem.candidates[member.candidate].quality);
        if !self.admits(cost) || !Quality::fold(qualities).meets(&problem.bounds) {
            return;
        }

        let changes = members().filter(|member| member.is_change).count();
        let mut ranks: Vec<u32> = members().map(|member| member.rank).collect();
        ranks.sort_unstable();
        budget.add_sort(ranks.len());
        let tied = self.picks.is_some() && cost >= self.cost - tolerance(self.cost);
        if tied && (changes, ranks.len(), &ranks) >= (self.changes, self.ranks.len(), &self.ranks) {
            return;
        }
        let picks = cover.uses(region).map(|(part, member)| {
            let member = &region.members[member];
            Pick { candidate: member.candidate, part: part - layout.parts_of(member.class).start }
        });
        self.picks = Some(picks.collect());
        (self.cost, self.changes, self.ranks) = (self.cost.min(cost), changes, ranks);
    }
}
