//! The messages between an instance's owner and its host. Times are milliseconds since 1970.
//!
//! Servers of different versions read these: add fields, and never rename one.

use eventloom_engine::{Detection, Evidence, Silence};
use eventloom_model::{Duration, Lifetime, Name, ServiceId, Timestamp};
use eventloom_runtime::{Answer, Opening, Past, Shipment};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::wire::schemas::Scalar;
use crate::wire::{scalar, value};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Consignment {
    /// The owner's id. It is regenerated after any failure, so that nothing is ever sent twice.
    pub owner: String,
    /// If the next call does not come within this time, the owner has gone.
    pub lease_ms: u64,
    /// The tickets of the guests that are to go.
    pub leaving: Vec<u64>,
    pub shipments: Vec<WireShipment>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Shipment)]
pub(crate) struct WireShipment {
    pub ticket: u64,
    /// In a guest's first shipment.
    pub opening: Option<WireOpening>,
    /// Each a signal's number, a time and a value.
    #[schema(value_type = Vec<Vec<Scalar>>)]
    readings: Vec<(u32, i64, Value)>,
    through: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Opening)]
pub(crate) struct WireOpening {
    pattern: String,
    from: i64,
    pasts: Vec<WirePast>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Past)]
struct WirePast {
    dropped: u64,
    last_dropped: i64,
    /// Each a time and a value.
    #[schema(value_type = Vec<Vec<Scalar>>)]
    values: Vec<(i64, Value)>,
    /// The period and the silence limit of its service, in milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Vec<i64>, required = false)]
    lifetime: Option<(i64, i64)>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Answers {
    /// One for each shipment, in their order.
    pub answers: Vec<WireAnswer>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Answer)]
pub(crate) enum WireAnswer {
    Found {
        matches: Vec<WireDetection>,
        due: i64,
    },
    /// Why the guest has been dropped.
    Refused(String),
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Detection)]
pub(crate) struct WireDetection {
    start: i64,
    end: i64,
    /// Each a label and its value.
    #[schema(value_type = Vec<Vec<Scalar>>)]
    values: Vec<(Name, Value)>,
    /// As a shipment's readings.
    #[schema(value_type = Vec<Vec<Scalar>>)]
    evidence: Vec<(u32, i64, Value)>,
    #[serde(default)]
    evidence_omitted: u32,
    /// Each a signal's number, and the instant up to which it was silent.
    #[schema(value_type = Vec<Vec<i64>>)]
    silences: Vec<(u32, i64)>,
}

impl WireShipment {
    pub fn of(Shipment { ticket, opening, readings, through }: Shipment) -> Self {
        let past = |(Past { dropped, values }, lifetime): (_, Option<Lifetime>)| WirePast {
            lifetime: lifetime.map(|lifetime| (lifetime.period.0, lifetime.limit.0)),
            dropped: dropped.0,
            last_dropped: dropped.1.0,
            values: values.iter().map(|(time, one)| (time.0, value(one))).collect(),
        };
        let opening = opening.map(|Opening { pattern, from, pasts }| WireOpening {
            pattern: pattern.to_string(),
            from: from.0,
            pasts: pasts.into_iter().map(past).collect(),
        });
        let readings = readings.iter().map(|(signal, time, one)| (*signal, time.0, value(one))).collect();
        Self { ticket, opening, readings, through: through.0 }
    }

    /// Decodes the shipment. The error is worded to follow "as".
    pub fn read(self) -> Result<Shipment, &'static str> {
        let past = |WirePast { dropped, last_dropped, values, lifetime }| {
            let values = values.iter().map(|(time, one)| (Timestamp(*time), scalar(one))).collect();
            let sound = lifetime.filter(|(period, limit)| (1..=*limit).contains(period));
            let lifetime =
                sound.map(|(period, limit)| Lifetime { period: Duration(period), limit: Duration(limit) });
            (Past { dropped: (dropped.min(1 << 62), Timestamp(last_dropped)), values }, lifetime)
        };
        let opening = self.opening.map(|WireOpening { pattern, from, pasts }| -> Result<_, &str> {
            let pattern = eventloom_language::parse_pattern(&pattern)
                .map_err(|_| "the peer cannot parse this instance's pattern")?;
            Ok(Opening { pattern, from: Timestamp(from), pasts: pasts.into_iter().map(past).collect() })
        });
        let readings =
            self.readings.iter().map(|(signal, time, one)| (*signal, Timestamp(*time), scalar(one)));
        let (ticket, through) = (self.ticket, Timestamp(self.through));
        Ok(Shipment { ticket, opening: opening.transpose()?, readings: readings.collect(), through })
    }
}

impl WireAnswer {
    pub fn of(answer: Result<Answer, &str>) -> Self {
        let detection =
            |Detection { start, end, values, evidence, evidence_omitted, silences, .. }| WireDetection {
                start: start.0,
                end: end.0,
                values: values.into_iter().map(|(label, one)| (label, value(&one))).collect(),
                evidence: evidence.iter().map(|one| (one.service.0, one.time.0, value(&one.value))).collect(),
                evidence_omitted,
                silences: silences.iter().map(|one| (one.service.0, one.through.0)).collect(),
            };
        match answer {
            Ok(Answer { detections, due }) => {
                Self::Found { matches: detections.into_iter().map(detection).collect(), due: due.0 }
            }
            Err(why) => Self::Refused(why.to_owned()),
        }
    }

    pub fn read(self) -> Result<Answer, String> {
        let evidence = |(signal, time, one): (u32, i64, Value)| Evidence {
            provenance: None,
            signal: Name::default(),
            service: ServiceId(signal),
            time: Timestamp(time),
            value: scalar(&one),
            unit: None,
        };
        let silence = |(signal, through)| Silence { service: ServiceId(signal), through: Timestamp(through) };
        let detection = |one: WireDetection| Detection {
            start: Timestamp(one.start),
            end: Timestamp(one.end),
            row: 0,
            values: one.values.into_iter().map(|(label, one)| (label, scalar(&one))).collect(),
            evidence: one.evidence.into_iter().map(evidence).collect(),
            evidence_omitted: one.evidence_omitted,
            silences: one.silences.into_iter().map(silence).collect(),
        };
        match self {
            Self::Found { matches, due } => {
                Ok(Answer { detections: matches.into_iter().map(detection).collect(), due: Timestamp(due) })
            }
            Self::Refused(why) => Err(why),
        }
    }
}
