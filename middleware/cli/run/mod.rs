//! `eventloom run`: recorded events, replayed in event time through the server's own node.

pub mod event_files;
mod read_ahead;
mod recall;
pub mod recording;
mod rehearsal;
mod transcript;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use eventloom_connectors::Router;
use eventloom_model::Timestamp;
use eventloom_runtime::{Node, Pace, Prefilter, Settings};
use eventloom_semantic::Continuous;
use eventloom_server::{Config, stopwatch};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Failure;
use crate::files::unwritable;
use crate::inputs::{InputFiles, Inputs};
use event_files::ReadOptions;
use read_ahead::read_ahead;
use recall::Recall;
use recording::Recording;
use rehearsal::rehearse;
use transcript::Transcript;

/// The progress bar moves once in this many readings.
const PROGRESS_STEP: u64 = 1 << 14;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: InputFiles,
    /// Readings, in any order: CSV, JSON, JSON Lines or any other format that a server reads. `-` is standard input. ID=FILE gives one file its --service-id, and MAPPING.json=FILE its --mapping
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    events: Vec<PathBuf>,
    /// Quality updates, in the same formats
    #[arg(long, value_name = "FILE", num_args = 1..)]
    qos: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadOptions,
    /// What is kept from the engine. `exact` changes no match; `sampled` can miss some, and says how many
    #[arg(long, value_name = "MODE", default_value = "exact", value_parser = prefilter())]
    prefilter: Prefilter,
    /// Take the rows in the order of their files, as a server would, and print its corrections too
    #[arg(long, conflicts_with = "prefilter")]
    arrival_order: bool,
    /// Write counts, plans and the share of time in which the bounds held, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let inputs = arguments.inputs.read()?;
    let names: Vec<_> = inputs.requests.iter().map(|request| request.name.clone()).collect();
    let pace = if arguments.arrival_order { Pace::Live } else { Pace::Replay };
    let mut node = start(&inputs, arguments.prefilter, pace)?;
    let is_sampled = arguments.prefilter == Prefilter::Sampled;
    let mut recall = is_sampled.then(|| start(&inputs, Prefilter::Exact, pace)).transpose()?.map(Recall::new);
    let create = |path: &PathBuf| File::create(path).map_err(|error| unwritable(path, &error));
    let report = arguments.report.as_ref().map(create).transpose()?;
    let router = Router::new(node.catalog().services()).with_synonyms(node.catalog().synonyms());
    let Recording { readings, unsorted, updates, mut events, qos, count } = Recording::read(
        &arguments.events,
        &arguments.qos,
        &router,
        &arguments.reading,
        arguments.arrival_order,
    )?;
    let mut readings = read_ahead(readings.finish()?).peekable();
    let first_reading = readings.peek().and_then(|row| row.as_ref().ok()).map(|(_, reading)| reading.time);
    let first_reading = first_reading.or(unsorted.first().map(|(_, reading)| reading.time));
    let first_update = updates.iter().find_map(|(.., update)| update.time);
    let begins = first_reading.into_iter().chain(first_update).min().unwrap_or_default();
    let mut updates =
        updates.into_iter().map(|(time, service, update)| (time.max(begins), service, update)).peekable();
    node.begin(begins);
    recall.iter_mut().for_each(|recall| recall.node.begin(begins));
    let (mut transcript, progress) =
        (Transcript::new(begins, report.is_some(), pace), progress("replaying", count));
    if arguments.arrival_order {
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
    Ok(transcript.conclude(&node, &names, &events, &qos, report)?)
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

fn prefilter() -> impl TypedValueParser<Value = Prefilter> {
    PossibleValuesParser::new(Prefilter::ALL.map(Prefilter::name))
        .map(|name| Prefilter::named(&name).expect("it is one of their names"))
}

/// It shows only on a terminal.
fn progress(task: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {percent:>3}% {eta:>4}")
        .expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_message(task)
}
