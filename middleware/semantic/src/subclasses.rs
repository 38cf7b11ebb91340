//! Bounds the hierarchy of classes and properties. The planner lists every service under each term above
//! its own, so a long chain would cost time and memory in proportion to the square of its length.

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Name};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The statements that lead up from one term, at any height.
const MAX_ABOVE: usize = 1_000;

/// `pairs` are of a term and a wider one. They may form cycles.
pub fn check(pairs: &BTreeSet<(Name, Name)>) -> Result<(), BadInput> {
    let mut wider = IndexMap::<&Name, Vec<usize>, FxBuildHasher>::default();
    for (narrow, wide) in pairs {
        let entry = wider.entry(wide);
        let number = entry.index();
        entry.or_default();
        wider.entry(narrow).or_default().push(number);
    }
    // By term, the last one from which it was reached.
    let (mut reached_from, mut open) = (vec![usize::MAX; wider.len()], Vec::new());
    for (start, name) in wider.keys().enumerate() {
        let mut above = 0;
        open.push(start);
        while let Some(term) = open.pop() {
            if std::mem::replace(&mut reached_from[term], start) != start {
                above += wider[term].len();
                open.extend(&wider[term]);
            }
            if above > MAX_ABOVE {
                let cause = format!("more than {MAX_ABOVE} subclass statements lead up from \"{name:.200}\"");
                return Err(BadInput::new(cause, "leave out the levels that no request names"));
            }
        }
    }
    Ok(())
}
