//! Whatever is put comes back equal, also after a trip through each syntax.

use eventloom_language::{parse_formula, parse_pattern};
use eventloom_model::{
    Descriptions, Duration, FeatureFacts, Metric, Metrics, Name, Observed, Offer, Place, Point, Unit,
    Validity, Value,
};
use rand::prelude::*;

use super::*;

const NAMES: [&str; 16] = [
    "0042",
    "42",
    "12E3",
    "90071992547409931",
    "hal ø",
    "hal%20%C3%B8",
    " padded ",
    "a\"b\\c\n<d>",
    "true",
    "a:b/c#d",
    "urn:t:x",
    "http://city.example/a#b",
    "http://city.example/not an iri",
    "urn:eventloom:service:42",
    "urn:eventloom:name:42",
    "..",
];

struct Dice(StdRng);

impl Dice {
    fn name(&mut self) -> Name {
        (*NAMES.choose(&mut self.0).unwrap()).into()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.gen_bool(0.5).then(|| make(self))
    }

    fn share(&mut self) -> f64 {
        let any = self.0.gen_range(0.0..1.0);
        *[any, any * 1e-9, any * 1e-300, 0.0, 0.1, 1.0].choose(&mut self.0).unwrap()
    }

    fn number(&mut self) -> f64 {
        self.share() * [1.0, 85.0, 1e14, 1e300].choose(&mut self.0).unwrap()
    }

    fn duration(&mut self) -> Duration {
        Duration(self.0.gen_range(1..100) * [1, 1_000, 3_600_000].choose(&mut self.0).unwrap())
    }

    fn point(&mut self) -> Point {
        Point::new(self.share() * 90.0, self.share() * -180.0)
    }

    fn observed(&mut self) -> Observed {
        let validity = Validity {
            min: self.maybe(|dice| -dice.number()),
            max: self.maybe(Self::number),
            fault_words: self.maybe(|_| "unavailable".into()).into_iter().collect(),
            faults: [self.maybe(|dice| -1.0 - dice.number()), self.maybe(Self::number)]
                .into_iter()
                .flatten()
                .collect(),
            stuck: self.maybe(Self::duration),
            tolerance: self.maybe(Self::number),
        };
        let unit = self.maybe(|dice| Unit::new(["°F", "km/h", "cars"].choose(&mut dice.0).unwrap()));
        let field = self.maybe(Self::name);
        let formula = self.maybe(|_| parse_formula(r#"max(n, field("a \"b\"")) / length"#).unwrap().into());
        Observed {
            calibrate: self.maybe(|_| ()).is_some(),
            property: self.name(),
            feature: self.name(),
            formula: formula.filter(|_| field.is_none()),
            field,
            unit,
            validity,
        }
    }

    fn service(&mut self, id: &str) -> Service {
        let mut observed: Vec<_> = (0..self.0.gen_range(0..4)).map(|_| self.observed()).collect();
        observed.sort_by_key(|one| (one.property.clone(), one.feature.clone()));
        observed.dedup_by_key(|one| (one.property.clone(), one.feature.clone()));
        let pattern = r#"seq(a@0042 > 1.5 as x, no b@"hal ø", c@<urn:t:x> == "on") within 5m"#;
        let offer = if observed.is_empty() {
            Offer::Matches(parse_pattern(pattern).unwrap())
        } else {
            Offer::Readings(observed)
        };
        Service {
            period: self.maybe(Self::duration),
            declared: Metrics::from_fn(|metric| {
                self.maybe(|dice| dice.share() + f64::from(metric == Metric::Security))
            }),
            time_field: self.maybe(Self::name),
            time_format: self.maybe(|_| "%d/%m/%Y".into()),
            zone: self.maybe(|_| "+01:00".into()),
            date_order: self.maybe(|_| eventloom_model::DateOrder::MonthFirst),
            decimal_mark: self.maybe(|_| eventloom_model::DecimalMark::Comma),
            reference: self.0.gen_bool(0.5),
            quality_stream: self.maybe(|_| "mqtt://bus.invalid/quality/#".into()),
            constants: (["length", "on", "site"].into_iter())
                .zip([Value::number(-self.number()), Value::Bool(true), Value::text("hal ø")])
                .filter_map(|(name, value)| self.maybe(|_| (name.into(), value)))
                .collect(),
            ..Service::new(id, offer)
        }
    }

    fn descriptions(&mut self) -> Descriptions {
        let ids: Vec<_> = NAMES.choose_multiple(&mut self.0, 5).collect();
        let mut all = Descriptions::clone(&Registry::new().descriptions());
        all.services = ids.into_iter().map(|id| self.service(id)).collect();
        for _ in 0..3 {
            let place = self.maybe(|dice| Place { start: dice.point(), end: dice.maybe(Self::point) });
            let facts = FeatureFacts { classes: self.maybe(Self::name).into_iter().collect(), place };
            all.vocabulary.features.insert(self.name(), facts);
            all.vocabulary.same.insert((self.name(), self.name()));
            all.vocabulary.equivalent.insert((self.name(), self.name()));
            all.vocabulary.subclasses.insert((self.name(), self.name()));
        }
        all
    }
}

#[test]
fn what_is_put_comes_back_equal() {
    for seed in 0..200 {
        let (given, registry) = (Dice(StdRng::seed_from_u64(seed)).descriptions(), Registry::new());
        assert_eq!(registry.put(&given).unwrap().services.len(), given.services.len());
        assert_eq!(*registry.descriptions(), given, "seed {seed}");
        let triples = dump(&registry);
        assert_eq!(registry.put(&given).unwrap(), Written::default(), "seed {seed}");
        assert_eq!(dump(&registry), triples, "seed {seed}");
    }
}

#[test]
fn after_any_writes_the_model_is_that_of_the_triples_read_afresh() {
    let sorted = |mut services: Vec<Service>| {
        services.sort_by(|a, b| a.id.cmp(&b.id));
        services
    };
    for seed in 0..20 {
        let (mut dice, registry) = (Dice(StdRng::seed_from_u64(seed)), Registry::new());
        let mut expected = Descriptions::default();
        for _ in 0..5 {
            let (more, gone) = (dice.descriptions(), dice.0.gen_range(0..5));
            registry.put(&more).unwrap();
            expected.extend(more);
            assert!(registry.remove(&expected.services.remove(gone).id).unwrap().is_some());
        }
        assert_eq!(sorted(services(&registry)), sorted(expected.services), "seed {seed}");
        for form in ["text/turtle", "application/n-triples", "application/rdf+xml", "application/ld+json"] {
            let answer = query(&registry, "CONSTRUCT WHERE { ?s ?p ?o }", Some(form)).unwrap();
            let copy = Registry::new();
            copy.load(&answer.body, Syntax::from_media_type(answer.media_type).unwrap()).unwrap();
            assert_eq!(sorted(services(&copy)), sorted(services(&registry)), "seed {seed}, {form}");
            assert_eq!(
                copy.descriptions().vocabulary,
                registry.descriptions().vocabulary,
                "seed {seed}, {form}"
            );
        }
    }
}
