//! Templates: what they give, and what bounds their work.

use eventloom_language::{Escape, Template, parse_requests};
use serde_json::json;

fn render(text: &str, escape: Escape) -> Result<String, String> {
    let context = json!({
        "key": "a \"b\" <c> & d", "t": -9.0, "mean": 21.333_333_3, "tiny": 0.000_012_345, "units": {"t": "°C"},
        "many": Vec::from_iter(0..200), "values": {"db": 71}, "long": "x".repeat(1_000),
    });
    Template::parse(text, escape).map_err(|error| error.cause)?.render(&context)
}

#[test]
fn prose_has_sensible_digits_and_shows_what_is_missing() {
    for (text, expected) in [
        ("{{ t }} {{ units.t }}, {{ mean }}, {{ tiny }}, {{ 100 }}", "-9 °C, 21.333, 0.00001234, 100"),
        ("{{ t * 1.8 + 32 }} {{ '%.1f' | format(mean) }} {{ mean | round(1) }}", "15.8 21.3 21.3"),
        ("{{ limit }} {{ units.none.deep }} {{ limit | default(5) }}", "? ? 5"),
        ("{% if t < 0 %}cold{% else %}warm{% endif %} {{ t < 0 }}", "cold true"),
        ("{% for name, value in values | items %}{{ name | upper }}={{ value }}{% endfor %}", "DB=71"),
    ] {
        assert_eq!(render(text, Escape::Prose).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn text_stays_text_in_each_kind_of_document() {
    let body = render(
        r#"{"a": "at {{ key }}", "b": {{ key | tojson }}, "c": {{ values }}, "d": {{ mean }}}"#,
        Escape::Json,
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&body.unwrap()).unwrap(),
        json!({"a": "at a \"b\" <c> & d", "b": "a \"b\" <c> & d", "c": {"db": 71}, "d": 21.333_333_3})
    );
    assert_eq!(
        render("<p>{{ key }}</p>", Escape::Markup).unwrap(),
        "<p>a &quot;b&quot; &lt;c&gt; &amp; d</p>"
    );
    assert_eq!(render("k={{ key }}", Escape::Form).unwrap(), "k=a+%22b%22+%3Cc%3E+%26+d");
}

#[test]
fn no_template_takes_much_time_or_memory() {
    let chain = |step: &str| format!("{{{{ key{} }}}}", step.repeat(40));
    for (text, said) in [
        ("{% for i in range(100000) %}x{% endfor %}".to_owned(), "loop over this"),
        (
            "{% for a in many %}{% for b in many %}{% endfor %}{% endfor %}".to_owned(),
            "more than 20000 steps",
        ),
        ("{% for a in many %}{{ long }}{% endfor %}".to_owned(), "more than 65536 bytes"),
        ("{{ 'x' * 99999999 }}".to_owned(), "multiply"),
        ("{{ 99999999 * (key + key) }}".to_owned(), "multiplies `key`"),
        ("{% set a = key ~ key %}".to_owned(), "this statement"),
        ("{{ '' ~ [key] }}".to_owned(), "build a list"),
        ("{{ '%999999999s' | format(t) }}".to_owned(), "this format"),
        ("{{ key | indent(999999999) }}".to_owned(), "the filter `indent`"),
        (chain(" | tojson"), "more than 65536 bytes"),
        (chain(" | replace('', long)"), "more than 65536 bytes"),
        (chain(" | join(long)"), "more than 65536 bytes"),
        ("x".repeat(9_000), "longer than"),
    ] {
        let why = render(&text, Escape::Prose).unwrap_err();
        assert!(why.contains(said), "{text}: {why}");
    }
}

#[test]
fn the_clauses_of_alarms_are_checked_where_they_are_written() {
    for (clauses, said) in [
        ("severity critical", "only a request with a `clear` clause"),
        ("clear severity urgent", "a severity"),
        ("clear summary \"{{ key \"", "the template cannot be read"),
        ("clear summary hot", "text in quotes"),
        ("clear remind 30m", "`every`"),
        ("clear remind every 10ms", "at least 1s apart"),
    ] {
        let error = parse_requests(&format!("detect hot: heat@lab > 30 {clauses}")).unwrap_err();
        assert!(error.cause.contains(said) && error.spot.is_some(), "{clauses}: {error}");
    }
}
