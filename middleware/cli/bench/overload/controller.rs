//! The controller at three times the capacity that this machine is measured to have, beside a critical request.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use eventloom_server::wall_clock;
use serde_json::Value;

use super::plant::{MACHINES, Plant, Rule};
use super::trial::{Outcome, Server};
use crate::bench::plots::timeline::{self, Timeline};

/// Each reading is compared with this many earlier ones, so the engine is what limits the capacity.
const WINDOW: usize = 2_000;
const CLAUSES: [&str; 4] = ["", "overload defer", "overload shed", "overload shed random"];
const BOUND: Duration = Duration::from_millis(500);
const CRITICAL_EVERY: Duration = Duration::from_millis(20);

/// Measures the capacity in readings a second, for one sender that waits for each reply.
fn capacity(rule: Rule, window: usize, time: Duration) -> io::Result<usize> {
    let (server, plant) = (Server::running(None, rule.request(""))?, Plant::generate(100 * WINDOW));
    server.post("events", plant.csv(0..MACHINES, 0..window))?;
    let (began, mut sent) = (Instant::now(), window);
    while began.elapsed() < time && sent + 200 <= plant.length() {
        server.post("events", plant.csv(0..MACHINES, sent..sent + 200))?;
        sent += 200;
    }
    Ok((((sent - window) * MACHINES) as f64 / began.elapsed().as_secs_f64()) as usize)
}

/// Triggers matches of the critical request for `time`. Returns their number, and the latency of each one received:
/// from when its last reading was due to be sent until a subscriber had it.
fn probe(server: &Server, time: Duration) -> io::Result<(usize, Vec<Duration>)> {
    let count = time.div_duration_f64(CRITICAL_EVERY) as u32 / 2;
    let feed = server.open("requests/vital/matches", "text/event-stream")?;
    let (arrived, arrivals) = std::sync::mpsc::channel();
    // It ends with the server.
    std::thread::spawn(move || {
        let lines = BufReader::new(feed).lines().map_while(Result::ok);
        let matches =
            lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok());
        matches.for_each(|found| _ = arrived.send((found["end"].clone(), Instant::now())));
    });
    let (began, origin, mut due) = (Instant::now(), wall_clock(), BTreeMap::new());
    for number in 0..2 * count {
        let offset = CRITICAL_EVERY * number;
        std::thread::sleep((began + offset).saturating_duration_since(Instant::now()));
        let time = origin + eventloom_model::Duration(offset.as_millis() as i64);
        due.extend((number % 2 == 1).then(|| (time.to_string(), began + offset)));
        server.post("events", format!("service,time,pressure\nboiler,{},{}", time.0, number % 2 * 100))?;
    }
    let arrivals =
        std::iter::from_fn(|| arrivals.recv_timeout(Duration::from_secs(5)).ok()).take(count as usize);
    let mut delays: Vec<_> =
        arrivals.filter_map(|(end, when)| Some(when - due.remove(end.as_str()?)?)).collect();
    delays.sort();
    Ok((count as usize, delays))
}

fn timeline(title: String, outcome: &Outcome) -> Timeline {
    let samples = outcome.load["history"].as_array().map_or(&[][..], Vec::as_slice);
    let series = |names: &[&str]| -> Vec<f64> {
        samples.iter().map(|sample| names.iter().filter_map(|name| sample[name].as_f64()).sum()).collect()
    };
    let areas = [series(&["processed", "prefiltered"]), series(&["shed"]), series(&["refused"])];
    Timeline { title, areas: areas.into(), line: series(&["input_rate"]) }
}

pub fn main(is_quick: bool, out: &mut impl Write) -> io::Result<String> {
    let (time, window) =
        if is_quick { (Duration::from_secs(1), 200) } else { (Duration::from_secs(30), WINDOW) };
    let rule = Rule::Swing(window);
    let capacity = capacity(rule, window, time / 6)?;
    let plant = Plant::generate(3 * capacity * time.as_secs() as usize / MACHINES);
    let right = plant.matches(rule);
    let title = format!(
        "The controller at 3 times a measured capacity of {capacity} readings a second, for {time:?}"
    );
    writeln!(out, "{title} (generated readings)")?;
    writeln!(
        out,
        "The flooded request has {} correct matches. The critical request's latency bound is {BOUND:?}.\n",
        right.len()
    )?;
    writeln!(
        out,
        "{:<22}{:>7}{:>9}{:>7}{:>7}{:>9}{:>9}{:>11}{:>9}{:>9}{:>9}",
        "clause",
        "input",
        "matches",
        "wrong",
        "shed",
        "refused",
        "done in",
        "critical",
        "median",
        "slowest",
        "memory"
    )?;
    let vital = format!(
        "detect vital: seq(pressure@boiler < 50, pressure@boiler > 90) within 1s priority critical require latency <= {}ms",
        BOUND.as_millis()
    );
    let mut timelines = Vec::new();
    for clause in CLAUSES {
        let server = Server::running(None, format!("{vital}\n{}", rule.request(clause)))?;
        let (outcome, probed) = std::thread::scope(|scope| {
            let probing = scope.spawn(|| probe(&server, time));
            (server.flood(&plant, time, &right), probing.join().expect("the probe does not panic"))
        });
        let (outcome, (sent, delays)) = (outcome?, probed?);
        let millis = |delay: Option<&Duration>| delay.map_or(f64::NAN, |delay| delay.as_secs_f64() * 1e3);
        let name = if clause.is_empty() { "none" } else { clause };
        writeln!(
            out,
            "{name:<22}{:>6.1}x{:>8.1}%{:>7}{:>6.0}%{:>8.0}%{:>7.0} s{:>11}{:>6.0} ms{:>6.0} ms{:>5} MiB",
            (plant.length() * MACHINES) as f64 / outcome.sent_in.as_secs_f64() / capacity as f64,
            100.0 * outcome.kept,
            outcome.wrong,
            outcome.share("shed"),
            outcome.share("refused"),
            outcome.done_in.as_secs_f64(),
            format!("{}/{sent}", delays.len()),
            millis(delays.get(delays.len() / 2)),
            millis(delays.last()),
            server.peak_memory().map_or("?".to_owned(), |size| format!("{size:.0}")),
        )?;
        let name = if clause.is_empty() { "No clause" } else { clause };
        timelines.push(timeline(format!("{name}: {:.1}% of the matches", 100.0 * outcome.kept), &outcome));
    }
    Ok(timeline::svg(&title, (&["evaluated", "shed", "refused"], "input"), "readings a second", &timelines))
}
