//! The examples in `services/stocks`, each against a plain calculation on `datasets/stocks.csv`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::program::{json_lines, run};

const WINDOW: usize = 50;
const STOCKS: [(&str, &str, &str); 6] = [
    ("Alder", "IT", "USD"),
    ("Birch", "IT", "USD"),
    ("Cedar", "IT", "EUR"),
    ("Dogwood", "Banking", "EUR"),
    ("Elm", "Banking", "EUR"),
    ("Fir", "Energy", "USD"),
];

#[derive(Clone, Copy)]
struct Record {
    name: &'static str,
    industry: &'static str,
    currency: &'static str,
    time: &'static str,
    change: f64,
    price: f64,
}

/// In the order of time, with one record of each stock in each update.
fn records() -> Vec<Record> {
    let record = |line: &'static str| {
        let [id, time, change, price] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (name, industry, currency) =
            STOCKS.into_iter().find(|(name, ..)| name.to_lowercase() == id).unwrap();
        Record {
            name,
            industry,
            currency,
            time,
            change: change.parse().unwrap(),
            price: price.parse().unwrap(),
        }
    };
    include_str!("../../datasets/stocks.csv").lines().skip(2).map(record).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// Holds an example's matches against the rows that `expected` gives for each window of so many updates.
fn check(example: &str, updates: usize, expected: impl Fn(&[Record]) -> Vec<Value>) {
    let line = |end: &str, values: &Value| {
        let shown = |(name, value): (&String, &Value)| match value.as_f64() {
            // Sums differ in their last digits with their order.
            Some(number) => format!("{name}={:.7}", number + 1e-10),
            None => format!("{name}={value}"),
        };
        let mut values: Vec<_> = values.as_object().unwrap().iter().map(shown).collect();
        values.sort();
        format!("{end} {}", values.join(" "))
    };
    let files = "--services services/stocks/market.ttl --events datasets/stocks.csv";
    let output = run(
        Path::new(env!("CARGO_MANIFEST_DIR")),
        &format!("run {files} --request services/stocks/{example}"),
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let matches = json_lines(&output.stdout);
    let mut given: Vec<_> =
        matches.iter().map(|one| line(one["end"].as_str().unwrap(), &one["values"])).collect();
    let mut wanted = Vec::new();
    for window in records().windows(updates * STOCKS.len()).step_by(STOCKS.len()) {
        wanted.extend(expected(window).iter().map(|row| line(window[window.len() - 1].time, row)));
    }
    given.sort();
    wanted.sort();
    assert!(wanted.len() >= 5);
    assert_eq!(given.iter().zip(&wanted).find(|(a, b)| a != b), None);
    assert_eq!(given.len(), wanted.len());
}

#[test]
fn filter() {
    check("filter.loom", 1, |update| {
        let kept = update.iter().filter(|one| one.industry == "IT" && one.change >= 5.0);
        kept.map(|one| json!({"change": one.change, "price": one.price})).collect()
    });
}

#[test]
fn transformation() {
    check("transformation.rq", 1, |update| {
        let row = |one: &Record| {
            let dollars = one.price * if one.currency == "EUR" { 1.331 } else { 1.0 };
            json!({"industry": one.industry, "state": format!("{}({})", one.name, one.change), "dollars": dollars})
        };
        update.iter().map(row).collect()
    });
}

#[test]
fn grouped_mean() {
    check("grouped-mean.rq", 1, |update| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        update.iter().for_each(|one| groups.entry((one.industry, one.currency)).or_default().push(one));
        let row = |((industry, currency), group): (_, Vec<&Record>)| {
            let (change, price) =
                (mean(group.iter().map(|one| one.change)), mean(group.iter().map(|one| one.price)));
            json!({"industry": industry, "currency": currency, "mean_change": change, "mean_price": price})
        };
        groups.into_iter().map(row).collect()
    });
}

#[test]
fn correlation() {
    check("correlation.loom", WINDOW, |window| {
        let changes = |name| window.iter().filter(move |one| one.name == name).map(|one| one.change);
        let covariance =
            |a, b| mean(changes(a).zip(changes(b)).map(|(x, y)| x * y)) - mean(changes(a)) * mean(changes(b));
        let (a, b, both) =
            (covariance("Alder", "Alder"), covariance("Birch", "Birch"), covariance("Alder", "Birch"));
        vec![
            json!({"variance_a": a, "variance_b": b, "covariance": both, "correlation": both / (a * b).sqrt()}),
        ]
    });
}

#[test]
fn top_15() {
    check("top-15.rq", WINDOW, |window| {
        let mut changes: Vec<_> = window.iter().map(|one| one.change).collect();
        changes.sort_by(|a, b| b.total_cmp(a));
        changes.dedup();
        let best = window.iter().filter(|one| one.change >= changes[14]);
        let rows: Vec<_> =
            best.map(|one| json!({"name": one.name, "time": one.time, "change": one.change})).collect();
        assert!(rows.len() > 15, "the data have ties");
        rows
    });
}

#[test]
fn normalisation() {
    check("normalisation.rq", WINDOW, |window| {
        let best = window.iter().map(|one| one.change).fold(f64::MIN, f64::max);
        let row = |one: &Record| json!({"name": one.name, "time": one.time, "normalised": one.change / best});
        window.iter().map(row).collect()
    });
}
