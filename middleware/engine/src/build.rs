//! Building a circuit from fresh operators.

mod translated;

use eventloom_model::{
    Circuit, Condition, Duration, EngineKind, Feed, Member, Operand, Operation, Operator as Kind, Role,
    Shape, Signal, Timestamp, local_name,
};
use rustc_hash::FxHashMap;

use crate::detector::Detector;
use crate::gate::Gate;
use crate::graph::Engine;
use crate::lane::Lane;
use crate::operators::{
    Absence, Correlated, Delivered, Filter, Inlet, Median, Operator, Querying, Quorum, Relay, Sequence,
    Steps, Tap,
};
use crate::prefilter::{Prefilter, Screen};
use crate::recall::{Need, Wanted};
use crate::threshold::{Entrance, Threshold};

struct Builder<'e, 'c> {
    engine: &'e mut Engine,
    /// That of the request whose part is being built.
    kind: EngineKind,
    lane: Lane,
    fresh: Vec<usize>,
    by_shape: FxHashMap<Shape, usize>,
    wanted: Vec<(usize, Wanted<'c>)>,
}

/// A circuit's operators, which have had no readings yet.
pub(crate) struct Built<'c> {
    pub root: usize,
    /// Inputs before their consumers.
    pub fresh: Vec<usize>,
    /// The inlets, each with the history that it needs.
    pub wanted: Vec<(usize, Wanted<'c>)>,
}

/// Builds a circuit's operators, for the matches that end at `from` or later.
pub(crate) fn build<'c>(
    engine: &mut Engine,
    circuit: &'c Circuit,
    kind: EngineKind,
    lane: Lane,
    from: Timestamp,
) -> Built<'c> {
    let (fresh, by_shape, wanted) = Default::default();
    let mut builder = Builder { engine, kind, lane, fresh, by_shape, wanted };
    let root = builder.build(circuit, from - lead(circuit));
    Built { root, fresh: builder.fresh, wanted: builder.wanted }
}

/// How long before a match's end an event of one of its leaves can end.
fn lead(circuit: &Circuit) -> Duration {
    match circuit {
        Circuit::Operation(operation) if operation.joins() => operation.within.unwrap_or(Duration::MAX),
        Circuit::Operation(operation) => {
            operation.present().map(lead).max().unwrap_or_default() + operation.trailing().unwrap_or_default()
        }
        Circuit::Member(Member { inner: Some(inner), span, .. }) => lead(inner).min(*span),
        _ => Duration::ZERO,
    }
}

impl<'c> Builder<'_, 'c> {
    /// Builds a circuit's operator. `from` is the earliest end of a leaf's event that matters.
    fn build(&mut self, circuit: &'c Circuit, from: Timestamp) -> usize {
        match circuit {
            Circuit::Condition(condition, feeds) => self.condition(condition, feeds, from),
            Circuit::Member(member) => self.member(member, from),
            Circuit::Operation(operation) => self.operation(operation, from),
        }
    }

    /// A reused request stays on its own engine.
    fn build_on(&mut self, kind: EngineKind, circuit: &'c Circuit, from: Timestamp) -> usize {
        let outer = std::mem::replace(&mut self.kind, kind);
        let root = self.build(circuit, from);
        self.kind = outer;
        root
    }

    fn condition(&mut self, condition: &'c Condition, feeds: &'c [Feed], from: Timestamp) -> usize {
        let need = Need::of(condition, from);
        if condition.query().is_some() || feeds.iter().any(|feed| feed.through.is_some()) {
            return self.over_streams(condition, feeds, Need { lapses: false, ..need }, from);
        }
        if self.kind == EngineKind::Sparql {
            return self.translated_condition(condition, feeds, need);
        }
        let detector = |engine: &mut Engine| {
            Box::new(Detector::new(
                condition,
                feeds.iter().map(|feed| feed.service).collect(),
                need.since,
                &mut engine.words,
            ))
        };
        if let ([feed @ Feed { others: None, .. }], false) = (feeds, condition.expr.reads_current_values()) {
            let tap = tap(feed, self.engine);
            let prefilter = self.engine.prefilter;
            let threshold = Threshold::of(condition, feed, tap.signal, &mut self.engine.words)
                .filter(|_| prefilter != Prefilter::Off);
            let id =
                self.inlet(Shape::of(&(condition, feed)), Wanted::Values(feed, need), threshold, |engine| {
                    Inlet::signal(tap, Some(detector(engine)))
                });
            self.engine.vertices[id].screen = Screen::of(condition, feed, prefilter);
            return id;
        }
        let taps: Vec<usize> = (feeds.iter())
            .map(|feed| {
                // Conditions need different amounts of the past, so each has taps of its own.
                let shape = Shape::of(&("tap", condition.shape(), feed));
                self.signal(shape, feed, need.of_signal(condition, &feed.signal))
            })
            .collect();
        self.operator(condition, &taps, |engine| Operator::Pool(detector(engine)))
    }

    /// The operator that passes on a signal's readings.
    fn signal(&mut self, shape: Shape, feed: &'c Feed, need: Need) -> usize {
        let passing = |engine: &mut Engine, member| Inlet::signal(tap(member, engine), None);
        let leader = self.inlet(shape, Wanted::Values(feed, need), None, |engine| passing(engine, feed));
        let Some(others) = &feed.others else { return leader };
        let mut taps = vec![leader];
        for other in others.iter() {
            let (shape, wanted) = (Shape::of(&(shape, other)), Wanted::Current(other, need.since));
            taps.push(self.inlet(shape, wanted, None, |engine| passing(engine, other)));
        }
        self.operator(&"median", &taps, |_| Operator::Median(Median::new(others.len())))
    }

    /// A query, or a condition on other requests' matches.
    fn over_streams(
        &mut self,
        condition: &'c Condition,
        feeds: &'c [Feed],
        need: Need,
        from: Timestamp,
    ) -> usize {
        let shape = condition.shape();
        let input = |feed: &'c Feed| match feed.through.as_deref() {
            Some(through) => {
                let (kind, inner) = match through {
                    Circuit::Member(Member { inner: Some(inner), engine, .. }) => (*engine, &**inner),
                    _ => (self.kind, through),
                };
                // It may need a longer past than the same part does elsewhere in this circuit.
                let elsewhere = std::mem::take(&mut self.by_shape);
                let root = self.build_on(kind, inner, need.since - lead(inner));
                self.by_shape = elsewhere;
                root
            }
            None => self.signal(Shape::of(&("tap", shape, feed)), feed, need),
        };
        let inputs: Vec<usize> = feeds.iter().map(input).collect();
        self.operator(condition, &inputs, |engine| {
            let named: Vec<_> = feeds.iter().map(|feed| (feed.clone(), tap(feed, engine).signal)).collect();
            let sources = Circuit::Condition(condition.clone(), feeds.to_vec()).sources();
            match condition.query() {
                Some(query) => {
                    let evaluator = engine.evaluator.clone();
                    Operator::Query(Box::new(Querying::new(
                        query,
                        named.into_iter(),
                        sources,
                        evaluator,
                        from,
                    )))
                }
                None => {
                    let detector = Detector::new(condition, sources, need.since, &mut engine.words);
                    Operator::Relay(Box::new(Relay { detector, feeds: named }))
                }
            }
        })
    }

    fn member(&mut self, member: &'c Member, from: Timestamp) -> usize {
        let Member { service, covers, span, labels, inner, engine: kind } = member;
        let Some(inner) = inner else {
            return self.inlet(Shape::of(member), Wanted::Matches(*service, from), None, |engine| {
                let labels =
                    labels.iter().map(|label| (engine.words.word(&label.ours), label.column)).collect();
                Inlet::Delivered(Delivered { covers: engine.words.word(covers), span: *span, labels })
            });
        };
        let input = self.build_on(*kind, inner, from);
        self.operator(&("reuse", span, labels), &[input], |engine| {
            let renames =
                labels.iter().map(|l| (engine.words.word(&l.theirs), engine.words.word(&l.ours))).collect();
            Operator::Reuse { span: *span, renames }
        })
    }

    fn operation(&mut self, operation: &'c Operation<Circuit>, from: Timestamp) -> usize {
        let inputs: Vec<usize> = operation.operands.iter().map(|o| self.build(&o.pattern, from)).collect();
        let Some(duration) = operation.trailing() else {
            return self.join(operation, &operation.operands, &inputs);
        };
        let last = inputs.len() - 1;
        let steps = if last == 1 && operation.filter.is_none() {
            inputs[0]
        } else {
            self.join(operation, &operation.operands[..last], &inputs[..last])
        };
        let (inputs, silent) = ([steps, inputs[last]], operation.operands[last].pattern.sources());
        if self.kind == EngineKind::Sparql {
            return self.translated_absence(duration, operation.within, silent, &inputs);
        }
        let window = operation.within.unwrap_or(Duration::MAX);
        self.operator(&("absence", duration, window), &inputs, |_| {
            Operator::Absence(Absence::new(duration, window, silent))
        })
    }

    fn join(
        &mut self,
        operation: &Operation<Circuit>,
        operands: &[Operand<Circuit>],
        inputs: &[usize],
    ) -> usize {
        if self.kind == EngineKind::Sparql {
            return self.translated_join(operation, operands, inputs);
        }
        let window = operation.within.unwrap_or(Duration::MAX);
        let needed = match operation.operator {
            Kind::Any => 1,
            Kind::AtLeast(count) => count as usize,
            Kind::All | Kind::Seq | Kind::Repeat(_) => inputs.len(),
        };
        let roles: Vec<_> = operands.iter().map(|operand| operand.role).collect();
        let id = self.operator(&(operation.operator, &roles, window, &operation.filter), inputs, |_| {
            let filter =
                operation.filter.as_ref().map(|expr| Filter::new(expr, operands, needed == inputs.len()));
            match (operation.operator, filter) {
                (Kind::Repeat(_), _) => unreachable!("the canonical form writes a repeat out"),
                (Kind::Seq, None) => Operator::Sequence(Sequence::new(Steps::new(operands), window)),
                (Kind::Seq, Some(filter)) => {
                    Operator::Correlated(Box::new(Correlated::new(Steps::new(operands), window, filter)))
                }
                (_, filter) => Operator::Quorum(Quorum::new(needed, inputs.len(), window, filter)),
            }
        });
        if needed == inputs.len() {
            let vertex = &mut self.engine.vertices[id];
            vertex.gate = Gate::new(&roles, window);
            vertex.wants_only_the_latest = matches!(vertex.operator, Operator::Sequence(_))
                && operands
                    .iter()
                    .take(2)
                    .all(|o| o.role == Role::Present && o.pattern.span() == Duration::ZERO);
        }
        id
    }

    fn inlet(
        &mut self,
        shape: Shape,
        wanted: Wanted<'c>,
        threshold: Option<Threshold>,
        make: impl FnOnce(&mut Engine) -> Inlet,
    ) -> usize {
        let count = self.fresh.len();
        let id = self.operator(&(shape, self.lane), &[], |engine| Operator::Inlet(make(engine)));
        if self.fresh.len() > count {
            let service = wanted.service();
            let entrances = &mut self.engine.entrances;
            entrances.resize_with(entrances.len().max(service.index() + 1), Vec::new);
            entrances[service.index()].push(Entrance { vertex: id as u32, lane: self.lane, threshold });
            self.engine.vertices[id].service = Some(service);
            self.wanted.push((id, wanted));
        }
        id
    }

    fn operator(
        &mut self,
        settings: &impl std::hash::Hash,
        inputs: &[usize],
        make: impl FnOnce(&mut Engine) -> Operator,
    ) -> usize {
        let below: Vec<_> = inputs.iter().map(|input| self.engine.vertices[*input].shape).collect();
        let shape = Shape::of(&(settings, below));
        *self.by_shape.entry(shape).or_insert_with(|| {
            let operator = make(self.engine);
            let id = self.engine.add(operator, inputs);
            self.engine.vertices[id].shape = Some(shape);
            self.fresh.push(id);
            id
        })
    }
}

fn tap(feed: &Feed, engine: &mut Engine) -> Tap {
    let signal = engine.words.signal(&evidence_name(&feed.signal), feed.signal.unit.clone());
    Tap { signal, column: feed.column, conversion: feed.conversion }
}

/// The name that a signal has in evidence.
pub fn evidence_name(Signal { property, feature, .. }: &Signal) -> String {
    let feature = feature.name().map_or_else(|| feature.to_string(), |name| local_name(name).to_owned());
    format!("{}@{feature}", local_name(property))
}
