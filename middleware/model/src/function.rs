//! The functions of the request language.

use crate::Number;

/// A function of values, in a condition or a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Builtin {
    Min,
    Max,
    Round,
    Floor,
    Sqrt,
    Ln,
    Pow,
    Mod,
    Bit,
    If,
}

/// A function of the readings in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Function {
    Avg,
    Min,
    Max,
    Sum,
    Count,
    Stddev,
    Variance,
    Median,
    /// Of exactly two signals.
    Covariance,
    /// Of exactly two signals.
    Correlation,
    /// The sum of a counter's rises.
    Increase,
    /// The increase per second of the window.
    Rate,
    First,
    Last,
    /// From 0 to 100, interpolated between the two nearest readings.
    Percentile(Number),
}

/// A function of the values that an expression has had during a window, each weighted by how long it lasted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Weighting {
    Integral,
    Average,
    /// The seconds in which a test was true.
    Duration,
    /// The share of the window in which there was a value.
    Coverage,
}

impl Builtin {
    /// Every function, with its minimum and maximum number of arguments.
    pub const ALL: [(&str, Self, usize, usize); 10] = [
        ("min", Self::Min, 2, usize::MAX),
        ("max", Self::Max, 2, usize::MAX),
        ("round", Self::Round, 1, 1),
        ("floor", Self::Floor, 1, 1),
        ("sqrt", Self::Sqrt, 1, 1),
        ("ln", Self::Ln, 1, 1),
        ("pow", Self::Pow, 2, 2),
        ("mod", Self::Mod, 2, 2),
        ("bit", Self::Bit, 2, 2),
        ("if", Self::If, 3, 3),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

impl Function {
    pub const ALL: [(&str, Self); 15] = [
        ("avg", Self::Avg),
        ("min", Self::Min),
        ("max", Self::Max),
        ("sum", Self::Sum),
        ("count", Self::Count),
        ("stddev", Self::Stddev),
        ("variance", Self::Variance),
        ("median", Self::Median),
        ("cov", Self::Covariance),
        ("corr", Self::Correlation),
        ("increase", Self::Increase),
        ("rate", Self::Rate),
        ("first", Self::First),
        ("last", Self::Last),
        ("percentile", Self::Percentile(ordered_float::OrderedFloat(50.0))),
    ];

    pub fn name(self) -> &'static str {
        let is_own =
            |(_, other): &&(&str, Self)| std::mem::discriminant(other) == std::mem::discriminant(&self);
        Self::ALL.iter().find(is_own).map_or("", |entry| entry.0)
    }

    pub fn is_paired(self) -> bool {
        matches!(self, Self::Covariance | Self::Correlation)
    }

    /// Whether it reads how much a counter has risen since the reading before.
    pub fn reads_rises(self) -> bool {
        matches!(self, Self::Increase | Self::Rate)
    }

    /// Whether its value is one of the readings, of whatever type.
    pub fn picks(self) -> bool {
        matches!(self, Self::First | Self::Last)
    }
}

impl Weighting {
    pub const ALL: [(&str, Self); 4] = [
        ("integral", Self::Integral),
        ("twavg", Self::Average),
        ("duration", Self::Duration),
        ("coverage", Self::Coverage),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}
