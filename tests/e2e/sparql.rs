//! The SPARQL 1.1 Protocol.

use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::blocking::RequestBuilder;
use reqwest::{Method, Url};
use serde_json::json;

use crate::program::{Server, folder};

const QUERY: &str = "application/sparql-query";
const UPDATE: &str = "application/sparql-update";
const FORM: &str = "application/x-www-form-urlencoded";
const CITY: &str = "INSERT DATA {
    GRAPH <urn:north> { <urn:a> el:observes 'speed'; el:feature 'Åby' }
    GRAPH <urn:south> { <urn:b> el:observes 'speed'; el:feature 'Viby' } }";
const FEATURES: &str = "SELECT ?f { [] el:feature ?f } ORDER BY ?f";

fn encoded(fields: &[(&str, &str)]) -> String {
    Url::parse_with_params("form:", fields).unwrap().query().unwrap_or_default().to_owned()
}

/// The status, the media type and the body.
pub fn reply(call: RequestBuilder) -> (u16, String, String) {
    let response = call.send().unwrap();
    let media_type = response.headers().get("content-type").map_or("", |value| value.to_str().unwrap());
    let media_type = media_type.split(';').next().unwrap().to_owned();
    (response.status().as_u16(), media_type, response.text().unwrap())
}

fn get(server: &Server, fields: &[(&str, &str)]) -> RequestBuilder {
    server.call(Method::GET, &format!("/sparql?{}", encoded(fields)))
}

fn post(
    server: &Server,
    fields: &[(&str, &str)],
    media_type: &str,
    body: impl Into<Vec<u8>>,
) -> RequestBuilder {
    let call = server.call(Method::POST, &format!("/sparql?{}", encoded(fields)));
    call.header("content-type", media_type).body(body.into())
}

fn rows(call: RequestBuilder) -> Vec<String> {
    let (status, _, body) = reply(call.header("accept", "text/csv"));
    assert_eq!(status, 200, "{body}");
    body.lines().skip(1).map(str::to_owned).collect()
}

fn city() -> Server {
    let server = Server::start(&[]);
    server.post("/sparql", UPDATE, CITY);
    server
}

#[test]
fn every_way_of_asking_is_answered_in_the_type_that_the_reply_names() {
    let server = city();
    let (select, construct) =
        ("SELECT ?s { ?s el:feature 'Åby' }", "CONSTRUCT WHERE { ?s el:feature 'Åby' }");
    let (json, xml) = ("application/sparql-results+json", "application/sparql-results+xml");
    for (query, accept, chosen, mark) in [
        (select, "*/*", json, r#""value":"urn:a""#),
        (select, "text/html, image/gif, *; q=.2, */*; q=.2", json, r#""value":"urn:a""#),
        (select, &format!("{json};q=0.5, {xml}; charset=utf-8, text/turtle"), xml, "<uri>urn:a</uri>"),
        (select, "text/turtle, text/csv;q=0.9, */*;q=0.1", "text/csv", "s\r\nurn:a\r\n"),
        (select, "text/tab-separated-values, text/plain", "text/tab-separated-values", "?s\n<urn:a>\n"),
        ("ASK { ?s el:feature 'Åby' }", &format!("application/rdf+xml, {xml}"), xml, "<boolean>true"),
        (construct, &format!("{json}, */*;q=0.1"), "text/turtle", "<urn:a> <urn:eventloom:feature> \"Åby\""),
        (construct, &format!("{xml}, application/rdf+xml"), "application/rdf+xml", "rdf:about=\"urn:a\""),
        (construct, "text/turtle;q=0.1, application/ld+json", "application/ld+json", r#""@id":"urn:a""#),
    ] {
        let mut calls = vec![get(&server, &[("query", query)])];
        for charset in ["", "; charset=UTF-8", ";charset=\"utf-8\""] {
            calls.push(post(&server, &[], &format!("{QUERY}{charset}"), query));
            calls.push(post(&server, &[], &format!("{FORM}{charset}"), encoded(&[("query", query)])));
        }
        for call in calls {
            let (status, media_type, body) = reply(call.header("accept", accept));
            assert_eq!((status, &*media_type), (200, chosen), "{accept}: {body}");
            assert!(body.contains(mark), "{accept}: {body}");
        }
    }
    let latin = b"SELECT ?s { ?s el:feature '\xc5by' }";
    assert_eq!(rows(post(&server, &[], &format!("{QUERY}; charset=ISO-8859-1"), latin)), ["urn:a"]);
}

#[test]
fn parameters_choose_the_graphs() {
    let server = city();
    let (north, south) = (("default-graph-uri", "urn:north"), ("default-graph-uri", "urn:south"));
    let from_north = "SELECT ?f FROM <urn:north> { [] el:feature ?f }";
    assert_eq!(rows(get(&server, &[("query", FEATURES)])), ["Viby", "Åby"]);
    assert_eq!(rows(get(&server, &[("query", from_north), south])), ["Viby"]);
    assert_eq!(rows(post(&server, &[north, south], QUERY, FEATURES)), ["Viby", "Åby"]);
    let named = encoded(&[("query", "SELECT ?g { GRAPH ?g {} }"), ("named-graph-uri", "urn:south")]);
    assert_eq!(rows(post(&server, &[], FORM, named)), ["urn:south"]);

    let note = "INSERT { ?s rdfs:label 'default' . ?t rdfs:label 'named' }
        WHERE { ?s el:feature [] GRAPH ?g { ?t el:feature [] } }";
    let using = [("using-graph-uri", "urn:north"), ("using-named-graph-uri", "urn:south")];
    assert_eq!(reply(post(&server, &using, UPDATE, note)).0, 200);
    let labels = "SELECT ?s ?text { ?s rdfs:label ?text } ORDER BY ?s";
    assert_eq!(rows(get(&server, &[("query", labels)])), ["urn:a,default", "urn:b,named"]);
}

#[test]
fn a_wrong_call_gets_its_status_and_changes_nothing() {
    let server = city();
    let (ask, clear) = (("query", "ASK {}"), ("update", "CLEAR ALL"));
    let with = "WITH <urn:north> DELETE { ?s ?p ?o } WHERE { ?s ?p ?o }";
    for (call, expected, word) in [
        (get(&server, &[clear]), 400, "GET"),
        (get(&server, &[ask, ask]), 400, "exactly one"),
        (get(&server, &[("query", "CLEAR ALL")]), 400, "not valid SPARQL"),
        (get(&server, &[ask, ("default-graph-uri", "no iri")]), 400, "absolute IRI"),
        (get(&server, &[ask]).header("accept", "image/png"), 406, "Accept"),
        (server.call(Method::GET, "/sparql?query=ASK%7B%7D%23%C5"), 400, "not valid UTF-8"),
        (server.call(Method::PUT, "/sparql"), 405, "method"),
        (post(&server, &[], FORM, encoded(&[ask, clear])), 400, "exactly one"),
        (post(&server, &[clear], UPDATE, "CLEAR ALL"), 400, "exactly one"),
        (post(&server, &[], "text/plain", "ASK {}"), 415, "not SPARQL"),
        (post(&server, &[], &format!("{QUERY}; charset=runic"), "ASK {}"), 400, "charset"),
        (post(&server, &[("default-graph-uri", "urn:north")], UPDATE, "CLEAR ALL"), 400, "using-graph-uri"),
        (post(&server, &[("using-graph-uri", "urn:south")], UPDATE, with), 400, "one place"),
        (post(&server, &[], UPDATE, "DROP GRAPH <urn:north>; LOAD <urn:elsewhere>"), 400, "LOAD"),
    ] {
        let (status, media_type, body) = reply(call);
        assert_eq!((status, &*media_type), (expected, "application/problem+json"), "{body}");
        assert!(body.contains(word), "{body}");
    }
    assert_eq!(rows(get(&server, &[("query", FEATURES)])), ["Viby", "Åby"]);
}

#[test]
fn a_limited_token_reads_only_its_services_and_writes_nothing() {
    let (admin, limited) = ("a".repeat(16), "b".repeat(16));
    let config = "[tokens.all]\nrole = 'admin'\nsecret.file = 'all'\n\
                  [tokens.north]\nrole = 'admin'\nsecret.file = 'north'\nstreams = ['services/urn:a']";
    let files = folder(&[("city.toml", config), ("all", &admin), ("north", &limited)]);
    let server = Server::start_in(files, &["--config", "city.toml"]);
    assert_eq!(reply(post(&server, &[], UPDATE, CITY).bearer_auth(&admin)).0, 200);
    let statuses = || get(&server, &[("query", "SELECT ?s { ?s el:status [] } ORDER BY ?s")]);
    assert_eq!(rows(statuses().bearer_auth(&admin)), ["urn:a", "urn:b"]);
    assert_eq!(rows(statuses().bearer_auth(&limited)), ["urn:a"]);
    for call in [
        get(&server, &[("query", "SELECT * { { ?s ?p ?o } UNION { GRAPH ?g {} } }")]),
        get(&server, &[("query", "DESCRIBE <urn:a> <urn:b> FROM <urn:north> FROM <urn:south>")]),
        server.call(Method::GET, "/sparql"),
        server.call(Method::GET, "/store"),
    ] {
        let (status, _, body) = reply(call.bearer_auth(&limited));
        assert!(status == 200 && (body.contains("Åby") || body.contains("urn:north")), "{body}");
        assert!(["urn:b", "urn%3Ab", "Viby", "south"].iter().all(|word| !body.contains(word)), "{body}");
    }
    let south = |method| server.call(method, "/store?graph=urn:south").header("content-type", "text/turtle");
    assert_eq!(reply(south(Method::GET).bearer_auth(&limited)).0, 404);
    for call in [
        post(&server, &[], UPDATE, "DROP ALL"),
        south(Method::PUT),
        south(Method::POST),
        south(Method::DELETE),
    ] {
        assert_eq!(reply(call.bearer_auth(&limited)).0, 403);
    }
}

#[test]
fn costly_queries_are_stopped_while_events_flow() {
    let server = city();
    let ring: String =
        (0..1_500).map(|n| format!("<urn:n{n}> rdfs:seeAlso <urn:n{}> .", (n + 1) % 1_500)).collect();
    server.post("/sparql", UPDATE, &format!("INSERT DATA {{ {ring} }}"));
    server.post("/api/v1/services", "application/json", r#"{"id": "s", "feature": "f", "observes": ["x"]}"#);
    server.post("/api/v1/requests", "text/plain", "detect high: x@f > 1");
    let values: String = (0..12).map(|n| format!("VALUES ?v{n} {{ 0 1 2 3 4 5 6 7 8 9 }}")).collect();
    let (count, product) = ("SELECT (COUNT(*) AS ?n)", "{ ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }");
    let costly = [
        (QUERY, format!("ASK {{ FILTER({}1{}) }}", "(".repeat(50_000), ")".repeat(50_000)), 400),
        (QUERY, format!("ASK {}{}", "{".repeat(50_000), "}".repeat(50_000)), 400),
        (QUERY, format!("{count} {{ {values} }}"), 400),
        (
            QUERY,
            format!("{count} {{ ?a ((rdfs:seeAlso*)*)* ?b . ?b (rdfs:seeAlso*/rdfs:seeAlso*)* ?c }}"),
            422,
        ),
        (QUERY, format!("{count} {product}"), 422),
        (QUERY, format!("SELECT * {product}"), 422),
        (QUERY, format!("SELECT * {product} ORDER BY ?i ?a LIMIT 1"), 422),
        (UPDATE, format!("INSERT {{ ?a ?d ?g }} WHERE {product}"), 400),
    ];
    let (is_over, mut sent) = (AtomicBool::new(false), 0);
    std::thread::scope(|scope| {
        let calls = costly.map(|(media_type, text, expected)| {
            let call = post(&server, &[], media_type, text);
            scope.spawn(move || (reply(call), expected))
        });
        scope.spawn(|| {
            let replies = calls.map(|call| call.join());
            is_over.store(true, Ordering::Relaxed);
            for ((status, _, body), expected) in replies.map(Result::unwrap) {
                assert_eq!(status, expected, "{body}");
            }
        });
        while !is_over.load(Ordering::Relaxed) {
            let reading = json!({"service": "s", "time": 1_767_225_600 + sent, "x": 2 + sent}).to_string();
            assert_eq!(server.post("/api/v1/events", "application/json", &reading)["accepted"], 1);
            sent += 1;
            server.matches("high", sent);
        }
    });
    assert!(sent > 2, "only {sent} readings got through");
    assert_eq!(rows(get(&server, &[("query", "SELECT ?f { <urn:a> el:feature ?f }")])), ["Åby"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_sort_of_wide_and_nearly_empty_rows_is_stopped() {
    let server = city();
    let list = |item: fn(usize) -> String| (0..999).map(item).collect::<String>();
    let (columns, cells) =
        (list(|n| format!("?v{n} ")), list(|n| if n == 998 { "1" } else { "UNDEF " }.into()));
    let (many, few) = (list(|n| format!("{n} ")), "1 ".repeat(200));
    let wide = format!(
        "SELECT * {{ VALUES ({columns}) {{ ({cells}) }} VALUES ?x {{ {many} }} VALUES ?y {{ {few} }} }} ORDER BY ?x LIMIT 1"
    );
    let (status, _, body) = reply(post(&server, &[], QUERY, wide));
    assert!(status == 422 && body.contains("MiB"), "{body}");
    assert_eq!(rows(get(&server, &[("query", FEATURES)])), ["Viby", "Åby"]);
}

#[test]
fn rdflib_and_sparql_wrapper_work() {
    let server = Server::start(&[]);
    let output = crate::program::python("sparql_clients.py").arg(&server.url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
