//! The in-flight calls to one sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::destination::Pacing;
use super::schedule::{Call, Schedule};
use super::sink::{Refusal, Sink};
use super::window::Window;
use crate::outbound::Failure;

pub(super) type Answer = (Call, Result<Vec<Refusal>, Failure>);

/// The in-flight calls. Dropping this cancels them.
pub(super) struct Calls {
    sink: Arc<Sink>,
    batch: usize,
    window: Window,
    under_way: JoinSet<(Answer, Duration)>,
}

impl Calls {
    pub fn new(sink: Sink, Pacing { batch, concurrency, .. }: Pacing) -> Self {
        Self { sink: sink.into(), batch, window: Window::new(concurrency), under_way: JoinSet::new() }
    }

    pub fn has_room(&self) -> bool {
        self.under_way.len() < self.window.size()
    }

    /// Starts as many calls as the concurrency limit allows.
    pub fn begin(&mut self, schedule: &mut Schedule) {
        while self.has_room() && schedule.has_call() {
            let (sink, call) = (self.sink.clone(), schedule.next_call(self.batch));
            self.under_way.spawn(async move {
                let began = Instant::now();
                let outcome = sink.send(&call).await;
                ((call, outcome), began.elapsed())
            });
        }
    }

    /// Waits for the next call to finish. None if no call is in flight.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        let (answer, took) = match self.under_way.join_next().await? {
            Ok(ended) => ended,
            // Otherwise it was cancelled, as the runtime stops.
            Err(error) => std::panic::resume_unwind(error.try_into_panic().ok()?),
        };
        if answer.1.is_ok() {
            self.window.answered(took, self.under_way.len() + 1);
        }
        Some(answer)
    }
}
