//! Which of a query's closed windows a late reading has answered again.
//!
//! A pattern's matches are the same whenever they are found. A query's rows are not, as the graphs
//! change, and they are costly. So the windows that cannot hold a late reading are left alone.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_engine::{Detection, Lane};
use eventloom_model::{
    Extent, Feature, Feed, Query, Reading, Report, ServiceId, StreamWindow, Timestamp, Value,
};

use super::answers::QUIET;
use super::{Epoch, Instance, at_key};

const SHIFTS: &str = "it shifts windows that count readings, and those that have given rows are not answered \
    again, so a reading may be left out or counted twice";
const ANOTHERS: &str =
    "an earlier plan has answered for a window that holds it, so that window gets no new rows";

pub(crate) struct Late {
    /// The times of the late readings that have come since the instance was last drained.
    times: BTreeSet<Timestamp>,
    /// Every window up to this one has been answered, but for those readings.
    pub through: Timestamp,
    /// The number of the newest plan at that time.
    plan: u32,
    /// The end of the last window that was found to hold one.
    admitted: Option<Timestamp>,
    /// Earlier windows were counted off otherwise than the log now has it, and are never answered again.
    pub floor: Timestamp,
    /// A late reading that has not got all its rows, and why. It is yet to be told.
    slighted: Option<(Timestamp, &'static str)>,
    /// The latest run of those: how many, when by the node's clock the last was, and in words.
    slights: Option<(u64, Timestamp, String)>,
}

impl Late {
    pub fn new() -> Self {
        let (times, admitted, slighted, slights) = Default::default();
        Self { times, through: Timestamp::MIN, plan: 0, admitted, floor: Timestamp::MIN, slighted, slights }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.times.is_empty()
    }

    /// Whether the readings that it knows of can have spoiled a circuit at this time.
    pub fn explains(&self, time: Timestamp) -> bool {
        self.times.first().is_some_and(|first| *first <= time)
    }

    pub fn complaint(&self) -> Option<String> {
        self.slights.as_ref().map(|(.., words)| words.clone())
    }
}

fn counts_in_steps(window: &StreamWindow) -> bool {
    matches!(window.extent, Extent::Rows { step, .. } if step > 1)
}

/// Whether one reading more moves the bounds of all its later windows.
pub(crate) fn can_shift(query: &Query) -> bool {
    query.windows.iter().any(counts_in_steps)
}

impl Epoch {
    fn is_shifted_by(&self, service: ServiceId, reading: &Reading) -> bool {
        let Some(query) = self.brief.pattern.query() else { return false };
        let has_value = |feed: &Feed| {
            feed.service == service && reading.values.get(feed.column).is_some_and(Value::is_known)
        };
        let mut places = query.windows.iter().filter(|one| counts_in_steps(one)).flat_map(|one| &one.signals);
        places.any(|place| {
            self.circuit
                .feeds()
                .into_iter()
                .any(|feed| feed.signal == query.signals[*place] && has_value(feed))
        })
    }

    fn has_bounded_reach(&self) -> bool {
        self.lookback.readings == 0 && self.lookback.landmark == Timestamp::MAX
    }

    /// The time of the oldest reading that can bear on a row.
    fn bears_since(&self, row: &Detection) -> Timestamp {
        let shows_all = |query: &Query| {
            let reads_matches =
                query.signals.iter().any(|one| matches!(one.feature, Feature::Matches { .. }));
            query.report == Report::All && !can_shift(query) && !reads_matches
        };
        match self.brief.pattern.query() {
            Some(query) if shows_all(query) => row.start,
            Some(_) if self.has_bounded_reach() => self.lookback.since(row.end),
            _ => Timestamp::MIN,
        }
    }
}

impl Instance {
    /// For a reading at an instant that is closed.
    pub fn note_late(&mut self, service: ServiceId, reading: &Reading) {
        if !self.is_query() {
            return;
        }
        let time = reading.time;
        self.late.times.insert(time);
        if let Some(last) = self.answers.last().filter(|last| *last >= time)
            && self.epochs.iter().any(|epoch| epoch.is_shifted_by(service, reading))
        {
            self.late.floor = last.next();
        }
        if time < self.late.floor {
            self.late.slighted = Some((time, SHIFTS));
        }
    }

    /// Takes out of what counts as answered whatever is owed for another reason than a late reading.
    pub fn begin_late(&mut self) {
        let new = self.epochs.iter().filter(|epoch| epoch.number > self.late.plan).map(|epoch| epoch.from);
        let owed = new.chain(self.held.iter().map(|(held, _)| held.end)).map(Timestamp::previous);
        let through = if self.lane == Lane::SHARED { self.late.through } else { Timestamp::MIN };
        self.late.through = owed.fold(through, Timestamp::min);
    }

    /// The answered instants after the last that a late reading can bear on.
    #[inline]
    pub fn spared(&self) -> Option<Range<Timestamp>> {
        let mut last = *self.late.times.last()?;
        let newest = last;
        for epoch in &self.epochs {
            epoch.brief.pattern.query().filter(|_| epoch.has_bounded_reach())?;
            last = last.max(newest + epoch.lookback.time);
        }
        (last < self.late.through).then(|| last.next()..self.late.through.next())
    }

    /// False for a row of a window that has been answered, and that no late reading bears on.
    pub fn admits(&mut self, row: &Detection) -> bool {
        let epoch = &self.epochs[self.active];
        let cause = self.late.times.range(epoch.bears_since(row).min(row.end)..=row.end).next_back();
        if let Some(time) = cause {
            // Equal rows are numbered through all the answers of an instant, so those go together.
            self.late.admitted = Some(row.end);
            if self.answers.is_barred(row.end, row.row, epoch.number) {
                self.late.slighted = Some((*time, ANOTHERS));
            }
        }
        self.late.admitted == Some(row.end) || row.end > self.late.through
    }
}

/// For an instance that has been drained up to its last closed instant. Gives the detail of a `gap` notice, if one is due.
#[inline]
pub(crate) fn end_late(instance: &mut Instance, now: Timestamp) -> Option<String> {
    // A lane of its own may be handed readings that it has not been told of.
    instance.late.through = if instance.lane == Lane::SHARED { instance.watermark } else { Timestamp::MIN };
    instance.late.plan = instance.last_epoch().number;
    if !instance.late.is_pending() {
        return None;
    }
    (instance.late.times, instance.late.admitted) = Default::default();
    report_slight(instance, now)
}

/// Tells of the first in a run, the second, the fourth and so on.
fn report_slight(instance: &mut Instance, now: Timestamp) -> Option<String> {
    let (time, why) = instance.late.slighted.take()?;
    let run = instance.late.slights.take().filter(|(_, last, _)| now - *last < QUIET);
    let count = run.map_or(1, |(count, ..)| count + 1);
    let more = if count > 1 { format!(" ({count} such cases so far)") } else { String::new() };
    let words = format!("the reading of {time} came late: {why}{more}");
    let at = at_key(&instance.key);
    let detail = format!("rows may be missing{at}: {words}");
    instance.late.slights = Some((count, now, words));
    count.is_power_of_two().then_some(detail)
}
