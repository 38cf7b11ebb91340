//! The two dialects, and the errors in them.

use eventloom_language::parse_requests;
use eventloom_model::{Duration, Extent, Report};
use eventloom_semantic::{Syntax, read_queries, read_requests, write_request};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const TWO: &str = "\u{feff}# Generated.
PREFIX stream: <http://a.example/s#>
REGISTER DSTREAM stream:first AS
SELECT ?v (\"FROM STREAM <x> # WINDOW\" AS ?from) FROM NAMED WINDOW stream:w ON stream:a [RANGE PT1M30S STEP PT0.5S]
WHERE { WINDOW stream:w { ?o stream:window ?v. FILTER(?v<3 && ?v>1) } } LIMIT 3
require accuracy >= 90% wait 1s

REGISTER QUERY second COMPUTED EVERY 5m AS PREFIX b: <urn:b:>
select * from named stream stream:a [range 1 hour] { graph ?g { ?o b:p ?v } }";

#[test]
fn a_text_of_several_queries_is_stored_and_read_back() {
    let requests = read_queries(TWO, None).unwrap();
    let [first, second] = [0, 1].map(|place| requests[place].pattern.query().unwrap());
    assert_eq!((&*requests[0].name, first.report, requests[0].bounds.len()), ("first", Report::Deleted, 1));
    assert_eq!(first.windows[0].extent, Extent::Hopping { range: Duration(90_000), step: Duration(500) });
    assert_eq!(first.variables, ["from".into(), "v".into()]);
    assert_eq!(
        second.windows[0].extent,
        Extent::Hopping { range: Duration(3_600_000), step: Duration(300_000) }
    );
    let unnamed =
        read_queries("PREFIX : <urn:t:> ASK FROM STREAM :a [TRIPLES 5] { ?s ?p ?o }", Some("my \"own\""));
    for request in requests.into_iter().chain(unnamed.unwrap()) {
        let (exported, _) = read_requests(write_request(&request).as_bytes(), Syntax::Turtle).unwrap();
        assert_eq!(exported[0], request);
        assert_eq!(parse_requests(&request.to_string()), Ok(vec![request]));
    }
}

#[test]
fn an_error_points_at_the_users_own_text() {
    for (marked, said) in [
        ("ASK FROM STREAM <a> [RANGE 5^]{}", "a unit of time"),
        ("ASK FROM STREAM <a> [RANGE ^PT0S]{}", "whole number of milliseconds"),
        ("ASK FROM STREAM <a> [RANGE ^P1M]{}", "whole number of milliseconds"),
        ("ASK FROM STREAM <a> ^[RANGE 1d STEP 1ms]{}", "more than 100000 windows"),
        ("ASK FROM STREAM <a> [ROWS ^0]{}", "a count"),
        ("ASK FROM STREAM ^x:a [NOW]{}", "prefix `x:` is not declared"),
        ("\n^SELECT * { ?s ?p ?o }", "reads no stream"),
        ("ASK FROM NAMED WINDOW ^<w> ON <a> [NOW] { ?s ?p ?o }", "does not use this window"),
        ("ASK FROM NAMED WINDOW <w> ON <a> [NOW] { WINDOW ^<v> {} }", "no window has this name"),
        ("ASK FROM STREAM <a> [NOW] { WINDOW ^?w {} }", "no window has a name"),
        ("ASK FROM STREAM <a> [NOW] { FILTER(^RAND() < 1) }", "evaluated again"),
        ("^DESCRIBE ?o FROM STREAM <a> [NOW] {}", "SELECT, ASK or CONSTRUCT"),
        ("ASK FROM STREAM <a> [NOW] {} require ^speed > 1", "a metric"),
        ("^ASK FROM STREAM <a> [NOW] { SERVICE <urn:t:x> { ?s ?p ?o } }", "SERVICE is refused"),
        ("^ASK FROM STREAM <a> [NOW] { ?s ?p ?o FILTER(<urn:t:f>(?o)) }", "urn:t:f"),
        (
            "PREFIX å: <urn:t:>\nREGISTER QUERY q AS # é\n ASK FROM STREAM <æ>\n[NOW] { 'ø' å:p ?o ;^",
            "not valid SPARQL",
        ),
    ] {
        let (before, _) = marked.split_once('^').unwrap();
        let error = read_queries(&marked.replace('^', ""), None).expect_err(marked);
        let place =
            (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1);
        let (line, column) = (error.line.unwrap(), error.spot.as_ref().unwrap().column);
        assert!((line, column) == place && error.cause.contains(said), "{marked}: {error}");
    }
}

#[test]
fn a_damaged_text_is_refused_or_can_be_stored() {
    let (characters, rng) = (TWO.chars().collect::<Vec<_>>(), &mut StdRng::seed_from_u64(1));
    for _ in 0..2_000 {
        let (mut text, place) = (characters.clone(), rng.gen_range(1..characters.len()));
        match rng.gen_range(0..3) {
            0 => text.truncate(place),
            1 => _ = text.drain(place..characters.len().min(place + rng.gen_range(1..9))),
            _ => text.insert(place, "é\\\"'<>#{}[]():?@ \n".chars().nth(rng.gen_range(0..18)).unwrap()),
        }
        for request in read_queries(&String::from_iter(text), None).unwrap_or_default() {
            assert_eq!(parse_requests(&request.to_string()), Ok(vec![request]));
        }
    }
}
