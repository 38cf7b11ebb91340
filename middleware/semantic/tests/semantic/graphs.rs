use super::*;

/// One service in the unnamed graph, and one in each of two named graphs, which share a triple.
fn city() -> Registry {
    let registry = Registry::new();
    let trig = format!(
        "{HEAD} :a {SPEED} . :north {{ :b {SPEED} . :x :p 1 }} :south {{ :c {SPEED}; el:price 2 . :x :p 1 }}"
    );
    registry.load(trig.as_bytes(), Syntax::TriG).unwrap();
    registry
}

/// The rows of a query, sorted and in short.
fn rows(registry: &Registry, sparql: &str) -> String {
    let mut rows = ask(registry, sparql).unwrap().split_off(1);
    rows.sort();
    rows.join(" ").replace("urn:t:", "")
}

fn homes(registry: &Registry) -> String {
    rows(registry, "SELECT ?g ?s { GRAPH ?g { OPTIONAL { ?s el:observes [] } } }")
}

#[test]
fn the_default_graph_of_a_query_is_all_graphs_merged() {
    let registry = city();
    assert_eq!(ids(&registry), ["urn:t:a", "urn:t:b", "urn:t:c"]);
    for (sparql, expected) in [
        ("SELECT ?s { ?s el:observes [] }", "a b c"),
        ("SELECT ?o { :x :p ?o }", "1"),
        ("SELECT ?g { GRAPH ?g { :x :p 1 } }", "north south"),
        ("SELECT ?s { GRAPH :north { ?s el:observes/el:property 'speed' } }", "b"),
        ("SELECT ?s FROM :south { ?s el:observes [] }", "c"),
        ("SELECT ?o FROM :south FROM :north { :x :p ?o }", "1"),
        ("SELECT ?g FROM :south { GRAPH ?g { ?s ?p ?o } }", ""),
        ("SELECT ?g FROM NAMED :south { GRAPH ?g { :x :p 1 } }", "south"),
        ("SELECT ?s FROM NAMED :south { { ?s ?p ?o } UNION { GRAPH :north { ?s ?p ?o } } }", ""),
        ("SELECT ?s FROM :elsewhere { ?s ?p ?o }", ""),
    ] {
        assert_eq!(rows(&registry, sparql), expected, "{sparql}");
    }
}

#[test]
fn graphs_are_managed_as_the_standard_says() {
    for (update, expected, services) in [
        ("CREATE GRAPH :new", "new, north,b south,c", 3),
        ("CREATE SILENT GRAPH :north; DROP SILENT GRAPH :none", "north,b south,c", 3),
        ("CLEAR GRAPH :north", "north, south,c", 2),
        ("DROP GRAPH :north", "south,c", 2),
        ("DROP DEFAULT", "north,b south,c", 2),
        ("CLEAR NAMED", "north, south,", 1),
        ("DROP ALL", "", 0),
        ("ADD :north TO :south", "north,b south,b south,c", 3),
        ("COPY :north TO :south", "north,b south,b", 2),
        ("MOVE :north TO :new", "new,b south,c", 3),
        ("MOVE DEFAULT TO :new", "new,a north,b south,c", 3),
        ("MOVE SILENT :north TO DEFAULT", "south,c", 2),
        ("ADD SILENT :none TO :north", "north,b south,c", 3),
        ("WITH :north DELETE { ?s ?p ?o } WHERE { ?s ?p ?o }", "north, south,c", 2),
        ("INSERT { GRAPH :new { ?a ?b ?c } } USING :south WHERE { ?a ?b ?c }", "new,c north,b south,c", 3),
        ("DELETE WHERE { GRAPH ?g { :c ?p ?o } }", "north,b south,", 2),
    ] {
        let registry = city();
        registry.update(update).unwrap();
        assert_eq!((&*homes(&registry), ids(&registry).len()), (expected, services), "{update}");
    }
}

#[test]
fn a_refused_write_changes_no_graph() {
    let registry = city();
    let before = (quads(&registry), homes(&registry));
    let turtle = |text: &str| {
        registry.add_to_graph(Some("urn:t:new"), &[(format!("{HEAD}{text}").as_bytes(), Syntax::TriG)])
    };
    for (outcome, cause) in [
        (registry.update("CREATE GRAPH :new; CREATE GRAPH :north"), "exists already"),
        (registry.update("DROP GRAPH :north; CLEAR GRAPH :none"), "no graph <urn:t:none>"),
        (registry.update("COPY :none TO :north"), "no graph <urn:t:none>"),
        (registry.update("INSERT DATA { GRAPH :new { :c el:price 3 } }"), "two values"),
        (registry.update("INSERT { GRAPH ?g { :x :p 2 } } WHERE { BIND(BNODE() AS ?g) }"), "blank node"),
        (turtle(":c el:price 3 ."), "two values"),
        (turtle(":c el:status 'up' ."), "live value"),
        (load(&registry, ":c el:status 'up' ."), "live value"),
        (turtle(":other { :x :p 2 }"), "another graph"),
        (registry.drop_graph(Some("north")), "absolute IRI"),
    ] {
        assert_mentions(outcome.unwrap_err(), &[cause]);
    }
    assert_eq!((quads(&registry), homes(&registry)), before);
}

#[test]
fn an_update_that_misses_a_named_graph_says_so() {
    let registry = city();
    for _ in 0..2 {
        assert_mentions(registry.update("DELETE WHERE { :b ?p ?o }").unwrap().warnings.concat(), &["GRAPH"]);
    }
    assert_eq!(ids(&registry).len(), 3);
}

#[test]
fn a_service_is_replaced_and_removed_in_whichever_graph_it_is() {
    let registry = city();
    registry.update("ADD :south TO :north").unwrap();
    assert_eq!(load(&registry, &format!(":c {SPEED}; el:price 5 .")).unwrap().services, ["urn:t:c".into()]);
    registry.remove("b").unwrap().unwrap();
    assert_eq!((&*homes(&registry), ids(&registry).len()), ("north, south,", 2));
}

#[test]
fn a_removal_that_would_break_another_description_gives_the_reason() {
    let registry =
        loaded(&format!(":a {SPEED}; ssn:hasProperty :heat . :b a el:Service; sosa:observes :heat ."));
    assert_mentions(registry.remove("a").unwrap_err(), &["urn:t:b", "which feature"]);
    assert_eq!(ids(&registry).len(), 2);
}

#[test]
fn a_limited_reader_finds_no_trace_of_other_services() {
    let registry = city();
    let shared = ":b sosa:isHostedBy :pole . :pole rdfs:label 'pole'; sosa:hosts :b, :c, [ el:id 'secret'; el:pattern 'a@b' ]";
    registry.update(&format!("INSERT DATA {{ {shared} }}")).unwrap();
    let reader = registry.reader().limited_to(|id| id == "urn:t:b");
    let seen = lines(reader.dataset(Some("application/n-quads")).unwrap()).concat();
    assert_mentions(&seen, &["urn:t:north", "speed", "\"pole\""]);
    assert!(["urn:t:a", "urn:t:c", "south", "secret"].iter().all(|word| !seen.contains(word)), "{seen}");
    assert_eq!(reader.has_graph(Some("urn:t:south")), Ok(false));
}
