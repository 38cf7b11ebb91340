//! Marks the calibrated and combined values in a match's evidence.

use eventloom_engine::{Evidence, Provenance, evidence_name};
use eventloom_model::Feed;

use crate::comparison::rounded;
use crate::context::Context;
use crate::instances::Epoch;

#[inline]
pub(super) fn add_provenance(cx: &Context, epoch: &Epoch, evidence: &mut [Evidence]) {
    if epoch.combines || evidence.iter().any(|one| cx.sources[one.service].has_fits()) {
        for feed in epoch.circuit.leading_feeds() {
            let name = evidence_name(&feed.signal);
            for one in evidence.iter_mut().filter(|one| *one.signal == name && one.provenance.is_none()) {
                one.provenance = provenance(cx, feed, one).map(Box::new);
            }
        }
    }
}

fn provenance(cx: &Context, feed: &Feed, evidence: &Evidence) -> Option<Provenance> {
    if feed.others.is_some() {
        return Some(Provenance::Combined(feed.members().map(|member| member.service).collect()));
    }
    let stand_in = || cx.catalog.feeds(&feed.signal).find(|other| other.service == evidence.service);
    let own = Some(feed.clone()).filter(|feed| feed.service == evidence.service).or_else(stand_in)?;
    let value = own.conversion.inverse().apply(evidence.value.as_number()?);
    let raw = cx.sources[own.service].adjustments(own.column).fits.raw(evidence.time, value)?;
    // Inverting the calibration loses the last digits.
    Some(Provenance::Calibrated(if raw.abs() < 1e-9 * value.abs() { 0.0 } else { rounded(raw, 9) }))
}
