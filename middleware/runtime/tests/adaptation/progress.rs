//! Complex services that report how far in time they have got.

use eventloom_model::{Duration, QualityUpdate, Reading, Status, Timestamp};
use eventloom_runtime::{Import, NoticeKind, Pace, Progress, Settings, State};

use crate::rig::{Rig, at, complex, reading, seconds, sensor};

const BOTH: &str = "detect both: all(v@a > 5, v@b > 5) within 60s";
const IMPORT: Import = Import { seniority: 7, imports: true, timeout: Duration::seconds(5) };

fn post_progress(rig: &mut Rig, second: i64, service: &str, through: i64) {
    rig.go(second).update(service, QualityUpdate { progress: Some(at(through)), ..Default::default() });
}

fn post_match(rig: &mut Rig, second: i64, service: &str, end: i64) {
    rig.go(second).post(service, Reading::at(at(end), []));
}

fn report(rig: &mut Rig, second: i64, service: &str, through: i64, confirmed: i64) {
    let (now, id) = (rig.go(second).now, rig.id(service));
    rig.node.handle_progress(now, id, Progress { through: at(through), confirmed: at(confirmed) });
}

fn spans(rig: &Rig) -> Vec<(i64, i64)> {
    rig.matches.iter().map(|found| (seconds(found.start), seconds(found.end))).collect()
}

/// `engine` stands for `v@b > 5`.
fn with_an_engine(more: &[String], request: &str) -> Rig {
    Rig::live(&[&[sensor("a1", 0.9), complex("engine", "v@b > 5", 0.99)], more].concat(), request)
}

fn importing(services: &[String], id: &str, pattern: &str, import: Import) -> Rig {
    let mut rig = Rig::new(Settings::new(Pace::Live));
    rig.register(&services.join("\n"));
    add_import(&mut rig, id, pattern, import);
    rig
}

fn add_import(rig: &mut Rig, id: &str, pattern: &str, import: Import) {
    rig.node.expect_import(id.into(), import);
    rig.register(&complex(id, pattern, 0.99));
}

#[test]
fn an_instant_stays_open_until_a_lagging_engine_has_passed_it() {
    for (reports, revision) in [(true, 1), (false, 2)] {
        let mut rig = with_an_engine(&[], BOTH);
        post_match(&mut rig, 2, "engine", 2);
        if reports {
            post_progress(&mut rig, 3, "engine", 3);
        }
        rig.send(10, "a1", 9.0);
        post_match(&mut rig, 14, "engine", 8);
        if reports {
            post_progress(&mut rig, 15, "engine", 10);
        }
        rig.until(15);
        assert_eq!((spans(&rig), rig.matches[0].revision), (vec![(8, 10)], revision));
    }
}

#[test]
fn no_absence_is_concluded_before_the_engine_has_got_there() {
    let mut rig = with_an_engine(&[], "detect alone: seq(v@a > 5, no v@b > 5 for 5s)");
    post_progress(&mut rig, 0, "engine", 0);
    rig.send(1, "a1", 9.0);
    post_match(&mut rig, 12, "engine", 4);
    rig.send(13, "a1", 9.0);
    post_progress(&mut rig, 25, "engine", 20);
    rig.until(26);
    assert_eq!((spans(&rig), seconds(rig.delivered[0])), (vec![(13, 18)], 25));
}

#[test]
fn an_engine_that_lives_but_gets_nowhere_is_not_waited_for_for_ever() {
    let mut rig = with_an_engine(&[], "detect either: any(v@a > 5, v@b > 5) wait 2ms");
    post_progress(&mut rig, 0, "engine", 0);
    rig.send(1, "a1", 9.0);
    (10..100).step_by(10).for_each(|second| post_progress(&mut rig, second, "engine", 0));
    assert_eq!((spans(&rig), seconds(rig.delivered[0])), (vec![(1, 1)], 61));
    assert_eq!(rig.notices, []);
}

#[test]
fn an_engine_that_stops_reporting_is_replaced_from_its_last_report_on() {
    let mut rig = with_an_engine(&[sensor("b1", 0.8)], BOTH);
    assert_eq!(rig.members("both"), "a1 engine");
    post_progress(&mut rig, 3, "engine", 3);
    rig.send(8, "b1", 9.0);
    rig.send(10, "a1", 9.0);
    rig.until(40);
    assert_eq!(rig.noticed(NoticeKind::Down), [("engine", 33)]);
    assert_eq!((rig.members("both"), spans(&rig)), ("a1 b1".into(), vec![(8, 10)]));
    assert_eq!(rig.plans[1].takeover, Some(at(3).next()));
    post_progress(&mut rig, 50, "engine", 50);
    assert_eq!(rig.noticed(NoticeKind::Up), [("engine", 50)]);
}

#[test]
fn progress_that_lies_in_the_future_closes_nothing_there() {
    let mut rig = with_an_engine(&[], "detect alone: seq(v@a > 5, no v@b > 5 for 5s)");
    post_progress(&mut rig, 0, "engine", 1_000_000);
    rig.send(1, "a1", 9.0);
    post_match(&mut rig, 12, "engine", 4);
    post_progress(&mut rig, 20, "engine", 20);
    assert_eq!(rig.until(21).matches, []);
}

#[test]
fn a_dead_peer_is_replaced_from_where_all_its_sensors_had_spoken() {
    let mut rig = importing(&[sensor("a1", 0.9), sensor("b1", 0.8)], "far", "v@b > 5", IMPORT);
    rig.submit(BOTH);
    rig.send(5, "a1", 9.0);
    // The peer's clock has run on to 9, and it dies before the reading of 8 reaches it.
    report(&mut rig, 9, "far", 9, 4);
    rig.go(10).post("b1", reading(8, 9.0));
    let (now, id) = (rig.go(11).now, rig.id("far"));
    rig.node.handle_import_status(now, id, Status::Down, false);
    rig.until(11);
    assert_eq!((spans(&rig), rig.notices), (vec![(5, 8)], vec![]));
}

#[test]
fn a_whole_pattern_is_taken_only_from_an_older_request_or_a_server_that_imports_nothing() {
    let (pattern, local) = ("all(v@a > 5, v@b > 5) within 60s", [sensor("a1", 0.9), sensor("b1", 0.9)]);
    let improving = format!("{BOTH} improve by 1%");
    let mut junior = importing(&local, "far", pattern, IMPORT);
    junior.submit(&improving);
    assert_eq!(junior.members("both"), "far");
    assert!(junior.node.status().could_feed_itself(junior.id("far"), Import { seniority: 8, ..IMPORT }));

    for (offered, imports, members) in
        [(pattern, true, "a1 b1"), (pattern, false, "far"), ("v@b > 5", true, "a1 far")]
    {
        let mut senior = Rig::live(&local, &improving);
        add_import(&mut senior, "far", offered, Import { imports, ..IMPORT });
        assert_eq!((senior.members("both"), senior.state("both")), (members.into(), State::Ok));
    }
}

#[test]
fn an_offers_progress_runs_on_in_silence_but_never_past_a_match_that_is_owed() {
    let mut rig = Rig::live(&[sensor("a1", 0.9), sensor("b1", 0.9)], &format!("{BOTH} wait 3s"));
    let progress = |rig: &mut Rig, second| {
        let now = rig.until(second).now;
        rig.node.handle_time(now);
        let Progress { through, confirmed } = rig.node.checkpointer().offers("both")[0].progress;
        (seconds(through), Some(confirmed).filter(|time| *time != Timestamp::MIN).map(seconds))
    };
    rig.send(1, "a1", 9.0);
    assert_eq!(progress(&mut rig, 5), (2, None));
    rig.send(10, "b1", 9.0);
    assert!(progress(&mut rig, 12).0 < 10 && rig.matches.is_empty());
    assert_eq!((progress(&mut rig, 20), rig.matches.len()), ((17, Some(0)), 1));
}
