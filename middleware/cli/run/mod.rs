//! `eventloom run`: recorded events, replayed in event time through the server's own node.

pub mod event_files;
pub mod playback;
mod read_ahead;
mod recall;
pub mod recording;
mod rehearsal;
pub mod transcript;

use std::fs::File;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use eventloom_connectors::Table;
use eventloom_model::BadInput;
use eventloom_runtime::Prefilter;
use eventloom_server::Tally;
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Failure;
use crate::files::unwritable;
use crate::inputs::InputFiles;
use event_files::ReadOptions;
use playback::{Playback, Played};
use transcript::MatchSink;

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
    /// How readings are filtered before the engine. `exact` changes no match; `sampled` can miss some, and reports how
    /// many
    #[arg(long, value_name = "MODE", default_value = "exact", value_parser = prefilter())]
    prefilter: Prefilter,
    /// Process the rows in file order, as a server would, and also print corrections
    #[arg(long, conflicts_with = "prefilter")]
    arrival_order: bool,
    /// How the matches are printed. CSV has a column for each label
    #[arg(long, default_value = "jsonl", ignore_case = true)]
    format: Format,
    /// Write counts, plans and the share of time in which the bounds held, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let inputs = arguments.inputs.read()?;
    let create = |path: &PathBuf| File::create(path).map_err(|error| unwritable(path, &error));
    let report = arguments.report.as_ref().map(create).transpose()?;
    let matches = if arguments.format == Format::Csv {
        MatchSink::Table(
            Table::new("matches", inputs.requests.iter().flat_map(|request| request.pattern.values()))?
                .into(),
        )
    } else {
        MatchSink::Printed
    };
    let Arguments { events, qos, reading, prefilter, arrival_order, .. } = arguments;
    let (prefilter, arrival_order, is_detailed) = (*prefilter, *arrival_order, report.is_some());
    let playback = Playback { inputs: &inputs, events, qos, reading, prefilter, arrival_order, is_detailed };
    let Played { node, transcript, events, qos } = playback.play(matches)?;
    let names: Vec<_> = inputs.requests.iter().map(|request| request.name.clone()).collect();
    transcript.conclude(&node, &names, &events, &qos, report)?;
    Ok(require_a_row(&events)?)
}

/// Fails if no reading was read, since an empty replay would look like a recording with no matches.
pub fn require_a_row(events: &Tally) -> Result<(), BadInput> {
    match events.topics().next() {
        _ if events.accepted > 0 => Ok(()),
        Some((_, _, [first, ..])) => Err(BadInput::new(
            "no row could be used",
            format!("correct the rows or their services; the first error is {first}"),
        )),
        _ => Err(BadInput::new("the files hold no reading", "give a file that has readings")),
    }
}

fn prefilter() -> impl TypedValueParser<Value = Prefilter> {
    PossibleValuesParser::new(Prefilter::ALL.map(Prefilter::name))
        .map(|name| Prefilter::named(&name).expect("it is one of their names"))
}

/// A progress bar, shown only on a terminal.
fn progress(task: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {percent:>3}% {eta:>4}")
        .expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_message(task)
}
