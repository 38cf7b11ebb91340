//! What callers read. Nothing here changes the node.

mod current;
mod readings;
mod streams;

pub(crate) use readings::Readings;
pub(crate) use streams::Streams;
