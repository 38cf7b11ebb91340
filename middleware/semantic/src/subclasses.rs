//! Bounds the hierarchy of classes and properties. The planner lists every service under each term above
//! its own, so a long chain would cost time and memory in proportion to the square of its length.

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Descriptions, is_iri, local_name};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// The maximum number of statements that lead up from one term, at any height.
const MAX_ABOVE: usize = 1_000;
/// An ending that IRIs of different meanings share is a term above each of them, and so above their equivalents.
const MAX_SHARED_ENDINGS: usize = 1_000;

/// The statements may form cycles. Those that say the same in other names count as one.
pub fn check_hierarchy(descriptions: &Descriptions) -> Result<(), BadInput> {
    let vocabulary = &descriptions.vocabulary;
    let pairs = vocabulary.subclasses.iter().chain(&vocabulary.equivalent);
    let terms: IndexSet<&str, FxBuildHasher> = pairs.flat_map(|(a, b)| [&**a, &**b]).collect();
    let number = |term: &str| terms.get_index_of(term).expect("every related term is numbered");

    let mut meanings = UnionFind::new(terms.len());
    for (a, b) in &vocabulary.equivalent {
        meanings.union(number(a), number(b));
    }
    let all = terms.iter().copied().chain(terms_in_use(descriptions));
    let shared = shared_endings(all, |iri| terms.get_index_of(iri).map(|own| meanings.find_mut(own)));
    // A plain name may stand for any IRI that ends in it, depending on what else is registered.
    for (own, term) in terms.iter().enumerate() {
        if let Some(plain) = terms.get_index_of(local_name(term)) {
            meanings.union(own, plain);
        }
    }
    let meanings = meanings.into_labeling();
    let meaning = |term: &str| meanings[number(term)];
    let (mut wider, mut endings) = (vec![BTreeSet::new(); terms.len()], vec![BTreeSet::new(); terms.len()]);
    for (narrow, wide) in &vocabulary.subclasses {
        wider[meaning(narrow)].insert(meaning(wide));
    }
    for term in vocabulary.equivalent.iter().flat_map(|(a, b)| [a, b]).filter(|term| is_iri(term)) {
        endings[meaning(term)].extend(shared.get(local_name(term)).copied());
    }

    // By meaning, the last one from which it was reached.
    let (mut reached_from, mut open) = (vec![usize::MAX; terms.len()], Vec::new());
    for (start, name) in terms.iter().enumerate() {
        let (mut statements, mut endings_above) = (0, 0);
        open.push(start);
        while let Some(term) = open.pop() {
            if std::mem::replace(&mut reached_from[term], start) == start {
                continue;
            }
            statements += wider[term].len();
            if statements > MAX_ABOVE {
                return Err(too_high(name));
            }
            endings_above += endings[term].len();
            if let Some(example) = endings[term].first().filter(|_| endings_above > MAX_SHARED_ENDINGS) {
                return Err(too_many_endings(name, example));
            }
            open.extend(&wider[term]);
        }
    }
    Ok(())
}

/// The properties that are observed, and the classes of features.
fn terms_in_use(descriptions: &Descriptions) -> impl Iterator<Item = &str> {
    let properties = descriptions.services.iter().flat_map(|s| s.observed()).map(|one| &one.property);
    let classes = descriptions.vocabulary.features.values().flat_map(|facts| &facts.classes);
    properties.chain(classes).map(|term| &**term)
}

/// The local names that IRIs of different meanings end in. IRIs that no statement relates have none, which
/// sets them apart from all that have one.
fn shared_endings<'a>(
    terms: impl Iterator<Item = &'a str>,
    mut meaning: impl FnMut(&str) -> Option<usize>,
) -> FxHashSet<&'a str> {
    let mut firsts = FxHashMap::default();
    let endings = terms.filter(|term| is_iri(term)).map(|iri| (local_name(iri), meaning(iri)));
    let differing = endings.filter(|(ending, meaning)| firsts.entry(*ending).or_insert(*meaning) != meaning);
    differing.map(|(ending, _)| ending).collect()
}

fn too_high(term: &str) -> BadInput {
    BadInput::new(
        format!("more than {MAX_ABOVE} subclass statements lead up from \"{term:.200}\" and its equivalents"),
        "leave out the levels that no request names",
    )
}

fn too_many_endings(term: &str, example: &str) -> BadInput {
    let cause = format!(
        "the equivalents of \"{term:.200}\" and of its ancestors have more than {MAX_SHARED_ENDINGS} local \
         names that unrelated IRIs also use, such as \"{example:.200}\""
    );
    BadInput::new(cause, "describe those IRIs as subclasses of what they have in common, not as equivalents")
}
