//! Re-evaluates past instants on a separate engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::{Detection, Engine, Failure, Lane, Prefilter};
use eventloom_model::{EngineKind, Evaluator, Feed, Name, ServiceId, Timestamp};
use rustc_hash::FxHashMap;

use super::lineage::{Lineage, Lineages};
use super::recall::{recall, warm_from};
use crate::context::Context;
use crate::instances::Epoch;
use crate::instances::spans::{Span, Spans};
use crate::sources::excerpt::Excerpt;

/// A correction ends with the instant at which it has found this many matches. The rest is left to the next.
const MOST_DETECTIONS: usize = 16_384;

pub(super) struct Correction {
    spans: Spans,
    /// One for each epoch that the spans touch.
    parts: Vec<Part>,
    /// The number of the instance's plan, and of its epochs, when it was made.
    timeline: (u32, usize),
    prefilter: Prefilter,
    evaluator: Option<Arc<dyn Evaluator>>,
    /// For queries, which see a service under its id.
    names: Vec<(ServiceId, Name)>,
}

struct Part {
    epoch: Epoch,
    times: Span,
    lineages: FxHashMap<Feed, Lineage>,
}

pub(super) struct Corrected {
    pub timeline: (u32, usize),
    /// The last instant that it has dealt with.
    pub through: Timestamp,
    /// The instants whose matches are all among the detections.
    pub covered: Spans,
    pub detections: Vec<Detection>,
    /// The instants whose windows lack readings.
    pub gaps: Vec<Span>,
    pub failures: Vec<Failure>,
}

impl Correction {
    pub fn new(cx: &Context, id: usize, spans: Spans, evaluator: Option<Arc<dyn Evaluator>>) -> Self {
        let instance = &cx.instances[id];
        let lineages = Lineages::new(&cx.catalog, &cx.sources, instance);
        let part = |(index, epoch): (usize, &Epoch)| {
            let stretch = instance.stretch(index);
            let mut own = spans.within(stretch.start..=stretch.end.previous());
            let first = own.next()?;
            let times = *first.start()..=*own.last().unwrap_or(first).end();
            let lineage =
                |feed: &Feed| (feed.clone(), lineages.of(index, feed, *times.start()..times.end().next()));
            let lineages = epoch.circuit.leading_feeds().into_iter().map(lineage).collect();
            Some(Part { epoch: epoch.clone(), times, lineages })
        };
        let parts = instance.epochs.iter().enumerate().filter_map(part).collect();
        // A sample would miss matches that have been emitted, and so withdraw them.
        let prefilter =
            if cx.settings.prefilter == Prefilter::Off { Prefilter::Off } else { Prefilter::Exact };
        let mut correction =
            Self { spans, parts, timeline: instance.version(), prefilter, evaluator, names: Vec::new() };
        if correction.has_queries() {
            let mut named = correction.services();
            correction
                .epochs()
                .for_each(|epoch| epoch.circuit.visit_services(&mut |id| _ = named.insert(id)));
            correction.names = named.into_iter().map(|id| (id, cx.catalog.entry(id).id.clone())).collect();
        }
        correction
    }

    pub fn has_queries(&self) -> bool {
        self.epochs()
            .any(|epoch| epoch.brief.engine != EngineKind::Native || epoch.brief.pattern.query().is_some())
    }

    /// Whether it fills any member's gaps.
    pub fn fills(&self) -> bool {
        self.parts.iter().flat_map(|part| part.lineages.values()).any(|lineage| lineage.filling.is_some())
    }

    pub fn epochs(&self) -> impl Iterator<Item = &Epoch> {
        self.parts.iter().map(|part| &part.epoch)
    }

    /// Those whose logs it reads.
    pub fn services(&self) -> BTreeSet<ServiceId> {
        let others = self.parts.iter().flat_map(|part| part.lineages.values()).flat_map(Lineage::services);
        let own = self.epochs().flat_map(|epoch| &epoch.sources).copied();
        own.chain(others).collect()
    }

    pub fn run(self, excerpt: &Excerpt) -> Corrected {
        let (covered, detections, gaps, failures) = Default::default();
        let mut result = Corrected {
            timeline: self.timeline,
            through: Timestamp::MAX,
            covered,
            detections,
            gaps,
            failures,
        };
        for part in &self.parts {
            let (first, last) = part.times.clone().into_inner();
            let from = warm_from(excerpt, &part.epoch, first);
            result.gaps.extend(
                Some(first..=from.previous().min(last)).filter(|gap| from > first && !gap.is_empty()),
            );
            if from > last {
                continue;
            }
            let through = self.evaluate(part, from..=last, excerpt, &mut result);
            result.covered.extend(self.spans.within(from..=through));
            if through < last {
                result.through = through;
                break;
            }
        }
        result
    }

    /// Evaluates one part, and returns the last instant that it has evaluated.
    fn evaluate(&self, part: &Part, times: Span, excerpt: &Excerpt, result: &mut Corrected) -> Timestamp {
        let mut engine = Engine::new(self.prefilter);
        if let Some(evaluator) = &self.evaluator {
            engine.set_evaluator(evaluator.clone());
        }
        for (id, name) in &self.names {
            engine.name_service(*id, name.clone());
        }
        let ((from, last), epoch) = (times.into_inner(), &part.epoch);
        let outlet = engine.open(&epoch.circuit, epoch.brief.engine, (0, Lane::SHARED), from, |wanted| {
            recall(excerpt, |feed| part.lineages.get(feed).cloned().unwrap_or_default(), wanted)
        });
        let (mut through, mut found) = (from.previous(), Vec::new());
        while through < last && result.detections.len() < MOST_DETECTIONS {
            through = engine.due(&outlet).clamp(through.next(), last);
            engine.drain(&outlet, through, &mut found).expect("all its readings came in order");
            result
                .detections
                .extend(found.drain(..).filter(|one| one.end >= from && self.spans.contains(one.end)));
        }
        result
            .failures
            .extend(std::iter::from_fn(|| engine.poll_failure()).filter(|one| self.spans.contains(one.end)));
        through
    }
}
