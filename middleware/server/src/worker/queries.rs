//! Sends continuous queries to the job pool, and collects their answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_model::Timestamp;
use eventloom_runtime::{Node, QueryAnswers, QueryJob};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use crate::jobs::Jobs;

pub(super) struct Queries {
    jobs: Jobs,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    answered: Condvar,
    /// Wakes the timer, whose step takes the answers.
    timer: Arc<Notify>,
}

#[derive(Default)]
struct State {
    running: usize,
    /// Those that the node has yet to be handed.
    answers: Vec<QueryAnswers>,
}

impl Queries {
    pub fn new(jobs: Jobs, timer: Arc<Notify>) -> Self {
        Self { jobs, shared: Arc::new(Shared { state: Mutex::default(), answered: Condvar::new(), timer }) }
    }

    /// Hands the node the answers that have come, and starts its new jobs. If no others were running, it waits for
    /// those up to `patience`, so that a quick query's rows are stored with the reading that closed its window.
    pub fn exchange(&self, node: &mut Node, now: Timestamp, patience: Duration) {
        let mut state = self.shared.state.lock();
        let (was_idle, mut deadline) = (state.running == 0, None);
        loop {
            let answers = std::mem::take(&mut state.answers);
            drop(state);
            if !answers.is_empty() {
                answers.into_iter().for_each(|answers| node.handle_answers(now, answers));
                node.handle_time(now);
            }
            while let Some(job) = node.poll_query_job() {
                self.spawn(job);
                deadline.get_or_insert_with(|| Instant::now() + patience);
            }
            let Some(deadline) = deadline.filter(|deadline| was_idle && Instant::now() < *deadline) else {
                return;
            };
            state = self.shared.state.lock();
            self.shared.answered.wait_while_until(&mut state, |state| state.running > 0, deadline);
            if state.answers.is_empty() {
                return;
            }
        }
    }

    fn spawn(&self, job: QueryJob) {
        self.shared.state.lock().running += 1;
        let shared = self.shared.clone();
        self.jobs.spawn(move || {
            let answers = job.run();
            let mut state = shared.state.lock();
            state.running -= 1;
            state.answers.push(answers);
            shared.answered.notify_one();
            shared.timer.notify_one();
        });
    }
}
