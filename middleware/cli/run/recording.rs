//! The files of readings and quality updates, put into the order of time.

use std::path::PathBuf;

use eventloom_connectors::{Format, IdleFormulas, Reader, Router, Row, Sorter, read_updates};
use eventloom_model::{QualityUpdate, Reading, ServiceId, Timestamp};
use eventloom_server::Tally;
use eventloom_server::documents::observations;

use super::event_files::{EventFile, ReadOptions};
use super::progress;
use crate::failure::Failure;
use crate::files;

pub struct Recording {
    pub readings: Sorter,
    /// In their place, if they are to stay in the order of their rows.
    pub unsorted: Vec<(ServiceId, Reading)>,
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
        options: &ReadOptions,
        keeps_order: bool,
    ) -> Result<Self, Failure> {
        let (events, qos) = Default::default();
        let mut recording = Self {
            readings: Sorter::new(),
            unsorted: Vec::new(),
            count: 0,
            updates: Vec::new(),
            events,
            qos,
        };
        let (event_files, template) = (options.files(event_files)?, options.template()?);
        let (mut qos_files, mut idle) = (qos_files.to_vec(), IdleFormulas::default());
        qos_files.sort();
        let size = event_files
            .iter()
            .filter_map(|file| file.path.metadata().ok())
            .map(|metadata| metadata.len())
            .sum();
        let progress = progress("reading", size);
        for EventFile { path, mapping } in &event_files {
            let (origin, mut spilled) = (format!("{}, ", path.display()), Ok(()));
            let (input, reader) =
                (progress.wrap_read(files::open(path)?), Reader { router, mapping, observations });
            let outcome =
                reader.read_file(input, files::media_type(path), options.topic.as_deref(), |row| match row {
                    Row::Routed { service, item, .. } if spilled.is_ok() => {
                        recording.count += 1;
                        idle.note(router, service, &item);
                        if keeps_order {
                            recording.unsorted.push((service, item));
                        } else {
                            spilled = recording.readings.push(service, item);
                        }
                    }
                    Row::Routed { .. } => {}
                    Row::SetAside(row) => recording.events.set_aside(&row, &origin),
                });
            outcome.map_err(|error| error.in_file(path.display()))?;
            spilled?;
        }
        progress.finish_and_clear();
        idle.warnings(router).iter().for_each(|warning| eprintln!("warning: {warning}"));
        for path in &qos_files {
            let (format, origin) =
                (Format::from_extension(&files::extension(path)), format!("{}, ", path.display()));
            let outcome =
                read_updates(files::open(path)?, format, router, template.as_ref(), |row| match row {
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
