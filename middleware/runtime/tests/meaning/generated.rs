//! Random traces and patterns. Times are a few milliseconds apart, so that every bound is often hit exactly.

use std::ops::RangeInclusive;

use eventloom_language::parse_pattern;
use eventloom_model::{Binary, Duration, Expr, Function, Operation, Operator, Pattern, Role, Timestamp};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::definition::Row;

pub const FEATURES: [&str; 3] = ["a", "b", "c"];
/// Traces start before the epoch, where rounding down is easy to get wrong.
pub const TIMES: RangeInclusive<i64> = -10..=30;

pub struct Dice {
    pub seed: u64,
    pub rng: StdRng,
    /// The conditions used so far. Using them again makes equal operands.
    used: Vec<String>,
    labels: usize,
    /// The shares of conditions that have a label, and that look at earlier readings.
    labelled: f64,
    stateful: f64,
}

/// How many times the usual number of cases are to be run.
pub fn factor() -> u64 {
    std::env::var("EVENTLOOM_SEEDS").map_or(1, |text| text.parse().expect("a whole number"))
}

/// Dice for so many cases.
pub fn cases(count: u64) -> impl Iterator<Item = Dice> {
    (0..count * factor()).map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let (labelled, stateful) =
            ([0.0, 0.3, 0.8][rng.gen_range(0..3)], [0.0, 0.2, 0.6][rng.gen_range(0..3)]);
        Dice { seed, rng, used: Vec::new(), labels: 0, labelled, stateful }
    })
}

impl Dice {
    pub fn chance(&mut self, share: f64) -> bool {
        self.rng.gen_bool(share)
    }

    pub fn number(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.rng.gen_range(range)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.rng).unwrap().clone()
    }

    pub fn trace(&mut self) -> Vec<Row> {
        let mut rows: Vec<Row> = (0..self.number(15..=70))
            .map(|_| Row {
                feature: self.pick(&FEATURES),
                time: self.number(TIMES),
                value: self.number(0..=5) as f64,
            })
            .collect();
        rows.sort_by_key(|row| row.time);
        rows
    }

    /// With operators nested up to `depth` deep.
    pub fn pattern(&mut self, depth: i64) -> Pattern {
        let text = if depth == 0 { self.condition(1.0, 0.8).0 } else { self.operation(depth, false) };
        parse_pattern(&text).unwrap_or_else(|error| panic!("seed {}: {text}\n{error}", self.seed))
    }

    fn operation(&mut self, depth: i64, bounded: bool) -> String {
        let kind = self.pick(&["all", "all", "any", "seq", "seq", "seq", "atleast", "repeat"]);
        let count = if kind == "repeat" { 1 } else { self.pick(&[1, 2, 2, 2, 2, 3, 3, 3, 4]) };
        let joins = kind == "repeat" || (kind != "any" && count > 1);
        let windowed = (joins && !bounded) || self.chance(0.3);
        let (mut parts, mut labels) = (Vec::new(), Vec::new());
        for position in 0..count {
            while kind == "seq" && position > 0 && self.chance(0.25) {
                parts.push(format!("no {}", self.expression(self.stateful).0));
            }
            if depth > 1 && self.chance(0.4) {
                parts.push(self.operation(depth - 1, bounded || windowed));
            } else {
                let (text, label) = self.condition(self.stateful, self.labelled);
                parts.push(text);
                labels.extend(label);
            }
        }
        match kind {
            "seq" if self.chance(0.2) => {
                parts.push(format!("no {} for {}ms", self.expression(self.stateful).0, self.number(1..=3)));
            }
            "atleast" => parts.insert(0, self.number(1..=count).to_string()),
            "repeat" => parts.insert(0, self.pick(&[1, 2, 2, 3, 4]).to_string()),
            _ => {}
        }
        let mut text = format!("{kind}({})", parts.join(", "));
        if windowed {
            text += &format!(" within {}ms", self.pick(&[0, 2, 4, 6, 6, 9, 9, 12, 12, 12]));
        }
        if !labels.is_empty() && self.chance(0.4) {
            let (x, y) = (self.pick(&labels), self.pick(&labels));
            let tests = [format!("{x} >= {y}"), format!("{x} + {y} < 6"), format!("{x} > 2 or {y} < 2")];
            text += &format!(" where {}", self.pick(&tests));
        }
        text
    }

    fn condition(&mut self, stateful: f64, labelled: f64) -> (String, Option<String>) {
        let (mut text, closes) = self.expression(stateful);
        if !closes && self.chance(stateful / 3.0) {
            text += &format!(" for {}ms", self.number(1..=3));
        }
        self.labels += usize::from(self.chance(0.85));
        let label = self.chance(labelled).then(|| format!("x{}", self.labels));
        (label.iter().fold(text, |text, label| format!("{text} as {label}")), label)
    }

    /// With whether it has a window that closes.
    fn expression(&mut self, stateful: f64) -> (String, bool) {
        if !self.used.is_empty() && self.chance(0.3 * (1.0 - stateful)) {
            return (self.used.choose(&mut self.rng).unwrap().clone(), false);
        }
        let signal = format!("v@{}", self.pick(&FEATURES));
        let (mut first, mut second, mut closes) = (signal.clone(), signal.clone(), false);
        if self.chance(stateful / 4.0) {
            second = format!("prev({signal}, {})", self.number(1..=3));
        } else if self.chance(stateful) {
            let (kind, window) = self.window();
            let pooled = kind != 7 && self.chance(0.4);
            closes = kind >= 4;
            first = self.aggregate(&signal, &window, pooled);
            if closes || pooled || self.chance(0.5) {
                let other = Some(self.window()).filter(|(kind, _)| !closes && *kind < 4);
                second = self.aggregate(&signal, &other.map_or(window, |other| other.1), pooled);
            }
        }
        if self.chance(0.5) {
            std::mem::swap(&mut first, &mut second);
        }
        let (sign, limit) = (self.pick(&["<", "<=", ">", ">=", "!="]), self.number(1..=4));
        let text = match self.number(0..=11) {
            0 | 1 => first,
            2 => format!("{limit} {sign} {first}"),
            3 => format!("not {first} {sign} {limit}"),
            4 => format!("{first} {sign} {limit} or {second} == 2"),
            5 => format!("not ({first} > 3 and {second} {sign} {limit})"),
            6 => format!("abs({first} - 2 * {second}) {sign} {limit}"),
            7 => format!("-{first} / ({second} - 1)"),
            _ => format!("{first} {sign} {limit}"),
        };
        self.used.extend((!closes).then(|| text.clone()));
        (text, closes)
    }

    /// With the number of its kind. Those from 4 on close.
    pub fn window(&mut self) -> (i64, String) {
        let (length, count, time) = (self.number(1..=6), self.number(1..=4), self.number(TIMES));
        let kind = self.number(0..=7);
        let text = match kind {
            0 => format!("over {length}ms"),
            1 => format!("over {count}"),
            2 => format!("since \"{}\"", Timestamp(time)),
            3 => format!("since start of {length}ms"),
            4 => format!("per {length}ms"),
            5 => format!("over {length}ms every {count}ms"),
            6 => format!("from \"{}\" to \"{}\"", Timestamp(time), Timestamp(time + length)),
            _ => format!("per {count}"),
        };
        (kind, text)
    }

    fn aggregate(&mut self, signal: &str, window: &str, pooled: bool) -> String {
        let (name, function) = self.pick(&Function::ALL[..if pooled { 10 } else { 8 }]);
        let count = if function.is_paired() { 2 } else { self.number(1..=3) as usize };
        let several: Vec<_> =
            FEATURES.choose_multiple(&mut self.rng, count).map(|f| format!("v@{f}")).collect();
        format!("{name}({} {window})", if pooled { several.join(", ") } else { signal.to_owned() })
    }

    /// A pattern that could serve a part of `whole`, or just fails to, with the name of its kind.
    pub fn relative(&mut self, whole: &Pattern) -> (&'static str, Pattern) {
        let mut parts = Vec::new();
        collect(whole, None, &mut parts);
        let (mut kind, mut pattern) = match self.pick(&parts) {
            Pattern::Operation(operation) if self.chance(0.7) => self.portion(operation),
            part => (if part.as_condition().is_some() { "condition" } else { "whole" }, part),
        };
        let (labelled, filtered) = (pattern.has_labels(), pattern.to_string().contains(" where "));
        match (self.number(0..=11), &mut pattern) {
            (0 | 1, Pattern::Operation(_)) => {
                widen(&mut pattern, self.number(1..=4));
                kind = "wider";
            }
            (2, Pattern::Operation(operation)) => {
                operation.within = operation.within.map(|window| Duration(window.0 * 2 / 3));
                kind = "narrower";
            }
            (3 | 4, _) if labelled => {
                rename(&mut pattern, self.pick(&[1, 2, 100]));
                kind = "renamed";
            }
            (5, _) if !filtered => {
                pattern.visit_conditions_mut(&mut |c| c.label = c.label.take().filter(|_| self.chance(0.5)));
                kind = "unlabelled";
            }
            (6, _) => {
                pattern.visit_conditions_mut(&mut |condition| match &mut condition.expr {
                    Expr::Binary(sign @ Binary::Less, ..) => *sign = Binary::LessOrEqual,
                    Expr::Binary(sign @ Binary::Greater, ..) => *sign = Binary::GreaterOrEqual,
                    _ => {}
                });
                kind = "weaker";
            }
            (7, Pattern::Operation(operation)) if operation.operator != Operator::Seq => {
                operation.operands.shuffle(&mut self.rng);
                kind = "shuffled";
            }
            _ => {}
        }
        (kind, pattern)
    }

    fn portion(&mut self, mut operation: Operation<Pattern>) -> (&'static str, Pattern) {
        let (operands, count) =
            (&mut operation.operands, |dice: &mut Self, n: usize| dice.rng.gen_range(0..n));
        operation.filter = None;
        let kind = match &mut operation.operator {
            Operator::Repeat(times) => {
                *times = 2.min(*times);
                "repeat"
            }
            Operator::Seq => {
                let steps: Vec<_> =
                    (0..operands.len()).filter(|at| operands[*at].role == Role::Present).collect();
                let first = steps[count(self, (steps.len() - 1).max(1))];
                let ends: Vec<_> =
                    (first + 1..operands.len()).filter(|at| operands[*at].role != Role::Absent).collect();
                *operands = operands[first..=*ends.choose(&mut self.rng).unwrap_or(&first)].to_vec();
                "run"
            }
            operator => {
                while operands.len() > 2 {
                    operands.remove(count(self, operands.len()));
                    if self.chance(0.5) {
                        break;
                    }
                }
                match operator {
                    Operator::AtLeast(needed) => {
                        *needed = (*needed).min(operands.len() as u32);
                        "quorum"
                    }
                    Operator::All => "all",
                    _ => "any",
                }
            }
        };
        (kind, Pattern::Operation(operation))
    }
}

/// Every sub-pattern, under the window that binds it. Operators come thrice, so as to be picked more often.
fn collect(pattern: &Pattern, outer: Option<Duration>, parts: &mut Vec<Pattern>) {
    let Pattern::Operation(operation) = pattern else { return parts.push(pattern.clone()) };
    let within = operation.within.into_iter().chain(outer).min();
    parts.extend(std::iter::repeat_n(Pattern::Operation(Operation { within, ..operation.clone() }), 3));
    operation.operands.iter().for_each(|operand| collect(&operand.pattern, within, parts));
}

fn widen(pattern: &mut Pattern, by: i64) {
    if let Pattern::Operation(operation) = pattern {
        operation.within = operation.within.map(|window| window + Duration(by));
        operation.operands.iter_mut().for_each(|operand| widen(&mut operand.pattern, by / 2));
    }
}

/// Gives the labels at most `distinct` new names, so that some may merge.
fn rename(pattern: &mut Pattern, distinct: usize) {
    let renamed = |name: &str| format!("x{}", (name[1..].parse::<usize>().unwrap() + 1) % distinct).into();
    match pattern {
        Pattern::Condition(condition) => condition.label.iter_mut().for_each(|l| l.name = renamed(&l.name)),
        Pattern::Operation(operation) => {
            operation.operands.iter_mut().for_each(|operand| rename(&mut operand.pattern, distinct));
            if let Some(filter) = &mut operation.filter {
                filter.visit_terms_mut(&mut |term| {
                    if let Expr::Label(name) = term {
                        *name = renamed(name);
                    }
                });
            }
        }
    }
}
