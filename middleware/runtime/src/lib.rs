//! Every decision made at run time: which readings count, when an instant is closed, which sources
//! are alive, when a plan changes, and how the new one takes over.
//!
//! Pure: time comes in as an argument of the `handle_*` methods, and decisions go out through
//! [`Node::poll_output`]. Replays, the server and the simulator all drive this same [`Node`].

mod adaptation;
mod alarms;
mod assignment;
mod checkpoints;
mod clearing;
mod context;
mod evaluation;
mod final_matches;
mod forwarding;
mod holds;
mod instances;
mod load;
mod node;
mod output;
mod overload;
pub mod placement;
mod requests;
mod settings;
mod sources;
mod stale;
mod status;
mod usage;

pub use adaptation::{Search, Searched};
pub use alarms::record::{Alarm, AlarmChange, Ending, Transition};
pub use assignment::PartitionAssignment;
pub use checkpoints::past_pattern::PastPattern;
pub use checkpoints::plan_history::{PastFeed, PastPlan, PlanHistory};
pub use checkpoints::{Checkpointer, InstanceCheckpoint, Offered};
pub use evaluation::counting::CountShift;
pub use evaluation::jobs::{HistoryAnswer, HistoryJob, MarkLoad};
pub use evaluation::progress::HeldBy;
pub use evaluation::queries::{QueryAnswers, QueryJob};
pub use evaluation::remote::{Answer, Shipment};
pub use eventloom_engine::{MOST_SHARDS, Prefilter, Prefiltered};
pub use final_matches::FinalMatches;
pub use forwarding::guest::Guest;
pub use forwarding::shipment::Dispatch;
pub use instances::away::Opening;
pub use instances::compliance::Compliance;
pub use instances::emitted::Mark;
pub use instances::timeline::{PlanTree, Stage, Timeline, Turn};
pub use load::figures::Load;
pub use load::sampling::Sampling;
pub use load::timing::Timer;
pub use node::Node;
pub use node::restart::loss::Loss;
pub use node::restart::{Restart, Taken};
pub use output::{Cause, Match, Notice, NoticeKind, Output, PlanChange, State, StateChange};
pub use overload::Overload;
pub use overload::admission::{Admission, Door};
pub use overload::backlog::{Due, SpilledBatch};
pub use overload::cluster::Holding;
pub use overload::escalation::Declined;
pub use overload::ledger::{Accounts, Ledger, RequestStreams};
pub use overload::measure::{Escalation, Measure, Shedding, Target};
pub use requests::draft::{Draft, Rejected};
pub use requests::installation::Installation;
pub use settings::{Pace, Settings};
pub use sources::checkpoint::{Extent, SourceCheckpoint};
pub use sources::downtimes::{Downtimes, StatusReport};
pub use sources::estimator::Block;
pub use sources::excerpt::LogLoad;
pub use sources::intake::{Fate, MOST_AHEAD, Rejection};
pub use sources::log::{Past, Places};
pub use sources::progress::{Import, Pacing, Progress};
pub use sources::removed::RemovedLog;
pub use sources::reports::LONGEST_GAP;
pub use sources::unobserved::Unobserved;
pub use sources::verdict::Verdict;
pub use status::services::{CatalogSnapshot, ServiceStatus};
pub use status::{InstanceStatus, Status};
