//! What a circuit can still find when some of its services have failed.

use eventloom_model::{Binary, Circuit, Expr, Feed, Operator, ServiceId, Signal};
use itertools::Itertools;

use crate::catalog::Catalog;

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// It cannot match, or cannot tell whether it does.
    None,
    /// An alternative is lost or a member is outvoted, and it can still match.
    Partial,
    Whole,
}

/// Tells whether a service is live: as this feed, or else with its matches.
struct Liveness<F>(F);

impl Coverage {
    /// The circuit's coverage, given the present state of its services.
    pub fn of(catalog: &Catalog, circuit: &Circuit) -> Self {
        let is_live = |id, feed: Option<&Feed>| catalog.can_serve(id, feed.map(|feed| feed.column));
        let is_outvoted = |feed: &&Feed| catalog.is_outvoted_for(&feed.signal, feed.service, feed.column);
        match Liveness(is_live).of(circuit) {
            // An outvoted member that has not been replaced is still read.
            Self::Whole if circuit.feeds().iter().any(is_outvoted) => Self::Partial,
            coverage => coverage,
        }
    }

    /// The circuit's coverage if exactly these services had failed.
    pub fn without(failed: &[ServiceId], circuit: &Circuit) -> Self {
        Liveness(|id, _: Option<&Feed>| !failed.contains(&id)).of(circuit)
    }

    /// `failed` is sorted.
    fn of_expr(expr: &Expr, failed: &[(&Signal, Self)]) -> Self {
        let of_signal = |signal: &Signal| {
            failed.binary_search_by_key(&signal, |(own, _)| own).map_or(Self::Whole, |place| failed[place].1)
        };
        let operands = expr.operands();
        let parts = expr
            .own_signals()
            .iter()
            .map(of_signal)
            .chain(operands.iter().map(|one| Self::of_expr(one, failed)));
        match expr {
            Expr::Aggregate(aggregate) if !aggregate.function.is_paired() => Self::at_least(1, parts),
            Expr::Binary(Binary::Or, ..) => Self::at_least(1, parts),
            _ => parts.min().unwrap_or(Self::Whole),
        }
    }

    fn at_least(needed: usize, parts: impl Iterator<Item = Self>) -> Self {
        let (mut usable, mut worst) = (0, Self::Whole);
        for part in parts {
            (usable, worst) = (usable + usize::from(part != Self::None), worst.min(part));
        }
        if usable < needed { Self::None } else { worst.max(Self::Partial) }
    }
}

impl<F: Fn(ServiceId, Option<&Feed>) -> bool> Liveness<F> {
    fn of(&self, circuit: &Circuit) -> Coverage {
        match circuit {
            Circuit::Condition(condition, feeds) => {
                let of_feeds = feeds.iter().map(|feed| (&feed.signal, self.of_feed(feed)));
                let failed: Vec<_> =
                    of_feeds.filter(|(_, coverage)| *coverage != Coverage::Whole).sorted().collect();
                if failed.is_empty() { Coverage::Whole } else { Coverage::of_expr(&condition.expr, &failed) }
            }
            Circuit::Member(member) if !self.0(member.service, None) => Coverage::None,
            Circuit::Member(member) => member.inner.as_ref().map_or(Coverage::Whole, |inner| self.of(inner)),
            Circuit::Operation(operation) => {
                let needed = match operation.operator {
                    Operator::Any => 1,
                    Operator::AtLeast(count) => count as usize,
                    _ => operation.operands.len(),
                };
                Coverage::at_least(needed, operation.operands.iter().map(|one| self.of(&one.pattern)))
            }
        }
    }

    fn of_feed(&self, feed: &Feed) -> Coverage {
        let is_live = |member: &Feed| self.0(member.service, Some(member));
        match &feed.through {
            Some(through) => self.of(through),
            None if !is_live(feed) => Coverage::None,
            None if feed.members().all(is_live) => Coverage::Whole,
            None => Coverage::Partial,
        }
    }
}
