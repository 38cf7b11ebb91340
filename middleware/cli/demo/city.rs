//! The readings and faults of the generated city's services. Without user actions, a seed always gives the same run.

use std::fmt::Write;

use eventloom_model::{BadInput, Duration, Timestamp};
use eventloom_server::demo::{Action, Affliction, Fault, Scene};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::scenario::{FAULT_VALUE, Provider, Scenario, Subject};
use super::truth::Traffic;

const BURST_LASTS: Duration = Duration::seconds(15);
/// A working sensor reports its accuracy once in this many periods.
const REPORT_EVERY: u64 = 15;
/// What a drifting service loses in each period, and where that ends.
const DRIFT: f64 = 0.012;
const WORST_ACCURACY: f64 = 0.6;

pub struct City {
    pub scenario: Scenario,
    traffic: Traffic,
    providers: Vec<Provider>,
    /// By provider.
    troubles: Vec<Option<Trouble>>,
    /// The subjects of the services in which the user has injected faults. Generated faults avoid them.
    touched: Vec<Subject>,
    random: StdRng,
    station_random: StdRng,
    tick: u64,
    burst_until: Timestamp,
    next: Moment,
}

#[derive(Clone, Copy)]
struct Trouble {
    fault: Fault,
    since: u64,
    /// When the fault ends. None if the user injected it.
    until: Option<Timestamp>,
}

/// One period's worth, as JSON Lines.
#[derive(Default)]
pub struct Moment {
    pub readings: String,
    pub updates: String,
    /// What really happened in the city. It is not sent to the server.
    pub story: Vec<String>,
}

impl City {
    pub fn new(scenario: Scenario) -> Self {
        let traffic = Traffic::new(&scenario);
        let providers = scenario.providers(&traffic.roads);
        Self {
            troubles: vec![None; providers.len()],
            touched: Vec::new(),
            random: StdRng::seed_from_u64(scenario.seed),
            station_random: StdRng::seed_from_u64(scenario.seed),
            tick: 0,
            burst_until: Timestamp::MIN,
            next: Moment::default(),
            scenario,
            traffic,
            providers,
        }
    }

    pub fn introduction(&self) -> String {
        let (Scenario { about, seed, .. }, roads, services) =
            (&self.scenario, &self.traffic.roads, &self.providers);
        let services = services.len() + self.scenario.station.count();
        format!("{about} It has {} roads and {services} services (seed {seed}).", roads.len())
    }

    /// As JSON Lines.
    pub fn services(&self) -> String {
        let providers = self.providers.iter().map(|provider| format!("{}\n", provider.description));
        providers.chain([self.scenario.station.services(&self.scenario)]).collect()
    }

    pub fn step(&mut self, now: Timestamp) -> Moment {
        self.tick += 1;
        self.traffic.step(&self.scenario, self.tick, &mut self.random);
        if self.tick.is_multiple_of(self.scenario.fault_every) {
            self.fail(now);
        }
        let time = now.to_string();
        for number in 0..self.providers.len() {
            if self.troubles[number].is_some_and(|trouble| trouble.until.is_some_and(|until| until <= now)) {
                self.repair(number);
            }
            self.report(number);
            let row = self.row(number, &time);
            self.next.readings.extend(row);
        }
        self.scenario.station.step(self.tick, &time, &mut self.station_random, &mut self.next);
        std::mem::take(&mut self.next)
    }

    /// Generates `readings` readings over the `stretch` that ends now, if a burst is active.
    pub fn burst(&mut self, now: Timestamp, stretch: Duration, readings: usize) -> String {
        let floods = |number: &usize| {
            now <= self.burst_until
                && matches!(self.providers[*number].subject, Subject::Site(site) if self.scenario.sites[site].bursts)
        };
        let flooded: Vec<_> = (0..self.providers.len()).filter(floods).collect();
        let (each, mut rows) = ((readings / flooded.len().max(1)) as i64, String::new());
        for number in flooded {
            for earlier in (0..each).rev() {
                rows.extend(self.row(number, &(now - Duration(stretch.0 * earlier / each)).to_string()));
            }
        }
        rows
    }

    fn row(&mut self, number: usize, time: &str) -> Option<String> {
        let (Provider { id, subject, .. }, random) = (&self.providers[number], &mut self.random);
        let fault = self.troubles[number].map(|trouble| trouble.fault);
        let shown = |value: f64| match fault {
            Some(Fault::Broken) => FAULT_VALUE,
            Some(Fault::Degraded) => (value * 120.0).round() / 100.0,
            _ => (value * 100.0).round() / 100.0,
        };
        let fields = match subject {
            _ if fault == Some(Fault::Dead) => return None,
            Subject::Road(road) => {
                let speed = shown(self.traffic.speeds[*road] + random.gen_range(-0.8..0.8)).round();
                format!(r#""time":"{time}","speed":{speed},"vehicles":{}"#, self.traffic.vehicles(*road))
            }
            Subject::Site(site) => {
                let site = &self.scenario.sites[*site];
                format!(r#""time":"{time}","{}":{}"#, site.property, shown(site.value(self.tick, random)))
            }
            Subject::Jam(roads) if self.traffic.are_jammed(roads) => {
                format!(r#""start":"{time}","end":"{time}""#)
            }
            Subject::Jam(_) => return None,
        };
        Some(format!("{{\"service\":\"{id}\",{fields}}}\n"))
    }

    fn report(&mut self, number: usize) {
        let usual = self.providers[number].accuracy;
        let accuracy = match self.troubles[number] {
            Some(Trouble { fault: Fault::Degraded, until: None, .. }) => WORST_ACCURACY,
            Some(Trouble { fault: Fault::Degraded, since, .. }) => {
                (usual - DRIFT * (self.tick - since + 1) as f64).max(WORST_ACCURACY)
            }
            None if (self.tick + number as u64).is_multiple_of(REPORT_EVERY) => {
                usual - self.random.gen_range(0.0..0.003)
            }
            _ => return,
        };
        self.update(number, "accuracy", json!((accuracy * 1e4).round() / 1e4));
    }

    fn update(&mut self, number: usize, field: &str, value: serde_json::Value) {
        _ = writeln!(self.next.updates, "{}", json!({"service": self.providers[number].id, field: value}));
    }

    /// Injects a fault into one service of a subject that has none, cycling through the kinds of fault.
    fn fail(&mut self, now: Timestamp) {
        let (turn, on_routes) = (self.tick / self.scenario.fault_every, self.traffic.routes.concat());
        let of_subject = |subject: &Subject| {
            let all = self.providers.iter().zip(&self.troubles).enumerate();
            all.filter(|(_, (provider, _))| provider.subject == *subject).collect::<Vec<_>>()
        };
        let subject = if turn.is_multiple_of(2) {
            on_routes.choose(&mut self.random).map(|road| Subject::Road(*road))
        } else {
            self.providers.choose(&mut self.random).map(|provider| provider.subject.clone())
        };
        let Some(subject) = subject.filter(|subject| !self.touched.contains(subject)) else { return };
        let services = of_subject(&subject);
        if services.iter().any(|(_, (_, trouble))| trouble.is_some()) {
            return;
        }
        // Sometimes pick the second best, since plans that have left the best service do not all return to it.
        let number = services[usize::from(services.len() > 1 && self.random.gen_bool(0.3))].0;
        let fault =
            [Fault::Broken, Fault::Degraded, Fault::Dead, Fault::Degraded, Fault::Dead][turn as usize % 5];
        self.strike(number, fault, Some(now + self.scenario.period() * self.scenario.fault_lasts as i64));
    }

    fn strike(&mut self, number: usize, fault: Fault, until: Option<Timestamp>) {
        // A complex service has no period, so its silence would mean nothing.
        let is_complex = matches!(self.providers[number].subject, Subject::Jam(_));
        let (fault, what) = match fault {
            Fault::Degraded if until.is_none() => (fault, "degrades, and reports an accuracy of 60%"),
            Fault::Degraded => (fault, "begins to drift, and reports a falling accuracy"),
            _ if is_complex => (Fault::Dead, "goes down, and says so"),
            Fault::Dead => (fault, "stops sending, with no warning"),
            Fault::Broken => (fault, "breaks, and sends its fault value"),
        };
        if is_complex {
            self.update(number, "status", json!(if fault == Fault::Dead { "down" } else { "up" }));
        }
        self.troubles[number] = Some(Trouble { fault, since: self.tick, until });
        self.next.story.push(format!("{} {what}", self.providers[number].id));
    }

    fn repair(&mut self, number: usize) {
        if self.troubles[number].take().is_some() {
            self.update(number, "accuracy", json!(self.providers[number].accuracy));
            if matches!(self.providers[number].subject, Subject::Jam(_)) {
                self.update(number, "status", json!("up"));
            }
            self.next.story.push(format!("{} is repaired", self.providers[number].id));
        }
    }

    /// Applies a user's action, which takes effect from the next period.
    pub fn act(&mut self, action: Action, now: Timestamp) -> Result<(), BadInput> {
        let (service, fault) = match action {
            Action::Degrade { service } => (service, Some(Fault::Degraded)),
            Action::Kill { service } => (service, Some(Fault::Dead)),
            Action::Revive { service } => (service, None),
            Action::Burst => {
                self.burst_until = now + BURST_LASTS;
                self.next.story.push(
                    "the football match ends: the stadium's gates and the bridge's piers send a burst"
                        .to_owned(),
                );
                return Ok(());
            }
        };
        if let Some(told) = self.scenario.station.strike(&service, fault) {
            self.next.story.push(told);
            return Ok(());
        }
        let number = self.providers.iter().position(|provider| provider.id == service).ok_or_else(|| {
            BadInput::new(
                format!("the city has no service \"{service}\""),
                "choose one that the demo has registered",
            )
        })?;
        let subject = self.providers[number].subject.clone();
        // End the generated faults on this subject, so that the service's stand-ins are available.
        for other in 0..self.providers.len() {
            let is_ours = self.troubles[other].is_some_and(|trouble| trouble.until.is_some());
            if (other == number && fault.is_none()) || (is_ours && self.providers[other].subject == subject) {
                self.repair(other);
            }
        }
        self.touched.extend((!self.touched.contains(&subject)).then_some(subject));
        fault.into_iter().for_each(|fault| self.strike(number, fault, None));
        Ok(())
    }

    pub fn scene(&self, now: Timestamp) -> Scene {
        let affliction = |(provider, trouble): (&Provider, &Option<Trouble>)| {
            let Trouble { fault, until, .. } = (*trouble)?;
            Some(Affliction { service: provider.id.clone(), fault, until: until.map(Into::into) })
        };
        Scene {
            about: self.introduction(),
            faults: self
                .providers
                .iter()
                .zip(&self.troubles)
                .filter_map(affliction)
                .chain(self.scenario.station.afflictions())
                .collect(),
            burst_until: (now <= self.burst_until).then(|| self.burst_until.into()),
            examples: self.scenario.examples.clone(),
        }
    }
}
