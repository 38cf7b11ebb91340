//! The published experiments on overload. All their readings are generated.

mod controller;
mod fire;
mod monitor;
mod plant;
mod prefilters;
mod strategies;
mod trial;

use std::io::{self, Write};
use std::sync::Arc;

use clap::ValueEnum;
use eventloom_language::parse_requests;
use eventloom_model::{Descriptions, Observed, Offer, Service, Timestamp};
use eventloom_runtime::{Node, Settings};
use eventloom_semantic::Continuous;

use super::plots::Plots;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only this experiment
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    #[command(flatten)]
    plots: Plots,
    /// Run each experiment briefly, to see that it works. Its times then mean little
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Four fire rules with each pre-filter, on both engines
    Prefilters,
    /// The load monitor's grid of settings, on the pattern "001"
    Monitor,
    /// Each strategy on stateless and stateful requests, under a stated capacity
    Strategies,
    /// The controller at three times the measured capacity, beside a critical request
    Controller,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    arguments.plots.prepare()?;
    let mut out = io::stdout().lock();
    for part in Part::value_variants().iter().filter(|part| arguments.only.is_none_or(|only| only == **part))
    {
        // Each prints its tables, and gives its plot.
        let (name, picture) = match part {
            Part::Prefilters => ("prefilters", prefilters::main(arguments.quick, &mut out)?),
            Part::Strategies => ("strategies", strategies::main(arguments.quick, &mut out)?),
            Part::Controller => ("controller", controller::main(arguments.quick, &mut out)?),
            Part::Monitor => ("monitor", monitor::main(arguments.quick, &mut out)?),
        };
        writeln!(out)?;
        arguments.plots.save(&format!("overload-{name}"), &picture)?;
    }
    Ok(())
}

/// A node that runs the requests, with a sensor for each property of the feature, numbered in their order.
fn start(settings: Settings, feature: &str, properties: &[&str], requests: &str) -> Node {
    let (now, sensor) = (Timestamp(0), |property: &&str| {
        Service::new(property, Offer::Readings(vec![Observed::new(property, feature)]))
    });
    let mut node = Node::new(settings, now);
    node.set_evaluator(Arc::new(Continuous::new(Arc::default())));
    let services = properties.iter().map(sensor).collect();
    node.handle_descriptions(now, &Descriptions { services, ..Descriptions::default() });
    for request in parse_requests(requests).expect("the benchmark's requests are valid") {
        node.submit(now, request).expect("the benchmark's requests have plans");
    }
    node
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
