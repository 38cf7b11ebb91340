//! How a service's properties compare with their equivalents: calibration, votes and filled gaps.

use eventloom_model::{Timestamp, Unit};
use eventloom_runtime::{Finding, PropertyReport};
use serde::Serialize;
use utoipa::ToSchema;

use super::Time;

/// Values are in the property's own unit.
#[derive(Serialize, ToSchema)]
#[schema(as = Comparison)]
pub struct WireComparison<'a> {
    property: &'a str,
    feature: &'a str,
    /// The property's name among a reading's values.
    field: &'a str,
    #[schema(required)]
    unit: Option<&'a str>,
    /// At most 64, references first.
    equivalents: Vec<WireEquivalent<'a>>,
    /// The measured period, for a service that declares none but sends regularly.
    #[schema(required)]
    measured_period_ms: Option<i64>,
    /// How far a reading may be from another's and still agree with it.
    #[schema(required)]
    tolerance: Option<f64>,
    /// The share of its latest 100 pairs with the reference that agree. Null until there are 10.
    #[schema(required)]
    accuracy: Option<f64>,
    /// What the pairs with a reference show. Null until there have been some.
    #[schema(required)]
    reference: Option<WireAssessment<'a>>,
    /// Null unless the property has `calibrate`, or has had it.
    #[schema(required)]
    calibration: Option<WireCalibration>,
    outvoted: bool,
    /// The latest 32 times that it was outvoted, oldest first.
    outvotes: Vec<WireOutvote<'a>>,
    /// An equivalent that it has long disagreed with, when nothing can decide which of them is right.
    #[schema(required)]
    disagrees_with: Option<&'a str>,
    /// How many of its lost readings stand-ins have filled in.
    filled_readings: u64,
    /// The latest 32 gap fills, oldest first.
    fills: Vec<WireFill<'a>>,
}

/// An equivalent sensor. Its readings, times `factor` plus `offset`, are in the unit of the property compared.
#[derive(Serialize, ToSchema)]
#[schema(as = ComparedService)]
struct WireEquivalent<'a> {
    service: &'a str,
    field: &'a str,
    reference: bool,
    factor: f64,
    offset: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Finding)]
#[serde(rename_all = "lowercase")]
enum WireFinding {
    Undecided,
    Follows,
    Useless,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Assessment)]
struct WireAssessment<'a> {
    service: &'a str,
    finding: WireFinding,
    /// Spearman's rank correlation, from -1 to 1.
    correlation: f64,
    /// The standard deviation of its errors, after any calibration and excluding outliers.
    error: f64,
    pairs: usize,
    /// The time of the latest pair with the reference.
    time: Time,
}

/// A calibration: a value is `gain * raw + offset`. Both are null while raw values are used unchanged.
#[derive(Serialize, ToSchema)]
#[schema(as = Calibration)]
struct WireCalibration {
    #[schema(required)]
    gain: Option<f64>,
    #[schema(required)]
    offset: Option<f64>,
    #[schema(required)]
    error: Option<f64>,
    /// The time since the calibration was last checked against the reference.
    #[schema(required)]
    age_ms: Option<i64>,
    /// The fits, oldest first. A reading keeps the fit that applied at its own time.
    fits: Vec<WireFit>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Fit)]
struct WireFit {
    from: Time,
    gain: f64,
    offset: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Outvote)]
struct WireOutvote<'a> {
    /// When it began to diverge from the others. Its readings are ignored from this time on.
    from: Time,
    /// When the vote was decided. Matches that were delivered up to this time remain valid.
    decided: Time,
    /// When the outvote ended. Null until then.
    #[schema(required)]
    until: Option<Time>,
    by: Vec<&'a str>,
    /// How much higher it read than the others. Null for text values.
    #[schema(required)]
    difference: Option<f64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Fill)]
struct WireFill<'a> {
    service: &'a str,
    first: Time,
    last: Time,
    readings: u32,
}

impl<'a> WireComparison<'a> {
    pub(crate) fn of(report: &'a PropertyReport, now: Timestamp) -> Self {
        let PropertyReport { observed, comparison, adjustments, .. } = report;
        let assessed = comparison.reference.as_deref().zip(comparison.pairs.assessment);
        let reference = assessed.map(|(service, found)| WireAssessment {
            service,
            finding: match found.finding {
                Finding::Undecided => WireFinding::Undecided,
                Finding::Follows => WireFinding::Follows,
                Finding::Useless => WireFinding::Useless,
            },
            correlation: found.correlation,
            error: found.error,
            pairs: found.pairs,
            time: Time(found.time),
        });
        let equivalents = report.equivalents.iter().map(|one| {
            let (factor, offset) = one.conversion.factor_and_offset();
            WireEquivalent {
                service: &one.service,
                field: &one.field,
                reference: one.is_reference,
                factor,
                offset,
            }
        });
        let outvotes = adjustments.outvotes.iter().map(|one| WireOutvote {
            from: Time(one.times.start),
            decided: Time(one.decided),
            until: Some(Time(one.times.end)).filter(|_| one.times.end != Timestamp::MAX),
            by: one.by.iter().map(|name| &**name).collect(),
            difference: one.difference,
        });
        let fills = comparison.fills.iter().map(|one| WireFill {
            service: &one.service,
            first: Time(one.first),
            last: Time(one.last),
            readings: one.readings,
        });
        Self {
            property: &observed.property,
            feature: &observed.feature,
            field: &report.field,
            unit: observed.unit.as_ref().map(Unit::code),
            equivalents: equivalents.collect(),
            measured_period_ms: comparison.period.map(|period| period.0),
            tolerance: report.tolerance,
            accuracy: report.accuracy,
            reference,
            calibration: (observed.calibrate || !adjustments.fits.0.is_empty())
                .then(|| WireCalibration::of(report, now)),
            outvoted: comparison.vote.is_outvoted,
            outvotes: outvotes.collect(),
            disagrees_with: comparison.disagrees_with.as_deref(),
            filled_readings: comparison.filled,
            fills: fills.collect(),
        }
    }
}

impl WireCalibration {
    fn of(PropertyReport { comparison, adjustments, .. }: &PropertyReport, now: Timestamp) -> Self {
        let fit = adjustments.fits.current();
        let found = fit.and(comparison.pairs.assessment);
        let fits = adjustments.fits.0.iter().map(|one| WireFit {
            from: Time(one.from),
            gain: one.gain,
            offset: one.offset,
        });
        Self {
            gain: fit.map(|fit| fit.gain),
            offset: fit.map(|fit| fit.offset),
            error: found.map(|found| found.error),
            age_ms: fit.and(comparison.pairs.recent.back()).map(|pair| (now - pair.time).0.max(0)),
            fits: fits.collect(),
        }
    }
}
