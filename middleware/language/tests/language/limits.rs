use eventloom_language::{parse_formula, parse_pattern, parse_requests};
use eventloom_model::{Duration, Observed, Offer, Service, Timestamp, Value};

/// The text made from `most` is usable on a small stack, and that from one more is refused.
fn check(most: usize, words: &str, text: impl Fn(usize) -> String) {
    let (largest, too_large) = (text(most), text(most + 1));
    let work = move || {
        let pattern = parse_pattern(&largest).unwrap();
        assert_eq!(parse_pattern(&pattern.to_string()).as_ref(), Ok(&pattern));
        assert!(!pattern.canonical().to_string().is_empty());
        parse_pattern(&too_large).unwrap_err()
    };
    let error = std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
    assert!(error.cause.contains(words), "{error}");
}

fn check_request(most: usize, words: &str, text: impl Fn(usize) -> String) {
    parse_requests(&text(most)).unwrap();
    let error = parse_requests(&text(most + 1)).unwrap_err();
    assert!(error.cause.contains(words), "{error}");
}

#[test]
fn nesting() {
    for (open, close) in [("any(", ")"), ("(", ")"), ("abs(", ")"), ("not ", ""), ("not (", ")"), ("-", "")] {
        check(100, "100 levels", |n| format!("{}v@x{}", open.repeat(n), close.repeat(n)));
        assert!(parse_pattern(&open.repeat(500_000)).is_err());
    }
}

#[test]
fn long_chains() {
    for link in [" + 1", " and v@x"] {
        check(500, "500 operators", |n| {
            format!("{}v@x{}{}", "any(".repeat(100), link.repeat(n), ")".repeat(100))
        });
    }
}

#[test]
fn repeats() {
    check(1_000, "1000", |n| format!("repeat({n}, v@x) within 1s"));
    check(10, "10000 conditions", |n| format!("repeat({n}, repeat(1000, v@x)) within 1s"));
    check(10_000, "10000 conditions", |n| format!("any({})", vec!["v@x"; n].join(", ")));
    check(4, "4 MB", |n| format!("repeat({n}, repeat(1000, v@{})) within 1s", "x".repeat(1_000)));
}

#[test]
fn windows_and_text() {
    check(1_000_000, "1000000", |n| format!("avg(v@x over {n})"));
    check(1_000_000, "1000000", |n| format!("avg(v@x per {n})"));
    check(1_000_000, "1000000", |n| format!("prev(v@x, {n})"));
    check(3_660, "3660d", |n| format!("v@x for {n}d"));
    check(3_660, "3660d", |n| {
        let end = Timestamp(0) + Duration::seconds(n as i64 * 86_400);
        format!("avg(v@x from \"{}\" to \"{end}\")", Timestamp(0))
    });
    check(100_000, "100000 steps", |n| format!("avg(v@x over {n}s every 1s)"));
    check(4 << 20, "4 MB", |n| format!("v@x{}", " ".repeat(n - 3)));
}

#[test]
fn names_labels_and_places() {
    let list = |n, item: fn(usize) -> String| (0..n).map(item).collect::<Vec<_>>().join(", ");
    check(2_048, "2048 bytes", |n| format!("v@{}", "x".repeat(n)));
    check(2_048, "2048 bytes", |n| format!("v@x as {}", "x".repeat(n)));
    check(1_000, "1000 labels", |n| format!("any({})", list(n, |i| format!("v@x as l{i}"))));
    check(1_000, "1000 places", |n| format!("any({})", list(n, |_| "v@(1, 2)".into())));
    check(1_000, "1000 places", |n| format!("any({})", list(n, |_| "avg(v@[each] over 5m)".into())));
    check(10_000, "10000 points", |n| {
        format!("avg(v@[each within 5 m of {}] over 5m)", list(n, |_| "(1, 2)".into()))
    });
}

#[test]
fn clauses_and_prologues() {
    check_request(100, "100 bounds", |n| format!("detect d: v@x{}", " require price < 5".repeat(n)));
    check_request(100, "100 conditions", |n| format!("detect d: repeat({n}, v@x) within 1m engine sparql"));
    check_request(3_600, "at most 1h", |n| format!("detect d: v@x wait {n}s"));
    check_request(2_048, "2048 bytes", |n| format!("detect {}: v@x", "d".repeat(n)));
    check_request(2_048, "2048 bytes", |n| format!("detect d for each ${0}: v@${0}", "r".repeat(n)));
    check_request(16, "16 MB", |n| {
        let window = "FROM NAMED WINDOW <urn:w> ON v@x [RANGE PT1M STEP PT1M]";
        let query =
            |i| format!("REGISTER RSTREAM q{i} AS SELECT * {window} {{ WINDOW <urn:w> {{ ?s ?p ?o }} }}\n");
        format!("PREFIX p: <urn:{}>\n{}", "p".repeat(1_000_000), (0..n).map(query).collect::<String>())
    });
}

#[test]
fn queries() {
    let query = |streams: String| format!("SELECT * {streams} {{ ?s ?p ?o }}");
    check_request(64, "64 windows", |n| query("FROM STREAM <a> [NOW] ".repeat(n)));
    check_request(100_000, "100000", |n| query(format!("FROM STREAM <a> [ROWS {n}]")));
    check_request(100_000, "100000", |n| query(format!("FROM STREAM <a> [RANGE {n}s STEP 1s]")));
    check_request(2_048, "2048 bytes", |n| query(format!("FROM STREAM <{}> [NOW]", "a".repeat(n))));
}

#[test]
fn formulas_and_constants() {
    assert!(parse_formula(&"a".repeat(4_096)).is_ok());
    assert!(parse_formula(&"a".repeat(4_097)).unwrap_err().cause.contains("4096 bytes"));
    let derive = |formulas: usize, constants: usize| {
        let formula = Some(parse_formula("raw + 1").unwrap().into());
        let derived = |n| Observed { formula: formula.clone(), ..Observed::new(&format!("p{n}"), "x") };
        let mut service = Service::new("s", Offer::Readings((0..formulas).map(derived).collect()));
        service.constants = (0..constants).map(|n| (format!("c{n}").into(), Value::number(1.0))).collect();
        service.derivations().map(|derivations| derivations.len()).map_err(|error| error.cause)
    };
    assert_eq!(derive(100, 100), Ok(100));
    assert_eq!(derive(101, 100), Err("it has 101 formulas".into()));
    assert_eq!(derive(100, 101), Err("it has 101 constants".into()));
}
