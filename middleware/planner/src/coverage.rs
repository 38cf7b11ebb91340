//! What a circuit can still find when some of its services have failed.

use eventloom_model::{Binary, Circuit, Expr, Feed, Operator, ServiceId, Signal};
use itertools::Itertools;

use crate::catalog::{Catalog, Standing};

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// It cannot match, or cannot tell whether it does.
    None,
    /// An alternative is lost or a member is outvoted or uncalibrated, and it can still match.
    Partial,
    Whole,
}

struct Liveness<F, G> {
    /// Tells whether a service is live: as this feed, or else with its matches.
    is_live: F,
    /// Tells whether `silent` can still be evaluated for a feed that has failed.
    is_watched: G,
}

/// A signal that has lost a service.
struct Loss<'a> {
    signal: &'a Signal,
    values: Coverage,
    silence: Coverage,
}

impl Coverage {
    /// The circuit's coverage, given the present state of its services.
    pub fn of(catalog: &Catalog, circuit: &Circuit) -> Self {
        let is_live = |id, feed: Option<&Feed>| catalog.can_serve(id, feed.map(|feed| feed.column));
        let is_doubtful = |&&Feed { ref signal, service, column, .. }: &&Feed| {
            catalog.is_outvoted_for(signal, service, column)
                || catalog.is_uncalibrated_for(signal, service, column)
        };
        let is_watched = |feed: &Feed| {
            catalog.mode(feed.service).is_evaluated() && catalog.standing(feed.service) != Standing::Removed
        };
        match (Liveness { is_live, is_watched }).of(circuit) {
            // Such a member that has not been replaced is still read.
            Self::Whole if circuit.feeds().iter().any(is_doubtful) => Self::Partial,
            coverage => coverage,
        }
    }

    /// The circuit's coverage if exactly these services had failed. Their silence counts as lost too, since it gives
    /// no further matches.
    pub fn without(failed: &[ServiceId], circuit: &Circuit) -> Self {
        Liveness { is_live: |id, _: Option<&Feed>| !failed.contains(&id), is_watched: |_: &Feed| false }
            .of(circuit)
    }

    /// `failed` is sorted by signal.
    fn of_expr(expr: &Expr, failed: &[Loss]) -> Self {
        let of_signal = |signal: &Signal| {
            let loss = failed.binary_search_by_key(&signal, |loss| loss.signal).map(|place| &failed[place]);
            loss.map_or(
                Self::Whole,
                |loss| if let Expr::Silent(_) = expr { loss.silence } else { loss.values },
            )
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

impl<F: Fn(ServiceId, Option<&Feed>) -> bool, G: Fn(&Feed) -> bool> Liveness<F, G> {
    fn of(&self, circuit: &Circuit) -> Coverage {
        match circuit {
            Circuit::Condition(condition, feeds) => {
                let losses = feeds.iter().filter_map(|feed| {
                    let values = Some(self.of_feed(feed)).filter(|values| *values != Coverage::Whole)?;
                    let silence = if (self.is_watched)(feed) { Coverage::Whole } else { values };
                    Some(Loss { signal: &feed.signal, values, silence })
                });
                let failed: Vec<_> = losses.sorted_by_key(|loss| loss.signal).collect();
                if failed.is_empty() { Coverage::Whole } else { Coverage::of_expr(&condition.expr, &failed) }
            }
            Circuit::Member(member) if !(self.is_live)(member.service, None) => Coverage::None,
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
        let is_live = |member: &Feed| (self.is_live)(member.service, Some(member));
        match &feed.through {
            Some(through) => self.of(through),
            None if !is_live(feed) => Coverage::None,
            None if feed.members().all(is_live) => Coverage::Whole,
            None => Coverage::Partial,
        }
    }
}
