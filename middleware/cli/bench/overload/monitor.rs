//! The load monitor under a grid of settings, as one operator looks for "001" in 100,000 random bits.

use std::cell::Cell;
use std::io::{self, Write};
use std::num::NonZeroU32;

use cpu_time::ThreadTime;
use eventloom_model::{Duration, Reading, ServiceId, Timestamp, Value};
use eventloom_runtime::{Node, Output, Pace, Sampling, Settings};
use eventloom_server::{fine_stopwatch, wire};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{median, start};
use crate::bench::plots::lines::{self, Chart};

const REQUEST: &str =
    "detect pattern: seq(bit@s == 0, no bit@s, bit@s == 0, no bit@s, bit@s == 1) within 1s wait 0s";
const STEPS: [u32; 5] = [10, 50, 100, 261, 500];
const DEVIATIONS: [f64; 2] = [0.1, 0.3];
/// Scope and slide, in seconds.
const FRAMES: [(i64, i64); 10] =
    [(10, 5), (10, 10), (60, 5), (60, 10), (60, 30), (60, 60), (90, 5), (90, 10), (90, 30), (90, 60)];
/// The thesis delays its operator by these microseconds, each for 1,000 events, and by up to 5,000 more at random.
const DELAYS: [u64; 4] = [30_000, 15_000, 45_000, 35_000];
/// Two nodes are timed in alternating turns of this many readings, so that a busy machine slows both alike.
const TURN: usize = 2_000;

thread_local! {
    /// The simulated delay so far, in nanoseconds. It advances the stopwatch without sleeping.
    static DELAYED: Cell<u64> = const { Cell::new(0) };
}

/// A live node, driven as the server drives it.
struct Operator {
    node: Node,
    written: Vec<u8>,
    matches: usize,
}

/// One run with the thesis's delays.
struct Tracking {
    step: u32,
    deviation: f64,
    frame: (i64, i64),
    matches: usize,
    updates: u64,
    /// The mean of the published time's distance from the true one, in percent.
    error: f64,
    /// By event: the true milliseconds, and the published ones.
    times: Vec<(f64, f64, f64)>,
}

type Figure = fn(&Tracking) -> f64;

pub fn main(quick: bool, out: &mut impl Write) -> io::Result<String> {
    let mut random = StdRng::seed_from_u64(1);
    let bits: Vec<bool> = (0..if quick { 4_000 } else { 100_000 }).map(|_| random.r#gen()).collect();
    let expected = bits.windows(3).filter(|three| three == &[false, false, true]).count();
    let settings =
        STEPS.iter().flat_map(|step| DEVIATIONS.iter().flat_map(move |d| FRAMES.map(|f| (*step, *d, f))));
    let grid: Vec<_> =
        settings.map(|(step, deviation, frame)| track(&bits, step, deviation, frame)).collect();
    let mean = |figure: Figure, among: &dyn Fn(&Tracking) -> bool| {
        grid.iter().filter(|run| among(run)).map(figure).sum::<f64>()
            / grid.iter().filter(|run| among(run)).count() as f64
    };
    let [updates, error]: [Figure; 2] = [|run| run.updates as f64, |run| run.error];
    writeln!(
        out,
        "## The monitor\n\n{} random bits hold \"001\" {expected} times. {} of the {} settings find exactly that many.\n\
         The cost is the CPU time that the monitor adds to a bare node, with no delay, parsing or disk.\n\
         Updates and errors are means over the other settings, under the thesis's delays of 15 to 50 ms.\n\n\
         | Step | Cost | Updates | Error of the processing time |\n|---|---|---|---|",
        bits.len(),
        grid.iter().filter(|run| run.matches == expected).count(),
        grid.len()
    )?;
    let (rounds, mut costs) = (if quick { 1 } else { 30 }, Vec::new());
    writeln!(out, "| no monitor (the noise) | {:.2}% | | |", cost(&bits, None, rounds))?;
    writeln!(out, "| 1 | {:.2}% | | |", cost(&bits, Some(1), rounds))?;
    for step in STEPS {
        let (cost, among) = (cost(&bits, Some(step), rounds), |run: &Tracking| run.step == step);
        writeln!(
            out,
            "| {step} | {cost:.2}% | {:.0} | {:.1}% |",
            mean(updates, &among),
            mean(error, &among)
        )?;
        costs.push((f64::from(step), cost));
    }
    writeln!(
        out,
        "\n| Scope | Slide | Updates at a deviation of 0.1 | of 0.3 | Error at 0.1 | at 0.3 |\n|---|---|---|---|---|---|"
    )?;
    let by_frame = |figure: Figure, frame: (i64, i64), deviation: f64| {
        mean(figure, &|run| (run.frame, run.deviation) == (frame, deviation))
    };
    for frame in FRAMES {
        let [[few, fewer], [near, far]] = [updates, error].map(|f| DEVIATIONS.map(|d| by_frame(f, frame, d)));
        writeln!(out, "| {} s | {} s | {few:.0} | {fewer:.0} | {near:.1}% | {far:.1}% |", frame.0, frame.1)?;
    }
    writeln!(
        out,
        "\nThe thesis states no figures. It finds that the step matters little, that a higher deviation, scope or slide\n\
         means fewer updates, and that a lower scope and slide show more detail."
    )?;

    let chart = |title: &str, across, lines| Chart { title: title.into(), across, logarithmic: false, lines };
    let by_slide = |(scope, deviation): (i64, f64)| {
        let frames = FRAMES.into_iter().filter(|frame| frame.0 == scope);
        let points = frames.map(|frame| (frame.1 as f64, by_frame(updates, frame, deviation))).collect();
        (format!("scope {scope} s, deviation {deviation}"), points)
    };
    let scopes = [10, 60, 90].into_iter().flat_map(|scope| DEVIATIONS.map(|deviation| (scope, deviation)));
    let target = vec![(0.0, 1.0), (500.0, 1.0)];
    let charts = [
        chart(
            "CPU time added, in %",
            "Step",
            vec![("the target".into(), target), ("measured".into(), costs)],
        ),
        chart(
            "Updates (the thesis's Figures 5.4 and 5.5)",
            "Slide in seconds",
            scopes.map(by_slide).collect(),
        ),
        chart(
            "Processing time in ms, by deviation (5.6, 5.7)",
            "Events, at a step of 261, a scope of 90 s and a slide of 10 s",
            traces(&grid, |run| (run.frame == (90, 10)).then(|| format!("deviation {}", run.deviation))),
        ),
        chart(
            "Processing time in ms, by scope and slide (5.8 to 5.10)",
            "Events, at a step of 261 and a deviation of 0.3",
            traces(&grid, |Tracking { frame, deviation, .. }| {
                let is_shown = *deviation == 0.3 && [(10, 5), (60, 5), (60, 60)].contains(frame);
                is_shown.then(|| format!("scope {} s, slide {} s", frame.0, frame.1))
            }),
        ),
    ];
    Ok(lines::svg("The load monitor on the pattern \"001\", in generated bits", &charts))
}

/// The true processing time, and that of each run with the usual step that has a name.
fn traces(grid: &[Tracking], name: impl Fn(&Tracking) -> Option<String>) -> Vec<(String, Vec<(f64, f64)>)> {
    let truth = ("true".into(), grid[0].times.iter().map(|(event, truth, _)| (*event, *truth)).collect());
    let published =
        |run: &Tracking| run.times.iter().map(|(event, _, published)| (*event, *published)).collect();
    let runs = grid.iter().filter(|run| run.step == 261).filter_map(|run| Some((name(run)?, published(run))));
    [truth].into_iter().chain(runs).collect()
}

fn sampling(step: u32, stopwatch: fn() -> u64) -> Sampling {
    Sampling { step: NonZeroU32::new(step).expect("no step is zero"), ..Sampling::new(stopwatch) }
}

fn track(bits: &[bool], step: u32, deviation: f64, frame: (i64, i64)) -> Tracking {
    let (scope, slide) = (Duration::seconds(frame.0), Duration::seconds(frame.1));
    let delayed = sampling(step, || fine_stopwatch() + DELAYED.get());
    let mut operator = Operator::new(Some(Sampling { deviation, scope, slide, ..delayed }));
    let (mut random, mut micros, mut errors, mut times) =
        (StdRng::seed_from_u64(2), 0, Vec::new(), Vec::new());
    for (event, bit) in bits.iter().enumerate() {
        let usual = DELAYS[event / 1_000 % DELAYS.len()];
        let delay = usual + random.gen_range(0..=5_000);
        micros += delay;
        operator.take(Timestamp(micros as i64 / 1_000), *bit, delay * 1_000);
        let truth = (usual + 2_500) as f64 / 1e3;
        if event % 20 == 0
            && let Some(published) = operator.node.accounts().load().seconds_each.map(|seconds| seconds * 1e3)
        {
            errors.push(100.0 * (published - truth).abs() / truth);
            times.extend((event < 12_000).then_some((event as f64, truth, published)));
        }
    }
    let (matches, updates) = (operator.matches, operator.node.accounts().load_updates());
    let error = errors.iter().sum::<f64>() / errors.len() as f64;
    Tracking { step, deviation, frame, matches, updates, error, times }
}

/// In percent: the median over all turns, with 1,000 readings in a slide.
fn cost(bits: &[bool], step: Option<u32>, rounds: usize) -> f64 {
    let mut ratios = Vec::new();
    for round in 0..rounds {
        // Where a node lies in memory can matter as much as the monitor, so they swap places.
        let (mut samplings, monitored) = ([None, None], round % 2);
        samplings[monitored] = step.map(|step| sampling(step, fine_stopwatch));
        let mut operators = samplings.map(Operator::new);
        for (turn, bits) in bits.chunks(TURN).enumerate() {
            let mut seconds = [0.0; 2];
            for which in [turn % 2, 1 - turn % 2] {
                let began = ThreadTime::now();
                for (bit, time) in bits.iter().zip((turn * TURN) as i64..) {
                    operators[which].take(Timestamp(time), *bit, 0);
                }
                seconds[which] = began.elapsed().as_secs_f64();
            }
            ratios.push(seconds[monitored] / seconds[1 - monitored]);
        }
    }
    100.0 * (median(ratios) - 1.0)
}

impl Operator {
    fn new(sampling: Option<Sampling>) -> Self {
        let node = start(Settings { sampling, ..Settings::new(Pace::Live) }, "s", &["bit"], REQUEST);
        Self { node, written: Vec::new(), matches: 0 }
    }

    fn take(&mut self, now: Timestamp, bit: bool, delay_nanos: u64) {
        let node = &mut self.node;
        node.handle_reading(now, ServiceId(0), Reading::at(now, [Value::number(f64::from(bit))]));
        let timer = node.time_reading();
        DELAYED.set(DELAYED.get() + delay_nanos);
        node.handle_timer(timer);
        node.handle_time(now);
        let timer = node.time_outputs();
        while let Some(output) = node.poll_output() {
            if let Output::Match(found) = output {
                self.written.clear();
                wire::write_match(&found, node.catalog(), &mut self.written);
                self.matches += 1;
            }
        }
        node.handle_timer(timer);
    }
}
