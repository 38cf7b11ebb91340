//! Converts rows to quality updates.

use std::io::Read;

use eventloom_model::{BadInput, Metric, Metrics, QualityUpdate, Status};

use crate::records::{Fit, Record, has};
use crate::router::Route;
use crate::routing::{self, Meaning};
use crate::row::Flaw;
use crate::spelling::listed;
use crate::time::TimeColumn;
use crate::window::Window;
use crate::{Format, IdTemplate, Router, Row, number};

/// Like [`read_events`](crate::read_events), but a row needs no time, and the template is used only where
/// there is no field `service`: it is usually meant for the events.
pub fn read_updates(
    input: impl Read,
    format: Option<Format>,
    router: &Router,
    template: Option<&IdTemplate>,
    sink: impl FnMut(Row<QualityUpdate>),
) -> Result<(), BadInput> {
    let plain = IdTemplate::plain();
    let templates: Vec<_> = [&plain].into_iter().chain(template).collect();
    let input = Window::open(input, |head| Ok(Format::charset(format, head)))?;
    routing::read(input, format, router, &templates, &Updates, sink)
}

struct Updates;

struct Positions {
    time: Option<TimeColumn>,
    status: Option<usize>,
    progress: Option<(usize, TimeColumn)>,
    figures: Metrics<Option<usize>>,
    /// Fields that were surely meant as a metric. To ignore them would hide a loss of quality.
    misspelled: Vec<(usize, Metric)>,
}

fn reportable() -> impl Iterator<Item = &'static str> {
    Metric::ALL.map(Metric::field).into_iter().chain(["status", "progress"])
}

fn is_misspelling(name: &str, metric: Metric) -> bool {
    let field = metric.field();
    // A heading may carry a unit, as in `Accuracy (%)`.
    let bare = name.split(['(', '[', '%']).next().unwrap_or_default().trim_end();
    bare.eq_ignore_ascii_case(metric.name())
        || (name.len().abs_diff(field.len()) <= 1 && strsim::osa_distance(&name.to_lowercase(), field) <= 1)
}

impl Meaning for Updates {
    type Item = QualityUpdate;
    type Positions = Positions;

    fn fit(&self, header: &[String]) -> Fit {
        if reportable().any(|field| has(header, field)) { Fit::Sure } else { Fit::Possible }
    }

    fn locate(&self, record: &Record, route: &Route, _naming: &[usize]) -> Result<Positions, Flaw> {
        let (mut figures, mut misspelled) = (Metrics::default(), Vec::new());
        for metric in Metric::ALL {
            figures[metric] = record.first_of([metric.field(), &*metric.field().replace('_', " ")])?;
            if figures[metric].is_none() {
                let near = record.names.iter().position(|name| is_misspelling(name, metric));
                misspelled.extend(near.map(|at| (at, metric)));
            }
        }
        let (time, status) = (TimeColumn::find(record, route, &|_| false)?, record.position("status")?);
        let progress = record.position("progress")?.map(|at| (at, TimeColumn::at(record, at)));
        Ok(Positions { time, status, progress, figures, misspelled })
    }

    fn item(&self, record: &Record, route: &Route, positions: &Positions) -> Result<QualityUpdate, Flaw> {
        if let Some((at, metric)) =
            positions.misspelled.iter().find(|(at, _)| record.filled(Some(*at)).is_some())
        {
            let complaint = format!(
                "is in a field that is not named after a metric; rename the field to `{}`",
                metric.field()
            );
            return Err(record.flaw("unknown metric", *at, &complaint));
        }
        let time_in = |column: Option<&TimeColumn>| {
            column.map_or(Ok(None), |column| column.read(record, &route.times, &|_| false))
        };
        let (progress_at, progress) = positions.progress.as_ref().map(|(at, column)| (*at, column)).unzip();
        let mut update = QualityUpdate { time: time_in(positions.time.as_ref())?, ..Default::default() };
        for metric in Metric::ALL {
            if let Some(at) = record.filled(positions.figures[metric]) {
                let figure =
                    number::figure(metric, record.text(at)?, record.notation_by(at, route.decimal_mark));
                update.figures[metric] =
                    Some(figure.map_err(|complaint| record.flaw("bad metric", at, &complaint))?);
            }
        }
        if let Some(at) = record.filled(positions.status) {
            update.status = Some(match record.text(at)?.to_ascii_lowercase().as_str() {
                "up" => Status::Up,
                "down" => Status::Down,
                _ => return Err(record.flaw("bad status", at, "is not a status; write `up` or `down`")),
            });
        }
        if let Some(at) = record.filled(progress_at).filter(|_| !route.complex) {
            let complaint = "is only for a service that has a `pattern`; leave it out, since a sensor's readings show \
                 its progress";
            return Err(record.flaw("bad progress", at, complaint));
        }
        update.progress = time_in(progress)?;
        if update.status.is_none() && update.progress.is_none() && update.figures == Metrics::default() {
            let reason = format!("the row reports nothing; give one of {}", listed(reportable()));
            return Err(Flaw::new("nothing reported", reason));
        }
        Ok(update)
    }
}
