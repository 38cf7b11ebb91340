//! The hierarchy depends only on what is registered, and the exact search finds the best set of members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{Bound, Metric, Metrics, Offer, Quality, Request, Service};
use eventloom_planner::{Brief, Catalog, Choices, Method, Mode, Options};

use crate::generated::{Dice, FEATURES, cases};
use crate::rig::{described, sensors, simple};

/// For each class, the classes that it is directly built from. A class goes by its services, if it has any.
fn edges(catalog: &Catalog) -> BTreeMap<String, BTreeSet<String>> {
    let listing = catalog.hierarchy().listing();
    let named = listing.iter().map(|(text, services, _)| {
        let ids: BTreeSet<_> = services.iter().map(|id| &catalog.entry(*id).id).collect();
        (text, if ids.is_empty() { text.clone() } else { format!("{ids:?}") })
    });
    let names: BTreeMap<&String, String> = named.collect();
    assert_eq!(names.len(), listing.len(), "two classes have one text: {listing:#?}");
    let parts = |parts: &[String]| parts.iter().map(|part| names[part].clone()).collect();
    listing.iter().map(|(text, _, own)| (names[text].clone(), parts(own))).collect()
}

fn below<'a>(edges: &'a BTreeMap<String, BTreeSet<String>>, class: &str, found: &mut BTreeSet<&'a String>) {
    for part in &edges[class] {
        if found.insert(part) {
            below(edges, part, found);
        }
    }
}

fn offers(services: &[Service]) -> String {
    let offer = |service: &Service| match &service.offer {
        Offer::Matches(pattern) => format!("\n{}: {pattern}", service.id),
        Offer::Readings(_) => String::new(),
    };
    services.iter().map(offer).collect()
}

#[test]
fn the_hierarchy_after_any_changes_is_a_fresh_transitive_reduction() {
    for mut dice in cases(300) {
        let mut patterns = vec![dice.pattern(2)];
        while patterns.len() < 16 {
            let whole = if dice.chance(0.5) { patterns[0].clone() } else { dice.pick(&patterns) };
            patterns.push(dice.relative(&whole).1);
        }
        let (mut catalog, mut services) = (Catalog::default(), sensors());
        for _ in 0..10 {
            for _ in 0..dice.number(1..=5) {
                let number = dice.number(0..=15) as usize;
                let service = Service::new(&format!("s{number}"), Offer::Matches(patterns[number].clone()));
                match services.iter().position(|known| known.id == service.id) {
                    Some(position) => drop(services.remove(position)),
                    None => services.push(service),
                }
            }
            catalog.describe(&described(services.clone()));
            let mut fresh = Catalog::default();
            fresh.describe(&described(services.iter().rev().cloned().collect()));
            let (edges, fresh) = (edges(&catalog), edges(&fresh));
            let case = format!("seed {}{}", dice.seed, offers(&services));
            assert_eq!(edges, fresh, "{case}");
            for (class, parts) in &edges {
                let mut deeper = BTreeSet::new();
                parts.iter().for_each(|part| below(&edges, part, &mut deeper));
                assert!(!deeper.contains(class), "{case}\n{class} is built from itself in {edges:?}");
                assert!(
                    !parts.iter().any(|part| deeper.contains(part)),
                    "{case}\n{class} has a shortcut in {edges:?}"
                );
                assert_eq!(parts.is_empty(), class.starts_with("signal"), "{case}\n{class} in {edges:?}");
            }
        }
        catalog.describe(&described(sensors()));
        assert!(catalog.hierarchy().listing().is_empty());
    }
}

fn figure(dice: &mut Dice, metric: Metric) -> f64 {
    match metric {
        _ if metric.is_probability() => dice.number(80..=100) as f64 / 100.0,
        _ => dice.number(1..=5) as f64,
    }
}

#[test]
fn the_exact_search_finds_the_best_of_all_member_sets() {
    let exact = Options { method: Method::Exact, ..Options::default() };
    let (mut met, mut refused) = (0, 0);
    for mut dice in cases(150) {
        let (mut request, mut services) = (Request::new("r", dice.pattern(2)), sensors());
        services.push(simple("spare", "v", dice.pick(&FEATURES)));
        for number in 0..4 {
            services
                .push(Service::new(&format!("s{number}"), Offer::Matches(dice.relative(&request.pattern).1)));
        }
        services.iter_mut().for_each(|s| s.declared = Metrics::from_fn(|m| Some(figure(&mut dice, m))));
        request.weights = Metrics::from_fn(|_| dice.pick(&[0.0, 0.0, 1.0, 3.0]));
        for _ in 0..dice.number(0..=3) {
            let metric = dice.pick(&Metric::ALL);
            let limit = metric.fold(figure(&mut dice, metric), figure(&mut dice, metric));
            request.bounds.push(Bound::new(metric, limit, dice.chance(0.3)));
        }
        let mut catalog = Catalog::default();
        let ids = catalog.describe(&described(services.clone())).added;
        let choices =
            Choices::new(&catalog, &Arc::new(Brief::new(&catalog, &request, None, 1).unwrap()), &[]);
        let found = choices.search(&exact).ok().inspect(|found| assert!(found.proven));
        let cost =
            found.map(|found| choices.utility().cost(&choices.plan(&found, &catalog).quality(&catalog)));

        // A set is a plan if the pattern can be covered when all other services are out of use.
        let unbounded = Request { bounds: Vec::new(), ..request.clone() };
        let unbounded = Arc::new(Brief::new(&catalog, &unbounded, None, 1).unwrap());
        let mut best: Option<f64> = None;
        for set in 1..1u32 << ids.len() {
            let members: Vec<_> = ids.iter().filter(|id| set >> id.index() & 1 == 1).collect();
            let quality = Quality::fold(members.iter().map(|id| catalog.quality(**id)));
            let cost = choices.utility().cost(&quality);
            if quality.meets(&request.bounds) && best.is_none_or(|best| cost < best) {
                for id in &ids {
                    catalog.set_mode(*id, if members.contains(&id) { Mode::Normal } else { Mode::Excluded });
                }
                best = Choices::new(&catalog, &unbounded, &[]).search(&exact).map_or(best, |_| Some(cost));
            }
        }
        let agree = cost.zip(best).map_or(cost == best, |(cost, best)| (cost - best).abs() < 1e-9);
        assert!(agree, "seed {}\n{request}{}\nfound {cost:?}, best {best:?}", dice.seed, offers(&services));
        *(if best.is_some() { &mut met } else { &mut refused }) += 1;
    }
    assert!(met > refused && refused * 10 > met, "{met} met, {refused} refused");
}
