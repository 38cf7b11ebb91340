//! Throws seeded faults at the node, and holds its matches against those of a run with none.
//!
//! `EVENTLOOM_SEEDS=5000` runs more seeds. `EVENTLOOM_SEED=17` runs one, and prints its story.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Name, Quality, Reading, ServiceId, Timestamp};
use eventloom_planner::{Mode, Standing};
use eventloom_runtime::{Cause, NoticeKind, Pace, Settings, State};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::rig::{Rig, at, reading, seconds, sensor};
use crate::world::{FEATURES, OFFERED, PERIOD, Stream, World};

const USUAL_SEEDS: u64 = 300;
/// In seconds. Faults stop first, and matches count up to a time by which all news of them is in.
const LAST_FAULT: i64 = 500;
const LAST_MATCH: i64 = 560;
const END: i64 = 700;

/// Each with the features that it reads, and the offered pattern that can serve for its first two.
const PATTERNS: [(&str, &str, Option<usize>); 15] = [
    ("all(v@a > 5, v@b > 5) within 40s", "ab", Some(0)),
    ("all(v@a > 5, v@b > 5, v@c > 3) within 40s", "abc", Some(0)),
    ("seq(v@a > 6, v@b < 4) within 60s", "ab", Some(1)),
    ("seq(v@a > 6, v@b < 4, v@c > 4) within 60s", "abc", Some(1)),
    ("any(v@b > 8, v@c < 1, v@a == 5)", "bca", Some(2)),
    ("repeat(3, v@c > 4) within 50s", "c", None),
    ("seq(v@a > 5, no v@b > 6 for 25s) within 30s", "ab", None),
    ("seq(v@a > 5, no v@c > 6, v@b > 5) within 45s", "abc", None),
    ("v@b > 2 for 25s", "b", None),
    ("avg(v@a over 45s) > 5", "a", None),
    ("sum(v@c per 1m) > 25", "c", None),
    ("v@b > prev(v@b, 2) + 2", "b", None),
    ("all(v@b > 2 for 25s, avg(v@a over 45s) > 5) within 50s", "ab", None),
    ("seq(v@$f > 6 as high, v@$f < 4 as low) within 40s where high - low > 4", "$", None),
    ("seq(v@$f > 6, no v@$f < 3 for 15s) within 20s", "$", None),
];

type Found = BTreeSet<(Option<Name>, Timestamp)>;
type Tally = BTreeMap<String, usize>;

fn request(name: &str, pattern: usize, clauses: &str) -> String {
    let (text, features, _) = PATTERNS[pattern];
    format!("detect {name}{}: {text} {clauses}\n", if features == "$" { " for each $f" } else { "" })
}

/// The readings and offered matches, and what each pattern finds when nothing goes wrong.
fn faultless(rng: &mut StdRng) -> (Vec<Stream>, Vec<Found>) {
    let mut streams: Vec<Stream> = vec![vec![None; END as usize]; FEATURES.len() + OFFERED.len()];
    for stream in &mut streams[..FEATURES.len()] {
        for second in (rng.gen_range(0..3) * 3..END).step_by(PERIOD as usize) {
            stream[second as usize] = Some(reading(second, f64::from(rng.gen_range(0..10))));
        }
    }
    let ours = (0..PATTERNS.len()).map(|pattern| request(&format!("p{pattern}"), pattern, "adapt never"));
    let offered = OFFERED.iter().enumerate().map(|(n, text)| format!("detect x{n}: {text} adapt never\n"));
    let services = FEATURES.map(|feature| sensor(&format!("{feature}0"), 1.0));
    let mut rig = Rig::with(Settings::new(Pace::Replay), &services, &ours.chain(offered).collect::<String>());
    for second in 0..END {
        for (feature, stream) in FEATURES.iter().zip(&streams) {
            if let Some(reading) = &stream[second as usize] {
                rig.go(second).post(&format!("{feature}0"), reading.clone());
            }
        }
    }
    rig.finish();
    let mut found = vec![Found::new(); PATTERNS.len()];
    for one in rig.matches {
        let number: usize = one.request[1..].parse().unwrap();
        if one.request.starts_with('p') {
            found[number].insert((one.key, one.end));
        } else {
            streams[FEATURES.len() + number][seconds(one.end) as usize] =
                Some(Reading { start: one.start, ..Reading::at(one.end, []) });
        }
    }
    (streams, found)
}

fn clauses(rng: &mut StdRng) -> String {
    let strategy = ["incremental", "incremental", "global"][rng.gen_range(0..3)];
    let margin = if rng.gen_bool(0.15) { "improve by 5%" } else { "" };
    format!("require accuracy >= {}% adapt {strategy} {margin}", rng.gen_range(75..86))
}

/// By brute force: whether some plan of steady services, with the pins obeyed, meets the bounds.
fn could_hold(rig: &Rig, world: &World, name: &str, pattern: usize, key: Option<&str>) -> bool {
    let catalog = rig.node.catalog();
    let of = |stream: usize| world.services.iter().filter(move |s| s.stream == stream).map(|s| rig.id(&s.id));
    let is_pin = |id: &ServiceId| {
        catalog.mode(*id) == Mode::Pinned
            && matches!(catalog.standing(*id), Standing::Steady | Standing::Recovered)
    };
    let (_, features, offered) = PATTERNS[pattern];
    let simple: Vec<usize> =
        key.unwrap_or(features).bytes().map(|letter| usize::from(letter - b'a')).collect();
    let mut covers = vec![simple.clone()];
    if let Some(offered) = offered.map(|number| FEATURES.len() + number) {
        if of(offered).any(|id| is_pin(&id)) {
            covers.clear();
        }
        if !simple[..2].iter().any(|stream| of(*stream).any(|id| is_pin(&id))) {
            covers.push([&[offered], &simple[2..]].concat());
        }
    }
    covers.iter().any(|cover| {
        let mut plans = vec![Quality::PERFECT];
        for &stream in cover {
            let pinned = of(stream).any(|id| is_pin(&id));
            let steady = of(stream)
                .filter(|id| rig.node.status().condition(*id) == "up" && catalog.can_serve(*id, None));
            let allowed: Vec<_> = steady.filter(|id| !pinned || is_pin(id)).collect();
            plans = plans
                .iter()
                .flat_map(|plan| allowed.iter().map(|id| plan.with(catalog.quality(*id))))
                .collect();
        }
        plans.iter().any(|plan| plan.meets(&rig.node.request(name).unwrap().bounds))
    })
}

fn simulate(seed: u64, tally: &mut Tally, story: &mut Vec<String>) -> Result<(), String> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let (streams, expected) = faultless(rng);
    let pace = if seed.is_multiple_of(4) { Pace::Replay } else { Pace::Live };
    let mut rig =
        Rig::new(Settings { inline_steps: seed.is_multiple_of(3).then_some(1), ..Settings::new(pace) });
    rig.search_time = Duration(rng.gen_range(1..20_000));
    let mut world = World::new(&mut rig, rng, pace == Pace::Live);
    // By request, the patterns that it has had.
    let mut versions: Vec<Vec<usize>> = (0..6).map(|_| vec![rng.gen_range(0..PATTERNS.len())]).collect();
    for (number, patterns) in versions.iter().enumerate() {
        story.push(request(&format!("r{number}"), patterns[0], &clauses(rng)));
        rig.submit(&story[number]);
    }
    let (turmoil, mut told) = (rng.gen_range(0.05..0.5), (0, 0));
    for second in 0..END {
        rig.go(second);
        if second < LAST_FAULT && rng.gen_bool(turmoil) {
            story.extend(world.disturb(&mut rig, rng, second).map(|what| format!("{second}: {what}")));
        }
        if second < LAST_FAULT && rng.gen_bool(0.01) {
            let (number, pattern) = (rng.gen_range(0..versions.len()), rng.gen_range(0..PATTERNS.len()));
            let text = request(&format!("r{number}"), pattern, &clauses(rng));
            let keeps_keys = (PATTERNS[pattern].1 == "$") == (PATTERNS[versions[number][0]].1 == "$");
            if keeps_keys && rig.try_submit(&text) {
                versions[number].push(pattern);
                story.push(format!("{second}: {text}"));
            }
        }
        *tally.entry("repeats".into()).or_default() += world.send(&mut rig, rng, second, &streams);
        story.extend(
            rig.notices[told.0..].iter().map(|n| format!("  {} {:?}: {}", n.subject, n.kind, n.detail)),
        );
        story.extend(rig.plans[told.1..].iter().map(|p| {
            let (time, from) = (seconds(p.time), p.takeover.map(seconds));
            format!(
                "  {time}: {} {:?} #{} {:?} {:?} from {from:?}",
                p.request, p.key, p.number, p.cause, p.members
            )
        }));
        told = (rig.notices.len(), rig.plans.len());
        for (number, patterns) in versions.iter().enumerate().filter(|_| rig.searches.is_empty()) {
            let (name, pattern) = (format!("r{number}"), patterns[patterns.len() - 1]);
            for instance in rig.node.status().instances(&name) {
                let holds = instance.plan.quality(rig.node.catalog()).meets(&instance.plan.brief.bounds)
                    && instance.plan.dead_members(rig.node.catalog()).is_empty();
                if holds != (instance.state == State::Ok)
                    || !holds && could_hold(&rig, &world, &name, pattern, instance.key.as_deref())
                {
                    return Err(format!(
                        "at {second}, {name} is {:?} on {:?}",
                        instance.state, instance.members
                    ));
                }
            }
        }
    }
    count(&rig, tally);
    if let Some(gap) = rig.notices.iter().find(|notice| notice.kind == NoticeKind::Gap) {
        return Err(format!("{gap:?}"));
    }
    versions.iter().enumerate().try_for_each(|(number, patterns)| {
        compare(&rig, &format!("r{number}"), &patterns.iter().map(|p| &expected[*p]).collect::<Vec<_>>())
    })
}

/// Each version of a request must give its matches from its edit's takeover to the next one's.
fn compare(rig: &Rig, name: &str, versions: &[&Found]) -> Result<(), String> {
    let edits: Vec<_> = rig.plans.iter().filter(|p| &*p.request == name && p.cause == Cause::Edit).collect();
    let version_at = |key: &Option<Name>, end: Timestamp| {
        let own: Vec<_> = edits.iter().filter(|edit| edit.key == *key).collect();
        own.iter().rposition(|edit| edit.takeover <= Some(end)).map_or(0, |edit| edit + 1)
    };
    let mut expected = Found::new();
    for (version, found) in versions.iter().enumerate() {
        expected.extend(found.iter().filter(|(key, end)| version_at(key, *end) == version).cloned());
    }
    let mut found = Found::new();
    for one in rig.matches.iter().filter(|one| &*one.request == name) {
        if !found.insert((one.key.clone(), one.end)) {
            return Err(format!("doubled: {one:?}"));
        }
    }
    let only = |these: &Found, those: &Found| -> Vec<_> {
        let early = these.difference(those).filter(|(_, end)| *end <= at(LAST_MATCH));
        early.map(|(key, end)| (key.clone(), seconds(*end))).collect()
    };
    match (only(&expected, &found), only(&found, &expected)) {
        (lost, invented) if lost.is_empty() && invented.is_empty() => Ok(()),
        (lost, invented) => Err(format!("{name} lost {lost:?} and invented {invented:?}")),
    }
}

fn count(rig: &Rig, tally: &mut Tally) {
    let mut add = |what: &str, count: usize| *tally.entry(what.into()).or_default() += count;
    for change in &rig.plans {
        add(change.cause.name(), 1);
        change.step.iter().for_each(|step| add(step.name(), 1));
    }
    rig.states.iter().for_each(|change| add(change.state.name(), 1));
    add("matches", rig.matches.len());
    add("recovered", rig.matches.iter().filter(|one| one.recovered).count());
    add("searches", rig.searched);
}

#[test]
fn faults_cost_no_match_and_break_no_bound_that_can_be_held() {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (mut tally, mut story) = (Tally::new(), Vec::new());
    if let Some(seed) = setting("EVENTLOOM_SEED") {
        let outcome = simulate(seed, &mut tally, &mut story);
        println!("{}", story.join("\n"));
        return outcome.unwrap();
    }
    let seeds = setting("EVENTLOOM_SEEDS").unwrap_or(USUAL_SEEDS);
    let failures: Vec<String> = (0..seeds)
        .filter_map(|seed| {
            Some(format!("seed {seed}: {}", simulate(seed, &mut tally, &mut Vec::new()).err()?))
        })
        .collect();
    println!("{tally:?}");
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
    let causes = "edit down silence removal operator quality reuse recovery registration";
    let others = "local recompose parent global ok degraded blind recovered searches repeats";
    for what in causes.split(' ').chain(others.split(' ')) {
        assert!(tally.get(what).is_some_and(|count| *count as u64 >= seeds / 50), "too few of: {what}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let run = || {
        let (mut tally, mut story) = (Tally::new(), Vec::new());
        (simulate(9, &mut tally, &mut story), tally, story)
    };
    assert_eq!(run(), run());
}
