//! Neither the canonical form nor any plan changes the matches or their labels.

use std::collections::BTreeMap;

use eventloom_model::{Metric, Offer, Request, Service};
use eventloom_runtime::Pace;

use crate::definition::matches;
use crate::generated::cases;
use crate::rig::{Rig, assert_same, case, declaring, described, sensors};

#[test]
fn the_canonical_form_keeps_matches_and_labels() {
    for mut dice in cases(4_000) {
        let (pattern, trace) = (dice.pattern(3), dice.trace());
        let (canonical, case) = (pattern.canonical(), || case(dice.seed, &pattern, &trace));
        assert_same(&matches(&canonical, &trace, i64::MAX), &matches(&pattern, &trace, i64::MAX), case);
    }
}

#[test]
fn the_canonical_form_is_idempotent() {
    for mut dice in cases(10_000) {
        let pattern = dice.pattern(4);
        let (once, twice) = (pattern.canonical(), pattern.canonical().canonical());
        assert!(once == twice, "seed {}\n{pattern}\n{once}\n{twice}", dice.seed);
    }
}

#[test]
fn every_plan_gives_the_matches_of_the_pattern() {
    let (mut plans, mut reused) = (0, BTreeMap::<String, usize>::new());
    for mut dice in cases(2_000) {
        let depth = dice.number(1..=3);
        let (pattern, trace) = (dice.pattern(depth), dice.trace());
        let expected = matches(&pattern, &trace, trace.last().unwrap().time);
        for _ in 0..3 {
            let (mut services, mut offers) = (Vec::new(), String::new());
            for sensor in sensors() {
                services.push(declaring(sensor, Metric::Price, dice.number(1..=40) as f64));
            }
            for number in 0..dice.number(2..=10) {
                let (kind, offered) = dice.relative(&pattern);
                offers += &format!("\n{kind}-{number}: {offered}");
                let service = Service::new(&format!("{kind}-{number}"), Offer::Matches(offered));
                services.push(declaring(service, Metric::Price, dice.number(0..=9) as f64));
            }
            services.retain(|service| service.observed().is_empty() || !dice.chance(0.15));
            let mut rig = Rig::new(Pace::Replay, &described(services));
            if rig.node.submit(rig.node.now(), Request::new("r", pattern.clone())).is_err() {
                continue;
            }
            let members = rig.members("r");
            let missing: Vec<_> =
                sensors().into_iter().filter(|s| rig.node.catalog().find(&s.id).is_none()).collect();
            let mut all: Vec<Service> = rig.node.catalog().services().map(|(_, s)| s.clone()).collect();
            // The missing sensors join once the plan is made, so that the whole trace can be replayed.
            all.extend(missing);
            rig.node.handle_descriptions(rig.node.now(), &described(all));
            rig.replay(&trace);
            assert_eq!(rig.members("r"), members);
            assert_same(&rig.found("r"), &expected, || {
                format!("{}{offers}\nmembers   {members:?}", case(dice.seed, &pattern, &trace))
            });
            plans += 1;
            for (kind, _) in
                members.iter().filter_map(|id| id.split_once('-')).filter(|_| !expected.is_empty())
            {
                *reused.entry(kind.into()).or_default() += 1;
            }
        }
    }
    for kind in ["condition", "whole", "all", "any", "run", "repeat", "wider", "renamed", "shuffled"] {
        assert!(
            reused.get(kind).is_some_and(|count| count * 100 > plans),
            "{kind}: {reused:?} in {plans} plans"
        );
    }
}
