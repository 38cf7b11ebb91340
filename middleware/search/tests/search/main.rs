//! The searches against exhaustive enumeration, on generated problems.

mod exact;
mod generate;
mod judge;
