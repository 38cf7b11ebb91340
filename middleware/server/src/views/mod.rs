//! Read-only views for callers. Nothing here changes the node.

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

/// A half-open time range.
pub(crate) type Period = std::ops::Range<eventloom_model::Timestamp>;

pub(crate) const ALL_TIME: Period = eventloom_model::Timestamp::MIN..eventloom_model::Timestamp::MAX;
