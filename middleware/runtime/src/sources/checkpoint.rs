//! What is stored of a source, beside its readings.

use std::collections::VecDeque;
use std::ops::Range;

use eventloom_model::{Duration, Figure, Metrics, QualityUpdate, ServiceId, Timestamp};
use eventloom_planner::{Catalog, Mode};

use super::SourceTable;
use super::check::Adjustments;
use super::compared::Comparison;
use super::downtimes::Downtimes;
use super::estimator::Block;
use super::log::Places;
use super::monitor::REGULAR;
use super::progress::Pacing;
use super::unobserved::Unobserved;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceCheckpoint {
    pub mode: Mode,
    pub reported: Metrics<Option<Figure>>,
    pub measured: Metrics<Option<Figure>>,
    /// The counts that those figures were measured from.
    pub blocks: Vec<Block>,
    pub postdated: Vec<QualityUpdate>,
    /// Whether it has reported itself down, as of `status_time`.
    pub down: bool,
    pub status_time: Timestamp,
    pub silent: bool,
    /// Since when its link has been lost. Only from a cluster node.
    pub cut_off: Option<Timestamp>,
    /// When it was last heard, or excused. Only from a cluster node.
    pub heard: Option<Timestamp>,
    pub probation: u8,
    pub steady_at: Option<Timestamp>,
    pub faulty: Vec<bool>,
    /// The columns that are expected in every reading.
    pub regular: Vec<usize>,
    /// By column. Empty if none has had an equivalent.
    pub compared: Vec<(Adjustments, Comparison)>,
    pub interrupted: bool,
    pub absences: VecDeque<Range<Timestamp>>,
    pub unobserved: Unobserved,
    pub downtimes: Downtimes,
    pub pacing: Option<Pacing>,
    /// Readings that arrived before this belong to an earlier service of its name. A cluster's journal records that
    /// itself.
    pub registered: Option<Timestamp>,
    /// Its measured delay and its clock's offset, for the nodes that mirror it. Only from a cluster node.
    pub delay: Option<(Duration, Duration)>,
    /// Only from a cluster node.
    pub extent: Option<Extent>,
}

/// How far a source's log had got.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub latest: Timestamp,
    /// By column, how many values it had ever taken.
    pub counts: Places,
}

/// A source's checkpoint. `extent` is given by a cluster node.
pub(crate) fn checkpoint_of(
    sources: &SourceTable,
    catalog: &Catalog,
    id: ServiceId,
    extent: Option<Extent>,
) -> SourceCheckpoint {
    let source = &sources[id];
    SourceCheckpoint {
        mode: catalog.mode(id),
        reported: source.reported.all(),
        measured: source.measured.all(),
        postdated: sources.postdated.of(id).cloned().collect(),
        blocks: source.estimator.blocks(),
        down: source.health.down,
        status_time: source.status_time,
        // A lost link is not its fault, and is tried again after a restart. In a cluster, another process does that.
        silent: source.health.silent && (extent.is_some() || !source.health.is_cut_off()),
        cut_off: source.health.cut_off.filter(|_| extent.is_some() && source.health.is_cut_off()),
        heard: extent.as_ref().map(|_| source.health.heard),
        probation: source.health.probation,
        steady_at: source.health.steady_at,
        faulty: catalog.entry(id).faulty.clone(),
        regular: (0..source.checks.len()).filter(|column| source.checks[*column].streak >= REGULAR).collect(),
        compared: source.comparisons(),
        interrupted: source.interrupted,
        absences: source.absences.clone(),
        unobserved: source.unobserved.clone(),
        downtimes: source.downtimes.clone(),
        pacing: source.pacing.as_deref().copied(),
        registered: Some(source.registered).filter(|time| extent.is_none() && *time != Timestamp::MIN),
        delay: extent.as_ref().and(source.shown_delay()),
        extent,
    }
}
