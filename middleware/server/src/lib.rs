//! The tokio driver and the HTTP API. It holds no policy: every decision is the node's.
//!
//! The commands that need no server share its [`documents`], [`Tally`] and [`wire`] forms.

mod advice;

mod brokers;
mod caller;
mod clock;
mod cluster;
pub mod config;
mod control;
mod definitions;
mod delivery;
pub mod demo;
mod denied;
pub mod documents;
mod durability;
mod health;
mod http;
mod ingest;
mod inputs;
mod jobs;
mod listener;
mod load;
mod load_measures;
mod local;
pub mod logs;
mod measures;
#[cfg(test)]
#[path = "../../../tests/e2e/nats_cluster.rs"]
mod nats_cluster;
mod outbound;
mod parts;
mod retention_clock;
mod views;
mod worker;

mod peers;
mod pulse;
mod quality_streams;
mod readers;

mod server;
mod service_measures;
#[cfg(test)]
mod simulation;
mod site;
mod stream;
mod tally;
mod timeliness;
mod trial;
mod wildcard;
pub mod wire;

pub use clock::{fine_stopwatch, stopwatch, wall_clock};
pub use cluster::{Process, restore_cluster};
pub use config::Config;
pub use denied::{Denied, Unstored};
pub use durability::restore;
pub use http::{Dashboard, openapi};
pub use local::LocalClient;
pub use readers::BrokenReader;
pub use server::Server;
pub use site::{FOLDERS as SITE_FOLDERS, readers_last, table_of_template};
pub use worker::{INLINE_STEPS, Watcher};

use stream::{Page, Stream};
pub use tally::Tally;

/// Random bits from the system.
fn random() -> u64 {
    #[cfg(test)]
    if let Some(bits) = simulation::random() {
        return bits;
    }
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    u64::from_le_bytes(bytes)
}

/// Ends the process. Continuing after a broken invariant would fail silently.
fn stop_after_fault() -> ! {
    // The other tests in the process go on.
    if cfg!(test) {
        panic!("stopping after an internal fault");
    }
    eprintln!("error: stopping after an internal fault");
    std::process::exit(1)
}

/// Runs blocking work from a task. On a single-threaded runtime, which cannot move its other tasks, it runs inline.
fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match tokio::runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(tokio::runtime::RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
