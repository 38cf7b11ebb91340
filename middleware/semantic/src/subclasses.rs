//! Bounds the hierarchy of classes and properties. The planner lists every service under each term above
//! its own, so a long chain would cost time and memory in proportion to the square of its length.

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Vocabulary, local_name};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxBuildHasher;

/// The statements that lead up from one term, at any height.
const MAX_ABOVE: usize = 1_000;

/// The statements may form cycles. Those that say the same in other names count as one.
pub fn check(vocabulary: &Vocabulary) -> Result<(), BadInput> {
    let pairs = vocabulary.subclasses.iter().chain(&vocabulary.equivalent);
    let terms: IndexSet<&str, FxBuildHasher> = pairs.flat_map(|(a, b)| [&**a, &**b]).collect();
    let number = |term: &str| terms.get_index_of(term);
    let mut meanings = UnionFind::new(terms.len());
    // A plain name may stand for any IRI that ends in it, depending on what else is registered.
    let endings = terms.iter().map(|term| (*term, local_name(term)));
    for (a, b) in vocabulary.equivalent.iter().map(|(a, b)| (&**a, &**b)).chain(endings) {
        if let (Some(a), Some(b)) = (number(a), number(b)) {
            meanings.union(a, b);
        }
    }
    let meanings = meanings.into_labeling();
    let meaning = |term: &str| meanings[number(term).expect("every term is numbered")];
    let mut wider = vec![BTreeSet::new(); terms.len()];
    for (narrow, wide) in &vocabulary.subclasses {
        wider[meaning(narrow)].insert(meaning(wide));
    }

    // By meaning, the last one from which it was reached.
    let (mut reached_from, mut open) = (vec![usize::MAX; terms.len()], Vec::new());
    for (start, name) in terms.iter().enumerate() {
        let mut above = 0;
        open.push(start);
        while let Some(term) = open.pop() {
            if std::mem::replace(&mut reached_from[term], start) != start {
                above += wider[term].len();
                open.extend(&wider[term]);
            }
            if above > MAX_ABOVE {
                let cause = format!(
                    "more than {MAX_ABOVE} subclass statements lead up from \"{name:.200}\" and its equivalents"
                );
                return Err(BadInput::new(cause, "leave out the levels that no request names"));
            }
        }
    }
    Ok(())
}
