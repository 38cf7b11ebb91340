//! Trying a request without starting it: its plans, and what it would have fired on the logged readings.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use eventloom_model::{BadInput, Duration, Name, Request, Timestamp};
use eventloom_node::{Node, Output};
use eventloom_planner::{Explanation, Options, Refusal};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::Driver;
use crate::wire::{self, Time};

const INSTANCES_SHOWN: usize = 10;
const MATCHES_SHOWN: usize = 100;
/// A replay looks at the clock after so many readings.
const READINGS_PER_LOOK: usize = 256;

pub(crate) struct Prospect {
    /// How many instances it would have.
    pub total: usize,
    /// The plans of the first few.
    pub plans: Result<Vec<(Option<Name>, Explanation)>, Refusal>,
}

/// What a request would have fired.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Replay {
    /// The times of the first and the last reading. Null if the log has none that the request could use.
    #[schema(required)]
    from: Option<Time>,
    #[schema(required)]
    to: Option<Time>,
    readings: usize,
    /// Of all its matches.
    count: u64,
    /// False if a bound on the work cut the stretch short.
    complete: bool,
    /// The last 100, oldest first.
    #[schema(value_type = Vec<wire::WireMatch>)]
    matches: Vec<Value>,
}

impl Driver {
    /// The verdict is the one that submitting it would give.
    pub(crate) fn foresee(self: &Arc<Self>, request: &Request) -> Result<Prospect, BadInput> {
        let _changing = self.changing.lock().expect("no change panics");
        for (variable, text, features) in self.select(request.sparql_selections())? {
            self.core().node.handle_selection(variable, text, features);
        }
        let attempt = |most| {
            let (mut draft, total) = self.core().node.draft_first(request.clone(), most);
            draft.search(&Options::default());
            Prospect { total, plans: self.core().node.foresee(&draft, INSTANCES_SHOWN) }
        };
        let prospect = match attempt(INSTANCES_SHOWN) {
            // One instance with a plan is enough, and it may be among the rest.
            Prospect { total, plans: Err(_) } if total > INSTANCES_SHOWN => attempt(total),
            prospect => prospect,
        };
        self.core().node.forget_unused_selections();
        Ok(prospect)
    }

    /// Runs it on a node of its own, over the `stretch` before the latest reading that it could use.
    pub(crate) fn replay(
        &self,
        request: &Request,
        stretch: Duration,
        deadline: Instant,
    ) -> Result<Replay, BadInput> {
        if Instant::now() > deadline {
            return Ok(Replay::default());
        }
        let (descriptions, likeness) = (self.registry.descriptions(), self.core().node.likeness());
        let mut node = likeness.replay(&descriptions);
        for (variable, text, features) in self.select(request.sparql_selections())? {
            node.handle_selection(variable, text, features);
        }
        let request = Request { clear: None, ..request.clone() };
        if node.submit(Timestamp::MIN, request.clone()).is_err() {
            // Its bounds may be met only by way of a running request, and none runs here.
            let unbounded = Request { bounds: Vec::new(), ..request };
            node.submit(Timestamp::MIN, unbounded).map_err(|refusal| {
                BadInput::new(format!("it cannot be replayed: {refusal}"), "try it without `replay`")
            })?;
        }
        let (readings, complete) =
            self.logged(&node, stretch).map_err(|error| self.storage.unusable(&error))?;
        let from = readings.first().map(|(_, reading)| reading.time);
        let mut replay = Replay { from: from.map(Time::from), complete, ..Replay::default() };
        let mut latest = VecDeque::new();
        let mut collect = |node: &mut Node| {
            while let Some(output) = node.poll_output() {
                if let Output::Match(found) = output {
                    replay.count += 1;
                    latest.drain(..latest.len().saturating_sub(MATCHES_SHOWN - 1));
                    latest.push_back(found);
                }
            }
        };
        node.begin(from.unwrap_or_default());
        for (id, reading) in readings {
            if replay.readings.is_multiple_of(READINGS_PER_LOOK) && Instant::now() > deadline {
                replay.complete = false;
                break;
            }
            (replay.readings, replay.to) = (replay.readings + 1, Some(reading.time.into()));
            node.handle_reading(reading.time, id, reading);
            collect(&mut node);
        }
        node.finish();
        collect(&mut node);
        for found in latest {
            let mut line = Vec::new();
            wire::write_match(&found, node.catalog(), &mut line);
            replay.matches.push(serde_json::from_slice(&line).expect("it has just been written"));
        }
        Ok(replay)
    }
}
