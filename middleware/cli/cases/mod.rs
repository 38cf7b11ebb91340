//! `eventloom test`: a site's own cases, each with its readings and the matches and alarms that they must give.

mod expectation;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use eventloom_model::BadInput;
use eventloom_runtime::Prefilter;
use eventloom_server::readers_last;

use crate::failure::Failure;
use crate::inputs::{InputFiles, Inputs};
use crate::run::event_files::ReadOptions;
use crate::run::playback::{Playback, Played};
use crate::run::require_a_row;
use crate::run::transcript::MatchSink;
use crate::{files, site};
use expectation::{Expectation, KINDS};

const LAYOUT: &str =
    "give each case a folder tests/NAME with readings.csv, and matches.csv or alarms.csv or both";

#[derive(clap::Args)]
pub struct Arguments {
    /// A site, with a folder for each case in tests/
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Run only the cases with these names
    #[arg(value_name = "CASE")]
    only: Vec<String>,
    /// Save each case's results as its expected results
    #[arg(long)]
    update: bool,
}

/// The files of one case, by what their names say.
#[derive(Default)]
struct Case {
    readings: Vec<PathBuf>,
    qos: Vec<PathBuf>,
    reading: ReadOptions,
    /// In the order of [`KINDS`].
    expected: [Option<PathBuf>; 2],
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let tests = arguments.folder.join("tests");
    let mut cases = site::entries(&tests)?;
    if let Some(loose) = cases.iter().find(|path| !path.is_dir()) {
        return Err(BadInput::new("this file is not in a case's folder", LAYOUT)
            .in_file(loose.display())
            .into());
    }
    if let Some(missing) = arguments.only.iter().find(|name| cases.iter().all(|case| name_of(case) != **name))
    {
        return Err(BadInput::new(format!("there is no case \"{missing}\""), "name one of its folders")
            .in_file(tests.display())
            .into());
    }
    cases.retain(|case| arguments.only.is_empty() || arguments.only.contains(&name_of(case)));
    if cases.is_empty() {
        return Err(BadInput::new("there are no cases", LAYOUT).in_file(tests.display()).into());
    }
    let mut inputs = InputFiles::of_site(&arguments.folder)?.read()?;
    let requests = readers_last(inputs.requests.into_iter().map(|request| ((), request)).collect());
    inputs.requests = requests.into_iter().map(|((), request)| request).collect();
    let mut failed = 0;
    for folder in &cases {
        let faults = Case::read(folder, &arguments.folder)?.run(folder, &inputs, arguments.update)?;
        let verdict = if !faults.is_empty() {
            "FAILED "
        } else if arguments.update {
            "updated"
        } else {
            "ok     "
        };
        writeln!(io::stdout(), "{verdict} {}", name_of(folder))?;
        faults
            .iter()
            .try_for_each(|line| writeln!(io::stdout(), "  {}", line.replace(char::is_control, " ")))?;
        failed += usize::from(!faults.is_empty());
    }
    if failed > 0 {
        return Err(io::Error::other(format!("{} passed, {failed} failed", cases.len() - failed)).into());
    }
    eprintln!("{} passed, 0 failed", cases.len());
    Ok(())
}

impl Case {
    fn read(folder: &Path, site: &Path) -> Result<Self, BadInput> {
        let mut case = Self::default();
        for path in site::entries(folder)? {
            let name = name_of(&path).to_lowercase();
            match KINDS.iter().position(|kind| name == format!("{}.csv", kind.name)) {
                Some(kind) => case.expected[kind] = Some(path),
                None if name.starts_with("readings") => case.readings.push(path),
                None if name.starts_with("qos") => case.qos.push(path),
                None if name == "case.json" => {
                    case.reading = options(&path, site).map_err(|error| error.in_file(path.display()))?
                }
                None => {
                    let remedy = "name it readings…, qos…, matches.csv, alarms.csv or case.json";
                    return Err(BadInput::new("this is not a valid name for a case's file", remedy)
                        .in_file(path.display()));
                }
            }
        }
        if case.readings.is_empty() {
            return Err(BadInput::new("this case has no readings", LAYOUT).in_file(folder.display()));
        }
        Ok(case)
    }

    /// Runs the case. Returns lines that describe its failures, if any.
    fn run(&self, folder: &Path, inputs: &Inputs, update: bool) -> Result<Vec<String>, Failure> {
        if !update && self.expected.iter().all(Option::is_none) {
            let remedy = "write matches.csv or alarms.csv, or have --update write both";
            return Err(BadInput::new("this case has no expected results", remedy)
                .in_file(folder.display())
                .into());
        }
        let (events, qos, reading) = (&self.readings, &self.qos, &self.reading);
        let playback = Playback {
            inputs,
            events,
            qos,
            reading,
            prefilter: Prefilter::Exact,
            arrival_order: false,
            is_detailed: true,
        };
        let Played { transcript, events, qos, .. } = playback.play(MatchSink::Kept(Vec::new()))?;
        require_a_row(&events).map_err(|error| error.in_file(folder.display()))?;
        for (cause, count, examples) in events.topics().chain(qos.topics()) {
            eprintln!(
                "warning: rows set aside ({cause}): {count}, such as {}",
                examples.first().map_or("", |first| first)
            );
        }
        let (has_files, mut faults) = (self.expected.iter().any(Option::is_some), Vec::new());
        for ((kind, expected), found) in KINDS.iter().zip(&self.expected).zip(transcript.into_results()?) {
            let path = expected.clone().unwrap_or_else(|| folder.join(format!("{}.csv", kind.name)));
            match expected {
                None if has_files => {}
                _ if update => kind.write(&found, &path).map_err(|error| files::unwritable(&path, &error))?,
                _ => faults.extend(
                    Expectation::read(kind, &path, inputs)
                        .map_err(|error| error.in_file(path.display()))?
                        .compare(&found),
                ),
            }
        }
        Ok(faults)
    }
}

/// A mapping is named as a source would name it.
fn options(path: &Path, site: &Path) -> Result<ReadOptions, BadInput> {
    let remedy = r#"write it like {"mapping": "acme", "topic": "acme/7/up"}, or with "service_id""#;
    let bytes = files::read(path)?;
    let mut options: ReadOptions = serde_json::from_str(&eventloom_text::decode(&bytes)?)
        .map_err(|error| BadInput::new(error.to_string(), remedy))?;
    let own = site::files_of(site, "mappings")?
        .into_iter()
        .find(|file| file.file_stem() == options.mapping.as_deref().map(Path::as_os_str));
    options.mapping = own.or(options.mapping);
    Ok(options)
}
