//! Plays recorded readings through a node of its own.

use std::path::PathBuf;
use std::sync::Arc;

use eventloom_connectors::Router;
use eventloom_model::Timestamp;
use eventloom_runtime::{Node, Pace, Prefilter, Settings, request_warnings};
use eventloom_semantic::Continuous;
use eventloom_server::{Config, Tally, stopwatch};

use super::event_files::ReadOptions;
use super::progress;
use super::read_ahead::read_ahead;
use super::recall::Recall;
use super::recording::Recording;
use super::rehearsal::rehearse;
use super::transcript::{MatchSink, Transcript};
use crate::failure::Failure;
use crate::inputs::Inputs;

/// The progress bar moves once in this many readings.
const PROGRESS_STEP: u64 = 1 << 14;

pub struct Playback<'a> {
    pub inputs: &'a Inputs,
    pub events: &'a [PathBuf],
    pub qos: &'a [PathBuf],
    pub reading: &'a ReadOptions,
    pub prefilter: Prefilter,
    pub arrival_order: bool,
    /// Whether the transcript is to keep every plan and notice.
    pub is_detailed: bool,
}

pub struct Played {
    pub node: Node,
    pub transcript: Transcript,
    pub events: Tally,
    pub qos: Tally,
}

impl Playback<'_> {
    pub fn play(&self, matches: MatchSink) -> Result<Played, Failure> {
        let pace = if self.arrival_order { Pace::Live } else { Pace::Replay };
        let mut node = start(self.inputs, self.prefilter, pace)?;
        for warning in
            self.inputs.requests.iter().flat_map(|request| request_warnings(request, node.catalog()))
        {
            eprintln!("warning: {warning}");
        }
        let is_sampled = self.prefilter == Prefilter::Sampled;
        let mut recall =
            is_sampled.then(|| start(self.inputs, Prefilter::Exact, pace)).transpose()?.map(Recall::new);
        let router = Router::new(node.catalog().services()).with_synonyms(node.catalog().synonyms());
        let Recording { readings, unsorted, updates, mut events, qos, count } =
            Recording::read(self.events, self.qos, &router, self.reading, self.arrival_order)?;
        let mut readings = read_ahead(readings.finish()?).peekable();
        let first_reading =
            readings.peek().and_then(|row| row.as_ref().ok()).map(|(_, reading)| reading.time);
        let first_reading = first_reading.or(unsorted.first().map(|(_, reading)| reading.time));
        let first_update = updates.iter().find_map(|(.., update)| update.time);
        let begins = first_reading.into_iter().chain(first_update).min().unwrap_or_default();
        let mut updates =
            updates.into_iter().map(|(time, service, update)| (time.max(begins), service, update)).peekable();
        node.begin(begins);
        recall.iter_mut().for_each(|recall| recall.node.begin(begins));
        let (mut transcript, progress) =
            (Transcript::new(begins, self.is_detailed, pace, matches), progress("replaying", count));
        if self.arrival_order {
            rehearse(&mut node, unsorted, &mut updates, (&mut events, &mut transcript))?;
        }
        for (row, done) in readings.zip(1u64..) {
            let (service, reading) = row?;
            let time = reading.time;
            // `next_if` would move the next update out and back for every reading.
            while updates.peek().is_some_and(|(when, ..)| *when <= time)
                && let Some((when, service, update)) = updates.next()
            {
                recall.iter_mut().for_each(|recall| recall.node.handle_update(when, service, update.clone()));
                node.handle_update(when, service, update);
            }
            if let Some(recall) = &mut recall {
                recall.node.handle_reading(time, service, reading.clone());
                recall.take();
            }
            let fate = node.handle_reading(time, service, reading);
            events.count(&fate, || format!("{} at {time}", node.catalog().entry(service).id));
            transcript.take(&mut node)?;
            if done % PROGRESS_STEP == 0 {
                progress.set_position(done);
            }
        }
        let updates: Vec<_> = updates.collect();
        for node in recall.iter_mut().map(|recall| &mut recall.node).chain([&mut node]) {
            node.finish();
            updates
                .iter()
                .for_each(|(when, service, update)| node.handle_update(*when, *service, update.clone()));
            node.finish();
        }
        let counts = node.accounts().prefilter_counts();
        events.prefiltered = counts.dropped + counts.stacked;
        transcript.expected = recall.map(Recall::expected);
        progress.finish_and_clear();
        transcript.take_through(&mut node, Timestamp::MAX)?;
        Ok(Played { node, transcript, events, qos })
    }
}

/// Plans every request before any event is read, so that a mistake shows at once.
fn start(inputs: &Inputs, prefilter: Prefilter, pace: Pace) -> Result<Node, Failure> {
    let now = Timestamp::MIN;
    let mut settings = Settings { stopwatch, prefilter, ..Settings::new(pace) };
    if pace == Pace::Live {
        // Memory stands in for a server's disk.
        (settings.lateness, settings.log_budget) = (Config::default().lateness(), usize::MAX);
    }
    let mut node = Node::new(settings, now);
    node.set_evaluator(Arc::new(Continuous::new(inputs.registry.clone().unwrap_or_default())));
    inputs
        .selections
        .iter()
        .cloned()
        .for_each(|(variable, pattern, features)| node.handle_selection(variable, pattern, features));
    node.handle_descriptions(now, &inputs.descriptions);
    let refusals: Vec<_> =
        inputs.requests.iter().filter_map(|request| node.submit(now, request.clone()).err()).collect();
    if refusals.is_empty() { Ok(node) } else { Err(Failure::NoPlan(refusals)) }
}
