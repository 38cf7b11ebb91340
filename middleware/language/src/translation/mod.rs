//! Patterns in other languages: whole plans for other engines, and the stages of `engine sparql`.
//!
//! A translation means what the pattern means, or is refused.

mod cqels;
mod export;
mod expression;
mod filter;
mod flink;
mod form;
mod rsp;
mod sparql;
mod stage;
mod threshold;

pub use export::{Export, Target};
pub use stage::stage_query;
pub(crate) use stage::{Obstacle, condition_obstacle, operation_obstacle};
