//! Tests that use the real binary as its users do.

mod brokers;
mod offline;
mod program;
mod readme;
mod sparql;
mod store;
