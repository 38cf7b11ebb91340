//! A source's checkpoint, as it is stored.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use eventloom_model::{
    Duration, Figure, Metric, Metrics, Name, Observed, Origin, QualityUpdate, Status, Timestamp, Unit, Value,
};
use eventloom_planner::Mode;
use eventloom_runtime::{
    Block, Downtimes, Extent, Import, Pacing, Past, Progress, RemovedLog, SourceCheckpoint, StatusReport,
    Unobserved,
};
use serde::{Deserialize, Serialize};

use super::comparison::StoredComparison;
use super::parse;

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSource {
    pub shape: u32,
    mode: StoredMode,
    /// By the metric's JSON name: its value and its time.
    reported: BTreeMap<String, (f64, Option<i64>)>,
    measured: BTreeMap<String, (f64, Option<i64>)>,
    /// As [`Block::counts`] gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<[i64; 7]>,
    postdated: Vec<StoredUpdate>,
    down: bool,
    status_time: i64,
    silent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut_off: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    heard: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delay: Option<(i64, i64)>,
    probation: u8,
    steady_at: Option<i64>,
    faulty: Vec<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    regular: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    compared: Vec<StoredComparison>,
    interrupted: bool,
    absences: Vec<(i64, i64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unobserved: Vec<(i64, i64)>,
    /// Each a time, a column or none, and whether it went down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    downtimes: Vec<(i64, Option<u32>, bool)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    maintenance: Option<(i64, i64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pacing: Option<StoredPacing>,
    /// In a cluster: the time of its latest reading, and by column how many values have counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<(i64, Vec<u64>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    registered: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "remains")]
    removed_log: Option<StoredRemovedLog>,
}

#[derive(Serialize, Deserialize)]
struct StoredRemovedLog {
    mark: u64,
    service: Name,
    columns: Vec<StoredColumn>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    property: Name,
    feature: Name,
    unit: Option<String>,
    /// How many values came before these, and the time of the last.
    dropped: (u64, i64),
    values: Vec<(i64, serde_json::Value)>,
}

#[derive(Serialize, Deserialize)]
struct StoredPacing {
    through: i64,
    confirmed: i64,
    /// Its seniority, whether its server imports, and the timeout.
    import: Option<(u32, bool, i64)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoredMode {
    Normal,
    Pinned,
    Excluded,
    Maintenance,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredUpdate {
    time: Option<i64>,
    figures: BTreeMap<String, f64>,
    down: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    progress: Option<i64>,
}

fn ends(stretch: &Range<Timestamp>) -> (i64, i64) {
    (stretch.start.0, stretch.end.0)
}

fn stretch(&(start, end): &(i64, i64)) -> Range<Timestamp> {
    Timestamp(start)..Timestamp(end)
}

fn by_name<T, U>(metrics: &Metrics<Option<T>>, form: impl Fn(&T) -> U) -> BTreeMap<String, U> {
    metrics
        .iter()
        .filter_map(|(metric, value)| Some((metric.field().into(), form(value.as_ref()?))))
        .collect()
}

fn by_metric<T, U>(named: &BTreeMap<String, T>, form: impl Fn(&T) -> U) -> Metrics<Option<U>> {
    Metrics::from_fn(|metric: Metric| named.get(metric.field()).map(&form))
}

impl StoredColumn {
    fn of((observed, Past { dropped, values }): (Observed, Past)) -> Self {
        let json = |value| match value {
            Value::Bool(truth) => truth.into(),
            Value::Text(text) => text.as_str().into(),
            other => serde_json::Value::from(other.as_number()),
        };
        Self {
            unit: observed.unit.map(|unit| unit.code().into()),
            property: observed.property,
            feature: observed.feature,
            dropped: (dropped.0, dropped.1.0),
            values: values.into_iter().map(|(time, value)| (time.0, json(value))).collect(),
        }
    }

    fn column(self) -> (Observed, Past) {
        let value = |json| match json {
            serde_json::Value::Bool(truth) => Value::Bool(truth),
            serde_json::Value::String(text) => Value::text(text),
            other => other.as_f64().map_or(Value::Unknown, Value::number),
        };
        let values = self.values.into_iter().map(|(time, json)| (Timestamp(time), value(json))).collect();
        let observed = Observed {
            unit: self.unit.as_deref().map(Unit::new),
            ..Observed::new(&self.property, &self.feature)
        };
        (observed, Past { dropped: (self.dropped.0, Timestamp(self.dropped.1)), values })
    }
}

impl StoredMode {
    pub fn of(mode: Mode) -> Self {
        match mode {
            Mode::Normal => Self::Normal,
            Mode::Pinned => Self::Pinned,
            Mode::Excluded => Self::Excluded,
            Mode::Maintenance => Self::Maintenance,
        }
    }

    pub fn mode(self) -> Mode {
        match self {
            Self::Normal => Mode::Normal,
            Self::Pinned => Mode::Pinned,
            Self::Excluded => Mode::Excluded,
            Self::Maintenance => Mode::Maintenance,
        }
    }
}

impl StoredUpdate {
    pub fn of(update: &QualityUpdate) -> Self {
        Self {
            time: update.time.map(|time| time.0),
            figures: by_name(&update.figures, |value| *value),
            down: update.status.map(|status| status == Status::Down),
            progress: update.progress.map(|time| time.0),
        }
    }

    pub fn update(&self) -> QualityUpdate {
        QualityUpdate {
            time: self.time.map(Timestamp),
            figures: by_metric(&self.figures, |value| *value),
            status: self.down.map(|down| if down { Status::Down } else { Status::Up }),
            progress: self.progress.map(Timestamp),
        }
    }
}

impl StoredSource {
    /// Parses a checkpoint, with its position, which is 0 if it has none.
    pub fn parse(key: &str, text: &str) -> io::Result<(Self, u64)> {
        let (source, position) = text.split_once('\n').unwrap_or((text, "0"));
        Ok((parse(key, source)?, parse(key, position)?))
    }

    pub fn take_down(&mut self, time: Timestamp) {
        (self.down, self.status_time) = (true, time.0);
    }

    pub fn of(source: SourceCheckpoint, shape: u32) -> Self {
        let figure = |figure: &Figure| (figure.value, figure.time.map(|time| time.0));
        Self {
            shape,
            mode: StoredMode::of(source.mode),
            reported: by_name(&source.reported, figure),
            measured: by_name(&source.measured, figure),
            blocks: source.blocks.into_iter().map(Block::counts).collect(),
            postdated: source.postdated.iter().map(StoredUpdate::of).collect(),
            down: source.down,
            extent: source.extent.map(|extent| (extent.latest.0, extent.counts.into_vec())),
            registered: source.registered.map(|time| time.0),
            removed_log: None,
            status_time: source.status_time.0,
            silent: source.silent,
            cut_off: source.cut_off.map(|time| time.0),
            heard: source.heard.map(|time| time.0),
            delay: source.delay.map(|(delay, offset)| (delay.0, offset.0)),
            probation: source.probation,
            steady_at: source.steady_at.map(|time| time.0),
            faulty: source.faulty,
            regular: source.regular,
            compared: source.compared.into_iter().map(StoredComparison::of).collect(),
            interrupted: source.interrupted,
            absences: source.absences.iter().map(ends).collect(),
            unobserved: source.unobserved.stretches().iter().map(ends).collect(),
            downtimes: source.downtimes.0.iter().map(|one| (one.time.0, one.column, one.is_down)).collect(),
            maintenance: source.unobserved.maintenance().map(ends),
            pacing: source.pacing.map(|Pacing { progress, import }| StoredPacing {
                through: progress.through.0,
                confirmed: progress.confirmed.0,
                import: import.map(|import| (import.seniority, import.imports, import.timeout.0)),
            }),
        }
    }

    /// For the checkpoint of a removed service.
    pub fn with_removed_log(self, RemovedLog { mark, service, columns, .. }: RemovedLog) -> Self {
        let columns = columns.into_iter().map(StoredColumn::of).collect();
        Self { removed_log: Some(StoredRemovedLog { mark, service, columns }), ..self }
    }

    pub fn removed_log(mut self) -> Option<RemovedLog> {
        let StoredRemovedLog { mark, service, columns } = self.removed_log.take()?;
        let columns = columns.into_iter().map(StoredColumn::column).collect();
        let SourceCheckpoint { absences, compared, .. } = self.checkpoint();
        Some(RemovedLog { mark, service, columns, absences, compared })
    }

    pub fn checkpoint(self) -> SourceCheckpoint {
        let report = |&(time, column, is_down)| StatusReport { time: Timestamp(time), column, is_down };
        let figures = |named, origin| {
            by_metric(named, |&(value, time): &(f64, Option<i64>)| Figure {
                value,
                origin,
                time: time.map(Timestamp),
            })
        };
        SourceCheckpoint {
            mode: self.mode.mode(),
            reported: figures(&self.reported, Origin::Reported),
            measured: figures(&self.measured, Origin::Measured),
            blocks: self.blocks.into_iter().map(Block::from_counts).collect(),
            postdated: self.postdated.iter().map(StoredUpdate::update).collect(),
            down: self.down,
            extent: self
                .extent
                .map(|(latest, counts)| Extent { latest: Timestamp(latest), counts: counts.into() }),
            registered: self.registered.map(Timestamp),
            status_time: Timestamp(self.status_time),
            silent: self.silent,
            cut_off: self.cut_off.map(Timestamp),
            heard: self.heard.map(Timestamp),
            delay: self.delay.map(|(delay, offset)| (Duration(delay), Duration(offset))),
            probation: self.probation,
            steady_at: self.steady_at.map(Timestamp),
            faulty: self.faulty,
            regular: self.regular,
            compared: self.compared.into_iter().map(StoredComparison::restored).collect(),
            interrupted: self.interrupted,
            absences: self.absences.iter().map(stretch).collect(),
            downtimes: Downtimes(self.downtimes.iter().map(report).collect()),
            unobserved: Unobserved::new(
                self.unobserved.iter().map(stretch).collect(),
                self.maintenance.as_ref().map(stretch),
            ),
            pacing: self.pacing.map(|StoredPacing { through, confirmed, import }| Pacing {
                progress: Progress { through: Timestamp(through), confirmed: Timestamp(confirmed) },
                import: import.map(|(seniority, imports, timeout)| Import {
                    seniority,
                    imports,
                    timeout: Duration(timeout),
                }),
            }),
        }
    }
}
