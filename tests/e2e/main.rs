//! Tests that use the real binary as its users do.

mod alarms;
mod brokers;
mod client;
mod data_folder;
mod delivery;
mod federation;
mod formulas;
mod inputs;
mod kills;
mod offline;
mod openapi;
mod operation;
mod outputs;
mod peers;
mod program;
mod quality_streams;
mod readme;
mod receiver;
mod regions;
mod restarts;
mod routes;
mod sources;
mod sparql;
mod store;
mod tokens;
mod town;
