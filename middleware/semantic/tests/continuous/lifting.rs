//! What a query sees: observations, and the loaded graphs.

use eventloom_model::{Reading, Value};
use eventloom_runtime::Pace;

use crate::oracle::sorted;
use crate::{Rig, at};

const WINDOW: &str = "FROM STREAM <b> [RANGE 10s TUMBLING]";

#[test]
fn a_reading_is_the_observation_that_the_manual_shows() {
    let mut rig = Rig::running(&format!("SELECT ?p ?v {WINDOW} {{ ?o sosa:madeBySensor ?s; ?p ?v }}"));
    rig.read("b", 1, &[42.5]);
    let said = |row: String| {
        row.rsplit_once(" v=").map(|(p, v)| format!("{} {v}", p.rsplit(['/', '#', ':']).next().unwrap()))
    };
    let expected = [
        "arrival 0",
        "feature quay",
        "hasFeatureOfInterest urn:eventloom:name:quay",
        "hasSimpleResult 42.5",
        "madeBySensor urn:eventloom:service:b",
        "millis 1767225601000",
        "observedProperty urn:eventloom:name:speed",
        "property speed",
        "reading urn:eventloom:reading:b:1767225601000:0",
        "resultTime 2026-01-01T00:00:01Z",
        "type http://www.w3.org/ns/sosa/Observation",
    ];
    assert_eq!(sorted(rig.until(10).rows("q").into_iter().filter_map(said).collect()), expected);
}

#[test]
fn the_old_terms_give_one_class_and_the_descriptions_own_nodes() {
    let prefixes = "PREFIX : <urn:t:> PREFIX old: <http://purl.oclc.org/NET/ssnx/ssn#> PREFIX s: <http://purl.oclc.org/NET/sao/>
        PREFIX ct: <http://www.insight-centre.org/citytraffic#>\n";
    let services = ":van old:observes :p1, :p2 . :p1 a :Load; old:isPropertyOf :f . :p2 a :Where; old:isPropertyOf :f . :f :colour 'red' .";
    let mut rig = Rig::new(Pace::Replay, &format!("{prefixes}{services}"));
    rig.submit(&format!(
        "{prefixes} select ?class ?colour ?load ?lat ?long from stream :van [range 10000ms step 10s] where {{
           ?p a :Load; old:isPropertyOf/:colour ?colour .
           ?o a ?class; old:observedBy :van; old:observedProperty ?p; s:hasValue ?load .
           [] old:observedProperty :p2; s:hasValue [ ct:hasLatitude ?lat; ct:hasLongitude ?long ] }}"
    ))
    .unwrap();
    rig.send(at(1), "van", Reading::at(at(1), [Value::number(7.0), Value::text("56.5,10.25")]));
    let class = "http://purl.oclc.org/NET/ssnx/ssn#Observation";
    assert_eq!(
        rig.until(10).rows("q"),
        [format!("0..10 class={class} colour=red load=7 lat=56.5 long=10.25")]
    );
}

#[test]
fn from_adds_graphs_to_the_registry_and_a_change_shows_in_the_next_window() {
    let query = |name: &str, from: &str| {
        format!(
            "REGISTER ISTREAM <{name}> AS SELECT ?note {WINDOW} {from}
             {{ ?o sosa:hasFeatureOfInterest ?f . ?f el:class 'Road'; <urn:t:note> ?note }}\n"
        )
    };
    let mut rig = Rig::running(
        &[query("all", ""), query("one", "FROM <urn:t:1>"), query("none", "FROM <urn:t:3>")].concat(),
    );
    let note = |text: &str| format!("<urn:eventloom:name:quay> <urn:t:note> '{text}' .");
    rig.graph("urn:t:1", &note("wet"));
    rig.graph("urn:t:2", &note("dark"));
    rig.read("b", 1, &[1.0]);
    rig.read("b", 11, &[1.0]);
    rig.until(15).graph("urn:t:1", &note("dry"));
    assert_eq!(sorted(rig.until(20).rows("all")), ["0..10 note=dark", "0..10 note=wet", "10..20 note=dry"]);
    assert_eq!(rig.rows("one"), ["0..10 note=wet", "10..20 note=dry"]);
    assert!(rig.rows("none").is_empty());
    assert_eq!(rig.registry.reader().missing_graphs(rig.node.request("none").unwrap()).len(), 1);
}

#[test]
fn now_is_the_end_of_the_window_even_where_its_contents_stay() {
    let mut rig = Rig::running(
        "SELECT (NOW() - ?t AS ?age) FROM STREAM <b> [RANGE 2s STEP 1s] { ?o sosa:resultTime ?t }",
    );
    rig.read("b", 1, &[1.0]);
    assert_eq!(rig.until(10).rows("q"), ["0..2 age=PT1S", "1..3 age=PT2S"]);
}

#[test]
fn a_construct_gives_the_same_triples_in_every_run() {
    let run = || {
        let template = "[] <urn:t:saw> ?v . <urn:t:b> a <urn:t:Busy> . ?v <urn:t:is> 'no subject'";
        let mut rig =
            Rig::running(&format!("CONSTRUCT {{ {template} }} {WINDOW} {{ ?o sosa:hasSimpleResult ?v }}"));
        [1, 2].into_iter().for_each(|time| rig.read("b", time, &[5.0]));
        (rig.until(10).rows("q"), rig.ids())
    };
    let (rows, ids) = run();
    assert_eq!(
        (rows.len(), rows.iter().filter(|row| row.ends_with("predicate=urn:t:saw object=5")).count()),
        (3, 2)
    );
    assert_eq!(run(), (rows, ids));
}

#[test]
fn a_duration_can_be_added_to_a_time_whatever_the_variables_are_called() {
    for name in 'a'..='l' {
        let mut rig = Rig::running(&format!(
            "SELECT (?{name} + 'PT1M'^^xsd:dayTimeDuration AS ?x) (?{name} + ?span AS ?y) (?v + ?v AS ?z) {WINDOW}
             {{ ?o sosa:resultTime ?{name}; sosa:hasSimpleResult ?v BIND(NOW() - ?{name} AS ?span) }}"
        ));
        rig.read("b", 1, &[2.0]);
        assert_eq!(rig.until(10).rows("q"), ["0..10 x=2026-01-01T00:01:01Z y=2026-01-01T00:00:10Z z=4"]);
    }
}

#[test]
fn a_large_static_part_is_not_multiplied_by_itself_through_a_shared_class() {
    let mut rig = Rig::running(&format!(
        "SELECT (COUNT(*) AS ?n) {WINDOW} {{ ?event a ?class; <urn:t:title> ?title .
           ?a a ?class; sosa:madeBySensor el:service:b . ?b a ?class; sosa:madeBySensor el:service:b }}"
    ));
    let event = |n| format!("<urn:t:{n}> a <http://www.w3.org/ns/sosa/Observation>; <urn:t:title> {n} .");
    rig.graph("urn:t:events", &(0..3_000).map(event).collect::<String>());
    rig.read("b", 1, &[1.0]);
    assert_eq!(rig.until(10).rows("q"), ["0..10 n=3000"]);
}

#[test]
fn a_window_variable_ranges_over_the_windows_alone() {
    let query = |name: &str, keyword: &str| {
        format!(
            "REGISTER QUERY {name} AS SELECT ?v FROM NAMED WINDOW <w> ON <b> [NOW] FROM NAMED WINDOW <urn:t:w> ON <b> [NOW]
             {{{keyword} ?w {{ ?o sosa:hasSimpleResult ?v }} }} ORDER BY ?v\n"
        )
    };
    let mut rig = Rig::running(&(query("windows", "WINDOW") + &query("graphs", "GRAPH")));
    rig.graph("urn:t:old", "<urn:t:o> <http://www.w3.org/ns/sosa/hasSimpleResult> 9 .");
    rig.read("b", 1, &[1.0]);
    let values = |rig: &Rig, name| {
        rig.rows(name).iter().map(|row| row[row.len() - 1..].to_owned()).collect::<String>()
    };
    rig.until(2);
    assert_eq!([values(&rig, "windows"), values(&rig, "graphs")], ["11", "119"]);
}
