//! Finds a unit by any of its spellings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::table::{AMBIGUOUS, QUANTITIES};
use crate::local_name;

/// No spelling in the table is longer, in bytes.
const LONGEST: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub code: &'static str,
    /// Units with the same number convert to one another.
    pub quantity: usize,
    pub size: f64,
}

#[derive(Default)]
struct Index {
    symbols: BTreeMap<&'static str, Known>,
    /// By [`in_words`].
    names: BTreeMap<String, Known>,
    /// By [`folded`].
    folded: BTreeMap<String, Vec<Known>>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for (quantity, units) in QUANTITIES.iter().enumerate() {
        for &(code, symbols, codes, names, size) in *units {
            let known = Known { code, quantity, size };
            for symbol in symbols.split_whitespace().chain([code]) {
                index.symbols.insert(symbol, known);
                index.folded.entry(folded(symbol)).or_default().push(known);
            }
            index.symbols.extend(codes.split_whitespace().map(|code| (code, known)));
            index.names.extend(names.split_terminator(", ").map(|name| (in_words(name), known)));
        }
    }
    index
});

/// The unit that a spelling can only mean.
pub(super) fn find(spelling: &str) -> Option<Known> {
    let spelling = Some(local_name(spelling.trim())).filter(|spelling| spelling.len() <= LONGEST)?;
    (INDEX.symbols.get(spelling))
        .or_else(|| INDEX.symbols.get(&*spelling.replace(['^', ' '], "")))
        .or_else(|| INDEX.names.get(&in_words(spelling)))
        .copied()
}

/// The units that a device may mean by a spelling: `C` for Celsius, say, or `KWh` for `kWh`.
pub(super) fn candidates(spelling: &str) -> Vec<Known> {
    let spelling = spelling.trim();
    if let Some(known) = find(spelling) {
        vec![known]
    } else if let Some((_, codes)) = AMBIGUOUS.iter().find(|(symbol, _)| *symbol == spelling) {
        codes.iter().filter_map(|code| find(code)).collect()
    } else if (2..=LONGEST).contains(&spelling.len()) {
        INDEX.folded.get(&folded(spelling)).cloned().unwrap_or_default()
    } else {
        Vec::new()
    }
}

/// Whether it is only a short code such as `FR` or `L2`, which people write for other things.
pub(super) fn is_registry_code(spelling: &str) -> bool {
    (spelling.len() < 3 || spelling.contains(|c: char| c.is_ascii_digit()))
        && spelling.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        && INDEX.symbols.contains_key(spelling)
        && (spelling == "1" || !INDEX.folded.contains_key(&folded(spelling)))
}

/// In lower case, except for a first `M`, which tells mega from milli.
fn folded(symbol: &str) -> String {
    match symbol.strip_prefix('M') {
        Some(rest) if rest.starts_with(char::is_alphabetic) => format!("M{}", rest.to_lowercase()),
        _ => symbol.to_lowercase(),
    }
}

/// One form for `DegreeCelsius`, `degrees Celsius` and `degree_celsius`.
fn in_words(name: &str) -> String {
    let mut spaced = String::new();
    for character in name.chars() {
        match character {
            '/' => spaced.push_str(" per "),
            '°' => spaced.push_str(" deg "),
            '_' | '-' | '.' | '^' => spaced.push(' '),
            _ if character.is_uppercase() && spaced.ends_with(char::is_lowercase) => {
                spaced.extend([' ', character]);
            }
            _ => spaced.push(character),
        }
    }
    let spaced = spaced.to_lowercase().replace("metre", "meter").replace("litre", "liter");
    let singular = |word| match word {
        "degree" | "degrees" => "deg",
        "feet" => "foot",
        "inches" => "inch",
        _ => str::strip_suffix(word, 's').filter(|stem| stem.len() > 2).unwrap_or(word),
    };
    spaced.split_whitespace().map(singular).collect()
}

#[cfg(test)]
mod tests {
    use super::{QUANTITIES, find};

    #[test]
    fn no_spelling_belongs_to_two_units() {
        for (code, symbols, codes, names, _) in QUANTITIES.iter().copied().flatten() {
            let spellings = symbols.split_whitespace().chain(codes.split_whitespace());
            for spelling in spellings.chain(names.split_terminator(", ")).chain([*code]) {
                assert_eq!(find(spelling).map(|known| known.code), Some(*code), "{spelling}");
            }
        }
    }
}
