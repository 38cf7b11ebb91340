//! The sources' quality: what their updates report, what we measure, and which of the two plans go by.

use eventloom_model::{Duration, Figure, Metric, Origin, QualityUpdate, ServiceId, Timestamp};
use eventloom_planner::{Entry, Standing};

use crate::estimator::agreement;
use crate::node::Node;
use crate::output::{Cause, NoticeKind};
use crate::postdated::MOST_POSTDATED;

/// Accuracy is published once this many readings have been compared with a reference.
const FEWEST_COMPARED: u32 = 10;
/// A measured figure that moves by less than this share is not worth a review of any plan.
const NOTICEABLE: f64 = 0.005;

impl Node {
    /// An update that is dated ahead of the clock waits for its time.
    pub fn handle_update(&mut self, now: Timestamp, id: ServiceId, update: QualityUpdate) {
        self.move_to(now);
        match update.time {
            Some(time) if time > self.now => self.postpone(time, id, update),
            _ => self.apply(id, &update),
        }
    }

    pub(crate) fn postpone(&mut self, time: Timestamp, id: ServiceId, update: QualityUpdate) {
        if let Err(dropped) = self.postdated.push(time, id, update)
            && dropped.is_power_of_two()
        {
            let detail = format!(
                "its quality update for {time} is dropped, as {MOST_POSTDATED} wait for their time already \
                 ({dropped} dropped so far). Check the senders' clocks."
            );
            self.notify(NoticeKind::Gap, self.catalog.entry(id).id.clone(), detail);
        }
    }

    pub(crate) fn apply_postdated(&mut self) {
        while let Some((id, update)) = self.postdated.pop_due(self.now) {
            self.apply(id, &update);
        }
    }

    fn apply(&mut self, id: ServiceId, update: &QualityUpdate) {
        if self.catalog.standing(id) == Standing::Removed {
            return;
        }
        // The updates of one instant apply together, and apart from those of any other.
        let time = update.time.unwrap_or(self.now);
        if self.update_time.is_some_and(|earlier| earlier != time) {
            self.settle(false);
        }
        self.update_time = Some(time);
        for (metric, value) in update.figures.iter().filter_map(|(metric, value)| Some((metric, (*value)?))) {
            let reported = &mut self.sources[id.index()].reported[metric];
            if reported.is_none_or(|known| known.time <= Some(time)) {
                *reported = Some(Figure { value, origin: Origin::Reported, time: Some(time) });
                self.publish(id, metric, update.time);
            }
        }
        if let Some(status) = update.status.filter(|_| time >= self.sources[id.index()].status_time) {
            self.sources[id.index()].status_time = time;
            self.set_status(id, status, update.time);
        }
        if let Some(through) = update.progress {
            self.take_posted_progress(id, through);
        }
    }

    /// Sets the figure that plans go by: the worse of what is said and what we have measured.
    pub(crate) fn publish(&mut self, id: ServiceId, metric: Metric, from: Option<Timestamp>) {
        let (entry, source) = (self.catalog.entry(id), &self.sources[id.index()]);
        let Some(service) = &entry.service else { return };
        let stated = source.reported[metric].unwrap_or_else(|| Entry::declared(service, metric));
        let overrides = |measured: &Figure| {
            stated.origin == Origin::Assumed || metric.is_worse(measured.value, stated.value)
        };
        let (figure, before) =
            (source.measured[metric].filter(overrides).unwrap_or(stated), entry.figures[metric].value);
        let figure = self.after_shedding(id, metric, figure);
        self.catalog.set_figure(id, metric, figure);
        if figure.value != before {
            self.spread(id, Cause::Quality, metric.is_worse(before, figure.value), from);
        }
    }

    pub(crate) fn measure(&mut self, id: ServiceId, time: Timestamp) {
        let source = &mut self.sources[id.index()];
        let mut figures = source.estimator.figures(source.health.period.is_some());
        if source.pacing.is_some() {
            // Its period is that of its reports. Matches come when they come.
            (figures[Metric::Availability], figures[Metric::Completeness]) = (None, None);
        }
        if self.has_references {
            figures[Metric::Accuracy] = self.agreement(id, true);
        }
        for (metric, value) in figures.iter().filter_map(|(metric, value)| Some((metric, (*value)?))) {
            let measured = &mut self.sources[id.index()].measured[metric];
            let steady = measured
                .map(|old| old.value)
                .filter(|old| (value - old).abs() < NOTICEABLE * old && value != 1.0);
            *measured = Some(Figure {
                value: steady.unwrap_or(value),
                origin: Origin::Measured,
                time: Some(self.now),
            });
            self.publish(id, metric, Some(time));
        }
    }

    /// The share of a service's latest readings that agree with its equivalents', or with its references'.
    pub(crate) fn agreement(&self, id: ServiceId, only_references: bool) -> Option<f64> {
        let service =
            self.catalog.entry(id).service.as_ref().filter(|s| !(only_references && s.reference))?;
        let slack = service.period.map_or(Duration::seconds(1), |period| Duration(period.0 / 2));
        let (mut compared, mut agreeing) = (0, 0);
        for (column, observed) in service.observed().iter().enumerate() {
            for other in self.catalog.equivalents(id, column) {
                if only_references
                    && !self.catalog.entry(other.service).service.as_ref().is_some_and(|s| s.reference)
                {
                    continue;
                }
                let series = |id: ServiceId, column: usize| &self.sources[id.index()].log.columns[column];
                let (ours, theirs) = (series(id, column), series(other.service, other.column));
                let counts = agreement(ours, theirs, other.conversion, slack, observed.validity.tolerance);
                (compared, agreeing) = (compared + counts.0, agreeing + counts.1);
            }
        }
        (compared >= FEWEST_COMPARED).then(|| f64::from(agreeing) / f64::from(compared))
    }
}
