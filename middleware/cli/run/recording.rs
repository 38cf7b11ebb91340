//! The files of readings and quality updates, put into the order of time.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use eventloom_connectors::{
    Format, IdTemplate, IdleFormulas, Router, Row, Sorter, read_events, read_updates,
};
use eventloom_model::{BadInput, QualityUpdate, ServiceId, Timestamp};
use eventloom_server::Tally;

use super::progress;
use crate::failure::Failure;
use crate::files;

pub struct Recording {
    pub readings: Sorter,
    /// How many readings there are.
    pub count: u64,
    /// Sorted. One with no time holds from the start.
    pub updates: Vec<(Timestamp, ServiceId, QualityUpdate)>,
    pub events: Tally,
    pub qos: Tally,
}

impl Recording {
    pub fn read(
        event_files: &[PathBuf],
        qos_files: &[PathBuf],
        router: &Router,
        template: Option<&IdTemplate>,
    ) -> Result<Self, Failure> {
        let (events, qos) = Default::default();
        let mut recording = Self { readings: Sorter::new(), count: 0, updates: Vec::new(), events, qos };
        // In the order of their names, so that the order on the command line never matters.
        let mut event_files =
            event_files.iter().map(|path| with_own_id(path)).collect::<Result<Vec<_>, _>>()?;
        event_files.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut qos_files, mut idle) = (qos_files.to_vec(), IdleFormulas::default());
        qos_files.sort();
        let size = event_files
            .iter()
            .filter_map(|(path, _)| path.metadata().ok())
            .map(|metadata| metadata.len())
            .sum();
        let progress = progress("reading", size);
        for (path, own) in &event_files {
            let template = own.as_ref().or(template);
            let (origin, mut spilled) = (format!("{}, ", path.display()), Ok(()));
            let (input, format) = open(path)?;
            let outcome =
                read_events(progress.wrap_read(input), format, router, template, None, |row| match row {
                    Row::Routed { service, item, .. } if spilled.is_ok() => {
                        recording.count += 1;
                        idle.note(router, service, &item);
                        spilled = recording.readings.push(service, item);
                    }
                    Row::Routed { .. } => {}
                    Row::SetAside(row) => recording.events.set_aside(&row, &origin),
                });
            outcome.map_err(|error| error.in_file(path.display()))?;
            spilled.map_err(|error| {
                io::Error::other(format!("cannot sort on disk: {error}; free some space, or set TMPDIR"))
            })?;
        }
        progress.finish_and_clear();
        idle.warnings(router).iter().for_each(|warning| eprintln!("warning: {warning}"));
        for path in &qos_files {
            let ((input, format), origin) = (open(path)?, format!("{}, ", path.display()));
            let outcome = read_updates(input, format, router, template, |row| match row {
                Row::Routed { service, item, .. } => {
                    recording.updates.push((item.time.unwrap_or(Timestamp::MIN), service, item))
                }
                Row::SetAside(row) => recording.qos.set_aside(&row, &origin),
            });
            outcome.map_err(|error| error.in_file(path.display()))?;
        }
        recording.qos.accepted = recording.updates.len() as u64;
        recording.updates.sort_by_key(|(time, service, _)| (*time, *service));
        Ok(recording)
    }
}

/// `ID=FILE` gives a file a service-id template of its own. A path that exists is taken as it is.
fn with_own_id(argument: &Path) -> Result<(PathBuf, Option<IdTemplate>), BadInput> {
    match argument.to_str().and_then(|text| text.split_once('=')).filter(|_| !argument.exists()) {
        Some((id, path)) => Ok((path.into(), Some(IdTemplate::parse(id)?))),
        None => Ok((argument.to_owned(), None)),
    }
}

fn open(path: &Path) -> Result<(impl Read, Option<Format>), BadInput> {
    Ok((files::open(path)?, Format::from_extension(&files::extension(path))))
}
