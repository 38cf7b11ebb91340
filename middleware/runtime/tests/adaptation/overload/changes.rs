//! A change that comes during a backlog does not overtake it.

use eventloom_model::Status;
use eventloom_planner::Mode;
use eventloom_runtime::Measure;

use super::{Row, Server, request, stream, time};
use crate::rig::{accuracy, sensor};

fn defer(rate: u32) -> Measure {
    Measure::Defer { newest_first: false, rate: Some(rate) }
}

/// One every 10 ms.
fn rows(service: &'static str, millis: std::ops::Range<i64>, value: f64) -> Vec<Row> {
    millis.step_by(10).map(|millis| (service, millis, value)).collect()
}

#[test]
fn the_old_plan_evaluates_its_backlog() {
    const EDIT: &str = "detect r: v@a > 50 require accuracy >= 50% overload defer";
    type Change = fn(&mut Server);
    let changes: [(&str, Change); 6] = [
        ("worse", |server| server.rig.update("a1", accuracy(0.1, None))),
        ("dated", |server| server.rig.update("a1", accuracy(0.1, Some(time(2_000))))),
        ("down", |server| server.rig.announce("a1", Status::Down)),
        ("edit", |server| server.rig.submit(&EDIT.replace("50%", "70%"))),
        ("twice", |server| {
            server.rig.update("a1", accuracy(0.1, None));
            server.go(3_020).rig.submit(EDIT);
        }),
        ("back", |server| {
            server.rig.update("a1", accuracy(0.1, None));
            server.go(3_020).rig.update("a1", accuracy(0.99, None));
        }),
    ];
    for (name, change) in changes {
        for way in ["idle", "capacity", "held", "newest first", "lagging"] {
            let mut server = Server::new(
                if way == "capacity" { 50 } else { 0 },
                &[sensor("a1", 0.99), sensor("a2", 0.6)],
                "detect r: v@a > 5 require accuracy >= 50% overload defer",
            );
            if way == "lagging" {
                server.rig.submit("detect other: v@a < 0");
            }
            let escalation = match way {
                "held" => Some(server.escalate(stream("a1"), defer(0))),
                "newest first" => {
                    Some(server.escalate(stream("a1"), Measure::Defer { newest_first: true, rate: Some(0) }))
                }
                "lagging" => Some(server.escalate(request("r"), defer(0))),
                _ => None,
            };
            // The stand-in has no say in a time that the first has answered for.
            // It sends at no steady rate, so it has no gaps to be filled.
            server.go(3_000).post(&Vec::from_iter((1..14).map(|step| ("a2", 10 * step * step + 5, 9.0))));
            for batch in rows("a1", 0..3_000, 9.0).chunks(100) {
                assert_eq!(server.post(batch), None);
            }
            let backlog = server.go(3_010).rig.node.accounts().request_ledger("r").deferred;
            assert_eq!(backlog > 100, way != "idle", "{name}, {way}");
            change(&mut server);
            // Where the plan stays, its member goes on too, or it would be replaced for having stopped.
            if name == "edit" {
                server.play(&[("a1", 4_000, 9.0), ("a1", 4_010, 9.0)]);
            }
            server.play(&[("a2", 4_000, 9.0), ("a2", 4_010, 99.0)]);
            escalation
                .into_iter()
                .for_each(|id| _ = server.rig.node.at(server.rig.now).overload().stop_escalation(id));
            let mut ends = server.go(20_000).ends("r");
            ends.sort_unstable();
            let later: &[i64] = match name {
                "edit" => &[],
                "twice" => &[4_010],
                _ => &[4_000, 4_010],
            };
            // News of the past withdraws what the old plan has given since, but never overtakes its backlog.
            let answered = if (name, way) == ("dated", "idle") { 2_000 } else { 3_000 };
            let expected: Vec<i64> = (0..answered).step_by(10).chain(later.iter().copied()).collect();
            assert!(ends == expected, "{name}, {way}: {} up to {:?}", ends.len(), ends.last());
        }
    }
}

#[test]
fn a_takeover_invents_no_absence_where_a_reading_is_deferred() {
    let services = [sensor("a1", 0.99), sensor("a2", 0.6), sensor("c", 1.0)];
    let mut server =
        Server::new(0, &services, "detect r: seq(v@c > 0, no v@a > 5 for 2s) require accuracy >= 50%");
    let id = server.escalate(stream("a1"), defer(0));
    server.play(&[("c", 0, 1.0), ("a1", 1_000, 9.0), ("a1", 4_000, 0.0)]);
    server.go(4_500).rig.update("a1", accuracy(0.1, None));
    server.play(&[("c", 5_000, 1.0), ("a2", 9_000, 0.0)]);
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    assert_eq!(server.go(12_000).ends("r"), [7_000]);
}

#[test]
fn a_reading_that_comes_in_maintenance_is_never_evaluated() {
    let mut server = Server::new(0, &[sensor("a", 0.9)], "detect r: v@a > 5");
    let id = server.escalate(stream("a"), defer(0));
    server.rig.set_mode("a", Mode::Maintenance);
    server.play(&rows("a", 0..100, 9.0)).rig.set_mode("a", Mode::Normal);
    server.play(&[("a", 200, 9.0)]);
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    assert_eq!(server.go(1_000).ends("r"), [200]);
}

#[test]
fn the_backlog_of_a_deleted_service_counts_as_shed() {
    let mut server = Server::new(0, &[sensor("a", 0.9)], "detect r: v@a > 5");
    server.escalate(stream("a"), defer(0));
    server.play(&rows("a", 0..100, 9.0)).rig.remove("a");
    let ledger = server.go(1_000).rig.node.accounts().ledger();
    assert_eq!((ledger.received, ledger.shed, ledger.processed, ledger.deferred), (10, 10, 0, 0));
}

#[test]
fn a_later_request_does_not_wait_behind_what_is_held_for_another() {
    let mut server = Server::new(0, &[sensor("a", 0.9)], "detect r: v@a > 5");
    let id = server.escalate(request("r"), defer(0));
    server.play(&rows("a", 0..30, 6.0)).rig.submit("detect vital: v@a > 6 priority critical");
    assert_eq!(server.play(&[("a", 100, 9.0)]).go(1_000).ends("vital"), [100]);
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    assert_eq!(server.go(2_000).ends("r"), [0, 10, 20, 100]);
}

#[test]
fn the_fastest_of_the_deferred_requests_sets_the_rate_of_their_stream() {
    for (slow, fast) in [("q", "r"), ("r", "q")] {
        let mut server = Server::new(0, &[sensor("a", 0.9)], "detect q: v@a > 5\ndetect r: v@a > 6");
        server.escalate(request(slow), defer(0));
        let id = server.escalate(request(fast), defer(0));
        assert_eq!(server.play(&rows("a", 0..30, 9.0)).go(1_000).ledger().deferred, 3);
        server.rig.node.at(server.rig.now).overload().replace_escalation(id, defer(100)).unwrap();
        assert_eq!(server.go(2_000).ends(fast).len(), 3);
        assert_eq!(server.play(&rows("a", 2_000..2_030, 9.0)).go(3_000).ends(fast).len(), 6);
        let node = &server.rig.node;
        for one in node.accounts().escalations() {
            assert_eq!(node.accounts().caveat(one).contains("rate of another escalation"), one.id != id);
        }
    }
}
