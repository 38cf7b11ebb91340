//! From a request to a plan: which services can serve it, the best mix of them, what to change when
//! one fails, and why.
//!
//! The [`Catalog`] knows the services. [`Choices`] are what it offers for one request, copied out so
//! that a search can run away from the event path. Pure: the same catalog and seed give the same plan.

mod adapt;
mod brief;
mod catalog;
mod choices;
mod combination;
mod condition;
mod constants;
mod coverage;
mod diagnosis;
mod excerpt;
mod explain;
mod foreign;
mod hierarchy;
mod labels;
mod member_figures;
mod memo;
mod names;
mod outline;
mod plan;
mod readers;
mod refusal;
mod resolve;
mod reuse;
mod schema;
mod selection;
mod shortfall;
mod streams;
mod terms;
mod twins;
mod value_type;

pub use adapt::{Adaptation, Step, Verdict};
pub use brief::Brief;
pub use catalog::{Catalog, Changes, Entry, Mode, Scope, Standing};
pub use choices::{Choices, Found};
pub use combination::{Deviation, FEWEST_COMPARED, combined_accuracy};
pub use coverage::Coverage;
pub use eventloom_search::{Method, Options};
pub use excerpt::{Excerpt, Focus, Link, Stack};
pub use explain::{Branch, CombinedSignal, Explanation, MemberReport};
pub use foreign::{portable_pattern, would_bar};
pub use hierarchy::Hierarchy;
pub use plan::Plan;
pub use readers::Reader;
pub use refusal::{Reason, Refusal};
pub use resolve::Meanings;
pub use schema::{Schema, Schemas};
pub use selection::{Instance, InstancePage};
pub use shortfall::Shortfall;
pub use terms::{Term, TermKind};

/// A map by name that stores its keys' hashes, so growing it rehashes no names.
type NameMap<V> = indexmap::IndexMap<eventloom_model::Name, V, rustc_hash::FxBuildHasher>;
