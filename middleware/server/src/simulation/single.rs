//! A single server on a data folder in memory.

use std::sync::{Arc, Mutex};

use eventloom_storage::broker::memory::Link;
use tokio::time::sleep;

use super::calls::{Calls, accept};
use super::case::TICK;
use super::memory_store::MemoryStore;
use super::world::Deployment;
use crate::clock::Clock;
use crate::parts::Parts;
use crate::worker::{Committer, Driver, Resumer, run_history_jobs};
use crate::{Config, lock};

#[derive(Default)]
pub(super) struct SingleServer {
    folder: Arc<MemoryStore>,
    driver: Option<Arc<Driver>>,
}

impl Deployment for SingleServer {
    fn listeners(&self) -> Vec<bool> {
        vec![true]
    }

    fn start(&mut self, _: usize, calls: Calls) {
        self.folder.restore_power();
        let parts = Parts::recover(self.folder.clone(), &Config::default(), None, Clock::new(None), None)
            .expect("the folder can be read");
        self.driver = Some(parts.driver.clone());
        tokio::spawn(serve(parts, self.folder.clone(), calls));
    }

    fn crash(&mut self, _: usize, writes: u8) -> bool {
        self.folder.lose_power_after(writes);
        self.folder.has_lost_power()
    }

    fn disturb(&mut self, _: usize, _: Link, is_disk_full: bool) {
        self.folder.set_full(is_disk_full);
    }

    fn driver(&self, _: usize) -> Option<Arc<Driver>> {
        self.driver.clone()
    }
}

/// Serves calls. The committer runs when a call waits for it, and otherwise once a tick. So a crash can find something
/// pending.
async fn serve(parts: Parts, folder: Arc<MemoryStore>, mut calls: Calls) {
    let committer = Arc::new(Mutex::new(Committer::new(parts.driver.clone())));
    let keep_committing = async {
        loop {
            sleep(TICK).await;
            lock(&committer).round();
        }
    };
    let answer = async {
        while let Some((call, reply)) = accept(&mut calls).await {
            let committer = committer.clone();
            let taken = call.handle(&parts, move |receipt| {
                lock(&committer).round();
                receipt.get().cloned().expect("a round stores or refuses all that is pending")
            });
            if let Some(taken) = taken.filter(|_| !folder.has_lost_power()) {
                _ = reply.send(taken);
            }
        }
    };
    tokio::select! {
        biased;
        () = answer => {}
        () = parts.driver.clone().keep_time() => {}
        () = Resumer::new(parts.driver.clone()).run() => {}
        () = run_history_jobs(parts.driver.clone()) => {}
        () = keep_committing => {}
    }
    parts.driver.close();
    lock(&committer).round();
}
