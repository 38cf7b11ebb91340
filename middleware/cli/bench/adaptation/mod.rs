//! The experiment of Gao, Ali, Curry and Mileo, "QoS-aware Adaptation for Complex Event Service" (SAC 2016).

mod day;
mod load;
mod route;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;

use eventloom_model::Strategy;

use super::plots::Plots;
use super::plots::bars::{self, Panel};
use crate::failure::Failure;
use day::Day;
use route::Route;
use trial::Results;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of Aarhus traffic CSV files to take speeds from. Without it, they are generated
    #[arg(value_name = "DIR")]
    aarhus: Option<PathBuf>,
    /// How many days of quality updates to generate, each from its own seed
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1_000))]
    days: u64,
    #[command(flatten)]
    plots: Plots,
}

const STRATEGIES: [Strategy; 4] = [Strategy::Never, Strategy::Local, Strategy::Global, Strategy::Incremental];
const PAPERS_COMPLEX_SERVICES: usize = 100;

/// The paper's Table 1. For each bound and strategy: the percentage of the day in which the bound
/// held, the number of results, and the mean milliseconds to adapt.
const TABLE_1: [(f64, [[f64; 3]; 4]); 3] = [
    (0.9, [[22.67, 2160.0, 0.0], [22.96, 2145.0, 8.0], [100.0, 1487.0, 3243.0], [100.0, 1596.0, 2272.0]]),
    (0.8, [[36.32, 2161.0, 0.0], [37.53, 2161.0, 9.0], [100.0, 1654.0, 3332.0], [99.91, 1661.0, 919.0]]),
    (0.7, [[50.02, 2145.0, 0.0], [48.38, 2143.0, 8.0], [100.0, 1668.0, 3446.0], [100.0, 1836.0, 815.0]]),
];

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    arguments.plots.prepare()?;
    let route = arguments.aarhus.as_deref().map_or_else(|| Ok(Route::generated()), Route::from_aarhus)?;
    let days =
        |complex: usize| (0..arguments.days).map(|seed| Day::new(&route, complex, seed)).collect::<Vec<_>>();
    let mut out = io::stdout().lock();
    writeln!(
        out,
        "10 roads with 11 sensors each, and {PAPERS_COMPLEX_SERVICES} complex services. Speeds: {}.\n\
         The stand-ins and all accuracies are generated. Days: {}. The paper's figures are in brackets.\n",
        route.origin, arguments.days
    )?;
    let mut panels = compare_strategies(&days(PAPERS_COMPLEX_SERVICES), &mut out)?;

    writeln!(
        out,
        "\n| Complex services | Bound held | Adaptations | local / recompose / parent / global | Median | 99th percentile |"
    )?;
    writeln!(out, "|---|---|---|---|---|---|")?;
    let mut sizes = Vec::new();
    for complex in [10, 100, 1_000, 10_000] {
        let results = Results::of(&days(complex), 0.9, Strategy::Incremental);
        let steps = results.steps.map(|count| count.to_string()).join(" / ");
        let (median, slow) = (milliseconds(results.time(0.5)), milliseconds(results.time(0.99)));
        writeln!(
            out,
            "| {complex} | {:.2}% | {} | {steps} | {median} | {slow} |",
            results.held(),
            results.adaptations()
        )?;
        sizes.push((format!("{complex} services"), [results.time(0.5), None]));
    }
    let title = "Median time to adapt, by the hierarchy's size".into();
    panels.push(Panel { title, unit: " ms", logarithmic: false, rows: sizes });
    writeln!(out, "\n{}\n{}", load::many_requests(arguments.days), load::long_search())?;

    let picture = bars::svg(
        "Holding a route's accuracy at 90% or more",
        ["Eventloom", "The paper (ACEIS), on its own data"],
        &panels,
    );
    Ok(arguments.plots.save("adaptation", &picture)?)
}

/// Prints the table, and returns the chart panels for its first bound.
fn compare_strategies(days: &[Day], out: &mut impl Write) -> io::Result<Vec<Panel>> {
    let panel =
        |title: &str, unit, logarithmic| Panel { title: title.into(), unit, logarithmic, rows: Vec::new() };
    let mut panels = vec![
        panel("Bound held", "%", false),
        panel("Results lost", "%", false),
        panel("Time to adapt: our median, their mean", " ms", true),
    ];
    writeln!(
        out,
        "| Bound | Strategy | Bound held | Results lost | Doubled or invented | Adaptations | Median time | 99th percentile |"
    )?;
    writeln!(out, "|---|---|---|---|---|---|---|---|")?;
    for (bound, papers) in TABLE_1 {
        for (strategy, [held, found, time]) in STRATEGIES.into_iter().zip(papers) {
            let ours = Results::of(days, bound, strategy);
            let (lost, time) =
                ((1e3 * (1.0 - found / papers[0][1])).round() / 10.0, Some(time).filter(|time| *time > 0.0));
            let theirs = time.map(|time| format!(" ({time} ms)")).unwrap_or_default();
            writeln!(
                out,
                "| {:.0}% | {} | {:.2}% ({held}%) | {} of {} ({lost}%) | {} | {} | {}{theirs} | {} |",
                100.0 * bound,
                strategy.name(),
                ours.held(),
                ours.lost,
                ours.expected,
                ours.extra,
                ours.adaptations(),
                milliseconds(ours.time(0.5)),
                milliseconds(ours.time(0.99)),
            )?;
            let our_loss = 100.0 * ours.lost as f64 / ours.expected.max(1) as f64;
            let pairs = [
                [Some((ours.held() * 1e2).round() / 1e2), Some(held)],
                [Some(our_loss), Some(lost)],
                [ours.time(0.5), time],
            ];
            for (panel, pair) in
                panels.iter_mut().zip(pairs).filter(|(_, pair)| bound == TABLE_1[0].0 && pair[0].is_some())
            {
                panel.rows.push((strategy.name().into(), pair));
            }
        }
    }
    Ok(panels)
}

fn milliseconds(time: Option<f64>) -> String {
    time.map_or_else(|| "-".into(), |time| format!("{time:.3} ms"))
}

/// A percentile, in milliseconds, of times given in microseconds.
fn percentile(micros: &[u64], share: f64) -> Option<f64> {
    let mut sorted = micros.to_vec();
    sorted.sort_unstable();
    sorted
        .get(((share * sorted.len() as f64).ceil() as usize).checked_sub(1)?)
        .map(|micros| *micros as f64 / 1e3)
}
