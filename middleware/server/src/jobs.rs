//! A bounded pool of threads for background work.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use crate::lock;

type Job = Box<dyn FnOnce() + Send>;

/// Even on one core, a long job must not hold up all others.
const FEWEST_THREADS: usize = 2;

/// Runs jobs in FIFO order. Its threads exit when the queue is empty.
#[derive(Clone)]
pub(crate) struct Jobs {
    queue: Arc<Mutex<Queue>>,
    most_threads: usize,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    threads: usize,
}

impl Default for Jobs {
    /// Leaves one core to readings.
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self::new(FEWEST_THREADS.max(cores - 1))
    }
}

impl Jobs {
    /// With no threads, jobs wait for [`Self::run_waiting`].
    pub fn new(most_threads: usize) -> Self {
        Self { queue: Arc::default(), most_threads }
    }

    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.add(|waiting| waiting.push_back(Box::new(job)));
    }

    /// Queues a job ahead of all waiting ones.
    pub fn spawn_first(&self, job: impl FnOnce() + Send + 'static) {
        self.add(|waiting| waiting.push_front(Box::new(job)));
    }

    fn add(&self, push: impl FnOnce(&mut VecDeque<Job>)) {
        let mut queue = lock(&self.queue);
        push(&mut queue.waiting);
        if queue.threads < self.most_threads {
            queue.threads += 1;
            let pool = self.clone();
            std::thread::spawn(move || pool.work());
        }
    }

    /// Runs jobs on the caller's thread until none waits.
    pub fn run_waiting(&self) {
        let next = || lock(&self.queue).waiting.pop_front();
        while let Some(job) = next() {
            if catch_unwind(AssertUnwindSafe(job)).is_err() {
                tracing::error!("a background job has failed");
            }
        }
    }

    fn work(&self) {
        loop {
            self.run_waiting();
            let mut queue = lock(&self.queue);
            if queue.waiting.is_empty() {
                queue.threads -= 1;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn jobs_share_the_threads_and_outlast_a_panic() {
        let (jobs, (done, threads)) = (Jobs::new(2), mpsc::channel());
        let all_queued = Arc::new(Barrier::new(3));
        for number in 0..20 {
            let (done, all_queued) = (done.clone(), all_queued.clone());
            jobs.spawn(move || {
                if number < 2 {
                    all_queued.wait();
                }
                assert_ne!(number, 5);
                done.send(std::thread::current().id()).unwrap();
            });
        }
        all_queued.wait();
        drop(done);
        let threads: Vec<_> = threads.iter().collect();
        assert_eq!(threads.len(), 19);
        assert_eq!(threads.iter().collect::<std::collections::HashSet<_>>().len(), 2);
    }
}
