//! What requests mean: the engine and the planner, held against a plain evaluator of the language.
//!
//! All data is generated. `EVENTLOOM_SEEDS=20` runs twenty times as many random cases.

mod combinations;
mod current_values;
mod definition;
mod discovery;
mod engines;
mod evaluation;
mod exports;
mod forwarding;
mod generated;
mod hierarchy;
mod plans;
mod prefilters;
mod quality;
mod reuse;
mod rig;
mod shards;
