//! A row's time, from the one or more fields that hold it.

use eventloom_model::{DateOrder, Timestamp};
use jiff::civil::Time;

use super::count::{self, DAYS_OR_SECONDS};
use super::{
    Conventions, Parsed, Stamp, StatedZone, Zone, clock, has_date, is_time_of_day, stated_zone,
    time_of_day_cell,
};
use crate::IdTemplate;
use crate::records::heading::{self, Heading};
use crate::records::{Record, has};
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::shown;

/// Headings that are taken for the time in CSV that lacks the service's own, in order of preference.
const USUAL_NAMES: [&str; 8] =
    ["timestamp", "datetime", "dateandtime", "time", "date", "ts", "epoch", "unixtime"];
/// Headings of a column that gives each row's zone. The first is the US Geological Survey's.
const ZONE_NAMES: [&str; 5] = ["tzcd", "tz", "timezone", "utcoffset", "gmtoffset"];
/// A time that is no longer than this, in bytes, may be only a time of day.
const SHORT: usize = "07.05.00".len();
const VAGUE_ZONE: &str = "is a local time, and the file names its zone only by an abbreviation; \
    set the service's `zone` to a name such as Europe/Copenhagen, or to an offset";

/// Where the time is, in one layout.
pub(crate) struct TimeColumn {
    /// One, unless there is a template.
    fields: Vec<usize>,
    template: Option<IdTemplate>,
    /// What the headings say.
    zone: Option<StatedZone>,
    order: Option<DateOrder>,
    /// The column that gives each row's zone, and its place among [`ZONE_NAMES`].
    zone_column: Option<(usize, usize)>,
    /// The column that says AM or PM.
    half_column: Option<usize>,
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether its [`letters`] are this ASCII word. It runs for each service of each call, so it allocates nothing.
fn spells(name: &str, word: &str) -> bool {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).eq(word.chars())
}

/// Whether it is a share of a day such as `0.25`, which may also be 00:25.
fn is_share(text: &str) -> bool {
    (text.starts_with("0.") || text.starts_with("0,")) && count::decimals(text) == 2
}

/// Its place among [`USUAL_NAMES`], for a heading such as `Date/Time (UTC+1)` or `timestamp_utc`.
fn usual_rank(name: &str) -> Option<usize> {
    let stem = letters(heading::split(name).0).replace("utc", "").replace("gmt", "").replace("local", "");
    let rank = USUAL_NAMES.iter().position(|usual| *usual == stem.trim_end_matches(char::is_numeric));
    // `Time (s)` counts from the logger's own start.
    rank.filter(|_| Heading::new(name, "").unit.is_none())
}

impl TimeColumn {
    pub(crate) fn is_usual_heading(name: &str) -> bool {
        usual_rank(name).is_some()
    }

    /// By the service's own fields; or in CSV, by a usual heading that is not a value's.
    pub(crate) fn find(
        record: &Record,
        route: &Route,
        is_value: &dyn Fn(usize) -> bool,
    ) -> Result<Option<Self>, Flaw> {
        if let Some(template) = &route.time_template
            && template.fields().all(|field| has(&record.names, field))
        {
            let fields = template.fields().filter_map(|field| record.position(field).transpose());
            return Ok(Some(Self::new(record, fields.collect::<Result<_, _>>()?, Some(template.clone()))));
        }
        let free = (0..record.headings.len()).filter(|at| !is_value(*at));
        let usual = || Some(free.filter_map(|at| Some((usual_rank(&record.names[at])?, at))).min()?.1);
        Ok(record.first_of(route.time_fields())?.or_else(usual).map(|at| Self::at(record, at)))
    }

    pub(crate) fn at(record: &Record, at: usize) -> Self {
        Self::new(record, vec![at], None)
    }

    /// `fields` has the position of each of the template's.
    pub(crate) fn new(record: &Record, fields: Vec<usize>, template: Option<IdTemplate>) -> Self {
        let (mut zone, mut order) = (None, None);
        for at in &fields {
            let heading = record.headings.get(*at).cloned().unwrap_or_else(|| match &*record.names[*at] {
                "time" | "timestamp" => Heading::default(),
                name => Heading::new(name, ""),
            });
            (zone, order) = (zone.or(heading.zone), order.or(heading.order));
        }
        let names = record.names.iter().take(record.headings.len());
        let zone_column = names
            .clone()
            .enumerate()
            .find_map(|(at, name)| Some((at, ZONE_NAMES.iter().position(|one| spells(name, one))?)));
        let half_column = names.into_iter().position(|name| spells(name, "ampm"));
        Self { fields, template, zone, order, zone_column, half_column }
    }

    pub(crate) fn holds(&self, at: usize) -> bool {
        self.fields.contains(&at)
    }

    /// Nothing if its fields are empty. `is_value` tells the fields that cannot be part of a time.
    #[inline]
    pub(crate) fn read(
        &self,
        record: &Record,
        conventions: &Conventions,
        is_value: &dyn Fn(usize) -> bool,
    ) -> Result<Option<Timestamp>, Flaw> {
        let at = self.fields[0];
        let text = record.text(at)?;
        let (stamp, partner) = match &self.template {
            Some(template) => match self.joined(record, template, conventions)? {
                Some(stamp) => (stamp, None),
                None => return Ok(None),
            },
            None if text.is_empty() => return Ok(None),
            None => match conventions.stamp_in_order(text, self.order) {
                Ok(stamp) if text.len() > SHORT && !stamp.is_midnight() && !stamp.is_on_day_zero() => {
                    (stamp, None)
                }
                _ => self.completed(record, conventions, is_value)?,
            },
        };
        let stamp = self.half_column.map_or(stamp, |half| stamp.in_half_of_day(record.cell(half)));
        let time = match stamp {
            Stamp::Local(_) if self.zone.is_some() || self.zone_column.is_some() || partner.is_some() => {
                self.zone(record, conventions, partner).and_then(|zone| stamp.in_zone(&zone))
            }
            _ => stamp.in_zone(conventions.zone()),
        };
        time.map(Some).map_err(|complaint| record.flaw("bad time", at, complaint))
    }

    /// One cell, with what its heading and the rest of its column show.
    fn cell(&self, record: &Record, at: usize, conventions: &Conventions) -> Parsed<Stamp> {
        let text = record.text(at).unwrap_or_default();
        let order = record.headings.get(at).and_then(|heading| heading.order).or(self.order);
        match conventions.stamp_in_order(text, order) {
            Err(DAYS_OR_SECONDS) => record.times_in_column(at).settle(text).ok_or(DAYS_OR_SECONDS),
            stamp => stamp,
        }
    }

    /// The time of a field that may hold only half of it, and the field that holds the other half.
    fn completed(
        &self,
        record: &Record,
        conventions: &Conventions,
        is_value: &dyn Fn(usize) -> bool,
    ) -> Result<(Stamp, Option<usize>), Flaw> {
        let at = self.fields[0];
        let (text, alone) = (record.text(at)?, self.cell(record, at, conventions));
        let is_short = text.len() <= SHORT && conventions.format.is_none();
        let may_be_clock =
            is_short || is_time_of_day(text) || time_of_day_cell(text).is_some() || is_share(text);
        let is_date = || !text.contains(':') || record.times_in_column(at).has_only_dates();
        // Alone, `0705` would be Unix seconds, and `07.05.00` a date.
        let date = may_be_clock.then(|| clock::beside_clock(record, at)).flatten();
        match date.map(|date| (self.paired(record, date, at, conventions), date)) {
            Some((Ok(stamp), date)) => Ok((stamp, Some(date))),
            _ if alone.is_ok_and(Stamp::is_midnight)
                && is_date()
                && let Some(clock) = clock::beside_date(record, at, is_value)? =>
            {
                Ok((self.paired(record, at, clock, conventions)?, Some(clock)))
            }
            Some((Err(flaw), _)) if !alone.is_ok_and(Stamp::is_midnight) => Err(flaw),
            _ => Ok((alone.map_err(|complaint| record.flaw("bad time", at, complaint))?, None)),
        }
    }

    fn paired(&self, record: &Record, date: usize, clock: usize, with: &Conventions) -> Result<Stamp, Flaw> {
        let (day, time) = (record.text(date)?, record.text(clock)?);
        let as_one_text = || with.stamp_in_order(&format!("{day} {time}"), self.order);
        let alone = match self.cell(record, date, with) {
            // Seconds would need no time of day beside them.
            Err(DAYS_OR_SECONDS) if let Some(days) = count::days(day) => days.map(Stamp::Local),
            alone => alone,
        };
        let stamp = match alone {
            // Beside a count of days, `0.25` is a quarter of one.
            Ok(Stamp::Local(local))
                if local.time() == Time::midnight() && !has_date(day) && is_share(time) =>
            {
                Stamp::on(local.date(), &format!("{time}0"))
            }
            Ok(Stamp::Local(local)) if local.time() == Time::midnight() => Stamp::on(local.date(), time),
            Ok(_) => as_one_text(),
            Err(complaint) => as_one_text().map_err(|_| complaint),
        };
        stamp.map_err(|complaint| {
            record.flaw("bad time", date, &format!("with `{}` {complaint}", shown(time)))
        })
    }

    fn joined(
        &self,
        record: &Record,
        template: &IdTemplate,
        with: &Conventions,
    ) -> Result<Option<Stamp>, Flaw> {
        let mut empty = self.fields.iter().filter(|at| record.filled(Some(**at)).is_none());
        if empty.clone().count() == self.fields.len() {
            return Ok(None);
        }
        if let Some(at) = empty.next() {
            let reason = format!(
                "field `{}` is empty, and is part of the time; fill it in",
                shown(&record.names[*at])
            );
            return Err(Flaw::new("no time", reason));
        }
        let mut fields = self.fields.iter();
        let text = template.fill(|_| fields.next().map_or(Ok(""), |at| record.text(*at)))?;
        let stamp = with.stamp_in_order(&text, self.order).or_else(|complaint| match self.fields[..] {
            // The date may be a count of days, or have a time of 00:00.
            [date, clock] => self.paired(record, date, clock, with).map_err(|_| complaint),
            _ => Err(complaint),
        });
        let reason = |complaint| format!("the time `{}` {complaint}", shown(&text));
        stamp.map(Some).map_err(|complaint| Flaw::new("bad time", reason(complaint)))
    }

    /// A heading's offset counts first, then a USGS code, then the service's zone, then the row's.
    fn zone(&self, record: &Record, conventions: &Conventions, partner: Option<usize>) -> Parsed<Zone> {
        let of_partner = partner.and_then(|at| record.headings.get(at)?.zone.as_ref());
        let heading = self.zone.as_ref().or(of_partner);
        if let Some(StatedZone::Exact(zone)) = heading {
            return Ok(zone.clone());
        }
        let (cell, kind) =
            self.zone_column.map_or(("", 0), |(at, kind)| (record.text(at).unwrap_or(""), kind));
        if let Some(zone) = Zone::of_usgs(cell).filter(|_| kind == 0).or_else(|| conventions.zone.clone()) {
            return Ok(zone);
        }
        match stated_zone(cell, [cell]) {
            Some(StatedZone::Exact(zone)) => Ok(zone),
            None if cell.is_empty() && heading.is_none() => Ok(Zone::UTC),
            _ => Err(VAGUE_ZONE),
        }
    }

    /// For CSV with no time column: the flaw of a row that seems to have a time all the same. It would else
    /// get the time of its arrival.
    pub(crate) fn require_none(record: &Record, is_value: &dyn Fn(usize) -> bool) -> Result<(), Flaw> {
        let mut free = (0..record.headings.len()).filter(|at| !is_value(*at));
        let complaint =
            "looks like the row's time; name its column under `time` in the service's description";
        free.find(|at| record.text(*at).is_ok_and(has_date))
            .map_or(Ok(()), |at| Err(record.flaw("no time", at, complaint)))
    }
}
