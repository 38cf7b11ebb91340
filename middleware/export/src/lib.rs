//! Writes a plan as Flink SQL, RSP-QL, C-SPARQL or CQELS.
//!
//! An export means what the pattern means, or is refused.

mod cqels;
mod flink;
mod plan;
mod rsp;
mod threshold;

pub use plan::{Export, Target};
