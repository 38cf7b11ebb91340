//! The language's definition, by brute force over a whole trace. It takes patterns as they were
//! written, and shares nothing with the engine or the canonical form.

mod aggregate;
mod condition;
mod expression;
pub mod values;

use std::collections::BTreeMap;

use eventloom_model::{Expr, Name, Operation, Operator, Pattern, Role, Value};

/// A reading of `v` at a feature. A trace is sorted by time, and then by arrival.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub feature: &'static str,
    pub time: i64,
    /// NaN stands for the news that its service is down.
    pub value: f64,
}

impl Row {
    pub fn is_down(&self) -> bool {
        self.value.is_nan()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub start: i64,
    pub end: i64,
    /// The labels that have a value.
    pub labels: BTreeMap<Name, Value>,
}

/// The matches that end no later than `clock`, in the order of their ends.
pub fn matches(pattern: &Pattern, trace: &[Row], clock: i64) -> Vec<Event> {
    events(pattern, trace, i64::MAX).into_iter().filter(|event| event.end <= clock).collect()
}

fn events(pattern: &Pattern, trace: &[Row], outer: i64) -> Vec<Event> {
    let operation = match pattern {
        Pattern::Condition(condition) => return condition::events(condition, trace),
        Pattern::Operation(operation) => operation,
    };
    let window = operation.within.map_or(outer, |own| own.0.min(outer));
    let mut steps: Vec<Step> = Vec::new();
    for operand in &operation.operands {
        let events = events(&operand.pattern, trace, window);
        match (operand.role, steps.last_mut()) {
            (Role::Present, _) | (_, None) => {
                let label = operand.pattern.as_condition().and_then(|c| Some(c.label.as_ref()?.name.clone()));
                steps.push(Step { events, label, no: Vec::new() });
            }
            (_, Some(step)) => step.no.extend(events.iter().map(|event| event.end)),
        }
    }
    if let Operator::Repeat(count) = operation.operator {
        steps = vec![steps[0].clone(); count as usize];
    }
    let needed = match operation.operator {
        Operator::Any => 1,
        Operator::AtLeast(count) => count as usize,
        _ => steps.len(),
    };
    let mut best = BTreeMap::new();
    Join { operation, steps: &steps, window }.choose(needed, &mut Vec::new(), &mut best);
    best.into_values().map(|(_, event)| event).collect()
}

#[derive(Clone)]
struct Step {
    events: Vec<Event>,
    /// The label that `where` can read.
    label: Option<Name>,
    /// When the `no`s that follow it fire.
    no: Vec<i64>,
}

struct Join<'a> {
    operation: &'a Operation<Pattern>,
    steps: &'a [Step],
    window: i64,
}

/// By end, the best match so far with its rank: its start, then each operand's end, last operand first.
type Best = BTreeMap<i64, ((i64, Vec<Option<i64>>), Event)>;

impl<'a> Join<'a> {
    fn choose(&self, missing: usize, chosen: &mut Vec<Option<&'a Event>>, best: &mut Best) {
        let Some(step) = self.steps.get(chosen.len()) else { return self.judge(chosen, best) };
        if missing < self.steps.len() - chosen.len() {
            chosen.push(None);
            self.choose(missing, chosen, best);
            chosen.pop();
        }
        for event in step.events.iter().filter(|_| missing > 0) {
            if self.fits(event, chosen) {
                chosen.push(Some(event));
                self.choose(missing - 1, chosen, best);
                chosen.pop();
            }
        }
    }

    fn fits(&self, event: &Event, chosen: &[Option<&Event>]) -> bool {
        let near = |other: &&Event| other.end.max(event.end) - other.start.min(event.start) <= self.window;
        let ordered = matches!(self.operation.operator, Operator::Seq | Operator::Repeat(_));
        let follows = |before: &Event| {
            let no = &self.steps[chosen.len() - 1].no;
            before.end < event.start && !no.iter().any(|time| before.end < *time && *time < event.start)
        };
        chosen.iter().flatten().all(near)
            && (!ordered || chosen.last().copied().flatten().is_none_or(follows))
    }

    fn judge(&self, chosen: &[Option<&Event>], best: &mut Best) {
        let start = chosen.iter().flatten().map(|event| event.start).min().unwrap();
        let last = chosen.iter().flatten().map(|event| event.end).max().unwrap();
        let end = last + self.operation.trailing().map_or(0, |duration| duration.0);
        let broken = self.steps.last().unwrap().no.iter().any(|time| last < *time && *time <= end);
        let label = |term: &Expr| {
            let Expr::Label(name) = term else { panic!("`where` reads only labels") };
            let bearers = chosen.iter().zip(self.steps).filter(|(_, step)| step.label.as_ref() == Some(name));
            bearers
                .rev()
                .find_map(|(event, _)| *event)
                .and_then(|e| e.labels.get(name).cloned())
                .unwrap_or_default()
        };
        let passes = self.operation.filter.as_ref().is_none_or(|filter| expression::holds(filter, &label));
        if broken || end - start > self.window || !passes {
            return;
        }
        let rank = (start, chosen.iter().rev().map(|event| event.map(|event| event.end)).collect());
        if best.get(&end).is_none_or(|(other, _)| rank > *other) {
            let labels = chosen.iter().flatten().flat_map(|event| event.labels.clone()).collect();
            best.insert(end, (rank, Event { start, end, labels }));
        }
    }
}
