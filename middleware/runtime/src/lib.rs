//! Every decision made at run time: which readings count, when an instant is closed, which sources
//! are alive, when a plan changes, and how the new one takes over.
//!
//! Pure: time comes in as an argument of the `handle_*` methods, and decisions go out through
//! [`Node::poll_output`]. Replays, the server and the simulator all drive this same [`Node`].

mod alarm;
mod answers;
mod assignment;
mod catalog_snapshot;
mod checkpoint;
mod clock;
mod columns;
mod compliance;
mod ended;
mod estimator;
mod evaluation;
mod fan_out;
mod forwarding;
mod gap_fill;
mod health;
mod imports;
mod instance;
mod intake;
mod late;
mod link;
mod load_monitor;
mod log;
mod monitor;
mod node;
mod offer_pool;
mod offers;
mod outage;
mod output;
mod overload;
pub mod placement;
mod plan_history;
mod postdated;
mod progress;
mod quality;
mod quota;
mod refresh;
mod registration;
mod removed_log;
mod restart;
mod retention;
mod review;
mod source;
mod status;
mod submission;
mod survey;
mod takeover;
mod timeline;
mod uncertain;
mod unobserved;
mod warm_up;

pub use alarm::{Alarm, AlarmChange, Ending, Transition};
pub use assignment::{Extent, Holding, Loss, PartitionAssignment, Verdict};
pub use catalog_snapshot::CatalogSnapshot;
pub use checkpoint::{InstanceCheckpoint, Places, SourceCheckpoint};
pub use compliance::Compliance;
pub use estimator::Block;
pub use eventloom_engine::{Prefilter, Prefiltered};
pub use forwarding::{Answer, Dispatch, Guest, Opening, Past, Shipment};
pub use imports::Import;
pub use intake::{Fate, Rejection};
pub use load_monitor::{Load, Sampling, Timer};
pub use node::{Node, Pace, Settings};
pub use offers::Offered;
pub use outage::LONGEST_GAP;
pub use output::{Cause, Match, Notice, NoticeKind, Output, PlanChange, State, StateChange};
pub use overload::{
    Admission, Declined, Door, Due, Escalation, Ledger, Measure, Shedding, SpilledBatch, Target,
};
pub use plan_history::{PastFeed, PastPlan, PlanHistory};
pub use progress::{Pacing, Progress};
pub use removed_log::RemovedLog;
pub use restart::{Restart, Taken};
pub use review::{Search, Searched};
pub use status::{InstanceStatus, ServiceStatus};
pub use submission::{Draft, Rejected};
pub use timeline::{PlanTree, Stage, Timeline, Turn};
pub use unobserved::Unobserved;
