use eventloom_language::{parse_pattern, parse_requests};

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
    check(3_660, "3660d", |n| format!("v@x for {n}d"));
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
    check(10_000, "10000 points", |n| {
        format!("avg(v@[each within 5 m of {}] over 5m)", list(n, |_| "(1, 2)".into()))
    });
}

#[test]
fn clauses_and_prologues() {
    let check = |most: usize, words: &str, text: fn(usize) -> String| {
        parse_requests(&text(most)).unwrap();
        let error = parse_requests(&text(most + 1)).unwrap_err();
        assert!(error.cause.contains(words), "{error}");
    };
    check(100, "100 bounds", |n| format!("detect d: v@x{}", " require price < 5".repeat(n)));
    check(100, "100 conditions", |n| format!("detect d: repeat({n}, v@x) within 1m engine sparql"));
    check(16, "16 MB", |n| {
        let window = "FROM NAMED WINDOW <urn:w> ON v@x [RANGE PT1M STEP PT1M]";
        let query =
            |i| format!("REGISTER RSTREAM q{i} AS SELECT * {window} {{ WINDOW <urn:w> {{ ?s ?p ?o }} }}\n");
        format!("PREFIX p: <urn:{}>\n{}", "p".repeat(1_000_000), (0..n).map(query).collect::<String>())
    });
}
