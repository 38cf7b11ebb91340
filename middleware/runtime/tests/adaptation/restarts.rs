//! A node that is built anew from what it has stored must go on as one that has never stopped.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Metric, Name, Reading, Status, Timestamp, Value};
use eventloom_planner::Mode;
use eventloom_runtime::{
    Door, Due, Fate, InstanceCheckpoint, Measure, NoticeKind, Pace, PartitionAssignment, Places, RemovedLog,
    Restart, Settings, SourceCheckpoint, SpilledBatch, State, Taken, Target, Verdict,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::rig::{Rig, accuracy, at, complex, periodic, reading, seconds, sensor};

const TOTAL: &str = r#"detect total: sum(v@a since "2026-01-01T00:00:00Z") as total require accuracy >= 80%"#;
const THEN: &str = "detect then: seq(v@a > 5, v@b > 5) within 60s require accuracy >= 80%";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Life {
    Unbroken,
    /// It stores what became of each reading.
    Server,
    /// It has the readings as they were sent, and none of a service that has been removed.
    Worker,
}

const LIVES: [Life; 3] = [Life::Unbroken, Life::Server, Life::Worker];

/// Stores a checkpoint only when it must, as a driver does between its sweeps.
struct Driver {
    rig: Rig,
    life: Life,
    log: Vec<(Timestamp, Name, Reading, Places)>,
    /// Each with the log's length at that time.
    sources: BTreeMap<Name, (SourceCheckpoint, usize)>,
    instances: BTreeMap<Name, (InstanceCheckpoint, Taken)>,
    removed_log: BTreeMap<u64, RemovedLog>,
    spilled_batches: Vec<(Name, SpilledBatch)>,
}

impl Driver {
    fn new(life: Life, services: &[String], requests: &str) -> Self {
        let (log, sources, instances, removed_log, spilled_batches) = Default::default();
        let mut driver = Self {
            rig: Rig::live(services, requests),
            life,
            log,
            sources,
            instances,
            removed_log,
            spilled_batches,
        };
        driver.sweep();
        driver.restart();
        driver
    }

    fn store_source(&mut self, name: &str) {
        if let Some(id) = self.rig.node.catalog().find(name) {
            self.sources.insert(name.into(), (self.rig.node.source_checkpoint(id), self.log.len()));
        }
    }

    fn store_instance(&mut self, request: &Name) {
        let Some(stored) = self.rig.node.checkpointer().instance_checkpoint(request, &None) else { return };
        for mark in stored.former.removed_log() {
            self.removed_log.entry(mark).or_insert_with(|| self.rig.node.removed_log(mark).1);
        }
        let taken = Taken { time: self.rig.now, given: self.rig.entries.len() as u64, position: None };
        self.instances.insert(request.clone(), (stored, taken));
    }

    fn sweep(&mut self) {
        let services = self.rig.descriptions.services.clone();
        services.iter().for_each(|service| self.store_source(&service.id));
        let requests: Vec<_> = self.rig.node.requests().cloned().collect();
        for request in requests {
            self.store_instance(&request.name);
            self.store_instance(&format!("{}\0clear", request.name).into());
        }
        let needed: BTreeSet<_> =
            self.instances.values().flat_map(|(one, _)| one.former.removed_log()).collect();
        self.removed_log.retain(|mark, _| needed.contains(mark));
    }

    fn commit(&mut self) {
        self.rig.advance(self.rig.now + Duration(10));
        while let Some(id) = self.rig.node.checkpointer().poll_stale_source() {
            self.store_source(&self.rig.node.catalog().entry(id).id.clone());
        }
        while let Some((request, _)) = self.rig.node.checkpointer().poll_stale_instance() {
            self.store_instance(&request);
        }
    }

    fn post(&mut self, service: &str, reading: Reading) -> Fate {
        let (now, id) = (self.rig.now, self.rig.id(service));
        let (fate, places) = self.rig.node.handle_stored_reading(now, id, reading.clone());
        if fate == Fate::Accepted {
            self.log.push((now, service.into(), reading, places));
        }
        self.commit();
        fate
    }

    /// It is late if its second has passed.
    fn send(&mut self, second: i64, service: &str, value: f64) {
        let is_late = at(second) + Duration::seconds(1) < self.rig.now;
        self.rig.go(second);
        assert_eq!(self.post(service, reading(second, value)), Fate::Accepted, "{:?}", self.life);
        if is_late {
            self.rig.rest();
        }
    }

    fn register(&mut self, service: &str, accuracy: f64) {
        self.rig.register(&sensor(service, accuracy));
        self.store_source(service);
        self.commit();
    }

    fn remove(&mut self, service: &str) {
        self.rig.remove(service);
        let earlier = self.log.iter_mut().filter(|logged| self.life == Life::Worker && &*logged.1 == service);
        earlier.for_each(|logged| logged.1 = Name::default());
        self.commit();
    }

    fn report(&mut self, service: &str, value: f64) {
        self.rig.update(service, accuracy(value, None));
        self.store_source(service);
        self.commit();
    }

    fn restart(&mut self) {
        if self.life == Life::Unbroken {
            return;
        }
        let (share, rig) =
            ((self.life == Life::Worker).then(|| PartitionAssignment::new(1, [0].into())), &self.rig);
        let removed_log = self.removed_log.values().cloned().collect();
        let units = rig.node.catalog().units().map(|(signal, unit)| (signal.clone(), unit.clone()));
        let mut restart =
            Restart::new(Settings::new(Pace::Live), share, rig.now, units, removed_log, &rig.descriptions);
        let mut extents = Vec::new();
        for (name, (stored, position)) in &self.sources {
            let Some(id) = restart.catalog().find(name) else { continue };
            extents.extend(stored.extent.clone().map(|extent| (*position, id, extent)));
            restart.source(id, stored.clone());
        }
        let mut requests: Vec<_> =
            rig.node.requests().map(|one| (rig.node.seniority(&one.name), one)).collect();
        requests.sort_by_key(|(seniority, _)| *seniority);
        for (seniority, request) in requests {
            let stored = &mut |name: &Name, _: &Option<Name>, _| self.instances.get(name).cloned();
            restart.request((**request).clone(), seniority.unwrap(), None, stored);
        }
        restart.begin_log();
        for position in 0..=self.log.len() {
            extents
                .iter()
                .filter(|one| one.0 == position)
                .for_each(|(_, id, extent)| restart.extent(*id, extent));
            let Some((arrival, name, reading, places)) = self.log.get(position) else { break };
            match restart.catalog().find(name) {
                Some(id) if self.life == Life::Worker => {
                    restart.sent_reading(*arrival, id, reading.clone(), Mode::Normal, Some(Verdict::Accepted))
                }
                Some(id) => restart.reading(*arrival, id, reading.clone(), places),
                None => {}
            }
        }
        for (found, number) in rig.entries.iter().zip(1..) {
            restart.given(&found.request, &found.key, found.mark(), number);
        }
        for (name, spilled_batch) in &mut self.spilled_batches {
            spilled_batch.readings.iter_mut().for_each(|(id, _)| *id = restart.catalog().find(name).unwrap());
            restart.spilled_batch(spilled_batch);
        }
        restart.end_log(|_| Timestamp::MIN);
        let alarms: Vec<_> = rig.node.alarms().cloned().collect();
        self.rig.node = restart.finish(rig.now, Some(Duration::ZERO));
        alarms.into_iter().for_each(|alarm| self.rig.node.restore_alarm(alarm));
        self.commit();
    }

    /// By their ends.
    fn totals(&mut self) -> Vec<(i64, f64)> {
        let own = self.rig.rest().matches.iter().filter(|found| &*found.request == "total");
        let totals = own.map(|found| (seconds(found.end), found.values[0].1.as_number().unwrap()));
        BTreeMap::from_iter(totals).into_iter().collect()
    }

    fn gaps(&self) -> Vec<&str> {
        let gaps = self.rig.notices.iter().filter(|notice| notice.kind == NoticeKind::Gap);
        gaps.map(|notice| &*notice.detail).collect()
    }
}

/// The stand-in `a2` is below the bound.
fn sensors() -> [String; 3] {
    [sensor("a1", 0.99), sensor("a2", 0.5), sensor("b1", 0.99)]
}

#[test]
fn the_readings_of_a_service_that_was_registered_again_still_count() {
    for life in LIVES {
        let mut driver = Driver::new(life, &sensors(), &format!("{TOTAL}\n{THEN}"));
        driver.send(10, "a1", 8.0);
        driver.remove("a1");
        driver.send(20, "a2", 2.0);
        driver.register("a1", 0.99);
        driver.send(30, "a1", 1.0);
        driver.restart();
        driver.send(40, "b1", 9.0);
        driver.restart();
        driver.send(15, "b1", 9.0);
        driver.send(50, "a1", 4.0);
        assert_eq!(driver.rig.ends("then"), [15, 40], "{life:?}");
        assert_eq!(driver.totals(), [(10, 8.0), (20, 10.0), (30, 11.0), (50, 15.0)], "{life:?}");
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn an_edit_of_a_services_fields_hides_none_of_its_readings() {
    let service = |observes: &str| format!(r#"{{"id": "a1", "feature": "a", "observes": {observes}}}"#);
    let edits = [(r#"{"v": {"unit": "m"}, "w": "w"}"#, 1.0), (r#"{"v": {"unit": "km"}}"#, 0.001)];
    for (life, (edit, scale)) in LIVES.into_iter().flat_map(|life| edits.map(|edit| (life, edit))) {
        let request = "detect total: sum(v@a over 10m) as total";
        let mut driver = Driver::new(life, &[service(r#"{"v": {"unit": "m"}}"#)], request);
        for (second, value) in [(10, 1_000.0), (20, 2_000.0), (30, 4_000.0)] {
            driver.send(second, "a1", value);
        }
        driver.rig.register(&service(edit));
        let earlier = driver.log.iter_mut().map(|logged| &mut logged.1);
        earlier.for_each(|name| *name = Name::default());
        driver.store_source("a1");
        driver.commit();
        let send = |driver: &mut Driver, second, value: f64| {
            driver.rig.go(second);
            let values = [Value::number(value * scale), Value::Unknown];
            let columns = if scale == 1.0 { 2 } else { 1 };
            driver.post("a1", Reading::at(reading(second, 0.0).time, values.into_iter().take(columns)));
        };
        // A late reading, one that is sent again, and after a restart the same.
        for (second, value) in [(15, 100_000.0), (20, 2_000.0), (40, 8_000.0)] {
            send(&mut driver, second, value);
        }
        driver.restart();
        for (second, value) in [(25, 200_000.0), (30, 4_000.0), (50, 16_000.0)] {
            send(&mut driver, second, value);
        }
        let expected = [(10, 1), (15, 101), (20, 103), (25, 303), (30, 307), (40, 315), (50, 331)];
        assert_eq!(
            driver.totals(),
            expected.map(|(end, total)| (end, f64::from(total * 1_000))),
            "{life:?} {edit}"
        );
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn the_readings_of_a_removed_service_keep_their_unit() {
    let with_unit = |id, quality, unit| {
        sensor(id, quality).replace(r#""v""#, &format!(r#"{{"v": {{"unit": "{unit}"}}}}"#))
    };
    for life in LIVES {
        let mut driver = Driver::new(life, &[with_unit("a2", 0.9, "m"), with_unit("a1", 0.99, "km")], TOTAL);
        driver.send(10, "a1", 2.0);
        driver.remove("a1");
        driver.restart();
        driver.send(20, "a2", 5.0);
        assert_eq!(driver.totals(), [(10, 2_000.0), (20, 2_005.0)], "{life:?}");
    }
}

#[test]
fn a_late_reading_is_evaluated_by_the_plan_of_its_time() {
    for life in LIVES {
        let mut driver = Driver::new(life, &sensors(), "detect r: v@a > 5 require accuracy >= 80%");
        driver.send(20, "a1", 0.0);
        driver.report("a2", 0.99);
        driver.report("a1", 0.5);
        driver.send(30, "a2", 0.0);
        driver.sweep();
        driver.restart();
        driver.send(10, "a1", 9.0);
        driver.send(15, "a2", 9.0);
        assert_eq!((driver.rig.ends("r"), driver.rig.matches[0].plan), (vec![10], 1), "{life:?}");
    }
}

#[test]
fn a_former_plan_may_have_had_another_shape() {
    let services =
        [sensor("a1", 0.95), sensor("b1", 0.95), complex("x1", "seq(v@a > 5, v@b > 5) within 60s", 0.99)];
    for life in LIVES {
        let mut driver = Driver::new(life, &services, THEN);
        assert_eq!(driver.rig.members("then"), "x1");
        let mut post = |start, end| {
            let found =
                Reading { start: reading(start, 0.0).time, ..Reading::at(reading(end, 0.0).time, []) };
            driver.rig.go(end);
            driver.post("x1", found);
            driver.report("x1", 0.5);
            driver.sweep();
            driver.restart();
        };
        post(15, 20);
        post(5, 10);
        assert_eq!(
            (driver.rig.members("then"), driver.rig.ends("then")),
            ("a1 b1".into(), vec![20, 10]),
            "{life:?}"
        );
    }
}

#[test]
fn a_block_goes_on_when_its_service_is_registered_again() {
    for life in LIVES {
        let mut driver = Driver::new(life, &sensors(), "detect total: sum(v@a per 2) as total");
        driver.send(10, "a1", 1.0);
        driver.remove("a2");
        driver.remove("a1");
        driver.register("a1", 0.99);
        driver.restart();
        driver.send(20, "a1", 2.0);
        driver.send(30, "a1", 4.0);
        assert_eq!(driver.totals(), [(20, 3.0)], "{life:?}");
    }
}

#[test]
fn a_service_that_has_spoken_gets_no_past_from_an_earlier_one_of_its_name() {
    let both = r#"{"id": "a1", "feature": "a", "observes": ["v", "w"]}"#;
    for life in LIVES {
        let mut driver = Driver::new(life, &[both.into()], "detect idle: w@a > 99");
        let send = |driver: &mut Driver, second, values: [Option<f64>; 2]| {
            let values = values.map(|value| value.map_or(Value::Unknown, Value::number));
            driver.rig.go(second);
            driver.post("a1", Reading::at(reading(second, 0.0).time, values));
        };
        send(&mut driver, 10, [Some(100.0), None]);
        driver.remove("a1");
        driver.rig.register(both);
        driver.rig.submit(&TOTAL.replace("80%", "0%"));
        send(&mut driver, 20, [None, Some(1.0)]);
        driver.sweep();
        driver.restart();
        send(&mut driver, 30, [Some(1.0), None]);
        assert_eq!(driver.totals(), [(30, 1.0)], "{life:?}");
    }
}

#[test]
fn a_late_first_reading_of_a_new_member_leaves_the_past_to_its_predecessor() {
    for life in LIVES {
        let mut driver = Driver::new(life, &sensors(), TOTAL);
        driver.send(10, "a1", 100.0);
        driver.register("a3", 0.9);
        driver.report("a1", 0.1);
        driver.send(30, "a3", 1.0);
        driver.send(40, "b1", 0.0);
        driver.send(27, "a3", 2.0);
        assert_eq!(driver.totals(), [(10, 100.0), (27, 102.0), (30, 103.0)], "{life:?}");
    }
}

#[test]
fn an_instance_whose_signal_has_no_service_left_goes_on() {
    let requests = format!("{TOTAL}\ndetect either: any(v@a > 5, v@b > 5)");
    for life in LIVES {
        let mut driver = Driver::new(life, &[sensor("a1", 0.99), sensor("b1", 0.99)], &requests);
        driver.send(10, "a1", 8.0);
        driver.remove("a1");
        for second in [20, 30] {
            driver.restart();
            driver.send(second, "b1", 9.0);
            driver.sweep();
        }
        assert_eq!(
            (driver.rig.state("either"), driver.instances["total"].0.former.feeds.len()),
            (State::Degraded, 1)
        );
        driver.register("a2", 0.99);
        driver.send(40, "a2", 6.0);
        assert_eq!(driver.rig.ends("either"), [10, 20, 30, 40], "{life:?}");
        assert_eq!(driver.totals(), [(10, 8.0), (40, 14.0)], "{life:?}");
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn a_backlog_doubles_no_match_of_an_instance_that_had_lost_its_service() {
    for (life, request) in LIVES.into_iter().flat_map(|life| [(life, ": v@a"), (life, " for each $f: v@$f")])
    {
        let mut driver = Driver::new(life, &[sensor("a1", 0.99)], &format!("detect r{request} > 5"));
        driver.send(10, "a1", 8.0);
        driver.send(20, "a1", 8.0);
        driver.remove("a1");
        driver.restart();
        driver.register("a2", 0.99);
        [10, 20, 30].into_iter().for_each(|second| driver.send(second, "a2", 8.0));
        assert_eq!(driver.rig.ends("r"), [10, 20, 30], "{life:?} {request}");
    }
}

#[test]
fn a_former_plan_evaluates_its_backlog() {
    let mut driver = Driver::new(Life::Server, &sensors(), "detect r: v@a > 5 require accuracy >= 80%");
    driver.send(10, "a1", 0.0);
    let (deferral, rig) = (Measure::Defer { newest_first: false, rate: Some(0) }, driver.rig.go(20));
    rig.node.at(rig.now).overload().escalate(Target::Stream("a1".into()), deferral).unwrap();
    let rows = vec![(rig.id("a1"), reading(20, 9.0), ())];
    let admission = rig.node.at(rig.now).overload().admit(rows, Door::default());
    driver
        .spilled_batches
        .extend(admission.deferred.into_iter().map(|spilled_batch| ("a1".into(), spilled_batch)));
    driver.report("a2", 0.99);
    driver.report("a1", 0.5);
    driver.send(30, "a2", 9.0);
    driver.restart();
    let (mut spilled_batch, rig) = (driver.spilled_batches.remove(0).1, driver.rig.go(40));
    assert_eq!(
        (rig.node.accounts().poll_spilled_batch(rig.now), rig.ends("r")),
        (Due::SpilledBatch(spilled_batch.ticket), vec![])
    );
    rig.node.at(rig.now).overload().resume(spilled_batch.ticket, &mut spilled_batch.readings);
    driver.post("a1", spilled_batch.readings.remove(0).1);
    assert_eq!(driver.rig.until(41).ends("r"), [20, 30]);
    assert_eq!(driver.gaps(), [""; 0]);
}

#[test]
fn a_removed_log_is_kept_only_while_a_window_or_a_late_reading_can_reach_it() {
    let mut driver = Driver::new(Life::Server, &sensors(), "detect r: v@a > prev(v@a, 2)");
    driver.send(10, "a1", 1.0);
    driver.remove("a1");
    let mut kept = Vec::new();
    for second in [20, 6_000, 6_010, 12_000] {
        driver.send(second, "a2", second as f64);
        driver.sweep();
        driver.restart();
        kept.push(driver.removed_log.len());
    }
    assert_eq!((kept, driver.rig.ends("r")), (vec![1, 1, 1, 0], vec![6_000, 6_010, 12_000]));
}

#[test]
fn what_cannot_be_put_back_is_reported_as_a_gap() {
    let gap = |act: fn(&mut Driver)| {
        let mut driver = Driver::new(Life::Server, &sensors(), TOTAL);
        driver.send(10, "a1", 1.0);
        act(&mut driver);
        driver.restart();
        driver.send(5, "b1", 1.0);
        if driver.rig.node.catalog().find("a1").is_some() {
            [4, 5].into_iter().for_each(|second| driver.send(second, "a1", 1.0));
        }
        assert_eq!(driver.gaps().len(), 1, "{:?}", driver.gaps());
        driver.gaps()[0].to_owned()
    };
    let unstored = gap(|driver| driver.rig.remove("a1"));
    assert!(unstored.contains("without the readings of removed services (a1)"), "{unstored}");
    let many_plans_ago = gap(|driver| {
        for (second, [good, bad]) in (20..60).zip([["a2", "a1"], ["a1", "a2"]].into_iter().cycle()) {
            driver.report(good, 0.99);
            driver.report(bad, 0.5);
            driver.send(second, good, 1.0);
        }
        assert_eq!(driver.instances["total"].0.former.plans.len(), 32);
    });
    assert!(many_plans_ago.contains("came late"), "{many_plans_ago}");
}

#[test]
fn an_edit_that_a_restart_cuts_short_loses_no_match() {
    for (life, pause) in LIVES.into_iter().flat_map(|life| [(life, 0), (life, 20)]) {
        let mut driver = Driver::new(life, &sensors(), "detect r: v@a > 5 wait 10s");
        driver.send(10, "a1", 9.0);
        driver.rig.submit("detect r: v@a < 5 wait 10s");
        driver.rig.until(10 + pause);
        driver.sweep();
        driver.restart();
        assert_eq!(driver.rig.until(60).ends("r"), [10], "{life:?}");
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn a_late_reading_is_evaluated_by_the_pattern_of_its_time() {
    for life in LIVES {
        let mut driver = Driver::new(life, &sensors(), "detect r: v@a > 5");
        let edits =
            ["seq(v@b > 5, v@a > 5) within 60s", "seq(v@b > 5, v@a > 5) within 60s wait 1s", "v@b < 5"];
        for (edit, second) in edits.into_iter().zip([100, 200, 300]) {
            driver.send(second, "a1", 0.0);
            driver.send(second, "b1", 5.0);
            driver.rig.submit(&format!("detect r: {edit}"));
            driver.commit();
            driver.restart();
        }
        driver.send(400, "b1", 5.0);
        driver.sweep();
        driver.restart();
        for second in [50, 150, 250, 350] {
            driver.send(second - 20, "b1", 1.0);
            driver.send(second - 10, "b1", 9.0);
            driver.send(second, "a1", 9.0);
        }
        assert_eq!(driver.rig.ends("r"), [50, 150, 250, 330], "{life:?}");
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn a_late_reading_is_evaluated_with_the_set_of_its_time() {
    let road = |id: &str| format!(r#"{{"id": "{id}", "class": "Road", "observes": "v"}}"#);
    for life in LIVES {
        let request = "detect total: sum(v@[each in Road] over 15s) as total";
        let mut driver = Driver::new(life, &[road("a"), road("c")], request);
        driver.send(10, "c", 1.0);
        driver.send(100, "a", 2.0);
        driver.rig.register(&road("b"));
        driver.store_source("b");
        driver.send(110, "c", 4.0);
        driver.send(200, "a", 8.0);
        driver.remove("c");
        driver.send(300, "a", 16.0);
        driver.sweep();
        driver.restart();
        for (second, service) in [(15, "b"), (20, "a"), (120, "b")] {
            driver.send(second, service, 100.0);
        }
        let expected = [(10, 1), (20, 101), (100, 2), (110, 6), (120, 104), (200, 8), (300, 16)];
        assert_eq!(driver.totals(), expected.map(|(end, total)| (end, f64::from(total))), "{life:?}");
        assert_eq!(driver.gaps(), [""; 0]);
    }
}

#[test]
fn an_earlier_pattern_that_read_matches_is_reported_as_a_gap() {
    let mut driver =
        Driver::new(Life::Server, &sensors(), "detect high: v@a > 5 as v\ndetect r: v@stream(high) > 7");
    driver.send(10, "a1", 1.0);
    driver.rig.submit("detect r: v@a > 7");
    driver.send(20, "a1", 1.0);
    driver.sweep();
    driver.restart();
    driver.send(5, "a1", 9.0);
    assert!(
        driver.gaps()[0].starts_with("the reading of 2026-01-01T00:00:05Z came late"),
        "{:?}",
        driver.gaps()
    );
}

type Found = (Name, i64, Vec<(Name, Value)>);

/// The sensors of `a` disagree, so a match shows which of them it rests on.
fn live(life: Life, seed: u64, story: &mut Vec<String>) -> Vec<Found> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let others = "detect mean: avg(v@a over 45s) as mean require accuracy >= 80%
        detect rise: v@a > prev(v@a, 3) require accuracy >= 80%
        detect reusing: seq(v@a > 5, v@b > 5, v@b < 5) within 60s require accuracy >= 80%";
    // A bandwidth that is still being measured at a restart must not decide between two plans.
    let requests = format!("{TOTAL}\n{THEN}\n{others}").replace("80%", "80% prefer accuracy 1");
    let mut driver = Driver::new(life, &sensors(), &requests);
    let (standbys_speak, mut served) = (rng.gen_bool(0.5), Vec::new());
    for second in (10..400).step_by(10) {
        driver.rig.go(second - 1);
        let (service, flaw) = [("a1", 0.0), ("a2", 0.05), ("a3", 0.1)][rng.gen_range(0..3)];
        let quality = [0.4, 0.99][rng.gen_range(0..2)] - flaw;
        let is_there = |driver: &Driver, service: &str| driver.rig.node.catalog().find(service).is_some();
        let act = match rng.gen_range(0..6) {
            _ if !is_there(&driver, service) => "comes",
            0 if driver.rig.descriptions.services.len() > 2 => "goes",
            1..3 => "reports",
            _ => "stays",
        };
        match act {
            "comes" => driver.register(service, quality),
            "goes" => {
                served.retain(|(_, member)| *member != service);
                driver.remove(service);
            }
            "reports" => driver.report(service, quality),
            _ => {}
        }
        for service in ["a1", "a2", "a3", "b1"] {
            let Some(id) = driver.rig.node.catalog().find(service) else { continue };
            let users = driver.rig.node.status().users(id).count();
            if users > 0 || standbys_speak {
                driver.send(second + i64::from(service == "b1"), service, f64::from(rng.gen_range(0..10)));
            }
            served.extend((users > 3 || service == "b1").then_some((second, service)));
        }
        let members = ["total", "then", "mean", "rise", "reusing"].map(|request| driver.rig.members(request));
        story.push(format!("{second}: {service} {act} {quality}, {members:?}"));
        if rng.gen_bool(0.15) && driver.rig.state("mean") == State::Ok {
            let edit = format!("detect mean: avg(v@a over {}s) as mean", rng.gen_range(20..90));
            driver.rig.submit(&format!("{edit} require accuracy >= 80% prefer accuracy 1"));
            driver.commit();
            story.push(edit);
        }
        if rng.gen_bool(0.3) {
            driver.sweep();
        }
        if rng.gen_bool(0.3) {
            story.push("restart".into());
            driver.restart();
        }
        if rng.gen_bool(0.3) {
            let (second, service) = served.swap_remove(rng.gen_range(0..served.len()));
            story.push(format!("late: {} {service}", second - 3));
            driver.send(second - 3, service, f64::from(rng.gen_range(0..10)));
        }
    }
    driver.rig.until(2_000);
    assert_eq!(driver.gaps(), [""; 0], "{life:?}, seed {seed}");
    let mut found: Vec<_> =
        driver.rig.matches.into_iter().map(|one| (one.request, seconds(one.end), one.values)).collect();
    found.sort();
    found
}

#[test]
fn restarts_among_removals_takeovers_and_late_readings_change_no_match() {
    let mut failures = Vec::new();
    for seed in 0..std::env::var("EVENTLOOM_SEEDS").map_or(60, |seeds| seeds.parse().unwrap()) {
        let mut story = Vec::new();
        let expected = live(Life::Unbroken, seed, &mut story);
        assert_eq!(expected.iter().map(|one| &one.0).collect::<BTreeSet<_>>().len(), 5, "seed {seed}");
        for life in [Life::Server, Life::Worker] {
            let mut own = Vec::new();
            let found = live(life, seed, &mut own);
            if found != expected {
                let only = |these: &[Found], those: &[Found]| {
                    Vec::from_iter(these.iter().filter(|one| !those.contains(one)).take(4).cloned())
                };
                let (lost, invented) = (only(&expected, &found), only(&found, &expected));
                let same = story.iter().zip(&own).take_while(|(one, other)| one == other).count();
                let story =
                    format!("{}\nbut: {:?}", story[..story.len().min(same + 1)].join("\n"), own.get(same));
                failures
                    .push(format!("{life:?}, seed {seed}: lost {lost:?} and invented {invented:?}\n{story}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_member_that_has_worsened_since_it_joined_is_blamed() {
    let services = [sensor("a1", 0.99), sensor("a2", 0.98), sensor("b1", 0.99), sensor("b2", 0.98)];
    for life in LIVES {
        let mut driver = Driver::new(life, &services, THEN);
        driver.report("a1", 0.85);
        driver.sweep();
        driver.restart();
        driver.report("b1", 0.93);
        assert_eq!(driver.rig.plans.last().unwrap().critical, ["a1", "b1"].map(Name::from), "{life:?}");
    }
}

#[test]
fn time_within_bounds_and_measuring_go_on() {
    let services = [periodic("a1", 0.99)];
    let outcomes = LIVES.map(|life| {
        let mut driver = Driver::new(life, &services, TOTAL);
        // The 20 periods of the first block have one long silence, and those of the second none.
        (0..=20).filter(|n| !(5..10).contains(n)).for_each(|n| driver.send(n * 10, "a1", 1.0));
        driver.sweep();
        driver.restart();
        (21..=41).for_each(|n| driver.send(n * 10, "a1", 1.0));
        let instance = driver.rig.node.status().instances("total").next().unwrap();
        [instance.satisfied, instance.figures[Metric::Availability].value]
            .map(|share| (share * 100.0).round())
    });
    assert_eq!(outcomes, [[93.0, 88.0]; 3]);
}

#[test]
fn a_match_that_is_held_for_hours_of_recorded_data_outlasts_a_restart() {
    let request = "detect r: seq(v@a > 5, no v@b > 5 for 20s) within 30s";
    for life in [Life::Server, Life::Worker] {
        let mut driver = Driver::new(life, &[sensor("a1", 0.99), periodic("b1", 0.99)], request);
        // Recorded data come at once, so the silent sensor is not yet taken for dead.
        driver.post("b1", reading(-20_000, 0.0));
        for second in (-19_990..0).step_by(1_000) {
            driver.post("a1", reading(second, if second == -19_990 { 9.0 } else { 0.0 }));
        }
        assert_eq!(driver.rig.ends("r"), [0; 0]);
        driver.restart();
        assert_eq!(driver.rig.until(100).ends("r"), [-19_970], "{life:?}: {:?}", driver.gaps());
    }
}

#[test]
fn a_clearing_match_that_waits_for_the_raising_pattern_outlasts_a_restart() {
    let services = [sensor("a1", 1.0), sensor("b1", 1.0), periodic("c1", 1.0)];
    for life in LIVES {
        let request = "detect r: all(v@a > 0, v@c > 0) within 1m clear when v@b > 0";
        let mut driver = Driver::new(life, &services, request);
        // The reading of c1 for second 20 is overdue, so the match at 25 waits, and the clearing with it.
        for (second, service) in [(0, "c1"), (1, "a1"), (10, "c1"), (25, "a1"), (26, "b1")] {
            driver.send(second, service, 1.0);
        }
        driver.rig.go(28);
        driver.sweep();
        driver.restart();
        driver.send(30, "c1", 0.0);
        let alarms = driver.rig.until(35).node.alarms();
        let alarms: Vec<_> =
            alarms.map(|one| (one.count, one.cleared.map(|(time, _)| seconds(time)))).collect();
        assert_eq!(alarms, [(3, Some(26))], "{life:?}");
    }
}

#[test]
fn the_news_that_a_sensor_was_down_and_a_former_constant_outlast_a_restart() {
    let with_limit =
        |limit| sensor("a1", 1.0).replacen('{', &format!(r#"{{"constants": {{"limit": {limit}}}, "#), 1);
    for life in LIVES {
        let request = "detect total: v@a + v@b > limit@a as total";
        let mut driver = Driver::new(life, &[with_limit(5), sensor("b1", 1.0)], request);
        driver.send(10, "b1", 1.0);
        driver.send(20, "a1", 1.0);
        driver.rig.go(30).announce("b1", Status::Down);
        driver.send(40, "a1", 1.0);
        driver.rig.register(&with_limit(100));
        driver.commit();
        driver.restart();
        // Both are late. The value of b1 had ended by the second, and the limit was still 5.
        driver.send(25, "a1", 7.0);
        driver.send(35, "a1", 7.0);
        assert_eq!(driver.totals(), [(25, 8.0)], "{life:?}");
    }
}

#[test]
fn the_order_of_an_instants_raising_and_clearing_readings_outlasts_a_restart() {
    let services = [sensor("a1", 1.0), sensor("b1", 1.0)];
    for (order, cleared) in [(["a1", "b1"], Some(25)), (["b1", "a1"], None)] {
        for (life, pause) in LIVES.into_iter().flat_map(|life| [25, 28].map(|pause| (life, pause))) {
            let mut driver = Driver::new(life, &services, "detect r: v@a > 0 clear when v@b > 0");
            driver.send(1, "a1", 1.0);
            order.into_iter().for_each(|service| driver.send(25, service, 1.0));
            driver.rig.go(pause);
            driver.sweep();
            driver.restart();
            ["a1", "b1"].into_iter().for_each(|service| driver.send(30, service, 0.0));
            let last = driver.rig.until(35).node.alarms().max_by_key(|alarm| alarm.last).unwrap();
            assert_eq!(last.cleared.map(|(time, _)| seconds(time)), cleared, "{life:?}, {order:?}, {pause}");
        }
    }
}
