//! The load monitor: input rate and capacity, measured on a systematic sample of the readings.
//!
//! A sampled reading's processing time is that of its own intake, and its share of the round of evaluation that
//! follows. No decision in the node depends on these figures.

pub(crate) mod figures;
pub(crate) mod sampling;
pub(crate) mod timing;

use std::collections::BTreeMap;

use eventloom_model::{Name, ServiceId, Timestamp};

use self::figures::requests_reading;
use self::sampling::{Average, Sampling};
use crate::context::Context;

pub(crate) struct LoadMonitor {
    /// None if the load is not to be monitored.
    sampler: Option<Box<Sampler>>,
    /// When it next renews its figures.
    slide_ends: Timestamp,
}

impl LoadMonitor {
    pub fn new(sampling: Option<Sampling>, now: Timestamp) -> Self {
        Self {
            sampler: sampling.map(|sampling| Box::new(Sampler::new(sampling, now))),
            slide_ends: sampling.map_or(Timestamp::MAX, |sampling| now + sampling.slide),
        }
    }

    /// Tells the load monitor of readings that have reached the driver, whether or not they are then processed.
    pub fn handle_arrivals(&mut self, service: ServiceId, count: u64) {
        if let Some(monitor) = &mut self.sampler {
            monitor.hears_arrivals = true;
            monitor.stream(service).arrivals += count;
        }
    }

    /// Tells the monitor how many of a stream's readings now wait in the driver.
    pub fn handle_backlog(&mut self, service: ServiceId, readings: u64) {
        if let Some(monitor) = &mut self.sampler {
            let before = std::mem::replace(&mut monitor.stream(service).backlog, readings);
            monitor.backlog = monitor.backlog - before + readings;
        }
    }

    /// Renews the figures, if that is due.
    #[inline]
    pub fn end_slide(&mut self, cx: &Context) {
        if cx.now < self.slide_ends {
            return;
        }
        let Some(mut monitor) = self.sampler.take() else { return };
        let (now, sampling) = (cx.now, monitor.sampling);
        self.slide_ends = now + sampling.slide;
        monitor.slides += 1;
        monitor.renew_streams(now);
        if monitor.slide.samples > 0 {
            monitor.renew_totals(now);
            monitor.requests.retain(|name, _| cx.requests.contains_key(name));
            let mut readings_of = BTreeMap::<&str, u64>::new();
            for (id, stream) in
                (0..).map(ServiceId).zip(&monitor.streams).filter(|(_, stream)| stream.readings > 0)
            {
                for request in requests_reading(cx, id) {
                    *readings_of.entry(request).or_default() += stream.readings;
                }
            }
            for (name, evaluation) in &mut monitor.requests {
                if let Some(&readings) = readings_of.get(&**name) {
                    let nanos = std::mem::take(&mut evaluation.nanos) * f64::from(sampling.step.get());
                    evaluation.average.add_slide(now, nanos / readings as f64, &sampling);
                }
            }
            monitor.streams.iter_mut().for_each(|stream| stream.readings = 0);
        }
        self.sampler = Some(monitor);
    }
}

pub(crate) struct Sampler {
    sampling: Sampling,
    /// By service number, how many more readings until its next sample. Kept separate, as every reading touches it.
    countdowns: Vec<u32>,
    /// The readings and the samples since the last round of evaluation.
    fresh: (u64, u64),
    /// The share of samples among the readings that led to the last round.
    weight: f64,
    samples_in_round: usize,
    /// How many rounds have been timed, and for how long in all.
    rounds: (usize, u64),
    /// Whether the reading that came last was a sample.
    just_sampled: bool,

    streams: Vec<Stream>,
    requests: BTreeMap<Name, Evaluation>,
    slide: Slide,
    slide_began: Timestamp,
    slides: u64,
    /// Whether the driver reports arrivals. If not, the readings passed in are taken to be all that arrive.
    hears_arrivals: bool,
    rates: Rates,
    backlog: u64,
    total: Average,
    intake: Average,
    driver: Average,
    updates: u64,
}

/// The samples since the last slide that had any, and their nanoseconds.
#[derive(Default)]
struct Slide {
    samples: u64,
    intake: f64,
    evaluation: f64,
    driver: f64,
}

#[derive(Default)]
struct Stream {
    /// Its countdown when the slide began.
    countdown: u32,
    arrivals: u64,
    samples: u64,
    /// The samples that have ended, and their nanoseconds.
    timed: (u64, u64),
    /// Handed in since the last slide that had any samples.
    readings: u64,
    rates: Rates,
    backlog: u64,
    intake: Average,
}

#[derive(Default)]
struct Evaluation {
    nanos: f64,
    /// For each reading of the request's own sources.
    average: Average,
}

/// Readings a second.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    input: f64,
    processed: f64,
}

impl Sampler {
    pub fn new(sampling: Sampling, now: Timestamp) -> Self {
        Self {
            sampling,
            countdowns: Vec::new(),
            fresh: (0, 0),
            weight: 0.0,
            samples_in_round: 1,
            rounds: (0, 0),
            just_sampled: false,
            streams: Vec::new(),
            requests: BTreeMap::new(),
            slide: Slide::default(),
            slide_began: now,
            slides: 0,
            hears_arrivals: false,
            rates: Rates::default(),
            backlog: 0,
            total: Average::default(),
            intake: Average::default(),
            driver: Average::default(),
            updates: 0,
        }
    }

    /// A stream's sampling state. Streams start at different points of the step, so that many slow ones are sampled
    /// evenly too.
    fn stream(&mut self, service: ServiceId) -> &mut Stream {
        for number in self.streams.len() as u32..=service.0 {
            let countdown = number % self.sampling.step;
            self.countdowns.push(countdown);
            self.streams.push(Stream { countdown, ..Stream::default() });
        }
        &mut self.streams[service.index()]
    }

    fn renew_streams(&mut self, now: Timestamp) {
        let seconds = (now - std::mem::replace(&mut self.slide_began, now)).0 as f64 / 1e3;
        self.rates = Rates::default();
        for (stream, countdown) in self.streams.iter_mut().zip(&self.countdowns) {
            let samples = std::mem::take(&mut stream.samples);
            let before = std::mem::replace(&mut stream.countdown, *countdown);
            let processed =
                samples * u64::from(self.sampling.step.get()) + u64::from(before) - u64::from(*countdown);
            let arrivals = if self.hears_arrivals { std::mem::take(&mut stream.arrivals) } else { processed };
            stream.readings += processed;
            stream.rates = Rates { input: arrivals as f64 / seconds, processed: processed as f64 / seconds };
            self.rates.input += stream.rates.input;
            self.rates.processed += stream.rates.processed;
            if let (timed @ 1.., nanos) = std::mem::take(&mut stream.timed) {
                stream.intake.add_slide(now, nanos as f64 / timed as f64, &self.sampling);
            }
        }
    }

    fn renew_totals(&mut self, now: Timestamp) {
        let Slide { samples, intake, evaluation, driver } = std::mem::take(&mut self.slide);
        let (samples, sampling) = (samples as f64, &self.sampling);
        self.intake.add_slide(now, intake / samples, sampling);
        self.driver.add_slide(now, driver / samples, sampling);
        self.updates +=
            u64::from(self.total.add_slide(now, (intake + evaluation + driver) / samples, sampling));
    }
}
