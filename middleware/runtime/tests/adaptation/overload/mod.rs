//! Overload in virtual time, under a stated capacity. Times here are milliseconds.

mod changes;
mod controller;
mod deferral;
mod shedding;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use eventloom_model::{Duration, Reading, Timestamp, Value};
use eventloom_runtime::{Door, Due, Fate, Ledger, Measure, NoticeKind, Pace, Settings, SpilledBatch, Target};

use crate::rig::{Rig, at};

/// A service, a time and a value.
type Row = (&'static str, i64, f64);

/// A rig with a gate before it, and a disk for what is deferred.
struct Server {
    rig: Rig,
    disk: BTreeMap<u64, SpilledBatch>,
    /// Our own counts, to hold the ledger against.
    sent: u64,
    handed_in: u64,
}

fn time(millis: i64) -> Timestamp {
    at(0) + Duration(millis)
}

fn request(name: &str) -> Target {
    Target::Request(name.into())
}

fn stream(id: &str) -> Target {
    Target::Stream(id.into())
}

impl Server {
    /// A capacity of 0 is none.
    fn new(capacity: u32, services: &[String], requests: &str) -> Self {
        Self::with(
            Settings { capacity: NonZeroU32::new(capacity), ..Settings::new(Pace::Live) },
            services,
            requests,
        )
    }

    fn with(settings: Settings, services: &[String], requests: &str) -> Self {
        Self { rig: Rig::with(settings, services, requests), disk: BTreeMap::new(), sent: 0, handed_in: 0 }
    }

    fn escalate(&mut self, target: Target, measure: Measure) -> u64 {
        self.rig.node.at(self.rig.now).overload().escalate(target, measure).unwrap()
    }

    fn go(&mut self, millis: i64) -> &mut Self {
        while self.rig.now < time(millis) {
            let now = self.rig.now;
            while let due @ (Due::SpilledBatch(_) | Due::Slice) =
                self.rig.node.accounts().poll_spilled_batch(now)
            {
                let Due::SpilledBatch(ticket) = due else {
                    self.rig.node.at(now).overload().catch_up();
                    continue;
                };
                let mut readings = self.disk.remove(&ticket).expect("it was stored").readings;
                self.rig.node.at(now).overload().resume(ticket, &mut readings);
                for (id, reading) in readings {
                    let fate = self.rig.node.handle_reading(now, id, reading);
                    assert!(matches!(fate, Fate::Accepted | Fate::Duplicate), "{fate:?}");
                    self.handed_in += 1;
                }
            }
            self.rig.advance((now + Duration(10)).min(time(millis)));
        }
        self
    }

    /// The pause that it asks for, if it refuses.
    fn post(&mut self, rows: &[Row]) -> Option<Duration> {
        let row = |&(service, millis, value): &Row| {
            (self.rig.id(service), Reading::at(time(millis), [Value::number(value)]), ())
        };
        let (rows, now): (Vec<_>, _) = (rows.iter().map(row).collect(), self.rig.now);
        self.sent += rows.len() as u64;
        let admission = self.rig.node.at(now).overload().admit(rows, Door::default());
        self.disk.extend(
            admission.deferred.into_iter().map(|spilled_batch| (spilled_batch.ticket, spilled_batch)),
        );
        for (id, reading, ()) in admission.taken {
            self.rig.node.handle_reading(now, id, reading);
            self.handed_in += 1;
        }
        self.ledger();
        admission.retry_after
    }

    /// Each at its own time, and all must be taken.
    fn play(&mut self, rows: &[Row]) -> &mut Self {
        for instant in rows.chunk_by(|a, b| a.1 == b.1) {
            assert_eq!(self.go(instant[0].1).post(instant), None);
        }
        self
    }

    /// It must add up, and agree with what we have seen.
    fn ledger(&self) -> Ledger {
        let ledger = self.rig.node.accounts().ledger();
        let Ledger { received, processed, prefiltered, deferred, forwarded, shed, refused } = ledger;
        let stored: usize = self.disk.values().map(|spilled_batch| spilled_batch.readings.len()).sum();
        assert_eq!((received, deferred), (self.sent, stored as u64));
        assert_eq!(processed + prefiltered + forwarded + shed, self.handed_in);
        assert_eq!(received, processed + prefiltered + deferred + forwarded + shed + refused);
        ledger
    }

    /// In the order of delivery.
    fn ends(&self, request: &str) -> Vec<i64> {
        let matches = self.rig.matches.iter().filter(|found| &*found.request == request);
        matches.map(|found| (found.end - at(0)).0).collect()
    }

    fn end_set(&self, request: &str) -> BTreeSet<i64> {
        self.ends(request).into_iter().collect()
    }

    /// The longest time from the end of a match to its delivery.
    fn slowest(&self, request: &str) -> Duration {
        let matches = self.rig.matches.iter().zip(&self.rig.delivered);
        let own = matches.filter(|(found, _)| &*found.request == request);
        own.map(|(found, delivered)| *delivered - found.end).max().expect("there are matches")
    }

    fn measures(&self, name: &str) -> Vec<Measure> {
        let own = self.rig.node.accounts().escalations().filter(|one| one.target == request(name));
        own.map(|one| one.measure.clone()).collect()
    }

    fn news(&self, subject: &str) -> Vec<&str> {
        let notices = self.rig.notices.iter().filter(|notice| notice.kind == NoticeKind::Escalation);
        notices.filter(|notice| &*notice.subject == subject).map(|notice| &*notice.detail).collect()
    }
}

/// Every kind of pattern, on the signals `v@a` and `v@b` with values from 0 to 9.
const PATTERNS: [&str; 16] = [
    "v@a > 4",
    "any(v@a > 7, v@b < 2)",
    "all(v@a > 5, v@b > 5) within 300ms",
    "seq(v@a > 5 as x, v@b > 2 as y) within 500ms where y > x",
    "repeat(3, v@a > 4) within 900ms",
    "seq(v@a > 5, no v@b > 6, v@a < 3) within 900ms",
    "seq(v@a > 5, no v@b > 6 for 300ms)",
    "seq(v@a > 5, no v@a > 5 for 300ms)",
    "seq(v@a > 6, no v@b > 7, all(v@a < 5, v@b < 3) within 400ms) within 2s",
    "v@a > 2 for 250ms",
    "seq(v@b > 3 for 150ms, v@a > 5) within 900ms",
    "count(v@a over 400ms) < 3",
    "count(v@a over 400ms) > 3",
    "max(v@a per 500ms) < 7",
    "sum(v@a over 3) < 12",
    "v@a > prev(v@a) + 3",
];

/// Some 20 s of both, at uneven times.
fn trace(seed: u64) -> Vec<Row> {
    use rand::{Rng, SeedableRng};
    let (mut random, mut millis) = (rand::rngs::StdRng::seed_from_u64(seed), 0);
    let mut row = |_| {
        millis += random.gen_range(1..100);
        (["a", "b"][random.gen_range(0..2)], millis, f64::from(random.gen_range(0..10)))
    };
    (0..400).map(&mut row).collect()
}
