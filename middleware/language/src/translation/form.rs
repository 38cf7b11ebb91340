//! A circuit in the few operators that a query language has: selections, joins and anti-joins.
//!
//! A join of many operands tries every choice of their events. So it is cut into joins of two wherever
//! regrouping changes neither the matches nor the labels.

use std::ops::RangeInclusive;

use eventloom_model::{Circuit, Condition, Duration, Expr, Feed, Member, Name, Operation, Operator, Role};

pub enum Form<'a> {
    Condition(&'a Condition, &'a [Feed], Pick),
    Member(&'a Member),
    Join(Join<'a>),
    /// The `events` that no blocker follows within `duration`, lengthened by it.
    Absence {
        events: Box<Form<'a>>,
        blockers: Box<Form<'a>>,
        duration: Duration,
        window: Option<Duration>,
    },
}

/// Which instants of a condition count. Its `for` is not regarded.
#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// Some reading passes. The last that does gives the label.
    Passing,
    LastPasses,
    /// Some reading does not pass.
    Failing,
}

pub struct Join<'a> {
    pub steps: Vec<Step<'a>>,
    pub needed: usize,
    pub ordered: bool,
    pub window: Option<Duration>,
    pub filter: Option<&'a Expr>,
    /// The operator that it comes from.
    pub source: &'a Operation<Circuit>,
}

pub struct Step<'a> {
    pub events: Form<'a>,
    /// The `no`s just before it.
    pub blockers: Vec<Form<'a>>,
    /// The label that `where` can read.
    pub label: Option<&'a Name>,
    is_condition: bool,
}

impl<'a> Form<'a> {
    /// Joins that carry labels are only cut if `cuts_labelled`: in SPARQL, each is written twice.
    pub fn of(circuit: &'a Circuit, cuts_labelled: bool) -> Self {
        match circuit {
            Circuit::Condition(condition, feeds) => {
                let pick = |pick| Self::Condition(condition, feeds, pick);
                condition.hold.map_or(pick(Pick::Passing), |duration| Self::Absence {
                    events: pick(Pick::LastPasses).into(),
                    blockers: pick(Pick::Failing).into(),
                    duration,
                    window: None,
                })
            }
            Circuit::Member(member) => Self::Member(member),
            Circuit::Operation(operation) => Self::of_operation(operation, cuts_labelled),
        }
    }

    fn of_operation(operation: &'a Operation<Circuit>, cuts_labelled: bool) -> Self {
        let (mut steps, mut blockers) = (Vec::new(), Vec::new());
        for operand in &operation.operands {
            let events = Self::of(&operand.pattern, cuts_labelled);
            if operand.role != Role::Present {
                blockers.push(events);
                continue;
            }
            let (label, is_condition) =
                (operand.pattern.label(), matches!(operand.pattern, Circuit::Condition(..)));
            steps.push(Step { events, blockers: std::mem::take(&mut blockers), label, is_condition });
        }
        let joined = join(operation, steps, cuts_labelled);
        match operation.trailing().zip(blockers.pop()) {
            Some((duration, blockers)) => Self::Absence {
                events: joined.into(),
                blockers: blockers.into(),
                duration,
                window: operation.within,
            },
            None => joined,
        }
    }

    pub fn has_labels(&self) -> bool {
        match self {
            Self::Condition(condition, _, pick) => condition.label.is_some() && *pick != Pick::Failing,
            Self::Member(member) => !member.labels.is_empty(),
            Self::Join(join) => join.steps.iter().any(|step| step.events.has_labels()),
            Self::Absence { events, .. } => events.has_labels(),
        }
    }
}

fn join<'a>(source: &'a Operation<Circuit>, mut steps: Vec<Step<'a>>, cuts_labelled: bool) -> Form<'a> {
    let (ordered, window, filter) = (source.operator == Operator::Seq, source.within, source.filter.as_ref());
    let needed = source.needed();
    let takes_all = needed == steps.len();
    let pair = |first, second| Step {
        events: Form::Join(Join {
            steps: vec![first, second],
            needed: 2,
            ordered,
            window,
            filter: None,
            source,
        }),
        blockers: Vec::new(),
        label: None,
        is_condition: false,
    };
    let is_labelled = |step: &Step| step.events.has_labels();
    if takes_all && !ordered {
        let (labelled, mut plain): (Vec<_>, Vec<_>) = steps.into_iter().partition(is_labelled);
        // Pairs of pairs keep the query shallow.
        while plain.len() > 1 {
            let both = pair(plain.remove(0), plain.remove(0));
            plain.push(both);
        }
        steps = plain.into_iter().chain(labelled).collect();
    }
    // A later event of a condition never starts earlier. That of an operator can, and grouping then decides its label.
    let regroups = |step: &Step| !is_labelled(step) || (cuts_labelled && (ordered || step.is_condition));
    let is_cut = takes_all && filter.is_none() && steps.iter().all(regroups);
    if is_cut && (needed > 1 || source.trailing().is_some()) {
        return steps.into_iter().reduce(pair).expect("an operator has an operand").events;
    }
    let needed = if takes_all { steps.len() } else { needed };
    Form::Join(Join { steps, needed, ordered, window, filter, source })
}

/// A match is a row of `needed` events of ever later operands. These operands can stand at one place in it.
pub fn operands_at(place: usize, needed: usize, operands: usize) -> RangeInclusive<usize> {
    place..=operands - needed + place
}

impl Join<'_> {
    pub fn operands_at(&self, place: usize) -> RangeInclusive<usize> {
        operands_at(place, self.needed, self.steps.len())
    }

    pub fn labels(&self) -> Vec<Option<&Name>> {
        self.steps.iter().map(|step| step.label).collect()
    }
}
