//! Load shedding: drops readings before they reach the engine.
//!
//! A shed reading is still a sign of life, and is still logged, so that a stand-in's past has no holes. A request that
//! sheds runs in a lane of its own in the engine, so the others get every reading.

use eventloom_engine::Lane;
use eventloom_model::{Reading, ServiceId, Timestamp, Value, Values};
use smallvec::SmallVec;

use super::budget::Budget;
use super::guard::Guard;
use super::lagging::close_lagging_lanes;
use super::measure::Shedding;
use super::policy::Policies;
use super::worth::{Kind, Spread, Worth};
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::output::Match;

/// The kept share is averaged over about this many readings.
const MEMORY: f64 = 1_024.0;
/// The controller's share is a limit. This many readings can be saved up under it.
const MOST_SAVED: f64 = 16.0;

/// One escalation that sheds.
pub(super) struct Shedder {
    pub escalation: u64,
    pub rule: Shedding,
    pub is_rationed: bool,
    random: u64,
    worth: Worth,
}

/// A shedder's state on one stream.
pub(super) struct Valve {
    /// Its number among the shedders.
    pub shedder: usize,
    /// The lane that it sheds for. The shared lane means the whole stream.
    pub lane: Lane,
    pub guard: Guard,
    pub flow: Flow,
}

#[derive(Default)]
pub(super) struct Flow {
    /// How many it has kept since it last shed one, or since the interval began.
    run: u32,
    interval: Timestamp,
    spread: Spread,
    ration: f64,
    seen: f64,
    shed: f64,
    /// How many it has shed that other requests have evaluated.
    pub shed_alone: u64,
}

impl Shedder {
    pub fn new(escalation: u64, rule: Shedding) -> Self {
        Self { escalation, rule, is_rationed: false, random: escalation, worth: Worth::default() }
    }

    /// A random number from 0 to 1, by SplitMix64.
    #[inline]
    fn draw(&mut self) -> f64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }
}

impl Valve {
    /// The share of the recent readings that it has let through.
    pub fn kept(&self) -> f64 {
        1.0 - self.flow.shed / self.flow.seen.max(1.0)
    }

    #[inline]
    pub fn sheds(
        &mut self,
        shedder: &mut Shedder,
        now: Timestamp,
        values: &[Value],
        is_newest: bool,
    ) -> bool {
        let may = !self.guard.needs(values, is_newest);
        let (is_chosen, share) = match shedder.rule {
            Shedding::Interval { length, most } => {
                if std::mem::replace(&mut self.flow.interval, now.floor(length)) != now.floor(length) {
                    self.flow.run = 0;
                }
                (self.flow.run >= most, 1.0)
            }
            Shedding::Count { after } => (self.flow.run >= after, 1.0),
            Shedding::Probability(share) => (shedder.draw() < share, share),
            Shedding::Semantic(share) => {
                self.number(values).into_iter().for_each(|number| self.flow.spread.add(number));
                let draw = shedder.draw();
                (shedder.worth.sheds(may.then(|| self.kind(values)), share, draw), share)
            }
        };
        let flow = &mut self.flow;
        flow.ration = (flow.ration + share).min(MOST_SAVED);
        let sheds = may && is_chosen && (flow.ration >= 1.0 || !shedder.is_rationed);
        self.guard.note(sheds);
        flow.run = match shedder.rule {
            Shedding::Count { .. } if sheds => 0,
            _ => flow.run.saturating_add(1),
        };
        flow.ration = (flow.ration - f64::from(sheds)).max(0.0);
        (flow.seen, flow.shed) = (flow.seen + 1.0, flow.shed + f64::from(sheds));
        if flow.seen >= 2.0 * MEMORY {
            (flow.seen, flow.shed) = (flow.seen / 2.0, flow.shed / 2.0);
        }
        sheds
    }

    fn number(&self, values: &[Value]) -> Option<f64> {
        values.get(self.guard.column()?)?.as_number()
    }

    /// Classifies a reading. The readings of a window are all of one kind, since to choose among them would bias it.
    fn kind(&self, values: &[Value]) -> Kind {
        match self.guard.passed(values) {
            _ if self.guard.is_opaque => Kind::Candidate { passed: 0, band: 0 },
            0 => Kind::Useless,
            passed => {
                Kind::Candidate { passed, band: self.number(values).map_or(0, |n| self.flow.spread.band(n)) }
            }
        }
    }
}

/// Whether no request is to evaluate this reading here. If only some are not, their lanes are closed to it.
pub(super) fn withholds(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    budget: &mut Budget,
    policies: &mut Policies,
    id: ServiceId,
    reading: &Reading,
) -> bool {
    evaluator.engine_mut().open_lanes();
    let is_newest = reading.time >= cx.sources[id].log().last();
    let lagging = close_lagging_lanes(cx, evaluator, budget, policies, id, reading.time);
    let stream = &mut policies.streams[id.index()];
    if stream.policy.is_forwarded {
        policies.counts[id.index()].forwarded += 1;
        return false;
    }
    let (mut closed, mut is_shed) = (SmallVec::<[usize; 8]>::new(), false);
    for (place, valve) in stream.valves.iter_mut().enumerate() {
        if evaluator.engine().is_closed(valve.lane) {
            continue;
        } else if is_shed {
            valve.guard.needs(&reading.values, false);
        } else if valve.sheds(&mut policies.shedders[valve.shedder], cx.now, &reading.values, is_newest) {
            is_shed = valve.lane == Lane::SHARED;
            evaluator.engine_mut().close_lane(valve.lane);
            closed.push(place);
        }
    }
    if is_shed || closed.len() >= stream.policy.requests.max(1) {
        policies.counts[id.index()].shed += 1;
        budget.refund(f64::from(stream.policy.is_read()));
        return true;
    }
    closed.iter().for_each(|place| stream.valves[*place].flow.shed_alone += 1);
    budget.refund((closed.len() + lagging) as f64 / stream.policy.requests.max(1) as f64);
    false
}

/// Tells the semantic shedders which readings a match depends on.
pub(super) fn credit_evidence(cx: &Context, policies: &mut Policies, found: &Match) {
    let Some(id) = cx.find_instance(&found.request, &found.key) else { return };
    let lane = cx.instances[id].lane;
    for evidence in &found.evidence {
        let Some(stream) = policies.streams.get(evidence.service.index()) else { continue };
        for valve in stream.valves.iter().filter(|valve| [lane, Lane::SHARED].contains(&valve.lane)) {
            let shedder = &mut policies.shedders[valve.shedder];
            if !matches!(shedder.rule, Shedding::Semantic(_)) {
                continue;
            }
            let values = cx.sources[evidence.service].log().columns.iter().map(|column| {
                let instant = || column.between(evidence.time..evidence.time.next()).map(|(_, value)| value);
                let value = instant().find(|value| **value == evidence.value).or(instant().next_back());
                value.cloned().unwrap_or_default()
            });
            shedder.worth.credit(valve.kind(&values.collect::<Values>()));
        }
    }
}
