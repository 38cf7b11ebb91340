//! The tokio driver and the HTTP API. It holds no policy: every decision is the node's.
//!
//! The commands that need no server share its [`documents`], [`Tally`] and [`wire`] forms.

mod advice;
mod alarms;
mod brokers;
mod caller;
mod clock;
mod cluster;
pub mod config;
mod definitions;
pub mod demo;
mod denied;
pub mod documents;
mod driver;
mod durability;
mod http;
mod inputs;
mod listener;
mod load;
mod load_measures;
pub mod logs;
mod measures;
#[cfg(test)]
#[path = "../../../tests/e2e/nats_cluster.rs"]
mod nats_cluster;
mod outbound;
mod outputs;
mod peers;
mod pulse;
mod quality_streams;
mod readers;
mod registration;
mod routing;
mod server;
mod stream;
mod tally;
mod trial;
mod wildcard;
pub mod wire;

pub use cluster::{Process, restore_cluster};
pub use config::Config;
pub use denied::Denied;
pub use driver::{Driver, INLINE_STEPS, Watcher, fine_stopwatch, stopwatch, wall_clock};
pub use durability::{Unstored, restore};
pub use http::{Dashboard, openapi};
pub use readers::BrokenReader;
pub use server::Server;
use stream::{Page, Stream};
pub use tally::Tally;

/// Random bits from the system.
fn random() -> u64 {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    u64::from_le_bytes(bytes)
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
