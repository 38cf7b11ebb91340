//! Pairing a column's readings with its reference's, and acting on what the pairs show.

use eventloom_model::{Duration, ServiceId, Timestamp, Value};

use super::SourceEvent;
use super::ballots::GRACE;
use super::compared::Peer;
use super::log::Series;
use super::monitor::{Monitor, field};
use super::source::Source;
use crate::comparison::reference::{Finding, Pair};
use crate::comparison::rounded;
use crate::output::{Cause, NoticeKind};

/// Where a sensor has no period, readings this near count as simultaneous.
const NEAR: Duration = Duration::seconds(1);

pub(super) struct Pairing<'m, 'a> {
    monitor: &'m mut Monitor<'a>,
    id: ServiceId,
    column: usize,
}

/// The period of a reference that sends less often than a sensor. Its readings are means over that period.
pub(crate) fn longer_period(own: Option<Duration>, reference: Option<Duration>) -> Option<Duration> {
    reference.filter(|period| own.is_none_or(|own| *period * 2 > own * 3))
}

impl<'m, 'a> Pairing<'m, 'a> {
    pub fn new(monitor: &'m mut Monitor<'a>, id: ServiceId, column: usize) -> Self {
        Self { monitor, id, column }
    }

    /// Forms the pairs for which neither side will send more readings.
    pub fn advance(&mut self) {
        let (id, column) = (self.id, self.column);
        let Some(&peer) =
            self.monitor.sources[id].compared[column].peers.first().filter(|peer| peer.is_reference)
        else {
            return;
        };
        if self.monitor.sources[peer.service].latest == Timestamp::MIN {
            return self.await_reference(peer);
        }
        loop {
            let (source, reference) = (&self.monitor.sources[id], &self.monitor.sources[peer.service]);
            let period = longer_period(source.period(column), reference.period(peer.column));
            let sides = Sides { source, column, theirs: &reference.log.columns[peer.column], peer };
            let after = source.compared[column].kept.paired.map_or(Timestamp::MIN, Timestamp::next);
            let next =
                period.map_or_else(|| sides.next_reading(after), |period| sides.next_mean(after, period));
            let Some((time, pair)) = next else { return };
            self.monitor.sources[id].compared[column].kept.paired = Some(time);
            if let Some(pair) = pair {
                self.add(peer, pair, period.is_some());
            }
        }
    }

    /// Lets a column serve uncalibrated once the first reading of its reference is overdue, as that may come much later.
    fn await_reference(&mut self, peer: Peer) {
        let (id, column, Monitor { catalog, sources, .. }) = (self.id, self.column, &mut *self.monitor);
        let period = sources[peer.service].period(peer.column).unwrap_or(GRACE);
        let first = sources[id].log.columns[column].entries.front().map_or(Timestamp::MAX, |(time, _)| *time);
        if (sources[id].latest - first) * 2 > period * 3 && catalog.set_uncalibrated(id, column, false) {
            sources.events.push_back(SourceEvent::Trusted { service: id, from: Timestamp::MIN });
        }
    }

    fn add(&mut self, peer: Peer, pair: Pair, is_rare: bool) {
        let (id, column, name) = (self.id, self.column, &self.monitor.catalog.entry(peer.service).id);
        let source = &mut self.monitor.sources[id];
        let own = &mut source.compared[column];
        let is_first = own.kept.reference.as_ref() != Some(name);
        if is_first {
            own.kept.reference = Some(name.clone());
        }
        let is_due = own.kept.pairs.add(pair, source.checks[column].fits(), own.tolerance);
        let has_new_fit = is_due && self.assess(peer);
        if is_first || is_due {
            // A slower reference has missed the short events of its time.
            let since = self.paired_since(peer).filter(|_| is_rare);
            self.note_calibration(is_first, since);
        }
        if is_due || is_rare {
            self.monitor.stale.sources.insert(id);
        }
        if has_new_fit || is_rare {
            let from = self.monitor.sources[id].latest;
            self.monitor.quality().measure_accuracy(id, from);
        }
    }

    /// Tells the catalog whether the column's values can be trusted, and has the plans reviewed if that has changed or
    /// the reference `is_new`. Once trusted, it takes over `since` then, or else from now on.
    fn note_calibration(&mut self, is_new: bool, since: Option<Timestamp>) {
        let (id, column, Monitor { catalog, sources, .. }) = (self.id, self.column, &mut *self.monitor);
        let is_uncalibrated = sources[id].compared[column].calibrates
            && !sources[id].is_calibrated(column, !catalog.is_uncalibrated(id, column));
        let has_changed = catalog.set_uncalibrated(id, column, is_uncalibrated);
        let from = sources[id].latest.next();
        if is_uncalibrated && (has_changed || is_new) {
            sources.note_change(id, Cause::Quality, false, Some(from));
        } else if has_changed {
            sources.events.push_back(SourceEvent::Trusted { service: id, from: since.unwrap_or(from) });
        }
    }

    /// The start of the time that the sampled pairs cover.
    fn paired_since(&self, peer: Peer) -> Option<Timestamp> {
        let (source, reference) = (&self.monitor.sources[self.id], &self.monitor.sources[peer.service]);
        let period = reference.period(peer.column).max(source.period(self.column)).unwrap_or(NEAR);
        Some(source.compared[self.column].kept.pairs.sample.first()?.time - period)
    }

    /// Applies a column's first fit to the readings that it was learnt from, and to the earlier ones in memory, so that
    /// no window mixes raw and calibrated values.
    fn backdate_first_fit(&mut self, peer: Peer) {
        let Some(from) = self.paired_since(peer) else { return };
        let source = &mut self.monitor.sources[self.id];
        let (check, entries) =
            (&mut source.checks[self.column], &mut source.log.columns[self.column].entries);
        if check.fits_mut().backdate(entries.front().map_or(from, |(oldest, _)| from.min(*oldest))) {
            entries.iter_mut().for_each(|(time, value)| check.calibrate(value, *time));
            self.monitor.sources.events.push_back(SourceEvent::Revalued { service: self.id, from });
        }
    }

    /// Assesses the pairs. Returns true if the column has a new fit.
    fn assess(&mut self, peer: Peer) -> bool {
        let (id, column) = (self.id, self.column);
        let source = &mut self.monitor.sources[id];
        let from = source.log.last().max(source.latest).next();
        let (own, fits) = (&mut source.compared[column], source.checks[column].fits_mut());
        let (finding, fit) = (own.kept.pairs.finding(), fits.current().copied());
        own.kept.pairs.assess(fits, own.calibrates.then_some(from));
        let (Some(found), new_fit) = (own.kept.pairs.assessment, fits.current().copied()) else {
            return false;
        };
        let (field, reference) =
            (field(self.monitor.catalog, id, column), &self.monitor.catalog.entry(peer.service).id);
        let basis = format!("a correlation of {:.2} over {} pairs", found.correlation, found.pairs);
        let detail = match (found.finding, new_fit) {
            (Finding::Useless, _) if finding != Finding::Useless => Some(format!(
                "`{field}` is useless: it does not follow the reference {reference} ({basis}), so no calibration \
                 can correct it; check the sensor, or exclude it"
            )),
            (_, Some(new)) if fit.is_none() => Some(format!(
                "`{field}` is calibrated against {reference}: gain {}, offset {}, error {} ({basis})",
                rounded(new.gain, 4),
                rounded(new.offset, 4),
                rounded(found.error, 3)
            )),
            (Finding::Follows, _) if finding == Finding::Useless => {
                Some(format!("`{field}` follows the reference {reference} again ({basis})"))
            }
            _ => None,
        };
        if let Some(detail) = detail {
            let kind =
                if found.finding == Finding::Useless { NoticeKind::Useless } else { NoticeKind::Calibration };
            self.monitor.notify(kind, self.monitor.catalog.entry(id).id.clone(), detail);
        }
        if fit.is_none() && new_fit.is_some() {
            self.backdate_first_fit(peer);
        }
        new_fit != fit
    }
}

/// A column's log and its reference's. Each method gives the next time that is ready, with its pair if it has one.
struct Sides<'a> {
    source: &'a Source,
    column: usize,
    theirs: &'a Series<Value>,
    peer: Peer,
}

impl Sides<'_> {
    fn own(&self) -> &Series<Value> {
        &self.source.log.columns[self.column]
    }

    /// A reading, with the reference's nearest within half a period.
    fn next_reading(&self, after: Timestamp) -> Option<(Timestamp, Option<Pair>)> {
        let slack = self.source.period(self.column).map_or(NEAR, |period| Duration(period.0 / 2));
        let own = self.own().first_from(after).filter(|(time, _)| Some(*time) <= self.theirs.last())?;
        Some((own.0, self.theirs.nearest(own.0, slack).map(|theirs| self.pair(own, theirs))))
    }

    /// A reference's reading, with the mean of the period that ends at it.
    fn next_mean(&self, after: Timestamp, period: Duration) -> Option<(Timestamp, Option<Pair>)> {
        let own_period = self.source.period(self.column);
        let slack = Duration(own_period.unwrap_or(NEAR.min(period)).0 / 2);
        let last = self.own().last()?;
        let theirs @ (time, value) =
            self.theirs.first_from(after).filter(|(time, _)| *time <= last + slack)?;
        let start = (*time - period + slack).next();
        let within = self.own().between(start..(*time + slack).next());
        let (count, sum) =
            within.filter_map(|own| self.raw(own)).fold((0, 0.0), |(count, sum), raw| (count + 1, sum + raw));
        let pair = match (value.as_number(), own_period) {
            _ if self.own().dropped.1 >= start && own_period.is_some() => None,
            (Some(_), Some(own)) if own * count * 2 < period => None,
            (Some(number), _) if count > 0 => Some(Pair {
                time: *time,
                raw: sum / count as f64,
                reference: self.peer.conversion.apply(number),
            }),
            // Text has no mean, and a sensor that sends on change has kept its value.
            _ => self
                .own()
                .between(Timestamp::MIN..(*time + slack).next())
                .next_back()
                .map(|own| self.pair(own, theirs)),
        };
        Some((*time, pair.filter(|pair| pair.raw.is_finite())))
    }

    fn raw(&self, (time, value): &(Timestamp, Value)) -> Option<f64> {
        let number = value.as_number()?;
        Some(self.source.checks[self.column].fits().raw(*time, number).unwrap_or(number))
    }

    /// Makes a pair. Text values have a difference of 0 or 1, and no spread.
    fn pair(&self, own: &(Timestamp, Value), (time, theirs): &(Timestamp, Value)) -> Pair {
        let numbers = self.raw(own).zip(theirs.as_number().map(|number| self.peer.conversion.apply(number)));
        let (raw, reference) = numbers.unwrap_or((f64::from(own.1 != *theirs), 0.0));
        Pair { time: *time, raw, reference }
    }
}
