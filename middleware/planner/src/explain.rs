//! A plan, laid out for a reader: its tree, what each member costs it, and who could stand in.

use std::collections::BTreeSet;
use std::fmt;

use eventloom_model::{Circuit, Feed, Figure, Metrics, Name, Origin, Role, Utility};
use itertools::Itertools;

use crate::catalog::Catalog;
use crate::choices::Choices;
use crate::combination::combined_accuracy;
use crate::diagnosis::signal_text;
use crate::member_figures::MemberFigures;
use crate::plan::Plan;
use crate::refusal::{list, rounded};

pub struct Explanation {
    pub tree: Branch,
    pub figures: Metrics<Figure>,
    pub utility: f64,
    /// Sorted by id.
    pub members: Vec<MemberReport>,
    /// Sorted by signal.
    pub combined: Vec<CombinedSignal>,
}

/// A signal whose value is the median of several members' values.
pub struct CombinedSignal {
    pub signal: String,
    /// The leading one first.
    pub members: Vec<Name>,
    pub accuracy: Figure,
}

pub struct Branch {
    pub text: String,
    /// The members that deliver it. None for an operator that is left to run.
    pub services: Vec<Name>,
    pub operands: Vec<Branch>,
}

pub struct MemberReport {
    pub id: Name,
    pub figures: Metrics<Figure>,
    /// Its part in what the plan loses on each metric, from 0 to 1. The worst members share a bottleneck.
    pub shares: Metrics<f64>,
    pub stand_ins: Vec<Name>,
}

impl Explanation {
    pub fn new(catalog: &Catalog, plan: &Plan) -> Self {
        let (choices, quality) = (Choices::new(catalog, &plan.brief, &plan.members), plan.quality(catalog));
        let figures = MemberFigures::of(catalog, &plan.brief);
        let losses: Vec<Metrics<f64>> = (plan.members.iter().map(|id| figures.quality(*id)))
            .map(|own| {
                Metrics::from_fn(|metric| {
                    if metric.is_bottleneck() && own[metric] != quality[metric] {
                        0.0
                    } else {
                        Utility::loss(metric, own[metric])
                    }
                })
            })
            .collect();
        let totals: Metrics<f64> = Metrics::from_fn(|metric| losses.iter().map(|loss| loss[metric]).sum());
        let report = |(id, loss): (&_, &Metrics<f64>)| {
            let mut stand_ins: Vec<_> =
                plan.stand_ins(*id, &choices).iter().map(|s| catalog.entry(*s).id.clone()).collect();
            stand_ins.sort();
            let shares = Metrics::from_fn(|m| if totals[m] > 0.0 { loss[m] / totals[m] } else { 0.0 });
            MemberReport {
                id: catalog.entry(*id).id.clone(),
                figures: figures.figures(*id),
                shares,
                stand_ins,
            }
        };
        let mut members: Vec<_> = plan.members.iter().zip(&losses).map(report).collect();
        members.sort_by(|a, b| a.id.cmp(&b.id));
        let tree = Branch::new(catalog, &plan.circuit);
        let feeds = plan.circuit.leading_feeds().into_iter().filter(|feed| feed.others.is_some());
        let combined = feeds.sorted_by_key(|feed| &feed.signal).dedup().map(|feed| CombinedSignal {
            signal: signal_text(catalog, &feed.signal),
            members: feed.members().map(|member| catalog.entry(member.service).id.clone()).collect(),
            accuracy: combined_accuracy(catalog, feed),
        });
        let (figures, utility) = (plan.figures(catalog), choices.utility().of(&quality));
        Self { tree, figures, utility, members, combined: combined.collect() }
    }
}

fn branch(catalog: &Catalog, circuit: &Circuit, role: Role) -> Branch {
    let (text, services, operands) = match circuit {
        Circuit::Condition(condition, feeds) => {
            let services: BTreeSet<_> =
                feeds.iter().flat_map(Feed::members).map(|feed| feed.service).collect();
            (condition.to_string(), Vec::from_iter(services), Vec::new())
        }
        Circuit::Member(member) => (member.covers.to_string(), vec![member.service], Vec::new()),
        Circuit::Operation(operation) => {
            let operands = operation.operands.iter().map(|o| branch(catalog, &o.pattern, o.role)).collect();
            (operation.around("…"), Vec::new(), operands)
        }
    };
    Branch {
        text: role.around(text),
        services: services.iter().map(|id| catalog.entry(*id).id.clone()).collect(),
        operands,
    }
}

impl Branch {
    pub fn new(catalog: &Catalog, circuit: &Circuit) -> Self {
        branch(catalog, circuit, Role::Present)
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        let arrow = if self.services.is_empty() { "" } else { "  <-  " };
        writeln!(f, "{}{arrow}{}", self.text, self.services.join(", "))?;
        for (index, operand) in self.operands.iter().enumerate() {
            let (joint, rail) =
                if index + 1 == self.operands.len() { ("└─", "  ") } else { ("├─", "│ ") };
            write!(f, "{indent}{joint} ")?;
            operand.write(f, &format!("{indent}{rail} "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tree.write(f, "")?;
        // A metric that no member states would only add rows of zeros.
        let is_stated =
            |metric| self.members.iter().any(|member| member.figures[metric].origin != Origin::Assumed);
        let stated = || self.figures.iter().filter(|(metric, _)| is_stated(*metric));
        let totals: Vec<_> = stated()
            .map(|(metric, figure)| format!("{} {}", metric.field(), rounded(figure.value)))
            .collect();
        writeln!(f, "\nquality: {}", if totals.is_empty() { "unknown".into() } else { totals.join(", ") })?;
        for CombinedSignal { signal, members, accuracy: Figure { value, origin, .. } } in &self.combined {
            write!(f, "{signal} is the median of {}", members.join(", "))?;
            if *origin != Origin::Assumed {
                write!(f, ": accuracy {} ({})", rounded(*value), origin.name())?;
            }
            writeln!(f)?;
        }
        for member in &self.members {
            writeln!(f, "\n{}", member.id)?;
            for (metric, _) in stated() {
                let (Figure { value, origin, .. }, share) =
                    (member.figures[metric], 100.0 * member.shares[metric]);
                writeln!(
                    f,
                    "  {:<13}{:<12}{:<10}share {share:.0}%",
                    metric.field(),
                    rounded(value),
                    origin.name()
                )?;
            }
            if member.stand_ins.is_empty() {
                writeln!(f, "  no stand-in")?
            } else {
                writeln!(f, "  stand-ins: {}", list(&member.stand_ins))?
            }
        }
        Ok(())
    }
}
