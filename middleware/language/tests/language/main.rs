//! The language as a user meets it: what parses, to what, and how the rest is refused.

mod accents;
mod accepted;
mod engines;
mod generated;
mod limits;
mod refused;
mod round_trip;
mod templates;
