//! Recorded data, the limits of the log, and a match's identity.

use std::collections::BTreeSet;

use eventloom_model::{Duration, QualityUpdate, Status};
use eventloom_runtime::{Cause, Fate, NoticeKind, Pace, Settings};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::rig::{Rig, at, periodic, reading, sensor};

const DAY: i64 = 86_400;

#[test]
fn days_of_recorded_data_posted_at_once_match_as_in_a_replay() {
    let services = [("a1", 0.99), ("a2", 0.9), ("b1", 0.99), ("b2", 0.9)]
        .map(|(id, q)| periodic(id, q).replace("10s", "5m"));
    let requests = "detect both: all(v@a > 5, v@b > 5) within 10m
        detect unanswered: seq(v@a > 5, no v@b > 5 for 12m) within 15m
        detect held: v@a > 2 for 12m
        detect mean: avg(v@b over 2h) > 5
        detect daily: count(v@a per 1d) == 288";
    let run = |pace: Pace, deaths: bool| {
        let (mut rig, mut rng) = (Rig::new(Settings::new(pace)), StdRng::seed_from_u64(1));
        rig.go(if pace == Pace::Live { 400 * DAY } else { 0 }).register(&services.join("\n"));
        rig.submit(requests);
        for second in (0..4 * DAY).step_by(300) {
            let values = [rng.gen_range(0..10), rng.gen_range(0..10)].map(f64::from);
            let dead = |id: &str| match id {
                "a1" => second > DAY + 7_000,
                "b1" => (2 * DAY..3 * DAY).contains(&second),
                "b2" => second > 3 * DAY + 9_000,
                _ => false,
            };
            for (id, value) in [("a1", values[0]), ("a2", values[0]), ("b1", values[1]), ("b2", values[1])] {
                if !(deaths && dead(id)) {
                    assert_eq!(rig.send(second, id, value), Fate::Accepted);
                }
            }
        }
        match pace {
            Pace::Live => _ = rig.until(400 * DAY),
            Pace::Replay => rig.finish(),
        }
        assert_eq!(rig.plans.iter().any(|plan| plan.cause == Cause::Silence), deaths);
        assert_eq!(rig.noticed(NoticeKind::Gap), []);
        let mut found: Vec<_> = rig.matches.into_iter().map(|one| (one.request, one.end)).collect();
        found.sort();
        found
    };
    let expected = run(Pace::Replay, false);
    assert_eq!(expected.iter().map(|one| &one.0).collect::<BTreeSet<_>>().len(), 5);
    for (pace, deaths) in [(Pace::Replay, true), (Pace::Live, false), (Pace::Live, true)] {
        let found = run(pace, deaths);
        let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((first, found.len()), (None, expected.len()), "{pace:?}, deaths: {deaths}");
    }
}

#[test]
fn the_logs_do_not_grow_over_a_long_run() {
    let services = [periodic("a1", 0.99), periodic("a2", 0.9), sensor("b1", 1.0)];
    let mut rig = Rig::live(&services, "detect r: avg(v@a over 10m) > 0");
    let mut sizes = Vec::new();
    for second in (0..2 * DAY).step_by(10) {
        // The twins take turns to fail, and nobody asks for b.
        for id in [["a1", "b1"], ["a2", "b1"]][(second / 600 % 2) as usize] {
            rig.send(second, id, 1.0);
        }
        if second % (DAY / 2) == DAY / 4 {
            sizes.push((rig.node.status().logged(), rig.node.accounts().operators()));
        }
    }
    assert!(sizes.iter().all(|size| *size == sizes[0] && size.0 < 1_300), "{sizes:?}");
    assert_eq!(rig.until(2 * DAY).matches.len() as i64, 2 * DAY / 10);
}

#[test]
fn news_of_a_death_beyond_the_log_is_reported_as_a_gap() {
    let settings = Settings { lateness: Duration::seconds(80), ..Settings::new(Pace::Live) };
    let mut rig = Rig::with(settings, &[sensor("a1", 0.99), sensor("a2", 0.9)], "detect r: v@a > 0");
    rig.send(0, "a1", 1.0);
    (0..=1_000).for_each(|second| _ = rig.send(second, "a2", 1.0));
    rig.update("a1", QualityUpdate { time: Some(at(1)), status: Some(Status::Down), ..Default::default() });
    rig.until(1_000);
    assert_eq!(rig.noticed(NoticeKind::Gap), [("r", 1_000)]);
    assert!(rig.notices[1].detail.contains("from 2026-01-01T00:00:00.001Z to"), "{:?}", rig.notices);
    let ends = rig.ends("r");
    assert!(ends[1] <= 920 && ends[1..].iter().copied().eq(ends[1]..=1_000), "{ends:?}");
    assert!(matches!(rig.post("a2", reading(500, 2.0)), Fate::SetAside(_)));
}

#[test]
fn an_id_depends_on_request_key_and_end_alone() {
    let id = |service: &str, request: &str, second: i64| {
        let mut rig = Rig::live(&[sensor(service, 1.0)], &format!("detect {request} for each $f: v@$f > 0"));
        rig.send(second, service, 1.0);
        rig.until(second).matches[0].id()
    };
    // Receivers keep ids to drop repeats, so this must not change from one release to the next.
    assert_eq!(id("a1", "r", 5), 0xaae38c98a9cd243cb47473734a9612fc);
    assert_eq!(id("a2", "r", 5), id("a1", "r", 5));
    let others = [id("a1", "r", 5), id("b1", "r", 5), id("a1", "s", 5), id("a1", "r", 6)];
    assert_eq!(BTreeSet::from(others).len(), 4);
}
