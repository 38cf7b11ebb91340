//! Work that grows with the registry is done in bounded steps, with the results of doing it at once.

use eventloom_language::parse_requests;
use eventloom_planner::Options;
use eventloom_runtime::{NoticeKind, Pace, Settings};

use crate::rig::{Rig, reading};

const SENSORS: usize = 20;

/// The even sensors are of the class A, and those that three divides of the class B. All are of the class S.
fn rig(settings: Settings, requests: &str) -> Rig {
    let sensor = |n: usize| {
        let classes = [("S", 1), ("A", 2), ("B", 3)].into_iter().filter(|(_, step)| n.is_multiple_of(*step));
        let classes = Vec::from_iter(classes.map(|(class, _)| class));
        format!(r#"{{"id": "s{n:02}", "class": {classes:?}, "observes": "v", "period": "10s"}}"#)
    };
    Rig::with(settings, &Vec::from_iter((0..SENSORS).map(sensor)), requests)
}

fn post_to_all(rig: &mut Rig, second: i64, value: f64) {
    rig.go(second);
    for n in 0..SENSORS {
        rig.post(&format!("s{n:02}"), reading(second, value));
    }
}

fn keys(rig: &Rig, request: &str) -> Vec<String> {
    rig.node.status().states(request).map(|(key, _)| key.as_deref().unwrap().to_owned()).collect()
}

fn drain(rig: &mut Rig) {
    while rig.node.has_queued() {
        rig.node.run_queued();
    }
    rig.advance(rig.now + eventloom_model::Duration(1));
}

/// Gives how many instances the request had after each step.
fn install_in_slices(rig: &mut Rig, text: &str) -> Vec<usize> {
    let mut draft = rig.node.begin_draft(parse_requests(text).unwrap().remove(0));
    while !rig.node.extend_draft(&mut draft, 3) {}
    draft.search(&Options::default());
    let Ok(mut installation) = rig.node.begin_install(rig.now, draft) else { panic!("refused") };
    let mut sizes = Vec::new();
    while !rig.node.continue_install(rig.now, &mut installation, 3) {
        sizes.push(keys(rig, "r").len());
    }
    sizes
}

#[test]
fn a_request_is_started_and_edited_in_slices_as_it_is_at_once() {
    let texts =
        ["detect r for each $s in A: v@$s > 5 clear when v@$s < 2", "detect r for each $s in B: v@$s > 7"];
    let [mut whole, mut sliced] = [(); 2].map(|()| rig(Settings::new(Pace::Live), "detect other: v@s00 > 0"));
    for (text, second) in texts.into_iter().zip([1, 5]) {
        whole.go(second).submit(text);
        let sizes = install_in_slices(sliced.go(second), text);
        assert!(second > 1 || sizes == [3, 6, 9], "{sizes:?}");
        assert_eq!(keys(&sliced, "r"), keys(&whole, "r"));
        for rig in [&mut whole, &mut sliced] {
            for (later, value) in [(1, 9.0), (2, 6.0), (3, 1.0)] {
                post_to_all(rig, second + later, value);
            }
        }
    }
    assert_eq!(keys(&sliced, "r"), ["s00", "s03", "s06", "s09", "s12", "s15", "s18"]);
    let told = |rig: &mut Rig| {
        let mut matches = Vec::from_iter(rig.until(9).matches.iter().map(|found| found.id()));
        matches.sort_unstable();
        (matches, rig.alarms.len())
    };
    assert_eq!(told(&mut sliced), told(&mut whole));
    assert_eq!(sliced.ends("r").len(), 2 * 10 + 7);
}

#[test]
fn shrinking_a_request_leaves_the_instances_with_an_active_alarm() {
    let mut rig = rig(Settings::new(Pace::Live), "detect r for each $s in S: v@$s > 5 clear after 1h");
    rig.send(1, "s07", 9.0);
    rig.until(2);
    assert!(rig.node.shrink(rig.now, "r", 10));
    assert_eq!(keys(&rig, "r").len(), 10);
    assert!(!rig.node.shrink(rig.now, "r", 10));
    assert_eq!(keys(&rig, "r"), ["s07"]);
}

#[test]
fn a_mass_death_is_found_a_few_sensors_at_a_time() {
    let mut rig = rig(Settings { inline_timers: 4, ..Settings::new(Pace::Live) }, "detect r: v@s00 > 5");
    assert_eq!(rig.until(30).noticed(NoticeKind::Down).len(), 4);
    // It speaks while its timer waits, and so is never reported.
    rig.post("s19", reading(30, 1.0));
    drain(&mut rig);
    assert_eq!(rig.noticed(NoticeKind::Down).len(), SENSORS - 1);
    drain(rig.until(61));
    assert_eq!(rig.noticed(NoticeKind::Down).last(), Some(&("s19", 60)));
}

#[test]
fn windows_that_close_together_wait_their_turn_unless_they_are_critical() {
    let requests = "detect r for each $s in S: v@$s > 5 for 5s
        detect c for each $s in S: v@$s > 5 for 5s priority critical";
    let mut rig = rig(Settings { inline_timers: 4, ..Settings::new(Pace::Live) }, requests);
    post_to_all(&mut rig, 1, 9.0);
    rig.until(7);
    assert_eq!((rig.ends("r").len(), rig.ends("c").len()), (4, SENSORS));
    drain(&mut rig);
    assert_eq!(rig.ends("r"), [6; SENSORS]);
    assert!(rig.matches.iter().all(|found| !found.recovered));
}
