//! Every decision made at run time: which readings count, when an instant is closed, which sources
//! are alive, when a plan changes, and how the new one takes over.
//!
//! Pure: time comes in as an argument of the `handle_*` methods, and decisions go out through
//! [`Node::poll_output`]. Replays, the server and the simulator all drive this same [`Node`].

mod alarm;
mod answers;
mod checkpoint;
mod clock;
mod columns;
mod course;
mod ended;
mod evaluation;
mod former;
mod forwarding;
mod health;
mod imports;
mod instance;
mod intake;
mod late;
mod likeness;
mod link;
mod load_monitor;
mod log;
mod mending;
mod meter;
mod monitor;
mod node;
mod offers;
mod outage;
mod output;
pub mod placement;
mod progress;
mod quality;
mod refresh;
mod registration;
mod relief;
mod remains;
mod restart;
mod retention;
mod review;
mod room;
mod share;
mod source;
mod status;
mod submission;
mod survey;
mod takeover;
mod uncertain;
mod warm_up;

pub use alarm::{Alarm, AlarmChange, Ending, Transition};
pub use checkpoint::{InstanceCheckpoint, Places, SourceCheckpoint};
pub use course::{Course, Stage, Turn};
pub use eventloom_engine::{Prefilter, Prefiltered};
pub use former::{Former, FormerFeed, FormerPlan};
pub use forwarding::{Answer, Dispatch, Guest, Opening, Past, Shipment};
pub use imports::Import;
pub use intake::{Fate, Rejection};
pub use likeness::Likeness;
pub use load_monitor::{Load, Sampling, Timer};
pub use node::{Node, Pace, Settings};
pub use offers::Offered;
pub use output::{Cause, Match, Notice, NoticeKind, Output, PlanChange, State, StateChange};
pub use progress::{Pacing, Progress};
pub use relief::{Admission, Declined, Door, Due, Escalation, Ledger, Measure, Parcel, Shedding, Target};
pub use remains::Remains;
pub use restart::{Restart, Taken};
pub use review::{Search, Searched};
pub use share::{Extent, Holding, Loss, Share};
pub use status::{InstanceStatus, ServiceStatus};
pub use submission::{Draft, Rejected};
