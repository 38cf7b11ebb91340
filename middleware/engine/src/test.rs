//! Evaluates an expression outside the operator graph.

use eventloom_model::{Code, Expr, Scalar, Value};

/// Whether an expression is true, with these values for its labels. For use away from the event path.
pub fn holds(expr: &Expr, value_of: impl Fn(&str) -> Value) -> bool {
    let mut values = Vec::new();
    let code = Code::compile(expr, &mut |term| {
        values.push(if let Expr::Label(name) = term { value_of(name) } else { Value::Unknown });
        values.len() - 1
    });
    code.holds(&|term: usize| Scalar::of(&values[term]))
}

/// An expression that one value alone decides, judged just as a condition would.
pub struct Test(Code);

impl Test {
    pub fn is_possible(expr: &Expr) -> bool {
        !expr
            .has(|term| matches!(term, Expr::Prev(..) | Expr::Aggregate(_) | Expr::Label(_) | Expr::Query(_)))
            && !expr.reads_current_values()
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        Self::is_possible(expr).then(|| Self(Code::compile(expr, &mut |_| 0)))
    }

    #[inline]
    pub fn holds(&self, value: &Value) -> bool {
        self.0.holds(&|_| Scalar::of(value))
    }
}
