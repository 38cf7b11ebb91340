//! Tests that use the real binary as its users do.

mod brokers;
mod client;
mod data_folder;
mod inputs;
mod kills;
mod offline;
mod openapi;
mod operation;
mod program;
mod quality_streams;
mod readme;
mod restarts;
mod routes;
mod sources;
mod sparql;
mod store;
mod tokens;
mod town;
