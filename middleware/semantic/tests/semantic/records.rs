use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

type Disk = BTreeMap<String, String>;

/// Returns how many records it changed.
fn update(registry: &Registry, disk: &mut Disk, sparql: &str) -> Result<usize, BadInput> {
    let mut count = 0;
    let store = |records: Vec<(String, Option<String>)>| {
        count = records.len();
        for (key, value) in records {
            _ = value.map(|value| disk.insert(key.clone(), value)).or_else(|| Some(disk.remove(&key)));
        }
        Ok(())
    };
    registry.transact(|draft| draft.update(sparql), store)?;
    Ok(count)
}

#[test]
fn a_restored_registry_is_the_one_that_was_stored() {
    let (mut random, mut disk, mut registry) = (StdRng::seed_from_u64(1), Disk::new(), Registry::new());
    let graphs = |registry: &Registry| ask(registry, "SELECT ?g { GRAPH ?g {} } ORDER BY ?g").unwrap();
    for round in 0..300 {
        let [service, a, b] = [12, 3, 3].map(|count| random.gen_range(0..count));
        let description = format!("<urn:s{service}> {SPEED}; rdfs:comment 'ø\\n{round}'@da");
        let sparql = match random.gen_range(0..12) {
            0..=3 => format!("INSERT DATA {{ GRAPH <urn:g{a}> {{ {description} }} }}"),
            4..=5 => format!("INSERT DATA {{ {description} }}"),
            6 => format!("DELETE WHERE {{ <urn:s{service}> ?p ?o }}"),
            7 => format!("COPY <urn:g{a}> TO <urn:g{b}>"),
            8 => format!("MOVE DEFAULT TO <urn:g{a}>"),
            9 => format!("DROP GRAPH <urn:g{a}>"),
            10 => format!("CLEAR GRAPH <urn:g{a}>"),
            _ => format!("INSERT DATA {{ <urn:s{service}> el:price {a} }}"),
        };
        _ = update(&registry, &mut disk, &sparql);
        let (restored, _) = Registry::restore(disk.clone()).unwrap();
        assert_eq!(restored.descriptions(), registry.descriptions(), "{sparql}");
        assert_eq!((quads(&restored), graphs(&restored)), (quads(&registry), graphs(&registry)));
        if round % 7 == 0 {
            registry = restored;
        }
    }
}

#[test]
fn a_small_write_changes_few_records() {
    let (mut disk, registry) = (Disk::new(), Registry::new());
    let services: String = (0..200).map(|n| format!("<urn:s{n}> {SPEED} .")).collect();
    assert_eq!(update(&registry, &mut disk, &format!("INSERT DATA {{ {services} }}")), Ok(400));
    assert_eq!(update(&registry, &mut disk, "INSERT DATA { <urn:s7> el:price 1 }"), Ok(1));
    assert_eq!(update(&registry, &mut disk, "INSERT DATA { <urn:s7> el:price 1 }"), Ok(0));
}

#[test]
fn a_write_that_cannot_be_stored_leaves_no_trace() {
    let registry = loaded(&format!(":a {SPEED} ."));
    let (before, more) = (quads(&registry), format!(":b {SPEED}; :colour 'red' ."));
    let full = BadInput::new("the disk is full", "make room");
    assert_eq!(registry.transact(|draft| load(draft, &more), |_| Err(full.clone())), Err(full));
    assert_eq!((quads(&registry), ids(&registry)), (before, vec!["urn:t:a".into()]));
    assert_mentions(load(&registry, &more).unwrap().warnings.concat(), &["colour"]);
}

#[test]
fn a_damaged_record_is_named() {
    for (key, value) in [("node <urn:a>", "1\n<urn:a> <urn:b"), ("node <urn:a>", ""), ("what", "")] {
        assert_mentions(Registry::restore([(key.into(), value.into())]).err().unwrap(), &[key, "damaged"]);
    }
}
