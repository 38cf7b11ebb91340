//! Readings that are known to be on their way to some instance, and so hold its watermark back.

pub(crate) mod awaited;
pub(crate) mod lags;
pub(crate) mod queue;
