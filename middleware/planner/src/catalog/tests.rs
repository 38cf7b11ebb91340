//! Applying the deltas of a registry's writes gives the catalog that describing all of it does.

use crate::Brief;
use eventloom_connectors::{Format, read_services};
use eventloom_model::{Observed, Patch, ServiceChange};
use eventloom_semantic::Registry;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};

use super::*;

const REQUESTS: &str = "
    detect named: v@f0 > 5
    detect by_service: v@s1 > 5
    detect by_iri: <http://a.example/v>@<http://a.example/f1> > 5
    detect pooled: avg(v@[each in Road] over 20s) > 4
    detect near: v@nearest((56, 10), 5 km) > 5
    detect streamed: count(v@stream(s1) over 20s) > 1
    detect every for each $f: v@$f > 5
    detect mixed for each $f: all(w@$f > 5, v@f0 > 2) within 20s
    detect classed for each $f in Road: v@$f > 5 km/h
    detect placed for each $f within 2 km of (56, 10): v@$f > 5
";

#[derive(Clone, Debug)]
enum Write {
    Put(String),
    Remove(String),
    Update(String),
}

/// One of some names, or in `iris` per cent of cases an IRI that ends in it.
fn spelt(names: &'static [&'static str], iris: u32) -> impl Strategy<Value = String> {
    let hosts = select(&["http://a.example/", "http://b.example/", "http://c.example/"][..]);
    (option::weighted(f64::from(iris) / 100.0, hosts), select(names))
        .prop_map(|(host, name)| format!("{}{name}", host.unwrap_or_default()))
}

fn feature() -> impl Strategy<Value = String> {
    spelt(&["f0", "f1", "f2", "f3"], 50)
}

fn id() -> impl Strategy<Value = String> {
    spelt(&["s0", "s1", "s2", "s3", "s4", "s5"], 30)
}

fn sensor(term_iris: u32) -> impl Strategy<Value = String> {
    // Neighbours in this row are at the same place, but those two steps apart are not.
    let latitude = |step: u32| 56.0 + f64::from(step) * 0.7 * eventloom_model::Point::TOLERANCE;
    let more = prop_oneof![
        12 => Just(String::new()),
        4 => spelt(&["Road", "Room"], term_iris).prop_map(|class| format!(r#""class": "{class}","#)),
        6 => (0..6u32).prop_map(move |step| format!(r#""location": [{}, 10],"#, latitude(step))),
        1 => feature().prop_map(|other| format!(r#""same_as": "{other}","#)),
    ];
    let detail = prop_oneof![
        16 => Just(""),
        8 => select(&[r#""unit": "km/h""#, r#""unit": "m/s""#][..]),
        1 => Just(r#""subclass_of": "w""#),
    ];
    let observes = collection::btree_map(spelt(&["v", "w"], term_iris), detail, 1..3).prop_map(|all| {
        let one = |((name, detail), field)| {
            format!(
                r#""{name}": {{"field": "c{field}"{}{detail}}}"#,
                if str::is_empty(detail) { "" } else { ", " }
            )
        };
        all.into_iter().zip(0..).map(one).collect::<Vec<_>>().join(", ")
    });
    (id(), feature(), more, observes, 1..4).prop_map(|(id, feature, more, observes, price)| {
        let rest = format!(r#""observes": {{{observes}}}, "qos": {{"price": {price}}}"#);
        format!(r#"{{"id": "{id}", "feature": "{feature}", {more} {rest}}}"#)
    })
}

fn write(term_iris: u32) -> impl Strategy<Value = Write> {
    let complex = (id(), select(&["f0", "f1", "f9", "s1", "<http://a.example/f2>"][..]));
    let forget = select(&["el:class", "geo:lat ?north; geo:long"][..]);
    prop_oneof![
        24 => sensor(term_iris).prop_map(Write::Put),
        10 => id().prop_map(Write::Remove),
        1 => complex.prop_map(|(id, at)| Write::Put(format!(r#"{{"id": "{id}", "pattern": "v@{at} > 5"}}"#))),
        2 => forget.prop_map(|what| Write::Update(format!("DELETE WHERE {{ ?feature {what} ?value }}"))),
    ]
}

fn perform(registry: &Registry, write: &Write) {
    match write {
        Write::Put(json) => {
            let (descriptions, _) = read_services(json.as_bytes(), Some(Format::Json)).expect(json);
            registry.put(&descriptions).expect(json);
        }
        Write::Remove(id) => _ = registry.remove(id).unwrap(),
        Write::Update(sparql) => _ = registry.update(sparql).unwrap(),
    }
}

/// All that plans depend on, but for the units that signals once had.
fn contents(catalog: &Catalog) -> Vec<String> {
    let (mut lines, name) = (Vec::new(), |id: ServiceId| &catalog.entry(id).id);
    for id in catalog.directory.in_order() {
        let (entry, found) = (catalog.entry(id), catalog.find(eventloom_model::local_name(name(id))));
        lines.push(format!("{:?} {:?} {:?}", entry.service, catalog.quality(id), found.map(name)));
    }
    let mut ranked: Vec<_> = catalog.services().map(|(id, _)| id).collect();
    ranked.sort_by_key(|id| name(*id));
    assert!(ranked.iter().map(|id| catalog.summaries[id.index()].rank).is_sorted_by(|a, b| a < b));
    for synonyms in [&catalog.names.features, &catalog.names.terms] {
        lines.push(format!("{:?}", BTreeSet::from_iter(synonyms.pairs())));
        lines.extend(["f0", "f1", "v"].map(|plain| format!("{:?}", synonyms.meanings(plain))));
    }
    lines.extend(catalog.names.facts.iter().map(|(f, it)| format!("{f} {:?} {:?}", it.classes, it.place)));
    lines.push(format!("{:?}", catalog.names.keys));
    for (signal, providers) in &catalog.providers {
        let columns: Vec<_> = providers.iter().map(|one| (name(one.service), one.column)).collect();
        lines.push(format!("{signal:?} {columns:?}"));
    }
    lines
}

/// By key, the pattern of each instance and the columns that could feed it.
fn meanings(catalog: &Catalog, request: &Request) -> BTreeMap<Option<Name>, String> {
    let meaning = |(key, feature): Instance| {
        let brief = Brief::new(catalog, request, feature.as_ref(), 0).ok();
        let feeds = brief.iter().flat_map(|brief| brief.signals()).flat_map(|signal| catalog.feeds(signal));
        (key, format!("{:?} {:?}", brief.as_ref().map(|brief| &brief.pattern), Vec::from_iter(feeds)))
    };
    catalog.instances(request).into_iter().map(meaning).collect()
}

fn paged(catalog: &Catalog, request: &Request, limit: usize) -> Vec<Instance> {
    let mut page = catalog.instance_page(request, None, limit);
    let mut all = page.instances;
    while let Some(after) = page.next {
        page = catalog.instance_page(request, Some(&after), limit);
        all.extend(page.instances);
    }
    all
}

fn check_deltas(steps: &[Vec<Write>], size: usize) -> Result<(), TestCaseError> {
    let (registry, requests) = (Registry::new(), eventloom_language::parse_requests(REQUESTS).unwrap());
    let mut catalogs = [(); 3].map(|()| Catalog::default());
    for catalog in &mut catalogs {
        catalog.describe(&registry.descriptions());
    }
    let [whole, patched, sliced] = &mut catalogs;
    for writes in steps {
        let revision = registry.revision();
        writes.iter().for_each(|write| perform(&registry, write));
        let before: Vec<_> = requests.iter().map(|request| meanings(patched, request)).collect();
        let delta = registry.delta_since(&revision);
        let (expected, changes) = (whole.describe(&registry.descriptions()), patched.apply(&delta));
        for slice in delta.into_slices(size) {
            sliced.apply(&slice);
        }
        prop_assert_eq!(contents(patched), contents(whole));
        prop_assert_eq!(contents(sliced), contents(whole));
        prop_assert!(patched.units().eq(whole.units()));
        prop_assert_eq!(patched.hierarchy.listing(), whole.hierarchy.listing());
        prop_assert_eq!(
            (&changes.added, &changes.edited, &changes.removed, &changes.features),
            (&expected.added, &expected.edited, &expected.removed, &expected.features)
        );

        for (request, mut before) in requests.iter().zip(before) {
            let (mut after, all) = (meanings(patched, request), patched.instances(request));
            prop_assert_eq!(&after, &meanings(whole, request));
            prop_assert_eq!(&paged(patched, request, size), &all);
            prop_assert!(all.len() <= patched.most_instances(request));
            let Some(scope) = changes.scope.as_ref().filter(|it| it.spares(request, patched)) else {
                continue;
            };
            let is_inside = |key: &Option<Name>| scope.keys().any(|own| key.as_ref() == Some(own));
            let inside: Vec<_> = all.into_iter().filter(|(key, _)| is_inside(key)).collect();
            prop_assert_eq!(patched.instances_in(request, scope), inside);
            before.retain(|key, _| !is_inside(key));
            after.retain(|key, _| !is_inside(key));
            prop_assert_eq!(before, after, "{} changed outside the scope", request.name);
        }
    }
    Ok(())
}

proptest! {
    #[test]
    fn deltas_give_what_the_whole_registry_gives(
        steps in select(&[1, 20, 70][..]).prop_flat_map(|iris| collection::vec(collection::vec(write(iris), 1..4), 1..25)),
        size in 1..4usize,
    ) {
        check_deltas(&steps, size)?;
    }

    #[test]
    fn ranks_follow_the_ids_however_they_crowd(runs in collection::vec((0..4u8, any::<bool>()), 1..8)) {
        let mut catalog = Catalog::default();
        for (run, (prefix, is_rising)) in runs.into_iter().enumerate() {
            let added = |step: usize| {
                let id = format!("{prefix}-{:03}-{run}", if is_rising { step } else { 999 - step });
                ServiceChange::Added(Service::new(&id, Offer::Readings(vec![Observed::new("v", &id)])).into())
            };
            catalog.apply(&Delta::Partial(Patch { services: (0..80).map(added).collect(), ..Patch::default() }));
        }
        let ranks: BTreeMap<_, _> =
            catalog.services().map(|(id, service)| (&service.id, catalog.summaries[id.index()].rank)).collect();
        prop_assert!(ranks.values().chain([&FIRST_REQUEST_RANK]).is_sorted_by(|a, b| a < b));
    }
}

#[test]
fn a_write_to_one_sensor_concerns_only_its_feature() {
    let sensor = |number: u32, more: &str| {
        let (id, feature) = (format!("s{number}"), format!("http://a.example/{number}/room"));
        Write::Put(format!(r#"{{"id": "{id}", "feature": "{feature}", {more} "observes": ["v"]}}"#))
    };
    let (registry, mut catalog) = (Registry::new(), Catalog::default());
    (0..9).for_each(|number| perform(&registry, &sensor(number, "")));
    catalog.describe(&registry.descriptions());
    let mut keys = |write: Write| {
        let revision = registry.revision();
        perform(&registry, &write);
        let scope = catalog.apply(&registry.delta_since(&revision)).scope.expect("it relates no names");
        scope.keys().map(|key| key.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(keys(sensor(9, "")), ["http://a.example/9/room", "room"]);
    assert_eq!(keys(sensor(1, r#""period": "10s","#)), [""; 0]);
    assert_eq!(
        keys(sensor(2, r#""class": "Hall", "location": [56, 10],"#)),
        ["http://a.example/2/room", "room"]
    );
    assert_eq!(keys(Write::Remove("s0".into())), ["http://a.example/0/room", "room"]);
}

#[test]
fn a_set_follows_writes_and_selections() {
    let text = "detect all_of: avg(v@[each] over 1m) > 1
        detect some_of: avg(v@[each matching { ?feature a 'Room' }] over 1m) > 1";
    let (requests, mut catalog) = (eventloom_language::parse_requests(text).unwrap(), Catalog::default());
    let (variable, pattern) = requests[1].sparql_selections().remove(0);
    let breadth =
        |catalog: &Catalog, at: usize| Brief::new(catalog, &requests[at], None, 0).unwrap().breadth();
    let mut features = Vec::new();
    for id in ["a", "b"] {
        let service = Service::new(id, Offer::Readings(vec![Observed::new("v", id)]));
        let services = vec![ServiceChange::Added(service.into())];
        catalog.apply(&Delta::Partial(Patch { services, ..Patch::default() }));
        features.push(Name::from(id));
        assert_eq!(breadth(&catalog, 0), features.len());
    }
    for count in [1, 2] {
        catalog.select(variable.clone(), pattern.clone(), features[..count].to_vec());
        assert_eq!(breadth(&catalog, 1), count);
    }
}

#[test]
fn only_an_edit_of_what_a_service_delivers_can_change_its_schema() {
    let service = |observed| Service::new("s", Offer::Readings(vec![observed]));
    let (plain, mut catalog) = (Observed::new("v", "f"), Catalog::default());
    catalog.describe(&Descriptions { services: vec![service(plain.clone())], ..Descriptions::default() });
    let schemas = crate::Schemas::new(&catalog, |_| None);
    let is_kept = |new: Service| schemas.is_kept_by(&ServiceChange::Replaced(new.into()));
    assert!(is_kept(Service { reference: true, ..service(plain.clone()) }));
    assert!(!is_kept(service(Observed { field: Some("other".into()), ..plain })));
    assert!(!is_kept(service(Observed::new("w", "f"))));
}

#[test]
fn a_complex_service_follows_a_change_in_what_a_last_part_means() {
    let sensor = |id: &str, feature: &str, more: &str| {
        Write::Put(format!(r#"{{"id": "{id}", "feature": "{feature}", {more} "observes": ["v"]}}"#))
    };
    let steps = [
        vec![sensor("s0", "http://b.example/f0", r#""class": "Road","#)],
        vec![Write::Put(r#"{"id": "s2", "pattern": "v@f0 > 5"}"#.into()), Write::Remove("s0".into())],
        vec![sensor("http://a.example/s0", "http://a.example/f0", "")],
        vec![sensor("s0", "f1", "")],
    ];
    check_deltas(&steps, 1).unwrap();
}
