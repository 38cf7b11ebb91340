//! Adaptation and failover, against the real node in virtual time.

mod alarms;
mod bounded_memory;
mod columns;
mod deltas;
mod field_faults;
mod history;
mod links;
mod load;
mod maintenance;
mod measuring;
mod overload;
mod progress;
mod queued_queries;
mod quota;
mod redundancy;
mod replanning;
mod restarts;
mod rig;
mod simulation;
mod slices;
mod stalls;
mod states;
mod values;
mod world;
