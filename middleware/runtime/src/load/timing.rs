//! Times the sampled readings and evaluation rounds.

use eventloom_model::{Name, ServiceId};

use super::{LoadMonitor, Sampler};
use crate::clearing::owner;
use crate::context::Context;
use crate::evaluation::Evaluator;

/// For each sample that has led to a round, this many of its instances are timed one by one.
const INSTANCES_A_SAMPLE: usize = 4;

/// Work that the driver does on behalf of a sample. Hand it back to [`Node::handle_timer`].
pub struct Timer {
    began: u64,
    weight: f64,
}

/// The intake of a sampled reading.
pub(crate) struct Intake {
    began: u64,
    /// Rounds of evaluation may fall within it, and those are counted by themselves.
    in_rounds: u64,
}

impl Sampler {
    #[inline]
    pub fn count(&mut self, service: ServiceId) -> Option<Intake> {
        self.fresh.0 += 1;
        self.just_sampled = false;
        match self.countdowns.get_mut(service.index()) {
            Some(countdown) if *countdown > 0 => {
                *countdown -= 1;
                None
            }
            _ => self.begin_sample(service),
        }
    }

    #[cold]
    fn begin_sample(&mut self, service: ServiceId) -> Option<Intake> {
        self.stream(service);
        let countdown = &mut self.countdowns[service.index()];
        self.just_sampled = *countdown == 0;
        *countdown = countdown.checked_sub(1).unwrap_or(self.sampling.step.get() - 1);
        self.just_sampled.then(|| {
            // Counted at once, since the slide may end within the intake.
            self.streams[service.index()].samples += 1;
            self.fresh.1 += 1;
            Intake { in_rounds: self.rounds.1, began: (self.sampling.stopwatch)() }
        })
    }

    #[cold]
    pub fn end_sample(&mut self, service: ServiceId, intake: Intake) {
        let nanos = self.since(intake.began).saturating_sub(self.rounds.1 - intake.in_rounds);
        let stream = &mut self.streams[service.index()];
        stream.timed = (stream.timed.0 + 1, stream.timed.1 + nanos);
        self.slide.samples += 1;
        self.slide.intake += nanos as f64;
    }

    /// Whether to time the round that begins. A round caused only by timers is attributed to the readings before it.
    #[inline]
    pub fn times_round(&mut self) -> bool {
        match std::mem::take(&mut self.fresh) {
            (0, _) => {}
            (_, 0) => self.weight = 0.0,
            (readings, samples) => {
                self.weight = samples as f64 / readings as f64;
                self.samples_in_round = samples as usize;
            }
        }
        self.weight > 0.0
    }

    fn since(&self, began: u64) -> u64 {
        (self.sampling.stopwatch)().saturating_sub(began)
    }

    fn charge(&mut self, request: &str, nanos: u64) {
        let (request, nanos) = (owner(request).unwrap_or(request), nanos as f64 * self.weight);
        match self.requests.get_mut(request) {
            Some(evaluation) => evaluation.nanos += nanos,
            None => self.requests.entry(Name::from(request)).or_default().nanos = nanos,
        }
    }
}

impl LoadMonitor {
    /// Begins the intake of a reading. Hand the result to [`Self::end_intake`].
    #[inline]
    pub fn begin_intake(&mut self, id: ServiceId) -> Option<Intake> {
        self.sampler.as_mut()?.count(id)
    }

    #[inline]
    pub fn end_intake(&mut self, id: ServiceId, sample: Option<Intake>) {
        if let Some((sample, sampler)) = sample.zip(self.sampler.as_mut()) {
            sampler.end_sample(id, sample);
        }
    }

    #[inline]
    pub fn evaluate_round(&mut self, cx: &mut Context, evaluator: &mut Evaluator, ids: &[usize]) {
        if let Some(sampler) = &mut self.sampler {
            // The engine's work on readings that it had put aside is in no sample of their intake.
            let nanos = evaluator.engine_mut().take_flush_nanos();
            sampler.rounds.1 += nanos;
            sampler.slide.driver += nanos as f64 / f64::from(sampler.sampling.step.get());
        }
        if ids.is_empty() {
            return;
        }
        if self.sampler.as_mut().is_some_and(|sampler| sampler.times_round()) {
            self.evaluate_timed(cx, evaluator, ids);
        } else {
            evaluator.prepare(cx, ids);
            ids.iter().for_each(|id| evaluator.evaluate(cx, *id));
        }
    }

    /// Evaluates a round and times it as a whole. To attribute the time, one in every few instances is timed by itself.
    #[cold]
    fn evaluate_timed(&mut self, cx: &mut Context, evaluator: &mut Evaluator, ready: &[usize]) {
        let Some(mut monitor) = self.sampler.take() else { return };
        let (stopwatch, stride) =
            (monitor.sampling.stopwatch, ready.len().div_ceil(INSTANCES_A_SAMPLE * monitor.samples_in_round));
        let began = stopwatch();
        // The stopwatch, if it has been read since the last evaluation.
        let mut last = Some(began);
        for (id, nanos) in evaluator.prepare(cx, ready) {
            monitor.charge(&cx.instances[id].request, nanos);
            last = None;
        }
        for few in ready.chunks(stride) {
            let chosen = monitor.rounds.0 % few.len();
            for (position, id) in few.iter().enumerate() {
                let from = (position == chosen).then(|| last.unwrap_or_else(stopwatch));
                evaluator.evaluate(cx, *id);
                last = from.map(|_| stopwatch());
                if let Some(((from, until), instance)) = from.zip(last).zip(cx.instances.get_mut(*id)) {
                    monitor.charge(&instance.request, until.saturating_sub(from) * few.len() as u64);
                }
            }
        }
        let nanos = last.unwrap_or_else(stopwatch).saturating_sub(began);
        monitor.rounds = (monitor.rounds.0 + 1, monitor.rounds.1 + nanos);
        monitor.slide.evaluation += nanos as f64 * monitor.weight;
        self.sampler = Some(monitor);
    }

    /// Starts timing the driver's work on the reading that it has just passed in, if that reading was sampled.
    #[inline]
    pub fn time_reading(&self) -> Option<Timer> {
        let monitor = self.sampler.as_ref().filter(|monitor| monitor.just_sampled)?;
        Some(Timer { began: (monitor.sampling.stopwatch)(), weight: 1.0 })
    }

    /// Starts timing the driver's work on the pending outputs, if a sampled reading contributed to them.
    #[inline]
    pub fn time_outputs(&self, cx: &Context) -> Option<Timer> {
        let monitor = self.sampler.as_ref().filter(|monitor| monitor.weight > 0.0)?;
        (!cx.outputs.is_empty())
            .then(|| Timer { began: (monitor.sampling.stopwatch)(), weight: monitor.weight })
    }

    #[inline]
    pub fn handle_timer(&mut self, timer: Option<Timer>) {
        if let Some(timer) = timer
            && let Some(monitor) = &mut self.sampler
        {
            monitor.slide.driver += monitor.since(timer.began) as f64 * timer.weight;
        }
    }
}
