//! What overload control costs in quality: shedding lowers completeness, and deferral adds to latency.

use std::collections::BTreeSet;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Figure, Metric, Metrics, Origin, Quality, ServiceId};

use crate::node::Node;

/// A share that moves by less is not worth a review of any plan.
const NOTICEABLE: f64 = 0.005;

/// What one instance bears beyond its members' figures.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Strain {
    /// The share of its readings that its own request has shed.
    lost: f64,
    delay: Duration,
}

impl Node {
    pub(super) fn plain_quality(&self, id: usize) -> Quality {
        self.instances[id].plan.quality(&self.catalog)
    }

    pub(crate) fn quality(&self, id: usize) -> Quality {
        let (mut quality, strain) = (self.plain_quality(id), self.instances[id].strain);
        quality[Metric::Completeness] *= 1.0 - strain.lost;
        quality[Metric::Latency] += strain.delay.0 as f64;
        quality
    }

    pub(crate) fn figures(&self, id: usize) -> Metrics<Figure> {
        let Strain { lost, delay } = self.instances[id].strain;
        let mut figures = self.instances[id].plan.figures(&self.catalog);
        figures[Metric::Completeness] = self.less(figures[Metric::Completeness], lost);
        if delay > Duration::ZERO {
            figures[Metric::Latency] = self.measured(figures[Metric::Latency].value + delay.0 as f64);
        }
        figures
    }

    /// A service's figure, less what is shed for all its readers. Plans go by it, and so may move away.
    pub(crate) fn after_shedding(&self, id: ServiceId, metric: Metric, figure: Figure) -> Figure {
        let stream = self.overload.streams.get(id.index()).filter(|_| metric == Metric::Completeness);
        self.less(figure, stream.map_or(0.0, |stream| stream.lost))
    }

    fn less(&self, completeness: Figure, lost: f64) -> Figure {
        match completeness.origin {
            _ if lost == 0.0 => completeness,
            // What else is missing is not known, but this certainly is.
            Origin::Assumed if completeness.value == 0.0 => self.measured(1.0 - lost),
            _ => self.measured(completeness.value * (1.0 - lost)),
        }
    }

    fn measured(&self, value: f64) -> Figure {
        Figure { value, origin: Origin::Measured, time: Some(self.now) }
    }

    pub(super) fn review_strain(&mut self) {
        let mut instances = std::mem::take(&mut self.overload.strained);
        for id in (0..self.overload.streams.len() as u32).map(ServiceId) {
            let lost = 1.0 - self.kept(id, Lane::SHARED);
            let stream = &mut self.overload.streams[id.index()];
            let is_relieved = !stream.valves.is_empty() || !stream.lagging.is_empty();
            if (lost - stream.lost).abs() >= NOTICEABLE || (lost == 0.0) != (stream.lost == 0.0) {
                stream.lost = lost;
                self.publish(id, Metric::Completeness, None);
            }
            if is_relieved || self.overload.is_owed(id) {
                instances.extend(&self.sources[id.index()].readers);
            }
        }
        let mut strained = BTreeSet::new();
        for id in instances {
            if self.instances.get_mut(id).is_none() {
                continue;
            }
            let strain = self.strain(id);
            if std::mem::replace(&mut self.instances[id].strain, strain) != strain {
                self.restate(id, self.present(id), false);
            }
            strained.extend((strain != Strain::default()).then_some(id));
        }
        self.overload.strained = strained;
        self.overload.has_losses = self.overload.streams.iter().any(|stream| stream.lost > 0.0);
    }

    fn kept(&self, id: ServiceId, lane: Lane) -> f64 {
        let valves = &self.overload.streams[id.index()].valves;
        valves.binary_search_by_key(&lane, |valve| valve.lane).map_or(1.0, |place| valves[place].kept())
    }

    fn strain(&self, id: usize) -> Strain {
        let instance = &self.instances[id];
        let sources = || instance.last_epoch().sources.iter().copied();
        let own = sources().filter(|_| instance.lane != Lane::SHARED);
        let queues =
            sources().filter_map(|source| self.overload.backlog.queue(self.overload.queue_of(source)?));
        let lags = sources()
            .filter_map(|source| Some(self.now - self.overload.behind(instance.lane, source)?.since));
        Strain {
            lost: 1.0 - own.map(|source| self.kept(source, instance.lane)).product::<f64>(),
            delay: queues.map(|queue| queue.age(self.now)).chain(lags).max().unwrap_or_default(),
        }
    }
}
