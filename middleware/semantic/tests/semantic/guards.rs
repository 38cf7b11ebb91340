use eventloom_model::Descriptions;

use super::*;

fn nest(open: &str, close: &str, depth: usize) -> String {
    format!("{}1{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nothing_opens_a_connection() {
    let registry = Registry::new();
    let service = "SERVICE SILENT <urn:t:elsewhere> {}";
    for pattern in [service.into(), format!("FILTER(1 IN (!EXISTS {{ {service} }}))")] {
        assert_mentions(ask(&registry, &format!("ASK {{ {pattern} }}")).unwrap_err(), &["SERVICE"]);
        assert_mentions(
            registry.update(&format!("INSERT {{}} WHERE {{ {pattern} }}")).unwrap_err(),
            &["SERVICE"],
        );
    }
    assert_mentions(registry.update("LOAD SILENT <urn:t:elsewhere>").unwrap_err(), &["LOAD"]);
    let remote = br#"{"@context": "urn:t:elsewhere", "@id": "urn:t:a"}"#;
    assert_mentions(registry.load(remote, Syntax::JsonLd).unwrap_err(), &["never fetched"]);
}

#[test]
fn texts_that_would_exhaust_the_parser_are_refused() {
    let registry = Registry::new();
    for (expression, cause) in [
        (nest("(", ")", 5_000), "deeper"),
        (format!("?a<{}&&?b>1", nest("(", ")", 5_000)), "deeper"),
        (format!("?a<'>'||{}||''", nest("(", ")", 5_000)), "comparison"),
        ("1+".repeat(50_000) + "1", "tokens"),
        (nest("!(", ")", 28), "too deeply"),
        (nest("(", " IN (1, 2, 3, 4))", 28), "each IN"),
        (nest("regex(", ", 'a')", 28), "too deeply"),
        (format!("EXISTS {{ {} }}", "?a ?b ?c .".repeat(400)), "patterns"),
        (format!("'{}'", "x".repeat(17 << 20)), "longer"),
    ] {
        assert_mentions(ask(&registry, &format!("ASK {{ FILTER({expression}) }}")).unwrap_err(), &[cause]);
        let update = format!("INSERT {{}} WHERE {{ FILTER({expression}) }}");
        assert_mentions(registry.update(&update).unwrap_err(), &[cause]);
    }
}

#[test]
fn what_is_merely_long_is_answered() {
    let rows: String = (0..10_000).map(|n| format!("(<urn:t:{n}> <urn:t:a#b>)")).collect();
    let tests: String = (0..100).map(|n| format!("FILTER(!REGEX('(((((', 'x{n}') && !false) ")).collect();
    for pattern in [
        format!("VALUES (?a ?b) {{ {rows} }}"),
        format!("FILTER({}1)", "1+".repeat(1_900)),
        format!("FILTER({} = 1) # {}\n", nest("(", ")", 30), "(".repeat(99)),
        format!("FILTER({} = '1')", nest("REPLACE(STR(", "), 'a', 'b')", 8)),
        tests,
    ] {
        assert_eq!(ask(&Registry::new(), &format!("ASK {{ {pattern} }}")).unwrap(), ["true"]);
    }
}

#[test]
fn a_query_that_needs_too_much_is_stopped() {
    let registry = loaded(&(0..400).map(|n| format!(":n{n} rdfs:seeAlso :n{} .", n + 1)).collect::<String>());
    let values: String = (0..9).map(|n| format!("VALUES ?v{n} {{ 0 1 2 3 4 5 6 7 8 9 }}")).collect();
    assert_mentions(ask(&registry, &format!("SELECT * {{ {values} }}")).unwrap_err(), &["multiply"]);
    let doubling: String = (0..60).map(|n| format!("BIND(CONCAT(?v{n}, ?v{n}) AS ?v{})", n + 1)).collect();
    for sparql in [
        "SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i } ORDER BY ?a".into(),
        "SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }".into(),
        format!("SELECT * {{ BIND('x' AS ?v0) {doubling} }}"),
    ] {
        assert!(matches!(ask(&registry, &sparql), Err(QueryError::TooCostly(_))), "{sparql}");
    }
    let flood = "INSERT { ?a ?d ?g } WHERE { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }";
    assert_mentions(registry.update(flood).unwrap_err(), &["stopped"]);
    assert_eq!(ask(&registry, "SELECT (COUNT(*) AS ?n) { :n0 rdfs:seeAlso* ?b }").unwrap(), ["n", "401"]);
}

#[test]
fn documents_that_would_exhaust_a_parser_are_refused() {
    let entities: String = (1..30).map(|n| format!("<!ENTITY e{n} '&e{0};&e{0};'>", n - 1)).collect();
    let xml = format!("<!DOCTYPE r [ <!ENTITY e0 'x'> {entities} ]><r/>");
    assert_mentions(Registry::new().load(xml.as_bytes(), Syntax::RdfXml).unwrap_err(), &["entity"]);
    let json = nest(r#"{"@context":"#, "}", 10_000);
    assert_mentions(Registry::new().load(json.as_bytes(), Syntax::JsonLd).unwrap_err(), &["deeper"]);
    let registry = loaded(&format!(":a {SPEED}; rdfs:seeAlso {} .", nest("[ rdfs:seeAlso ", "]", 10_000)));
    assert!(registry.describe("a").is_some() && registry.remove("a").unwrap().is_some());
    assert!(dump(&registry).is_empty());
}

#[test]
fn xml_tags_are_limited_in_attributes_and_namespaces() {
    let load = |body: String| {
        let root = "rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:e='http://e/'";
        Registry::new().load(format!("<{root}>\n{body}</rdf:RDF>").as_bytes(), Syntax::RdfXml).map(drop)
    };
    let tag = |name: &str, count: usize| {
        let attributes: String = (0..count).map(|n| format!(" {name}{n}='http://e/'")).collect();
        format!("<e:Thing{attributes}></e:Thing>")
    };
    load(tag("e:p", 1000)).unwrap();
    assert_mentions(load(tag("e:p", 1001)).unwrap_err(), &["1000 attributes", "line 2"]);
    load(tag("xmlns:n", 998).repeat(3)).unwrap();
    assert_mentions(load(tag("xmlns:n", 999)).unwrap_err(), &["1000 namespaces"]);
    let nested = nest("<e:Thing xmlns:n='http://e/'><e:p>", "</e:p></e:Thing>", 999);
    assert_mentions(load(nested).unwrap_err(), &["1000 namespaces"]);
}

#[test]
fn passwords_are_neither_kept_nor_shown() {
    let address = "amqp://ann:sesame@bus.invalid";
    let grounding =
        format!("owls:supports [ ces:hasServerAddress '{address}', <{address}>; :password 'sesame' ]");
    let registry = Registry::new();
    let warnings = load(&registry, &format!(":a {SPEED}; {grounding} .")).unwrap().warnings;
    registry.update(&format!("INSERT DATA {{ :b {SPEED}; {grounding} }}")).unwrap();
    registry
        .update("INSERT { :b rdfs:comment ?a } WHERE { BIND(CONCAT('amqp://ann:ses', 'ame@h') AS ?a) }")
        .unwrap();
    let service =
        Service { id: "c".into(), quality_stream: Some(address.into()), ..services(&registry).remove(0) };
    registry.put(&Descriptions { services: vec![service], ..Descriptions::default() }).unwrap();
    assert_eq!(services(&registry)[2].quality_stream.as_deref(), Some("amqp://ann@bus.invalid"));

    let errors = [
        load(&registry, &format!(":d :p '{address}' oops .")),
        load(&registry, ":d :p <amqp://ann:open sesame@bus.invalid> ."),
        load(&registry, ":d :password 'sesame' oops ."),
        load(&registry, &format!(":d {SPEED}; el:period '{address}' .")),
        registry.update(&format!("INSERT DATA {{ :d :p '{address}' oops }}")),
    ];
    let shown = errors.map(|error| error.unwrap_err().to_string());
    let everything = [&shown[..], &warnings, &dump(&registry)].concat().concat();
    assert!(!everything.contains("sesame"), "{everything}");
    assert_mentions(warnings.concat(), &["passwords"]);
}

#[test]
fn a_hierarchy_may_have_cycles_but_not_any_height() {
    let chain = |links: std::ops::Range<usize>| -> String {
        links.map(|n| format!(":c{n} rdfs:subClassOf :c{} .", n + 1)).collect()
    };
    let refusal = ["more than 1000 subclass statements", "urn:t:c"];
    assert_mentions(load(&Registry::new(), &chain(0..100_000)).unwrap_err(), &refusal);
    let registry = loaded(&(chain(0..999) + ":c999 rdfs:subClassOf :c0 ."));
    assert_mentions(load(&registry, &chain(999..1_000)).unwrap_err(), &refusal);
    assert_eq!(registry.descriptions().vocabulary.subclasses.len(), 1_000);
}

#[test]
fn a_hierarchy_is_as_high_as_it_is_with_its_synonyms_joined() {
    let each = |count: usize, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let steps = each(1_001, |n| format!(":c{n} rdfs:subClassOf :d{n} ."));
    let joints: [fn(usize) -> String; 3] = [
        |n| format!(":d{n} owl:equivalentClass :c{} .", n + 1),
        |n| format!(":c{} owl:sameAs :d{n} .", n + 1),
        |n| format!(":e{n} el:equivalentTo 'd{n}', 'c{}' .", n + 1),
    ];
    for joint in joints {
        let (refusal, all) = (["more than 1000 subclass statements"], each(1_000, joint));
        for (first, second) in [(&steps, &all), (&all, &steps)] {
            assert_mentions(load(&loaded(first), second).unwrap_err(), &refusal);
        }
        let registry = loaded(&(each(999, joint) + &steps));
        assert_eq!(registry.descriptions().vocabulary.subclasses.len(), 1_001);
    }
    let repeated = each(2_000, |n| format!(":v{n} owl:equivalentClass :v; rdfs:subClassOf :w ."));
    assert_eq!(loaded(&repeated).descriptions().vocabulary.subclasses.len(), 2_000);
}

const TOO_MANY_ENDINGS: [&str; 2] = ["more than 1000 local names", "subclasses"];

/// IRIs like `<urn:t:speed/17>`, each related to the property that it is of.
fn numbered(property: &str, relation: &str, count: usize) -> String {
    (0..count).map(|n| format!("<urn:t:{property}/{n}> {relation} :{property} .")).collect()
}

fn equivalents(property: &str, count: usize) -> String {
    numbered(property, "owl:equivalentProperty", count)
}

#[test]
fn equivalents_are_limited_only_where_unrelated_iris_end_as_they_do() {
    let registry = loaded(&equivalents("speed", 3_000));
    load(&registry, &numbered("count", "rdfs:subClassOf", 1_000)).unwrap();
    for one_more in [
        "<urn:t:count/2000> rdfs:subClassOf :count .",
        "<urn:t:count/2000> owl:equivalentProperty :count .",
        ":s a el:Service; el:observes <urn:t:count/2000>; el:feature 'ring' .",
        ":ring a el:Feature; el:class <urn:t:road/2000> .",
    ] {
        assert_mentions(load(&registry, one_more).unwrap_err(), &TOO_MANY_ENDINGS);
    }
    load(&registry, ":s a el:Service; el:observes <urn:t:count/7>; el:feature 'ring' .").unwrap();
    assert_eq!(services(&registry).len(), 1);

    let advised = ["speed", "count"].map(|property| numbered(property, "rdfs:subClassOf", 3_000));
    assert_eq!(loaded(&advised.concat()).descriptions().vocabulary.subclasses.len(), 6_000);
}

#[test]
fn shared_endings_add_up_through_a_hierarchy() {
    let registry = loaded(&(equivalents("speed", 600) + &equivalents("motion", 600)));
    assert_mentions(load(&registry, ":speed rdfs:subClassOf :motion .").unwrap_err(), &TOO_MANY_ENDINGS);
}

#[test]
fn endings_are_counted_when_an_equivalence_goes() {
    let joint = "<urn:t:speed> <http://www.w3.org/2002/07/owl#equivalentProperty> <urn:t:pace> .";
    let registry = loaded(&(equivalents("speed", 1_001) + &equivalents("pace", 1_001) + joint));
    assert_mentions(registry.update(&format!("DELETE DATA {{ {joint} }}")).unwrap_err(), &TOO_MANY_ENDINGS);
}
