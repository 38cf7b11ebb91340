//! Seeded random requests that keep the model's invariants, with awkward names and numbers.

use eventloom_model::*;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

const NAMES: &[&str] = &[
    "speed",
    "count",
    "no",
    "not",
    "in",
    "all",
    "min",
    "true",
    "detect",
    "nearest",
    "m",
    "hal-ø",
    "pm2.5",
    "42",
    "two words",
    "a\"b\\c\nd",
    "“curly”",
    "#1",
    "https://example.org/a#b",
    "urn:x:y",
    "https://example.org/a b",
];
const LABELS: &[&str] = &["a", "before", "min", "no", "require", "større", "x_1"];
const NUMBERS: &[f64] = &[0.0, 1.0, -1.0, 0.1, -2.5, 50.0, 1e-9, 1.5e22, 0.300_000_000_000_000_04];
const BINARY: &[Binary] = {
    use Binary::*;
    &[Or, And, Less, LessOrEqual, Greater, GreaterOrEqual, Equal, NotEqual, Add, Subtract, Multiply, Divide]
};

struct Generator {
    random: StdRng,
    used_variable: bool,
}

pub fn request(seed: u64) -> Request {
    Generator { random: StdRng::seed_from_u64(seed), used_variable: false }.request()
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.random.gen_range(0..bound)
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(3) == 0).then(|| make(self))
    }

    fn duration(&mut self) -> Duration {
        Duration(self.pick(&[1_000, 1_001, 60_000, 3_600_000, 86_400_000]))
    }

    fn point(&mut self) -> Point {
        Point::new(self.random.gen_range(-90.0..90.0), self.random.gen_range(-180.0..180.0))
    }

    fn selection(&mut self, variable: &str) -> Selection {
        Selection {
            class: self.maybe(|g| g.pick(NAMES).into()),
            area: self.maybe(|g| {
                let path: Vec<_> = (0..=g.below(3)).map(|_| g.point()).collect();
                Area { either_way: path.len() > 1 && g.below(2) == 0, path, metres: 7.5.into() }
            }),
            matching: self.maybe(|_| format!(" {{ ?{variable} <urn:a#b> '}}' }} # }}\n").into()),
        }
    }

    fn signal(&mut self, may_be_set: bool) -> Signal {
        let feature = match self.below(6) {
            0 => {
                self.used_variable = true;
                Feature::Variable("road".into())
            }
            1 => Feature::At {
                place: Box::new(Place { start: self.point(), end: self.maybe(Self::point) }),
                metres: self.maybe(|_| 1250.0.into()),
            },
            2 if may_be_set => Feature::Among(Box::new(self.selection("feature"))),
            _ => Feature::Named(self.pick(NAMES).into()),
        };
        Signal { property: self.pick(NAMES).into(), feature, unit: None }
    }

    fn window(&mut self) -> Window {
        let from = Timestamp(self.random.gen_range(-1_000_000_000_000..2_000_000_000_000));
        match self.below(7) {
            0 => Window::Sliding(self.duration()),
            1 => Window::Last(1 + self.below(100)),
            2 => Window::Since(from),
            3 => Window::SinceStartOf(Period::utc(PeriodLength::Time(self.duration()))),
            4 => Window::Hopping { length: self.duration(), step: self.duration() },
            5 => Window::Blocks(1 + self.below(100)),
            _ => Window::Fixed { from, to: from + self.duration() },
        }
    }

    fn terms(&mut self) -> Vec<Expr> {
        let (window, function) = (self.window(), self.pick(&Function::ALL).1);
        let aggregate =
            |function, signals| Expr::Aggregate(Aggregate { function, signals, window, result: None });
        if self.below(3) == 0 && !matches!(window, Window::Blocks(_)) {
            let count = if function.is_paired() { 2 } else { 1 + self.below(3) };
            return vec![aggregate(
                function,
                (0..count).map(|_| self.signal(!function.is_paired())).collect(),
            )];
        }
        let signal = self.signal(false);
        let mut terms = vec![aggregate(
            if function.is_paired() { Function::Min } else { function },
            vec![signal.clone()],
        )];
        if !window.closes() {
            terms.extend([Expr::Prev(signal.clone(), 1 + self.below(3)), Expr::Signal(signal)]);
        }
        terms
    }

    /// It holds at least one of `terms`.
    fn expr(&mut self, terms: &[Expr], depth: u32) -> Expr {
        match if depth == 0 { 0 } else { self.below(5) } {
            0 => self.pick(terms),
            1 => Expr::Unary(
                self.pick(&[Unary::Not, Unary::Negate, Unary::Abs]),
                Box::new(self.expr(terms, depth - 1)),
            ),
            _ => {
                let other = match self.below(8) {
                    0 => Expr::Constant(Value::text(self.pick(NAMES))),
                    1 => Expr::Constant(Value::Bool(self.random.r#gen())),
                    2..5 => Expr::number(self.pick(NUMBERS)),
                    _ => self.expr(terms, depth - 1),
                };
                let mut sides = [self.expr(terms, depth - 1), other];
                sides.shuffle(&mut self.random);
                let [left, right] = sides;
                Expr::binary(self.pick(BINARY), left, right)
            }
        }
    }

    fn bare_condition(&mut self) -> Condition {
        let terms = self.terms();
        let mut condition = Condition::new(self.expr(&terms, 3));
        let (mut has_number, mut is_paired) = (false, false);
        condition.expr.visit(&mut |node| {
            has_number |= matches!(node, Expr::Constant(Value::Number(_)));
            is_paired |= matches!(node, Expr::Aggregate(aggregate) if aggregate.function.is_paired());
        });
        let unit = self.maybe(|g| Unit::new(g.pick(&Unit::spellings().collect::<Vec<_>>())));
        if has_number && !is_paired && !condition.expr.has(Expr::derives_a_unit) {
            condition.visit_terms_mut(&mut |term| {
                term.own_signals_mut().iter_mut().for_each(|signal| signal.unit = unit.clone());
            });
        }
        condition
    }

    fn absence(&mut self, role: Role) -> Operand<Pattern> {
        Operand { role, pattern: Pattern::Condition(self.bare_condition()) }
    }

    fn pattern(&mut self, depth: u32, is_bounded: bool) -> Pattern {
        if depth == 0 || self.below(3) == 0 {
            let mut condition = self.bare_condition();
            condition.hold = self.maybe(Self::duration).filter(|_| condition.closing_window().is_none());
            let label = self.maybe(|g| g.pick(LABELS).into());
            return Pattern::Condition(label.into_iter().fold(condition, Condition::labelled));
        }
        let (count, k) = (1 + self.below(3), 1 + self.below(3));
        let operator = self.pick(&[
            Operator::All,
            Operator::Any,
            Operator::Seq,
            Operator::AtLeast(k.min(count)),
            Operator::Repeat(k),
        ]);
        let mut operation = Operation::new(operator, [], self.maybe(Self::duration));
        for index in 0..if operator == Operator::Repeat(k) { 1 } else { count } {
            while operator == Operator::Seq && index > 0 && self.below(3) == 0 {
                operation.operands.push(self.absence(Role::Absent));
            }
            let pattern = self.pattern(depth - 1, is_bounded || operation.within.is_some());
            operation.operands.push(Operand::present(pattern));
        }
        if operator == Operator::Seq {
            operation.operands.extend(self.maybe(|g| g.absence(Role::AbsentFor(Duration(20)))));
        }
        if operation.joins() && !is_bounded {
            operation.within.get_or_insert(Duration::ZERO);
        }
        let labels = operation.present().filter_map(|operand| operand.as_condition()?.label.clone());
        let labels: Vec<_> = labels.map(|label| Expr::Label(label.name)).collect();
        operation.filter = (!labels.is_empty()).then(|| self.expr(&labels, 2));
        Pattern::Operation(operation)
    }

    fn request(&mut self) -> Request {
        let mut request = Request::new(self.pick(NAMES), self.pattern(3, false));
        let has_variable = self.used_variable;
        request.clear = self.maybe(|g| match g.pattern(2, false) {
            pattern if g.used_variable == has_variable => eventloom_model::Clear::When(pattern),
            _ => eventloom_model::Clear::After(g.duration()),
        });
        if request.clear.is_some() {
            request.notification.severity = self.pick(&eventloom_model::Severity::ALL);
            request.notification.summary =
                self.maybe(|_| "\"{{ key }}\" is\\at {{ t | round(1) }} °C".into());
            request.notification.remind = self.maybe(|g| g.duration() + Duration::seconds(1));
        }
        if has_variable {
            request.each = Some(Each { variable: "road".into(), selection: self.selection("road") });
        }
        for metric in Metric::ALL {
            let limit = self.random.r#gen::<f64>() + if metric.is_probability() { 0.0 } else { 2.0 };
            request.bounds.extend(self.maybe(|g| Bound::new(metric, limit, g.random.r#gen())));
            request.weights[metric] = self.maybe(|_| limit).unwrap_or(0.0);
        }
        request.strategy = self.pick(&Strategy::ALL);
        request.combine = self.maybe(|g| eventloom_model::Combine::ALL[g.below(2) as usize]);
        request.margin = self.maybe(|g| f64::from(1 + g.below(999)) / 1000.0);
        request.priority = Priority::ALL[self.below(4) as usize];
        let (newest_first, semantic) = (self.below(2) == 0, self.below(2) == 0);
        let ways = [
            Overload::Refuse,
            Overload::Forward,
            Overload::Defer { newest_first },
            Overload::Shed { semantic },
        ];
        request.overload =
            ways.get(self.below(5) as usize).copied().filter(|_| request.priority != Priority::Critical);
        request.wait = self.maybe(|g| Duration(g.below(3_600_001).into()));
        request
    }
}
