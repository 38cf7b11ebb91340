//! Taking in only what a write has changed gives what taking in the whole registry does.

use eventloom_connectors::{Format, read_services};
use eventloom_model::{Request, Status};
use eventloom_planner::Brief;
use eventloom_runtime::{Pace, Settings};
use eventloom_semantic::Registry;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::rig::{Rig, complex};

const REQUESTS: [&str; 14] = [
    "v@f0 > 5",
    "all(v@f1 > 5, v@f2 > 5) within 20s",
    "v@s3 > 5",
    "v@<http://a.example/f3> > 5",
    "avg(v@[each in Road] over 20s) > 4",
    "v@nearest((56, 10), 5 km) > 5",
    "for each $f: avg(v@$f over 20s) > 4",
    "for each $f: v@$f > 5 clear when v@$f < 2",
    "for each $f: all(w@$f > 5, v@f0 > 2) within 20s",
    "for each $f in Road: v@$f > 5 km/h",
    "for each $f within 2 km of (56, 10): v@$f > 5",
    "count(v@stream(s1) over 20s) > 1",
    "count(a@stream(r13) over 20s) > 1",
    "for each $f: v@$f > 3 as a",
];

/// Mostly plain, or else an IRI that ends in it.
fn spelt(rng: &mut StdRng, name: &str) -> String {
    match rng.gen_range(0..16) {
        0 | 1 => format!("http://a.example/{name}"),
        2 => format!("http://b.example/{name}"),
        _ => name.into(),
    }
}

fn description(rng: &mut StdRng, id: &str) -> String {
    let mut feature = || {
        let name = format!("f{}", rng.gen_range(0..12));
        spelt(rng, &name)
    };
    let (feature, other, accuracy) = (feature(), feature(), [0.8, 0.9, 0.9, 0.99][rng.gen_range(0..4)]);
    if rng.gen_ratio(1, 15) {
        return complex(id, &format!("v@f{} > 5", rng.gen_range(0..12)), accuracy);
    }
    let property = *["v", "v", "v", "w"].choose(rng).unwrap();
    let (property, class) = (spelt(rng, property), spelt(rng, "Road"));
    let detail = match rng.gen_range(0..20) {
        0..3 => r#""unit": "km/h""#,
        3 => r#""unit": "m/s""#,
        4 => r#""subclass_of": "w""#,
        _ => "",
    };
    let more = match rng.gen_range(0..20) {
        0..4 => format!(r#""class": "{class}","#),
        4..8 => format!(r#""location": [{}, 10],"#, 56.0 + f64::from(rng.gen_range(0..8)) / 200.0),
        8 => format!(r#""same_as": "{other}","#),
        9..12 => r#""period": "10s","#.into(),
        12 => r#""reference": true,"#.into(),
        _ => String::new(),
    };
    format!(
        r#"{{"id": "{id}", "feature": "{feature}", {more} "observes": {{"{property}": {{{detail}}}}},
            "qos": {{"accuracy": {accuracy}}}}}"#
    )
}

fn requests() -> Vec<Request> {
    let text = |(number, text): (usize, &&str)| {
        format!("detect r{number}{} {text}\n", if text.starts_with("for") { "" } else { ":" })
    };
    eventloom_language::parse_requests(&REQUESTS.iter().enumerate().map(text).collect::<String>()).unwrap()
}

/// What each request would mean now.
fn meanings(rig: &Rig, requests: &[Request]) -> Vec<String> {
    let catalog = rig.node.catalog();
    let mut found = vec![format!("{:?}", Vec::from_iter(catalog.units()))];
    for request in requests {
        for (key, feature) in catalog.instances(request) {
            let brief = Brief::new(catalog, request, feature.as_ref(), u32::MAX / 4);
            let feeds =
                brief.map(|brief| brief.signals().flat_map(|one| catalog.feeds(one)).collect::<Vec<_>>());
            found.push(format!("{} {key:?} {feeds:?}", request.name));
        }
    }
    found
}

/// Gives how many writes were taken in without the whole.
fn compare(seed: u64) -> usize {
    let (mut rng, registry, requests) = (StdRng::seed_from_u64(seed), Registry::new(), requests());
    let mut rigs = [(); 2].map(|()| Rig::new(Settings::new(Pace::Live)));
    let (mut ids, mut quick) = (Vec::<String>::new(), 0);
    for rig in &mut rigs {
        rig.node.handle_descriptions(rig.now, &registry.descriptions());
    }
    for second in 1..=40 {
        let before = registry.revision();
        for _ in 0..if rng.gen_ratio(1, 5) { 2 } else { 1 } {
            let id = format!("s{}", rng.gen_range(0..200) % (second + 3));
            let json = description(&mut rng, &id);
            registry.put(&read_services(json.as_bytes(), Some(Format::Json)).expect(&json).0).expect(&json);
            ids.push(id);
        }
        if rng.gen_ratio(1, 3) {
            registry.remove(ids.choose(&mut rng).unwrap()).unwrap();
        }
        let [whole, partial] = rigs.each_mut().map(|rig| rig.go(second));
        whole.node.handle_descriptions(whole.now, &registry.descriptions());
        let changes = partial.node.handle_delta(partial.now, &registry.delta_since(&before));
        quick += usize::from(changes.scope.is_some());
        assert_eq!(meanings(partial, &requests), meanings(whole, &requests), "seed {seed} at {second}");

        let (request, is_down) = (requests.choose(&mut rng).unwrap(), rng.gen_ratio(1, 4));
        let sent: Vec<_> = (0..6).map(|_| (ids.choose(&mut rng).unwrap(), rng.gen_range(0..10))).collect();
        for rig in &mut rigs {
            if rig.node.request(&request.name).is_none() {
                _ = rig.node.submit(rig.now, request.clone());
            }
            for (index, (id, value)) in sent.iter().enumerate() {
                let service =
                    rig.node.catalog().find(id).and_then(|id| rig.node.catalog().entry(id).service.clone());
                match service.filter(|service| !service.observed().is_empty()) {
                    Some(_) if is_down && index == 0 => rig.announce(id, Status::Down),
                    Some(_) => _ = rig.send(second, id, f64::from(*value)),
                    None => {}
                }
            }
        }
    }
    let [whole, partial] = rigs.each_mut().map(|rig| rig.until(120));
    assert_eq!(partial.plans, whole.plans, "seed {seed}");
    assert_eq!(partial.states, whole.states, "seed {seed}");
    assert_eq!(partial.notices, whole.notices, "seed {seed}");
    assert_eq!(partial.matches, whole.matches, "seed {seed}");
    assert!(!whole.matches.is_empty(), "seed {seed}");
    quick
}

#[test]
fn deltas_give_what_the_whole_registry_gives() {
    let seeds = std::env::var("EVENTLOOM_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let quick: usize = (0..seeds).map(compare).sum();
    assert!(quick as u64 > seeds * 20, "only {quick} writes had a scope");
}
