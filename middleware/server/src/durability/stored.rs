//! The stored documents. Times are milliseconds since 1970.
//!
//! Every name here is part of that format. To change one, raise the folder's format.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use eventloom_model::{
    BadInput, Duration, Figure, Metric, Metrics, Name, Observed, Origin, Quality, QualityUpdate, Request,
    ServiceId, Status, Timestamp, Unit, Value,
};
use eventloom_planner::{Mode, Step};
use eventloom_runtime::{
    Block, Cause, Compliance, Extent, Import, InstanceCheckpoint, Node, Pacing, Past, PastFeed, PastPlan,
    PlanChange, PlanHistory, Progress, RemovedLog, SourceCheckpoint, Taken, Unobserved,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The registry's own records.
pub(crate) const REGISTRY: &str = "registry";
/// [`StoredRequest`], by name.
pub(crate) const REQUESTS: &str = "requests";
/// [`StoredInstance`] with its [`Stamp`] on a second line, by [`instance_key`].
pub(crate) const INSTANCES: &str = "instances";
/// [`StoredSource`], by [`source_key`]. In a cluster, a second line has the journal's position at which it was taken.
/// That of a removed service goes by [`removed_log_key`].
pub(crate) const SOURCES: &str = "sources";
/// Begins such a key.
const REMOVED_LOGS: &str = "\nremains ";
/// A unit's code, by the JSON array of property and feature.
pub(crate) const UNITS: &str = "units";
/// The former [`Layout`](super::Layout)s of a service, oldest first, by its id.
pub(crate) const LAYOUTS: &str = "layouts";
/// By id.
pub(crate) const ALARMS: &str = "alarms";
/// Deferred readings, by ticket.
pub(crate) const BACKLOG: &str = "backlog";
/// The operators' escalations, by id.
pub(crate) const ESCALATIONS: &str = "escalations";
/// In [`SERVER`]: the highest id that an escalation has had.
pub(crate) const LAST_ESCALATION: &str = "last escalation";
pub(crate) const SERVER: &str = "server";
/// In [`SERVER`]: a time at which it was still running.
pub(crate) const ALIVE: &str = "alive";
/// In [`SERVER`]: present while its outputs are off.
pub(crate) const OUTPUTS_OFF: &str = "outputs off";

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    pub text: String,
    pub seniority: u32,
    /// In a cluster, the feature that places it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Name>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredInstance {
    members: Vec<Name>,
    plan: u32,
    born: i64,
    edited: i64,
    replanned: i64,
    #[serde(rename = "settled")]
    committed_watermark: i64,
    reached: i64,
    matches: u64,
    /// The latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_plans: Vec<StoredPlan>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_feeds: Vec<StoredFeed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unknown_before: Option<i64>,
    /// In a cluster, how it came to its plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turn: Option<StoredTurn>,
    /// By member, its quality when it joined.
    #[serde(default)]
    baseline: Vec<StoredQuality>,
    /// As [`Compliance::parts`] gives it.
    #[serde(default)]
    compliance: Option<(i64, bool, i64, i64)>,
}

/// In the order of [`Metric::ALL`]. JSON has no infinity, so that is null.
pub(super) type StoredQuality = [Option<f64>; 8];

/// By how it differs from the next.
#[derive(Serialize, Deserialize)]
struct StoredPlan {
    from: i64,
    number: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    members: Vec<Name>,
    feeds: Vec<StoredFeed>,
}

#[derive(Serialize, Deserialize)]
struct StoredFeed {
    signal: String,
    service: Name,
    column: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "remains")]
    removed_log: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredTurn {
    time: i64,
    takeover: Option<i64>,
    cause: String,
    step: Option<String>,
    critical: Vec<Name>,
    before: Vec<Name>,
    micros: u64,
}

/// Apart from the rest, since it changes even when nothing has happened to the instance.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub time: i64,
    pub given: u64,
}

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
    probation: u8,
    steady_at: Option<i64>,
    faulty: Vec<bool>,
    interrupted: bool,
    absences: Vec<(i64, i64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unobserved: Vec<(i64, i64)>,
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

#[derive(Serialize, Deserialize)]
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

/// A request's plan changes. It is no [`Stream`](crate::Stream), since the notices have them too.
pub(crate) fn plans_stream(request: &str) -> String {
    format!("plans/{request}")
}

/// In a cluster it names the partition too. A service that is given another feature has two workers for a time.
pub(crate) fn source_key(node: &Node, id: ServiceId) -> String {
    let name = &node.catalog().entry(id).id;
    node.assignment().map_or_else(|| name.to_string(), |_| format!("{name}\n{}", node.partition(id)))
}

/// In a cluster, each partition whose instances need them has its own copy, and deletes that by itself.
pub(crate) fn removed_log_key(mark: u64, partition: Option<u16>) -> String {
    partition.map_or_else(
        || format!("{REMOVED_LOGS}{mark}"),
        |partition| format!("{REMOVED_LOGS}{mark}\n{partition}"),
    )
}

/// None if it is no such key.
pub(crate) fn split_removed_log_key(key: &str) -> Option<(u64, Option<u16>)> {
    let mut parts = key.strip_prefix(REMOVED_LOGS)?.split('\n');
    Some((parts.next()?.parse().ok()?, parts.next().and_then(|partition| partition.parse().ok())))
}

/// No request's name holds a line break.
pub(crate) fn instance_key(request: &str, key: &Option<Name>) -> String {
    key.as_ref().map_or_else(|| request.to_owned(), |key| format!("{request}\n{key}"))
}

pub(crate) fn split_instance_key(address: &str) -> (Name, Option<Name>) {
    address
        .split_once('\n')
        .map_or((address.into(), None), |(request, key)| (request.into(), Some(key.into())))
}

pub(crate) fn damaged(key: &str, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the record of \"{key}\" cannot be read: {why}"))
}

pub(crate) fn parse<T: DeserializeOwned>(key: &str, text: &str) -> io::Result<T> {
    serde_json::from_str(text).map_err(|error| damaged(key, error))
}

/// Refuses a request that could not be read back, as one from RDF might be.
pub(crate) fn request_text(request: &Request) -> Result<String, BadInput> {
    let text = request.to_string();
    eventloom_language::parse_requests(&text).map(|_| text).map_err(|error| {
        let cause = format!("\"{}\" cannot be stored in the request language: {}", request.name, error.cause);
        BadInput::new(cause, error.remedy)
    })
}

pub(crate) fn text(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("a stored document is plain data")
}

pub(super) fn quality(quality: &Quality) -> StoredQuality {
    quality.0.map(|value| value.is_finite().then_some(value))
}

pub(super) fn quality_of(stored: StoredQuality) -> Quality {
    Metrics(stored.map(|value| value.unwrap_or(f64::INFINITY)))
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

impl StoredInstance {
    pub fn parse(key: &str, text: &str) -> io::Result<(Self, Stamp)> {
        let (instance, stamp) = text.split_once('\n').unwrap_or_default();
        Ok((parse(key, instance)?, parse(key, stamp)?))
    }

    pub fn of(instance: InstanceCheckpoint) -> Self {
        let PlanHistory { plans, feeds, unknown_before } = instance.former;
        let plan = |PastPlan { from, number, members, feeds }| StoredPlan {
            from: from.0,
            number,
            members,
            feeds: StoredFeed::of(feeds),
        };
        Self {
            members: instance.members,
            plan: instance.plan,
            born: instance.born.0,
            edited: instance.edited.0,
            replanned: instance.replanned.0,
            committed_watermark: instance.committed_watermark.0,
            reached: instance.reached.0,
            matches: instance.matches,
            former_plans: plans.into_iter().map(plan).collect(),
            former_feeds: StoredFeed::of(feeds),
            unknown_before: unknown_before.map(|time| time.0),
            turn: instance.turn.map(StoredTurn::of),
            baseline: instance.baseline.iter().map(quality).collect(),
            compliance: instance
                .compliance
                .map(Compliance::parts)
                .map(|(since, is_ok, life, ok)| (since.0, is_ok, life.0, ok.0)),
        }
    }

    pub fn checkpoint(self, request: &Name, key: &Option<Name>) -> InstanceCheckpoint {
        let plan = |StoredPlan { from, number, members, feeds }| PastPlan {
            from: Timestamp(from),
            number,
            members,
            feeds: StoredFeed::feeds(feeds),
        };
        InstanceCheckpoint {
            turn: self.turn.and_then(|turn| turn.change(request, key, self.plan, self.members.clone())),
            baseline: self.baseline.into_iter().map(quality_of).collect(),
            compliance: self.compliance.map(|(since, is_ok, life, ok)| {
                Compliance::from_parts((Timestamp(since), is_ok, Duration(life), Duration(ok)))
            }),
            request: request.clone(),
            key: key.clone(),
            members: self.members,
            plan: self.plan,
            born: Timestamp(self.born),
            edited: Timestamp(self.edited),
            replanned: Timestamp(self.replanned),
            committed_watermark: Timestamp(self.committed_watermark),
            reached: Timestamp(self.reached),
            matches: self.matches,
            former: PlanHistory {
                plans: self.former_plans.into_iter().map(plan).collect(),
                feeds: StoredFeed::feeds(self.former_feeds),
                unknown_before: self.unknown_before.map(Timestamp),
            },
        }
    }
}

impl StoredTurn {
    pub fn of(turn: PlanChange) -> Self {
        Self {
            time: turn.time.0,
            takeover: turn.takeover.map(|time| time.0),
            cause: turn.cause.name().into(),
            step: turn.step.map(|step| step.name().into()),
            critical: turn.critical,
            before: turn.before,
            micros: turn.micros,
        }
    }

    /// `number` and `members` are those of the plan that it led to.
    pub fn change(
        self,
        request: &Name,
        key: &Option<Name>,
        number: u32,
        members: Vec<Name>,
    ) -> Option<PlanChange> {
        let steps = [Step::Local, Step::Recompose, Step::Parent, Step::Global];
        Some(PlanChange {
            request: request.clone(),
            key: key.clone(),
            number,
            takeover: self.takeover.map(Timestamp),
            time: Timestamp(self.time),
            cause: Cause::ALL.into_iter().find(|cause| cause.name() == self.cause)?,
            step: steps.into_iter().find(|step| Some(step.name()) == self.step.as_deref()),
            critical: self.critical,
            before: self.before,
            members,
            micros: self.micros,
        })
    }
}

impl StoredFeed {
    fn of(feeds: Vec<PastFeed>) -> Vec<Self> {
        let stored =
            |PastFeed { signal, service, column, removed_log }| Self { signal, service, column, removed_log };
        feeds.into_iter().map(stored).collect()
    }

    fn feeds(stored: Vec<Self>) -> Vec<PastFeed> {
        let feed =
            |Self { signal, service, column, removed_log }| PastFeed { signal, service, column, removed_log };
        stored.into_iter().map(feed).collect()
    }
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

impl Stamp {
    pub fn taken(self) -> Taken {
        Taken { time: Timestamp(self.time), given: self.given }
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
    /// With its position, which is 0 if it has none.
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
            probation: source.probation,
            steady_at: source.steady_at.map(|time| time.0),
            faulty: source.faulty,
            interrupted: source.interrupted,
            absences: source.absences.iter().map(ends).collect(),
            unobserved: source.unobserved.stretches().iter().map(ends).collect(),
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
        Some(RemovedLog { mark, service, columns, absences: self.checkpoint().absences })
    }

    pub fn checkpoint(self) -> SourceCheckpoint {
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
            probation: self.probation,
            steady_at: self.steady_at.map(Timestamp),
            faulty: self.faulty,
            interrupted: self.interrupted,
            absences: self.absences.iter().map(stretch).collect(),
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
