//! What one gateway has given out, and how it must compare with `run`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::workload::{ALARMING, names, time_of};
use crate::program::{Server, eventually};
use crate::receiver::Receiver;

/// It reads each stream on from where it stopped, so an entry's place in its list is its cursor.
#[derive(Default)]
pub struct Subscriber {
    streams: BTreeMap<(String, &'static str), Vec<Value>>,
}

impl Subscriber {
    fn read_on(&mut self, gateway: &Server, request: &str, kind: &'static str) -> &[Value] {
        let seen = self.streams.entry((request.to_owned(), kind)).or_default();
        let page =
            gateway.get(&format!("/api/v1/requests/{request}/{kind}?after={}&limit=10000", seen.len()));
        seen.extend(page[kind].as_array().unwrap().iter().cloned());
        assert_eq!((&page["next"], &page["missed"]), (&json!(seen.len().to_string()), &json!(0)));
        seen
    }

    /// Waits until every instance has a match that ends after so many batches of its site.
    pub fn await_matches(&mut self, gateway: &Server, batches: &[u64]) {
        for (request, site, instances) in names() {
            let since = jiff::Timestamp::from_second(time_of(batches[site]) as i64).unwrap().to_string();
            eventually(&format!("each instance of {request} to match after {since}"), || {
                let seen = self.read_on(gateway, &request, "matches").iter();
                let fresh = seen.filter(|one| one["end"].as_str().unwrap() >= since.as_str());
                let keys: BTreeSet<_> = fresh.map(|one| one["key"].as_str()).collect();
                (keys.len() == instances).then_some(())
            });
        }
    }

    /// Reads every stream to its end, which must be just what `run` gave.
    pub fn expect(&mut self, gateway: &Server, matches: &[Value], report: &Value) {
        for (request, ..) in names() {
            let wanted = matches.iter().filter(|one| one["request"] == request).map(essence).collect();
            self.expect_stream(gateway, &request, "matches", wanted, essence);
        }
        for request in ALARMING {
            let mut wanted = Vec::new();
            for alarm in report["alarms"].as_array().unwrap().iter().filter(|one| one["request"] == request) {
                let id = alarm["id"].as_str().unwrap();
                wanted.push(format!("{} {id}-raised", alarm["raised"]));
                if !alarm["cleared"].is_null() {
                    wanted.push(format!("{} {id}-cleared with {}", alarm["cleared"]["time"], alarm["count"]));
                }
            }
            self.expect_stream(gateway, request, "alarms", wanted, |one| {
                let count =
                    if one["type"] == "cleared" { format!(" with {}", one["count"]) } else { String::new() };
                format!("{} {}{count}", one["time"], one["id"].as_str().unwrap())
            });
        }
    }

    fn expect_stream(
        &mut self,
        gateway: &Server,
        request: &str,
        kind: &'static str,
        wanted: Vec<String>,
        form: impl Fn(&Value) -> String,
    ) {
        assert!(!wanted.is_empty(), "{request} has no {kind}");
        let (mut surplus, mut compared) = (BTreeMap::<_, i32>::new(), 0);
        wanted.iter().for_each(|one| *surplus.entry(one.clone()).or_default() -= 1);
        // Giving up before `eventually` does lets the failure say what is lost.
        let began = Instant::now();
        eventually(&format!("the {kind} of {request}"), || {
            let seen = self.read_on(gateway, request, kind);
            seen[compared..].iter().for_each(|one| *surplus.entry(form(one)).or_default() += 1);
            compared = seen.len();
            (compared >= wanted.len() || began.elapsed() > Duration::from_secs(45)).then_some(())
        });
        surplus.retain(|_, count| *count != 0);
        let first: Vec<_> = surplus.iter().take(12).collect();
        assert!(
            surplus.is_empty(),
            "{} {kind} of {request} are lost (-) or extra (+): {first:#?}",
            surplus.len()
        );
    }

    /// Each cursor means the same to both, as far as this one has read.
    pub fn expect_prefix_of(&self, other: &Self) {
        for (stream, seen) in &self.streams {
            let whole = &other.streams[stream];
            for (cursor, entry) in seen.iter().enumerate() {
                assert_eq!(Some(entry), whole.get(cursor), "{stream:?} differs after cursor {cursor}");
            }
        }
    }

    /// A webhook may go back and repeat, but skips nothing of a key and gets to the end.
    pub fn expect_pushed(&self, request: &str, receiver: &Receiver) {
        let stream = &self.streams[&(request.to_owned(), "matches")];
        // Each match, and how many of its key come before it.
        let (mut places, mut counts) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
        for one in stream {
            let count = counts.entry(one["key"].as_str()).or_default();
            places.insert(one["id"].as_str().unwrap(), (one, *count));
            *count += 1;
        }
        eventually("the last webhook", || {
            let mut reached = BTreeMap::<_, usize>::new();
            for call in receiver.calls() {
                let (one, place) = places[call.headers["webhook-id"].as_str()];
                let furthest = reached.entry(one["key"].as_str()).or_default();
                assert!(place <= *furthest, "the webhook has skipped from {furthest} to {place}");
                assert_eq!(call.json(), *one);
                *furthest = (place + 1).max(*furthest);
            }
            (reached == counts).then_some(())
        });
    }
}

fn essence(one: &Value) -> String {
    format!("{} {} {} {} {}", one["end"], one["start"], one["key"], one["values"], one["id"])
}
