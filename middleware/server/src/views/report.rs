//! How sensors and requests have done over a period, from the stored readings and notices.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use eventloom_model::{Duration, Name, Service, Timestamp};
use eventloom_storage::Selection;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Period, Readings};
use crate::Stream;
use crate::durability::BACK_SINCE;
use crate::wire::{Time, WireState};
use crate::worker::Driver;

/// The approximate number of timestamps that are held in memory at once.
const MOST_HELD: i64 = 4_000_000;
/// The number of readings assumed for a service without a period.
const USUAL_READINGS: i64 = 10_000;

#[derive(Serialize, ToSchema)]
pub(crate) struct ServiceReport {
    id: String,
    /// The start of the period or, if that is later, its first reading.
    from: Time,
    /// The share of the time in which it was not down, faulty or past its silence limit. Null if it had sent nothing by
    /// the end of the period.
    #[schema(required)]
    uptime: Option<f64>,
    /// The share of its expected readings that arrived, including late ones. Null without a `period`.
    #[schema(required)]
    completeness: Option<f64>,
    readings: usize,
    #[schema(required)]
    missing: Option<i64>,
    outages: usize,
}

/// A request's time in each state. Shares are of the total time of all its instances, and null if none ran in the
/// period.
#[derive(Serialize, ToSchema)]
pub(crate) struct RequestReport {
    name: String,
    instances: usize,
    /// The share of the time within its bounds.
    #[schema(required)]
    ok: Option<f64>,
    #[schema(required)]
    degraded: Option<f64>,
    /// The share of the time in which it could not match, the server's downtime included.
    #[schema(required)]
    blind: Option<f64>,
    /// The instance that spent the smallest share of its time within bounds, and that share.
    #[schema(required)]
    worst_key: Option<String>,
    #[schema(required)]
    worst_ok: Option<f64>,
}

#[derive(Deserialize)]
struct Notice {
    r#type: String,
    time: String,
    decided: Option<String>,
    subject: Option<Name>,
    request: Option<Name>,
    key: Option<Name>,
    cause: Option<String>,
    state: Option<WireState>,
    was: Option<WireState>,
    detail: Option<String>,
}

#[derive(Default)]
struct Instance {
    began: Option<Timestamp>,
    /// The state before the first change.
    first: Option<WireState>,
    changes: Vec<(Timestamp, WireState)>,
}

pub(crate) struct Report<'a> {
    driver: &'a Driver,
    readings: &'a Readings,
    /// The period, clipped to the past for which data is still stored.
    pub period: Period,
    /// By service, the intervals in which it was down or faulty.
    outages: HashMap<Name, Vec<Period>>,
    instances: HashMap<(Name, Option<Name>), Instance>,
    /// The intervals in which the server was stopped.
    downtimes: Vec<Period>,
}

fn share(part: i64, whole: i64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64 * 1e6).round() / 1e6)
}

fn overlap(a: &Period, b: &Period) -> Period {
    a.start.max(b.start)..a.end.min(b.end)
}

fn length(period: &Period) -> i64 {
    (period.end - period.start).0.max(0)
}

impl<'a> Report<'a> {
    pub fn new(driver: &'a Driver, readings: &'a Readings, period: Period) -> io::Result<Self> {
        let storage = driver.storage().folder()?;
        let kept = storage.dropped_before()?.unwrap_or(Timestamp::MIN)..driver.clock().now();
        let (outages, instances, downtimes) = Default::default();
        let mut report =
            Self { driver, readings, period: overlap(&period, &kept), outages, instances, downtimes };
        storage.select_entries(&Stream::Notices.to_string(), &Selection::ALL, |_, _, text| {
            _ = serde_json::from_str(text).map(|notice| report.take(notice));
            true
        })?;
        Ok(report)
    }

    fn take(&mut self, notice: Notice) {
        let Some(time) = Timestamp::parse(notice.decided.as_ref().unwrap_or(&notice.time)) else { return };
        match (&*notice.r#type, notice.subject, notice.request, notice.state) {
            (kind @ ("down" | "fault" | "up"), Some(service), ..) => {
                let outages = self.outages.entry(service).or_default();
                match outages.last_mut().filter(|last| last.end == Timestamp::MAX) {
                    Some(open) if kind == "up" => open.end = time,
                    None if kind != "up" => outages.push(time..Timestamp::MAX),
                    _ => {}
                }
            }
            ("restart", ..) => {
                let since =
                    notice.detail.and_then(|detail| Timestamp::parse(detail.strip_prefix(BACK_SINCE)?));
                self.downtimes.extend(since.map(|since| since..time));
            }
            ("plan", _, Some(request), _) if notice.cause.as_deref() == Some("initial") => {
                self.instances
                    .insert((request, notice.key), Instance { began: Some(time), ..Instance::default() });
            }
            ("state", _, Some(request), Some(state)) => {
                let instance = self.instances.entry((request, notice.key)).or_default();
                // Format 1 did not record the previous state.
                let other = if state == WireState::Ok { WireState::Degraded } else { WireState::Ok };
                instance.first.get_or_insert(notice.was.unwrap_or(other));
                instance.changes.push((time, state));
            }
            _ => {}
        }
    }

    /// Reports on the wanted services, the worst first.
    pub fn services(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<ServiceReport>> {
        let (mut services, mut reports) = (Vec::<Arc<Service>>::new(), Vec::new());
        self.driver
            .scan_services(|_, _, service| services.extend(is_wanted(&service.id).then(|| service.clone())));
        let expected = |service: &Service| {
            service.period.map_or(USUAL_READINGS, |period| length(&self.period) / period.0.max(1))
        };
        while !services.is_empty() {
            let (mut part, mut room) = (Vec::new(), MOST_HELD);
            while let Some(service) = services.pop_if(|_| room > 0) {
                room -= expected(&service).max(1);
                part.push(service);
            }
            let mut times = self.readings.times(&part, &self.period)?;
            reports.extend(
                part.iter()
                    .map(|service| self.service(service, times.remove(&service.id).unwrap_or_default())),
            );
        }
        let worth =
            |report: &ServiceReport| report.uptime.unwrap_or(-1.0).min(report.completeness.unwrap_or(1.0));
        reports.sort_by(|a, b| worth(a).total_cmp(&worth(b)).then_with(|| a.id.cmp(&b.id)));
        Ok(reports)
    }

    /// Reports on one service. `times` are those of its readings in the period and of the last before it, sorted.
    fn service(&self, service: &Service, times: Vec<Timestamp>) -> ServiceReport {
        let watched =
            self.period.start.max(times.first().copied().unwrap_or(self.period.start))..self.period.end;
        let gaps =
            || times.iter().zip(times.iter().skip(1).chain([&watched.end])).map(|(time, next)| *time..*next);
        let limit = service.lifetime().map_or(Duration::MAX, |lifetime| lifetime.limit);
        let silences = gaps().map(|gap| gap.start + limit..gap.end);
        let down = silences.chain(self.outages.get(&service.id).into_iter().flatten().cloned());
        let mut down: Vec<_> =
            down.map(|one| overlap(&one, &watched)).filter(|one| !one.is_empty()).collect();
        down.sort_by_key(|one| one.start);
        down.dedup_by(|next, last| {
            (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some()
        });
        let readings = times.iter().filter(|time| watched.contains(time)).count();
        let missing = service.period.filter(|_| !times.is_empty()).map(|Duration(period)| {
            // A reading counts as missing once it is half a period late.
            let due = |gap: &Period| ((length(gap) - period / 2) / period).max(0);
            let due_earlier = |gap: &Period| (length(&(gap.start..watched.start)) - 1).max(0) / period;
            gaps().map(|gap| (due(&gap) - due_earlier(&gap)).max(0)).sum::<i64>()
        });
        ServiceReport {
            id: service.id.to_string(),
            from: watched.start.into(),
            uptime: share(length(&watched) - down.iter().map(length).sum::<i64>(), length(&watched))
                .filter(|_| !times.is_empty()),
            completeness: missing.and_then(|missing| share(readings as i64, readings as i64 + missing)),
            readings,
            missing,
            outages: down.len(),
        }
    }

    /// Reports on the wanted requests, the worst first.
    pub fn requests(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<RequestReport> {
        let requests = self.driver.requests().into_iter().filter(|request| is_wanted(&request.name));
        let mut reports: Vec<_> = requests.map(|request| self.request(&request.name)).collect();
        reports.sort_by(|a, b| a.ok.unwrap_or(2.0).total_cmp(&b.ok.unwrap_or(2.0)));
        reports
    }

    fn request(&self, name: &Name) -> RequestReport {
        let (states, unchanged) = (self.driver.states(name), Instance::default());
        let (mut total, mut shares) = ([0; 3], BTreeMap::new());
        for (key, present) in &states {
            let instance = self.instances.get(&(name.clone(), key.clone())).unwrap_or(&unchanged);
            let first =
                (instance.began.unwrap_or(Timestamp::MIN), instance.first.unwrap_or((*present).into()));
            let ends = instance.changes.iter().map(|(time, _)| *time).chain([Timestamp::MAX]);
            let mut own = [0; 3];
            for ((start, state), end) in [first].iter().chain(&instance.changes).zip(ends) {
                let stretch = overlap(&(*start..end), &self.period);
                let stopped: i64 = self.downtimes.iter().map(|one| length(&overlap(one, &stretch))).sum();
                own[*state as usize] += length(&stretch) - stopped;
                own[WireState::Blind as usize] += stopped;
            }
            shares.extend(share(own[0], own.iter().sum()).map(|ok| (key, ok)));
            total = std::array::from_fn(|at| own[at].saturating_add(total[at]));
        }
        let whole = total.into_iter().fold(0, i64::saturating_add);
        let [ok, degraded, blind] = total.map(|time| share(time, whole));
        let worst = shares.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        let (worst_key, worst_ok) =
            (worst.and_then(|(key, _)| key.as_deref().map(str::to_owned)), worst.map(|(_, ok)| ok));
        RequestReport {
            name: name.to_string(),
            instances: states.len(),
            ok,
            degraded,
            blind,
            worst_key,
            worst_ok,
        }
    }
}
