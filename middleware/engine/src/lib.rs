//! The shared operator graph, in event time.
//!
//! Conditions take readings as they arrive. Everything above them waits in inboxes until a request
//! [drains](Engine::drain) its outlet up to an instant that it regards as closed, so requests that
//! share operators still keep their own clocks.
//!
//! No operator can go back in time. One that gets an event for an instant that it has passed is
//! *spoiled*, and the caller [opens](Engine::open) the circuit again from its log. Plan changes use
//! that same step. Pure: the engine knows nothing of clocks, quality or requests.

mod build;
mod detector;
mod event;
mod gate;
mod graph;
mod lane;
mod open;
mod operators;
mod prefetch;
mod prefilter;
mod presence;
mod recall;
mod shards;
mod test;
mod threshold;
mod window;

pub use build::evidence_name;
pub use event::{Detection, Evidence, Provenance, Silence};
pub use graph::{Engine, Failure, Outlet, Spoiled};
pub use lane::Lane;
pub use prefetch::{Prefetch, Prefetched};
pub use prefilter::{Prefilter, Prefiltered};
pub use presence::{Baseline, Marker};
pub use recall::{Lookback, Need, Recalled, Wanted};
pub use shards::{MOST_SHARDS, ShardedEngine, ShardedOutlet};
pub use test::{Test, holds};
