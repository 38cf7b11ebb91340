//! Tests that use the real binary as its users do.

mod brokers;
mod program;
