//! A `where` clause, over the row of events that a join has chosen.

use eventloom_model::{Expr, Name};

use super::expression::{Dialect, Kind, Typed, truth};
use super::form::operands_at;

/// `labels` has the label of each operand. For a place in the row, `operand` gives the number of the
/// operand that stands there, and `value` a label's value there. The last bearer in the row counts.
pub fn test<D: Dialect>(
    filter: &Expr,
    labels: &[Option<&Name>],
    needed: usize,
    operand: impl Fn(usize) -> String,
    value: impl Fn(usize, &Name) -> Typed,
) -> String {
    truth::<D>(filter, &|term| {
        let mut found = Typed::new(D::NO_NUMBER, Kind::Number);
        let Expr::Label(name) = term else { return found };
        for place in 0..needed {
            let operands = operands_at(place, needed, labels.len());
            let bearers: Vec<_> = operands.clone().filter(|at| labels[*at] == Some(name)).collect();
            if bearers.len() == operands.count() {
                found = value(place, name);
            } else if !bearers.is_empty() {
                let numbers: Vec<_> = bearers.iter().map(usize::to_string).collect();
                let (bears, own) =
                    (format!("{} IN ({})", operand(place), numbers.join(", ")), value(place, name));
                found = match (&own.kind, &found.kind) {
                    (Kind::Number, Kind::Number) => {
                        Typed::new(D::choose(&bears, &own.text, &found.text), Kind::Number)
                    }
                    _ => Typed::new(D::choose(&bears, &own.widened::<D>(), &found.widened::<D>()), Kind::Any),
                };
            }
        }
        found
    })
}
