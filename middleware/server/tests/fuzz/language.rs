//! Requests, continuous queries, formulas and filters.

use std::sync::Arc;

use eventloom_connectors::read_services;
use eventloom_language::{parse_duration, parse_filter, parse_formula, parse_requests};
use eventloom_model::{BadInput, Reading, Request, ServiceId, Timestamp, Value};
use eventloom_runtime::{Node, Pace, Settings};
use eventloom_semantic::{Continuous, Syntax, read_queries, read_requests, write_request};

use crate::{corpus, fuzz, text};

/// Whether it was taken. If not, the error must be one that can be shown.
pub fn is_taken<T>(outcome: Result<T, BadInput>, check: impl FnOnce(T)) -> bool {
    let explain =
        |error: BadInput| assert!(!error.cause.is_empty() && error.to_string().contains(&error.cause));
    outcome.map(check).map_err(explain).is_ok()
}

fn check_printing(requests: Vec<Request>) {
    for request in requests {
        assert_eq!(parse_requests(&request.to_string()), Ok(vec![request.clone()]));
        let canonical = request.pattern.canonical();
        assert_eq!(canonical.canonical(), canonical);
    }
}

#[test]
fn requests() {
    let examples = [corpus::published("loom", "loom"), corpus::own("requests")].concat();
    fuzz(examples, 3_000, |bytes| is_taken(parse_requests(&text(bytes)), check_printing));
}

#[test]
fn continuous_queries() {
    fuzz(corpus::published("rq", "sparql"), 1_000, |bytes| {
        is_taken(read_queries(&text(bytes), None), check_printing)
    });
}

#[test]
fn requests_in_rdf() {
    let requests = corpus::own("requests").into_iter().flat_map(|one| parse_requests(&text(&one)).unwrap());
    fuzz(requests.map(|request| write_request(&request).into_bytes()).collect(), 500, |bytes| {
        is_taken(read_requests(bytes, Syntax::Turtle), |(requests, _)| {
            requests.iter().for_each(|request| _ = parse_requests(&request.to_string()).unwrap());
        })
    });
}

#[test]
fn formulas_filters_and_durations() {
    fuzz(corpus::own("expressions"), 5_000, |bytes| {
        let text = text(bytes);
        is_taken(parse_formula(&text), drop)
            | is_taken(parse_filter(&text), drop)
            | is_taken(parse_duration(&text), |length| {
                assert_eq!(parse_duration(&length.to_string()), Ok(length));
            })
    });
}

/// A number that parses may still overflow in a plan or a window.
#[test]
fn what_parses_can_be_run() {
    let (descriptions, _) = read_services(&corpus::own("services")[0], None).unwrap();
    let evaluator = Arc::new(Continuous::new(Arc::default()));
    fuzz(corpus::own("requests"), 1_000, move |bytes| {
        let Ok(requests) = parse_requests(&text(bytes)) else { return false };
        let mut node = Node::new(Settings::new(Pace::Replay), Timestamp::MIN);
        node.set_evaluator(evaluator.clone());
        node.handle_descriptions(Timestamp::MIN, &descriptions);
        let outcomes = requests.into_iter().map(|request| node.submit(Timestamp::MIN, request));
        let refusals: Vec<_> = outcomes.filter_map(Result::err).map(|refusal| refusal.to_string()).collect();
        let time = |step: u32| Timestamp(1_767_225_600_000 + i64::from(step) * 700);
        node.begin(time(0));
        for step in 0..16 {
            let values = vec![Value::number(f64::from(step * 7 % 10)); 1 + step as usize % 2];
            node.handle_reading(time(step), ServiceId(step % 2), Reading::at(time(step), values));
        }
        node.finish();
        refusals.is_empty()
    });
}
