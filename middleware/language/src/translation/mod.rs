//! Expressions and patterns in other languages: the stages of `engine sparql`, and the parts that the
//! exporters share with them.
//!
//! A translation means what the pattern means, or is refused.

pub mod expression;
pub mod filter;
pub mod form;
pub mod sparql;
mod stage;

pub(crate) use stage::{Obstacle, condition_obstacle, operation_obstacle};
pub use stage::{native_only, stage_query};
