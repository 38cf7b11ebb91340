//! The experiment of Govindasamy and Thambidurai, "Heuristic Event Filtering Methodology for Interval
//! based Temporal Semantics".

use std::collections::BTreeSet;
use std::io::{self, Write};

use cpu_time::ThreadTime;
use eventloom_model::{Name, Reading, ServiceId, Timestamp, Value};
use eventloom_runtime::{Node, Output, Pace, Prefilter, Settings};

use super::fire::{self, FIRE_SECONDS, RULES, SECONDS, SENSORS};
use super::{median, start};
use crate::bench::plots::lines::{self, Chart};

/// Each with the clause that chooses it.
const ENGINES: [(&str, &str); 2] = [("native", "engine native"), ("semantic", "engine sparql")];
const RATES: [i64; 5] = [10, 30, 50, 70, 90];
/// The only times that the paper states: at 90 events a second, under 2 s with its filter and over 14 s without.
const PAPERS_GAIN: (f64, f64) = (90.0, 14.0 / 2.0);
/// A quicker replay is repeated until it has taken this long in all, and the median counts.
const LEAST_SECONDS: f64 = 0.3;

struct Trial {
    seconds: f64,
    /// Each by its request, start and end.
    matches: BTreeSet<(Name, Timestamp, Timestamp)>,
    prefiltered: u64,
}

pub fn main(quick: bool, out: &mut impl Write) -> io::Result<String> {
    let (rates, seconds) = if quick { (&[3][..], SECONDS / 5) } else { (&RATES[..], SECONDS) };
    writeln!(
        out,
        "## Pre-filters\n\nFour fire rules on three sensors. The readings are generated: {seconds} s, with one fire of \
         {FIRE_SECONDS} s and short false alarms.\nThe gain is in the CPU time of the whole node. The paper's is in brackets.\n\n\
         | Engine | Events a second | Pre-filter | CPU time | Gain | Pre-filtered | Matches | Recall | Invented |\n\
         |---|---|---|---|---|---|---|---|---|"
    )?;
    let chart = |title: &str, logarithmic| Chart {
        title: title.into(),
        across: "Events a second",
        logarithmic,
        lines: Vec::new(),
    };
    let (mut charts, mut gains) = (Vec::new(), chart("Times cheaper than with no pre-filter", false));
    let mut recalls = chart("Recall in %", false);
    for (engine, clause) in ENGINES {
        let requests = requests(clause);
        // By pre-filter and rate: milliseconds, gain and recall.
        let mut figures: [Vec<(f64, [f64; 3])>; 3] = Prefilter::ALL.map(|_| Vec::new());
        for rate in rates {
            let readings = fire::readings(*rate, seconds);
            let trials = Prefilter::ALL.map(|prefilter| trial(prefilter, &requests, &readings, quick));
            for ((prefilter, trial), figures) in Prefilter::ALL.iter().zip(&trials).zip(&mut figures) {
                let (off, milliseconds) = (&trials[0], trial.seconds * 1e3);
                let (found, gain) =
                    (trial.matches.intersection(&off.matches).count(), off.seconds / trial.seconds);
                let recall = 100.0 * found as f64 / off.matches.len() as f64;
                let is_papers = *prefilter == Prefilter::Sampled && *rate as f64 == PAPERS_GAIN.0;
                writeln!(
                    out,
                    "| {engine} | {rate} | {} | {milliseconds:.2} ms | {gain:.1}{} | {:.1}% | {} | {recall:.1}% | {} |",
                    prefilter.name(),
                    if is_papers { format!(" ({})", PAPERS_GAIN.1) } else { String::new() },
                    100.0 * trial.prefiltered as f64 / readings.len() as f64,
                    trial.matches.len(),
                    trial.matches.len() - found,
                )?;
                figures.push((*rate as f64, [milliseconds, gain, recall]));
            }
        }
        let lines = |figure: usize, prefix: String| {
            Prefilter::ALL.iter().zip(&figures).map(move |(prefilter, figures)| {
                let points: Vec<_> = figures.iter().map(|(rate, figures)| (*rate, figures[figure])).collect();
                (format!("{prefix}{}", prefilter.name()), points)
            })
        };
        let title = format!("CPU milliseconds on the {engine} engine");
        charts.push(Chart { lines: lines(0, String::new()).collect(), ..chart(&title, true) });
        gains.lines.extend(lines(1, format!("{engine}, ")).skip(1));
        recalls.lines.extend(lines(2, format!("{engine}, ")).skip(1));
    }
    gains.lines.push(("the paper, on its own data".into(), vec![PAPERS_GAIN]));
    charts.extend([gains, recalls]);
    if !quick {
        by_share_of_fire(out)?;
    }
    Ok(lines::svg("Four fire rules with each pre-filter, on generated readings", &charts))
}

fn requests(clause: &str) -> String {
    RULES.map(|(name, rule)| format!("detect {name}: {rule} {clause}\n")).concat()
}

/// No filter can spare the engine a fire, so the gain depends on how rare fires are.
fn by_share_of_fire(out: &mut impl Write) -> io::Result<()> {
    let (rate, requests) = (PAPERS_GAIN.0 as i64, requests(ENGINES[1].1));
    writeln!(
        out,
        "\nOn the semantic engine, at {rate} events a second:\n\n\
         | One fire in | Share of the time | off | exact | Gain | Same matches |\n|---|---|---|---|---|---|"
    )?;
    for minutes in [5, 10, 20, 60] {
        let readings = fire::readings(rate, minutes * 60);
        let [off, exact] =
            [Prefilter::Off, Prefilter::Exact].map(|mode| trial(mode, &requests, &readings, false));
        writeln!(
            out,
            "| {minutes} min | {:.1}% | {:.0} ms | {:.0} ms | {:.1} | {} |",
            100.0 * FIRE_SECONDS as f64 / (minutes * 60) as f64,
            off.seconds * 1e3,
            exact.seconds * 1e3,
            off.seconds / exact.seconds,
            if off.matches == exact.matches { "yes" } else { "NO" },
        )?;
    }
    Ok(())
}

fn trial(
    prefilter: Prefilter,
    requests: &str,
    readings: &[(ServiceId, Timestamp, f64)],
    once: bool,
) -> Trial {
    let mut times = Vec::new();
    loop {
        let mut node =
            start(Settings { prefilter, ..Settings::new(Pace::Replay) }, "hall", &SENSORS, requests);
        let (mut matches, began) = (Vec::new(), ThreadTime::now());
        let mut collect = |node: &mut Node| {
            while let Some(output) = node.poll_output() {
                if let Output::Match(found) = output {
                    matches.push((found.request, found.start, found.end));
                }
            }
        };
        for &(service, time, value) in readings {
            node.handle_reading(time, service, Reading::at(time, [Value::number(value)]));
            collect(&mut node);
        }
        node.finish();
        collect(&mut node);
        times.push(began.elapsed().as_secs_f64());
        if once || times.iter().sum::<f64>() >= LEAST_SECONDS {
            let (matches, prefiltered) = (matches.into_iter().collect(), node.accounts().prefiltered());
            return Trial { seconds: median(times), matches, prefiltered };
        }
    }
}
