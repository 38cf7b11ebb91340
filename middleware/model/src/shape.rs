//! Fingerprints for testing patterns for equivalence in constant time.

use std::hash::Hash;

use siphasher::sip128::{Hasher128, SipHasher13};

use crate::{Condition, Expr, Operator, Pattern, Role};

/// Equal for canonical patterns that have the same matches, whatever their labels are called.
/// At 128 bits a collision is not a practical concern. Never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(pub u128);

/// Hashes bytes. The result is the same on every machine and in every release.
pub fn fingerprint(bytes: &[u8]) -> u128 {
    SipHasher13::new().hash(bytes).as_u128()
}

impl Shape {
    pub fn of(value: &impl Hash) -> Self {
        let mut hasher = SipHasher13::new();
        value.hash(&mut hasher);
        Self(hasher.finish128().as_u128())
    }
}

impl Condition {
    pub fn shape(&self) -> Shape {
        Shape::of(&(0u8, &self.expr, self.hold))
    }
}

impl Pattern {
    pub fn shape(&self) -> Shape {
        let operation = match self {
            Self::Condition(condition) => return condition.shape(),
            Self::Operation(operation) => operation,
        };
        let mut operands: Vec<(Role, Shape)> =
            operation.operands.iter().map(|operand| (operand.role, operand.pattern.shape())).collect();
        let filter = operation.filter.clone().map(|mut filter| {
            // A label stands for its term in each operand that bears it.
            filter.visit_terms_mut(&mut |term| {
                let Expr::Label(name) = term else { return };
                let bearers: Vec<_> = (operation.operands.iter().enumerate())
                    .filter_map(|(index, operand)| {
                        let label =
                            operand.pattern.as_condition()?.label.as_ref().filter(|l| l.name == *name)?;
                        let twins_before =
                            operands[..index].iter().filter(|o| **o == operands[index]).count();
                        Some((operands[index].1, twins_before, &label.term))
                    })
                    .collect();
                *term = Expr::Label(format!("{:x}", Shape::of(&bearers).0).into());
            });
            filter.canonical()
        });
        if operation.operator != Operator::Seq {
            operands.sort();
        }
        Shape::of(&(1u8, operation.operator, operands, operation.within, filter))
    }
}
