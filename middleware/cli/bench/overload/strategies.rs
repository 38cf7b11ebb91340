//! Floh's experiment: each strategy, ordered by an operator, on stateless and stateful requests.
//!
//! The capacity is stated, so the results do not depend on the machine.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::plant::{MACHINES, Plant, Rule};
use super::trial::{Outcome, Server, side_by_side};
use crate::bench::plots::bars::{self, Panel};

const CAPACITY: usize = 2_000;
/// The share to shed, so that the rest of an input of three times the capacity fits the capacity.
const SHED: f64 = 0.7;
const RULES: [(&str, Rule); 3] =
    [("A filter (stateless)", Rule::Filter), ("A sequence", Rule::Swing(500)), ("An average", Rule::Average)];

fn strategies() -> [(&'static str, Value); 8] {
    let most = (3.0 * CAPACITY as f64 * (1.0 - SHED)) as usize / MACHINES / 2;
    [
        ("back-pressure", Value::Null),
        ("shed by interval", json!({"strategy": "shed_interval", "interval_ms": 500, "most": most})),
        // This strategy sheds at most half.
        ("shed by count", json!({"strategy": "shed_count", "after": 1})),
        ("shed at random", json!({"strategy": "shed_probability", "share": SHED})),
        ("shed semantically", json!({"strategy": "shed_semantic", "share": SHED})),
        ("defer", json!({"strategy": "defer"})),
        ("defer, newest first", json!({"strategy": "defer", "order": "newest_first"})),
        ("forward", json!({"strategy": "forward"})),
    ]
}

fn run(plant: &Plant, time: Duration, rule: Rule, mut order: Value) -> io::Result<Outcome> {
    let server = Server::running(Some(CAPACITY), rule.request(""))?;
    let _peer = (order["strategy"] == "forward").then(|| server.start_peer()).transpose()?;
    if !order.is_null() {
        order["request"] = "flooded".into();
        server.post("escalations", order.to_string())?;
    }
    server.flood(plant, time, &plant.matches(rule))
}

pub fn main(is_quick: bool, out: &mut impl Write) -> io::Result<String> {
    let time = Duration::from_secs(if is_quick { 1 } else { 10 });
    let plant = Plant::generate(3 * CAPACITY * time.as_secs() as usize / MACHINES);
    let title =
        format!("Each strategy at 3 times a stated capacity of {CAPACITY} readings a second, for {time:?}");
    writeln!(out, "{title} (generated readings)")?;
    let mut panels = Vec::new();
    for (name, rule) in RULES {
        let outcomes =
            side_by_side(strategies(), |(name, order)| Ok((name, run(&plant, time, rule, order)?)))?;
        writeln!(out, "\n{name}: {} matches are correct", outcomes[0].1.matches)?;
        writeln!(
            out,
            "{:<20}{:>9}{:>7}{:>8}{:>9}{:>11}{:>10}",
            "strategy", "matches", "wrong", "shed", "refused", "forwarded", "done in"
        )?;
        for (name, outcome) in &outcomes {
            let [shed, refused, forwarded] = ["shed", "refused", "forwarded"].map(|fate| outcome.share(fate));
            let (kept, wrong, seconds) = (100.0 * outcome.kept, outcome.wrong, outcome.done_in.as_secs_f64());
            writeln!(
                out,
                "{name:<20}{kept:>8.1}%{wrong:>7}{shed:>7.0}%{refused:>8.0}%{forwarded:>10.0}%{seconds:>8.1} s"
            )?;
        }
        let percent = |share: f64| Some((share * 1e3).round() / 10.0);
        let rows = outcomes.iter().map(|(name, one)| {
            (name.to_string(), [percent(one.kept), percent(one.wrong as f64 / one.matches as f64)])
        });
        let title = format!("{name}: share of the correct matches");
        panels.push(Panel { title, unit: "%", logarithmic: false, rows: rows.collect() });
    }
    Ok(bars::svg(&title, ["correct matches", "wrong matches"], &panels))
}
