//! The searches find the best plan when a signal may be the median of three or five sensors.

use std::sync::Arc;

use eventloom_language::parse_requests;
use eventloom_model::Metric;
use eventloom_planner::{Brief, Catalog, Choices, Method, Options};
use itertools::Itertools;

use crate::generated::cases;
use crate::rig::{described, simple};

/// An accuracy and a price.
type Figures = (f64, f64);

/// Of every one, three and five of these sensors, by counting the outcomes in which a majority is right.
fn groups(sensors: &[Figures]) -> Vec<Figures> {
    let figures = |group: Vec<&Figures>| {
        let chance = |right: u32| {
            let each = group.iter().enumerate();
            each.map(|(place, one)| if right >> place & 1 == 1 { one.0 } else { 1.0 - one.0 })
                .product::<f64>()
        };
        let majorities =
            (0..1_u32 << group.len()).filter(|right| 2 * right.count_ones() as usize > group.len());
        (majorities.map(chance).sum(), group.iter().map(|one| one.1).sum())
    };
    [1, 3, 5].into_iter().flat_map(|size| sensors.iter().combinations(size)).map(figures).collect()
}

#[test]
fn the_exact_search_proves_the_cheapest_combinations_and_the_genetic_one_meets_the_bound() {
    let (mut combined, mut refused) = (0, 0);
    for mut dice in cases(100) {
        let mut sensors = || -> Vec<Figures> {
            (0..dice.number(1..=7))
                .map(|_| (dice.number(80..=97) as f64 / 100.0, dice.number(1..=9) as f64))
                .collect()
        };
        let features = [("a", sensors()), ("b", sensors())];
        let bound = dice.number(80..=97) as f64 / 100.0 + 1e-5;
        let plans = groups(&features[0].1).into_iter().cartesian_product(groups(&features[1].1));
        let cheapest =
            plans.filter(|(a, b)| a.0 * b.0 >= bound).map(|(a, b)| a.1 + b.1).min_by(f64::total_cmp);

        let mut services = Vec::new();
        for (feature, sensors) in &features {
            for (number, (accuracy, price)) in sensors.iter().enumerate() {
                let mut service = simple(&format!("{feature}{number}"), "v", feature);
                (service.declared[Metric::Accuracy], service.declared[Metric::Price]) =
                    (Some(*accuracy), Some(*price));
                services.push(service);
            }
        }
        let mut catalog = Catalog::default();
        catalog.describe(&described(services));
        let text = format!("detect r: v@a > v@b require accuracy >= {bound} prefer price 1 combine auto");
        let brief = Brief::new(&catalog, &parse_requests(&text).unwrap()[0], None, 1).unwrap();
        let choices = Choices::new(&catalog, &Arc::new(brief), &[]);
        for method in [Method::Exact, Method::Genetic] {
            let found = choices.search(&Options { method, ..Options::default() }).ok();
            assert_eq!(found.is_some(), cheapest.is_some(), "seed {}, {method:?}", dice.seed);
            let Some(found) = found else {
                refused += 1;
                continue;
            };
            let plan = choices.plan(&found, &catalog);
            let (quality, price) = (plan.quality(&catalog), cheapest.unwrap());
            assert!(
                quality[Metric::Accuracy] >= bound && quality[Metric::Price] >= price,
                "seed {}",
                dice.seed
            );
            if method == Method::Exact {
                assert_eq!((quality[Metric::Price], found.proven), (price, true), "seed {}", dice.seed);
                combined += usize::from(plan.members.len() > 2);
            }
        }
    }
    assert!(combined > 20 && refused > 10, "{combined} plans combine, and {refused} searches find none");
}
