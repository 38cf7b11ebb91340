//! The messages between an importer and an exporter. Times are milliseconds since 1970.
//!
//! Servers of different versions read these: add fields, and never rename one.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Metric, Metrics, Name, Quality};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::wire::schemas::Scalar;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Following {
    /// Names, each of which may end in `*`.
    pub requests: Vec<String>,
    /// By request, the `cursor` of the last page that was stored.
    #[serde(default)]
    pub cursors: BTreeMap<String, String>,
}

/// What has changed since the frame before. It is to be applied in the order of its fields.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = OfferFrame)]
pub(crate) struct Frame {
    /// Whether the exporter also imports from peers.
    pub imports: bool,
    /// The numbers of the offers that have ended.
    pub withdrawn: Vec<u32>,
    pub offers: Vec<Offer>,
    pub pages: Vec<Page>,
    /// Only for offers whose matches have all been sent.
    pub reports: Vec<Report>,
}

/// One instance of a request, for as long as its pattern stays the same.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Offer {
    pub number: u32,
    #[schema(value_type = String)]
    pub request: Name,
    #[schema(value_type = Option<String>)]
    pub key: Option<Name>,
    pub seniority: u32,
    /// Null if the request language cannot express it.
    pub pattern: Option<String>,
    /// By signal, its unit: the text shows one only where there is a number.
    pub units: Vec<(String, String)>,
    pub qos: BTreeMap<String, f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = OfferPage)]
pub(crate) struct Page {
    #[schema(value_type = String)]
    pub request: Name,
    pub cursor: String,
    /// Whether the page does not continue from the previous cursor.
    pub missed: bool,
    pub matches: Vec<Delivered>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = OfferMatch)]
pub(crate) struct Delivered {
    pub offer: u32,
    pub start: i64,
    pub end: i64,
    #[schema(value_type = BTreeMap<String, Scalar>)]
    pub values: Map<String, Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain_time: bool,
    /// From 2, for a correction of the match that has this end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = OfferReport)]
pub(crate) struct Report {
    pub offer: u32,
    /// Every match that ends up to this instant has been sent, unless a reading comes late.
    pub through: i64,
    /// Each of its sensors has sent something later than this.
    pub confirmed: i64,
    pub blind: bool,
    /// In the first report, and where it has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<BTreeMap<String, f64>>,
}

impl Following {
    pub fn check(&self) -> Result<(), BadInput> {
        super::definition::check_names(&self.requests)
    }
}

/// The quality figures to send, without the bandwidth: the importer gets matches and not readings, and measures those
/// itself.
pub(super) fn qos(quality: &Quality) -> BTreeMap<String, f64> {
    let shared = quality.iter().filter(|(metric, _)| *metric != Metric::Bandwidth);
    shared.map(|(metric, value)| (metric.field().to_owned(), *value)).collect()
}

/// Reads quality figures. An impossible figure counts as unknown.
pub(super) fn figures(qos: &BTreeMap<String, f64>) -> Metrics<Option<f64>> {
    Metrics::from_fn(|metric| {
        qos.get(metric.field()).map(|value| metric.check(*value).unwrap_or(metric.assumed()))
    })
}
