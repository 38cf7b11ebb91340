//! Limits the share of a server's time that a costly query may use.

use std::time::{Duration, Instant};

use eventloom_model::{Extent, Query, Shape};

use super::recent::Recent;

/// An answer is free up to this long, or up to a quarter of the query's step.
const FREE: Duration = Duration::from_millis(50);
/// What it takes to give out and store one row.
const ROW: Duration = Duration::from_micros(2);
/// The most credit that a query can have saved, in seconds.
const MOST_CREDIT: f64 = 5.0;
/// The share of passing time that it earns as credit.
const SHARE: f64 = 0.1;
/// What one generation of the cache holds.
const SHARES: usize = 10_000;

/// The instances of a `for each` have one share, and the same text on other windows has its own.
#[derive(Default)]
pub struct Shares(Recent<Shape, Share>);

impl Shares {
    pub fn admit(&mut self, query: &Query) -> Result<(), String> {
        self.update(query, |share| share.admit(Instant::now()))
    }

    /// Charges a query for an evaluation. One that gave no `rows` has failed, and is charged in full.
    pub fn charge(&mut self, query: &Query, took: Duration, rows: Option<usize>) {
        self.update(query, |share| share.charge(query, took, rows));
    }

    fn update<T>(&mut self, query: &Query, change: impl FnOnce(&mut Share) -> T) -> T {
        let windows: Vec<_> = query.windows.iter().map(|window| (&window.graph, window.extent)).collect();
        let account = Shape::of(&(&query.sparql, windows));
        let mut share = self.0.get(&account).unwrap_or(Share::new(Instant::now()));
        let result = change(&mut share);
        self.0.put(account, share, 1);
        self.0.age(SHARES);
        result
    }
}

#[derive(Clone, Copy)]
struct Share {
    credit: f64,
    at: Instant,
}

impl Share {
    fn new(now: Instant) -> Self {
        Self { credit: MOST_CREDIT, at: now }
    }

    fn admit(&mut self, now: Instant) -> Result<(), String> {
        self.credit = (self.credit + SHARE * (now - self.at).as_secs_f64()).min(MOST_CREDIT);
        self.at = now;
        if self.credit > 0.0 {
            Ok(())
        } else {
            Err("the query has used up its share of the server's time; narrow it, or lengthen its step"
                .into())
        }
    }

    fn charge(&mut self, query: &Query, took: Duration, rows: Option<usize>) {
        let steps = query.windows.iter().filter_map(|window| match window.extent {
            Extent::Hopping { step, .. } => Some(Duration::from_millis(step.0 as u64) / 4),
            _ => None,
        });
        let free = steps.fold(FREE, Duration::min);
        self.credit -=
            rows.map_or(took, |rows| (took + ROW * rows as u32).saturating_sub(free)).as_secs_f64();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cheap_answers_are_free_and_costly_ones_get_a_tenth_of_the_time() {
        let text = "SELECT * FROM STREAM <a> [RANGE 1s STEP 1s] { ?s ?p ?o }";
        let request = crate::read_queries(text, None).unwrap().remove(0);
        let answered = |took: Duration| {
            let start = Instant::now();
            let mut share = Share::new(start);
            let admits = |second: &u64| {
                let is_admitted = share.admit(start + Duration::from_secs(*second)).is_ok();
                is_admitted.then(|| share.charge(request.pattern.query().unwrap(), took, Some(1))).is_some()
            };
            (0..1_000).filter(admits).count()
        };
        assert_eq!(answered(Duration::from_millis(40)), 1_000);
        assert!((100..=110).contains(&answered(Duration::from_millis(1_050))));
    }
}
