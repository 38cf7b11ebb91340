//! A generated plant, requests on it, and their expected matches, computed without the engine.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use eventloom_model::Timestamp;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub const MACHINES: usize = 20;
/// The milliseconds between one machine's timestamps, however fast its readings are sent. A reading thus costs the same
/// work at any rate.
const STEP: usize = 10;
const ORIGIN: i64 = 1_735_689_600_000;

/// Each match's key and end.
pub type Matches = BTreeSet<(String, String)>;

#[derive(Clone, Copy)]
pub enum Rule {
    Filter,
    /// A dip and then a spike, within this many readings. Every reading passes both conditions.
    Swing(usize),
    Average,
}

/// By machine. Loads lie around 50, with a dip in 500 readings and a spike in 200.
pub struct Plant(Vec<Vec<u8>>);

impl Rule {
    pub fn request(self, clauses: &str) -> String {
        let pattern = match self {
            Self::Filter => "load@$m > 89".to_owned(),
            Self::Swing(readings) => {
                format!(
                    "seq(load@$m > 0 as low, load@$m > 0 as high) within {}ms where high - low > 80",
                    readings * STEP
                )
            }
            Self::Average => format!("avg(load@$m over {}ms) > 54", 10 * STEP),
        };
        format!("detect flooded for each $m: {pattern} {clauses}")
    }

    /// Whether the rule fires at the last of these readings.
    fn fires(self, loads: &[u8]) -> bool {
        let (last, recent) =
            (loads[loads.len() - 1], |count: usize| &loads[loads.len().saturating_sub(count)..]);
        match self {
            Self::Filter => last > 89,
            Self::Swing(readings) => last > 81 && recent(readings + 1).iter().any(|low| *low < last - 80),
            Self::Average => {
                recent(10).iter().map(|load| usize::from(*load)).sum::<usize>() > 54 * recent(10).len()
            }
        }
    }
}

fn time(number: usize) -> Timestamp {
    Timestamp(ORIGIN + (number * STEP) as i64)
}

impl Plant {
    /// Generates `length` readings for each machine.
    pub fn generate(length: usize) -> Self {
        let mut random = StdRng::seed_from_u64(18);
        let mut load = |_| match random.gen_range(0..1_000) {
            0..2 => random.gen_range(1..10),
            2..7 => random.gen_range(90..100),
            _ => random.gen_range(40..=60),
        };
        Self((0..MACHINES).map(|_| (0..length).map(&mut load).collect()).collect())
    }

    pub fn length(&self) -> usize {
        self.0[0].len()
    }

    pub fn services() -> String {
        let machines = (0..MACHINES).map(|machine| format!(r#"{{"id": "m{machine}", "observes": "load"}}"#));
        machines
            .chain([r#"{"id": "boiler", "observes": "pressure"}"#.to_owned()])
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn csv(&self, machines: Range<usize>, numbers: Range<usize>) -> String {
        let mut text = "service,time,load\n".to_owned();
        for (number, machine) in
            numbers.flat_map(|number| machines.clone().map(move |machine| (number, machine)))
        {
            _ = writeln!(text, "m{machine},{},{}", time(number).0, self.0[machine][number]);
        }
        text
    }

    pub fn matches(&self, rule: Rule) -> Matches {
        let of_machine = |machine: usize| {
            let numbers = (0..self.length()).filter(move |number| rule.fires(&self.0[machine][..=*number]));
            numbers.map(move |number| (format!("m{machine}"), time(number).to_string()))
        };
        (0..MACHINES).flat_map(of_machine).collect()
    }
}
