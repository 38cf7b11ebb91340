//! Remedies for near spellings, and for habits brought from other languages.

use eventloom_model::Unit;

/// Stands for every unit among the tokens that could have come next.
pub const ANY_UNIT: &str = "";

/// The maximum length of a keyword, and of a token quoted in a message.
const LONGEST_TOKEN: usize = 40;

const FOREIGN_SIGNS: [(&str, &str); 10] = [
    ("&", "write `and`"),
    ("|", "write `or`"),
    ("=>", "write `>=`"),
    ("=<", "write `<=`"),
    ("≥", "write `>=`"),
    ("≤", "write `<=`"),
    ("->", "write seq(a, b) for one event after another"),
    ("'", "put text in double quotes"),
    ("‘", "put text in double quotes"),
    (";", "remove it: nothing needs a semicolon"),
];

/// A token as a message quotes it.
pub fn shown(token: &str) -> String {
    let visible = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let start: String = token.chars().take(LONGEST_TOKEN).map(visible).collect();
    format!("`{start}{}`", if token.chars().nth(LONGEST_TOKEN).is_some() { "…" } else { "" })
}

/// Suggests the closest candidate, if one is close.
pub fn near<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    if word.is_empty() || word.len() > LONGEST_TOKEN {
        return None;
    }
    let lower = word.to_lowercase();
    let (distance, best) = (candidates.into_iter())
        .filter(|candidate| *candidate != word)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate))
        .min_by_key(|(distance, _)| *distance)?;
    (distance <= word.chars().count().max(best.chars().count()) / 3)
        .then(|| format!("did you mean `{best}`?"))
}

/// The closest candidate, or else all of them.
pub fn near_or_all(word: &str, candidates: &[&str]) -> String {
    near(word, candidates.iter().copied()).unwrap_or_else(|| format!("use one of: {}", candidates.join(", ")))
}

pub const NUMBER_FORM: &str = "write a number with a decimal point and no thousands separator, as in 1234.5";

/// For a mistake between `before` and `rest` that lies within a number such as `20,5` or `1 000`.
pub fn for_number(before: &str, rest: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let (before, rest) = match rest.strip_prefix(',') {
        Some(decimals) => (before, decimals),
        None => (before.strip_suffix([',', ' ', '\u{a0}', '\u{202f}'])?, rest),
    };
    (before.ends_with(is_digit) && rest.starts_with(is_digit)).then(|| NUMBER_FORM.into())
}

/// For the text `rest`, which starts with `word` and stands where one of `tried` should.
pub fn for_mistake(rest: &str, word: &str, tried: &[&'static str]) -> Option<String> {
    if let Some((_, remedy)) = FOREIGN_SIGNS.iter().find(|(sign, _)| rest.starts_with(sign)) {
        return Some((*remedy).into());
    }
    let after_expression = tried.contains(&"or");
    let remedy = match word.to_lowercase().as_str() {
        "" if rest.starts_with('=') && after_expression => "write `==` to compare",
        "" if rest.starts_with('!') => "write `not`",
        "within" if after_expression => "`within` comes straight after an operator: all(a, b) within 5m",
        "where" if after_expression => {
            "`where` follows an operator: seq(a as x, b as y) within 5m where y > x"
        }
        "as" | "for" if tried.contains(&"where") => "`for` and `as` follow a condition, and not an operator",
        "for"
            if after_expression
                && tried.contains(&")")
                && !tried.contains(&",")
                && !tried.contains(&"for") =>
        {
            "`for` follows the whole condition, outside its brackets: (a or b) and c for 2m"
        }
        "and" | "or" if tried.contains(&"as") && !after_expression => {
            "`for` follows the whole condition: a and b for 2m"
        }
        "during" if after_expression => "join it to the test with `and`: a and during(\"08:00-18:00\")",
        "for" if tried.contains(&",") || tried.contains(&"require") => "`for` comes once, and before `as`",
        _ => {
            let keywords = tried.iter().copied().filter(|token| token.starts_with(char::is_alphabetic));
            let units = Unit::spellings().filter(|_| tried.contains(&ANY_UNIT));
            return near(word, keywords.chain(units));
        }
    };
    Some(remedy.into())
}
