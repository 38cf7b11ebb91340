use eventloom_language::{parse_pattern, parse_requests};

/// `«` and `»` mark what the error must underline. Its cause or remedy must hold `words`.
fn check(marked: &str, words: &str) {
    let text = marked.replace(['«', '»'], "");
    let error = parse_requests(&text).expect_err(marked);
    let spot = error.spot.as_ref().unwrap();
    let underlined: String = spot.excerpt.chars().take(spot.marked.end).skip(spot.marked.start).collect();
    let (before, rest) = marked.split_once('«').unwrap();
    assert_eq!(underlined, rest.split_once('»').unwrap().0, "{error}");
    assert_eq!(error.line, Some(before.split('\n').count()), "{error}");
    assert_eq!(spot.column, before.rsplit('\n').next().unwrap().chars().count() + 1, "{error}");
    assert!(format!("{} {}", error.cause, error.remedy).contains(words), "{error}");
    assert!(!error.remedy.is_empty());
}

fn check_patterns(cases: &[(&str, &str)]) {
    cases.iter().for_each(|(pattern, words)| check(&format!("detect x:\r\n  {pattern}"), words));
}

#[test]
fn near_spellings() {
    check_patterns(&[
        ("seq(v@a, v@b) «withn» 5m", "`within`?"),
        ("«sqe»(v@a, v@b)", "`seq`?"),
        ("avg(v@[each within 5 m of (1, 2), (3, 4) «eihter» way] over 5m)", "`either`?"),
        ("«agv»(v@a over 5m)", "`avg`?"),
        ("avg(v@a «ovre» 5m)", "`over`?"),
        ("v@a > 1 «requires» price < 1", "`require`?"),
        ("v@a require «acuracy» > 0.9", "`accuracy`?"),
        ("v@a prefer «cost» 1", "price"),
        ("v@a adapt «globl»", "`global`?"),
        ("all(v@a as before) where «befor» > 1", "`before`?"),
        ("v@a > 5 «km/hr»", "`km/h`?"),
        ("v@a > 5 «celcius»", "`celsius`?"),
    ]);
}

#[test]
fn syntax() {
    check_patterns(&[
        ("seq(v@ø > 1,\n v@ø <«)» within 5m", "signal or a value"),
        ("all(v@a«»\n\n", "the end of the text"),
        ("v@a «=» 1", "`==`"),
        ("v@a «<»> 1", "`!=`"),
        ("v@a > 1 «&»& v@a < 2", "`and`"),
        ("1 < v@a «<» 2", "chained"),
        ("«speed» < 20", "property@feature"),
        ("v@a == «\"»open\n\"", "not closed"),
        ("v@\"a«\\q»\"", "escape"),
        ("v@«\"\"»", "empty"),
        ("v@«<»urn:a b>", "IRI"),
        ("v@a > «1e999»", "too large"),
        ("v@a for «1.5ms»", "whole number"),
        ("v@a for 5«moments»", "ms, s, m"),
        ("v@a for 1«mo»", "months"),
        ("v@a for «5m1h»", "longest unit"),
        ("v@a as «true»", "keyword"),
        ("v@a > 1 «within» 5m", "after an operator"),
        ("v@a > 1 and «any»(v@b)", "operator over events"),
    ]);
}

#[test]
fn operators() {
    check_patterns(&[
        ("«seq»(v@a, v@b)", "within"),
        ("any(all(v@a, v@b) within 1s, «repeat»(2, v@c))", "within"),
        ("«atleast(3, v@a, v@b)» within 1s", "has 2"),
        ("atleast(«0», v@a)", "from 1"),
        ("«repeat(2, v@a, v@b)» within 1s", "one pattern"),
        ("seq(«no» v@a, v@b)", "follow a step"),
        ("all(v@a, «no» v@b, v@c)", "`seq`"),
        ("seq(v@a, «no v@b»)", "needs a duration"),
        ("seq(v@a, «no v@b for 1s», v@c)", "only end"),
        ("seq(v@a, no v@b, «no v@c for 1s»)", "straight after"),
        ("seq(v@a, «no v@b» as b, v@c)", "label"),
        ("all(any(v@a as a)) where «a» > 1", "own conditions"),
        ("all(v@a as a) where «v»@a > 1", "reads labels"),
        ("all(v@a as a) where a > «1 km»", "no unit"),
        ("all(v@a as a, v@b > «a») within 1s", "labels belong in `where`"),
    ]);
}

#[test]
fn conditions() {
    check_patterns(&[
        ("«1 < 2»", "no signal"),
        ("«on@a and v@b < 5»", "`on@a == true`"),
        ("«if(on@a, 1, 2) > 1»", "not a test"),
        ("«during(\"sat\")»", "no signal"),
        ("«silent(v@a) or sum(v@a per 1h) > 1»", "mixed"),
        ("«duration(v@a per 1h)»", "takes a test"),
        ("«twavg(v@a > 1 per 1h)»", "duration(TEST"),
        ("«twavg(avg(v@a over 1m) per 1h)»", "current values"),
        ("«twavg(v@a - v@b over 5)»", "one signal"),
        ("percentile(«101», v@a over 5)", "0 to 100"),
        ("percentile(«v»@a over 5)", "percentile(95"),
        ("«mod(v@a)»", "number of arguments"),
        ("max(v@a«)» > 1", "window"),
        ("volts@a * amps@a > «5 kW»", "product"),
        ("integral(v@a per 1h) > «5 kW»", "kWh"),
        ("rate(v@a per 1h) > «5 L»", "L/min"),
        ("«2 km» < duration(v@a > 1 per 1h)", "cannot be converted"),
        ("v@a > 1 and during(«\"mon-fir\"»)", "`fir` is not a day"),
        ("v@a > 1 and during(«\"8am-6pm\"»)", "24-hour"),
        ("v@a > 1 and during(«\"08:00-25:00\"»)", "24-hour"),
        ("v@a > 1 and during(«\"mon,wed 08:00-12:00\"»)", "each day its hours"),
        ("«v@a > avg(v@a per 1m)»", "mixed"),
        ("«min(v@a per 1h) > avg(v@a per 1m)»", "mixed"),
        ("«min(v@a per 3) > min(v@b per 3)»", "one signal"),
        ("min(«v@[each] per 3»)", "one signal"),
        ("min(v@a per 1m) «for 1s»", "closes"),
        ("cov(«v@a» over 1m)", "exactly two"),
        ("corr(«v@a, v@[each]» over 1m)", "one feature"),
        ("«v@[each]» > 1", "aggregate"),
        ("prev(v@a, «0»)", "from 1"),
        ("min(v@a over «0s»)", "zero"),
        ("min(v@a over 3 «every» 1s)", "window of time"),
        ("min(v@a since «\"2020-01-01T00:00\"»)", "offset"),
        ("min(v@a «from \"2020-01-01T00:00Z\" to \"2020-01-01T00:00Z\"»)", "end after"),
        ("v@(«91», 0)", "latitude"),
        ("v@nearest((1, 2), «-1 m»)", "negative"),
        ("v@a > 1 km and v@a < «2 kg»", "cannot be converted"),
        ("t@a > 1 °C and t@a - prev(t@a) > «9 °F»", "difference"),
        ("cov(v@a, v@b over 1m) > «1 km»", "no unit"),
    ]);
}

#[test]
fn clauses() {
    check_patterns(&[
        ("v@a require accuracy «<=» 0.9", "accuracy >="),
        ("v@a require price «>» 1", "price <="),
        ("v@a require accuracy >= «90»", "90%"),
        ("v@a require price <= «5%»", "percentage"),
        ("v@a require latency <= 2«ticks»", "250ms"),
        ("v@a zone «\"Berlin\"»", "`Europe/Berlin`?"),
        ("v@a zone «\"Europe/Berlim\"»", "`Europe/Berlin`?"),
        ("sum(v@a over 7d every 1d) «zone \"Europe/Berlin\"»", "steps by UTC"),
        ("all(v@a > 1, v@b > 1) within 1m «clear»", "clear when"),
        ("«v@a > v@b» engine sparql", "current values of several signals"),
        ("«increase(v@a per 1h)» engine sparql", "`increase(v@a per 1h)`"),
        ("«sum(v@a per 1mo)» engine sparql", "UTC"),
        ("v@a prefer «price -1»", "negative"),
        ("v@a «prefer price 0»", "zero"),
        ("v@a prefer price 1, «price» 2", "twice"),
        ("v@a adapt local «adapt» never", "twice"),
        ("v@a wait «61m»", "1h"),
        ("v@a priority «critcal»", "`critical`?"),
        ("v@a overload «drop»", "`shed`"),
        ("v@a overload shed «priority critical»", "cannot have an `overload` clause"),
        ("v@a improve by «100%»", "below 100%"),
    ]);
}

#[test]
fn rules_on_states_are_led_to_the_form_that_finds_them() {
    check_patterns(&[
        ("«all»(v@a == true, v@b < 5 for 2m)", "`a and b for 2m`"),
        ("v@a == true for 2m «and» v@b < 5", "a and b for 2m"),
        ("(v@a == true and v@b < 5 «for» 2m)", "outside its brackets"),
        ("v@a < 5 «during»(\"08:00-18:00\")", "with `and`"),
        ("silent(v@a«,» 10m)", "silent(x) for 10m"),
        ("«no» v@a for 10m", "`silent(x) for 5m`"),
        ("«silent(v@a) > 1h»", "silent(x) for 10m"),
        ("«coverage(v@a per 1h) < 90»", "90%"),
    ]);
}

#[test]
fn headings() {
    check("«»", "`detect`");
    check("detect a: v@a\ndetect «a»: v@b", "earlier request");
    check("detect a: v@«$r»", "for each");
    check("detect a for each $road: v@«$raod»", "`$road`?");
    check("detect a «for each $r»: v@a", "no signal uses");
    check("detect a for each $r matching «{ ?road a ?c }»: v@$r", "?r");
    check("detect a for each $r matching «{» ?r a '}: v@$r", "not closed");
}

#[test]
fn a_services_pattern_has_no_variables_or_clauses() {
    assert!(parse_pattern("v@$r > 1").unwrap_err().cause.contains("not declared"));
    assert!(parse_pattern("v@a > 1 adapt never").unwrap_err().cause.contains("`adapt`"));
}

#[test]
fn a_spot_counts_the_accents_that_were_typed_apart() {
    check_patterns(&[
        ("ma\u{30a}l@ga\u{30a}rd == \"bla\u{30a}\" «&» 1", "`and`"),
        ("all(v@a as sma\u{30a}) where sma\u{30a} > «sta\u{30a}l»", "own conditions"),
        ("v@\"a\u{30a}«\\q»\"", "escape"),
    ]);
}
