//! The searches on generated problems: against exhaustive enumeration, at scale, and short of steps.

mod budget;
mod exact;
mod generate;
mod genetic;
mod judge;
mod scale;
