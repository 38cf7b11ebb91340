//! Rows of CSV, as a mapping reads them.

use eventloom_model::BadInput;

use super::extraction::{self, Found, Source};
use super::naming::Naming;
use super::sample::{Field, Outcome};
use crate::Format;
use crate::records::{self, Columns, Expected, Fit, Record, has};
use crate::router::Route;
use crate::row::Flaw;
use crate::time::TimeColumn;
use crate::tree::path::Path;
use crate::window::Window;

/// Hands `each` the sample of every row, in bounded memory.
pub(super) fn read(csv: Window, naming: Naming, mut each: impl FnMut(Outcome)) -> Result<(), BadInput> {
    let paths: Vec<_> = naming.mapping.paths(naming.envelope).collect();
    let named = || paths.iter().filter(|path| path.position().is_none());
    let fit = |header: &[String]| {
        let is_there = |path: &&&Path| path.column_names().any(|name| has(header, &name));
        let has_time = || header.iter().any(|name| TimeColumn::is_usual_heading(name));
        // A title such as `Station,North` may have one of the columns.
        match named().filter(is_there).count() {
            count if count > 0 && count == named().count() => Fit::Sure,
            count if count > 0 || has_time() || naming.router.time_fields().any(|name| has(header, name)) => {
                Fit::Likely
            }
            _ => Fit::Possible,
        }
    };
    let columns = match paths.iter().filter_map(|path| path.position()).max() {
        Some(last) if named().next().is_none() => {
            let time = naming.mapping.time.as_ref().and_then(|rule| rule.paths[0].position());
            Columns::Numbered { count: last.saturating_add(1), time }
        }
        _ => Columns::Named(&fit),
    };
    let expected = Expected { columns, has_readings: true, may_state_mark: true };
    records::read(csv, Some(Format::Csv), &expected, &mut |record, flaw| {
        each(flaw.map_or_else(|| extraction::sample(record, naming), Err).map_err(|flaw| (record.line, flaw)))
    })
}

fn position(record: &Record, path: &Path) -> Result<Option<usize>, Flaw> {
    match path.position() {
        Some(at) => Ok(Some(at).filter(|at| *at < record.names.len())),
        None => path.column_names().find_map(|name| record.position(&name).transpose()).transpose(),
    }
}

fn found(record: &Record, at: usize) -> Found<'_> {
    let unit = record.headings.get(at).and_then(|heading| heading.unit.clone());
    Found { text: Some(record.cell(at)), notation: record.notation(at), unit }
}

impl Source for Record {
    const HAS_HEADINGS: bool = true;

    fn line(&self) -> usize {
        self.line
    }

    fn keys(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).collect()
    }

    fn find(&self, path: &Path) -> Result<Option<Found<'_>>, Flaw> {
        position(self, path)?.map(|at| self.text(at).map(|_| found(self, at))).transpose()
    }

    fn service(&self) -> Option<&str> {
        self.filled(self.position("service").ok()?).map(|at| self.cell(at))
    }

    fn fields(&self, route: Option<&Route>) -> Result<Vec<Field>, Flaw> {
        let mut names = self.keys();
        // The service's field may be `Temp[1]`, or a heading without its unit.
        for wanted in route.map(Route::fields).unwrap_or_default() {
            if let Some(at) = self.position(wanted)? {
                names[at] = wanted;
            }
        }
        Ok(names.into_iter().enumerate().map(|(at, name)| found(self, at).into_field(name)).collect())
    }

    fn flat<T>(
        &self,
        paths: &[Path],
        read: impl FnOnce(&Record, Vec<usize>) -> Result<T, Flaw>,
    ) -> Result<T, Flaw> {
        read(
            self,
            paths.iter().filter_map(|path| position(self, path).transpose()).collect::<Result<_, _>>()?,
        )
    }
}
