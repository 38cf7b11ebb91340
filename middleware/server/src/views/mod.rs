//! What callers read. Nothing here changes the node.

mod alarms;
mod downsampling;
mod period;
mod readings;
mod report;
mod streams;

pub(crate) use alarms::{AlarmSelection, active_alarms};
pub(crate) use downsampling::Downsampler;
pub(crate) use readings::Readings;
pub(crate) use report::{Report, RequestReport, ServiceReport};
pub(crate) use streams::Streams;

/// From a time, and up to but not including another.
pub(crate) type Period = std::ops::Range<eventloom_model::Timestamp>;

pub(crate) const ALL_TIME: Period = eventloom_model::Timestamp::MIN..eventloom_model::Timestamp::MAX;
