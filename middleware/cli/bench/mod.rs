//! `eventloom bench`: published experiments, repeated on this machine.

mod adaptation;
mod overload;
mod plots;

use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Experiment {
    /// Gao et al.'s experiment (SAC 2016): a route's accuracy bound through a day, under each strategy
    Adaptation(adaptation::Arguments),
    /// The overload experiments: pre-filters, the load monitor, and the overload control strategies
    Overload(overload::Arguments),
}

pub fn main(experiment: &Experiment) -> Result<(), Failure> {
    match experiment {
        Experiment::Adaptation(arguments) => adaptation::main(arguments),
        Experiment::Overload(arguments) => overload::main(arguments),
    }
}
