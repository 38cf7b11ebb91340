//! The `[monitor]` section.

use std::num::NonZeroU32;

use eventloom_model::Duration;
use eventloom_runtime::Sampling;
use serde::Deserialize;

use super::quantity;
use crate::fine_stopwatch;

const SHORTEST_SLIDE: Duration = Duration(10);
const MOST_SLIDES: i64 = 1_000;
const MOST_NAMED: usize = 1_000;

#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct MonitorSection {
    pub sampling: Sampling,
    /// How many of the busiest streams, and of the busiest requests, have metrics labelled with their names.
    pub named: usize,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    step: NonZeroU32,
    deviation: f64,
    #[serde(deserialize_with = "quantity::event_time")]
    scope: Duration,
    #[serde(deserialize_with = "quantity::event_time")]
    slide: Duration,
    named: usize,
}

impl Default for MonitorSection {
    fn default() -> Self {
        Self { sampling: Sampling::new(fine_stopwatch), named: 0 }
    }
}

impl Default for Written {
    fn default() -> Self {
        let MonitorSection { sampling: Sampling { step, deviation, scope, slide, .. }, named } =
            MonitorSection::default();
        Self { step, deviation, scope, slide, named }
    }
}

impl TryFrom<Written> for MonitorSection {
    type Error = String;

    fn try_from(Written { step, deviation, scope, slide, named }: Written) -> Result<Self, String> {
        if !(0.0..1.0).contains(&deviation) {
            return Err(
                "monitor.deviation is out of range; write a number from 0 to under 1, such as 0.1".into()
            );
        }
        if slide < SHORTEST_SLIDE {
            return Err(format!("monitor.slide is too short; write {SHORTEST_SLIDE} or more"));
        }
        if !(slide..=slide * MOST_SLIDES).contains(&scope) {
            return Err(format!(
                "monitor.scope ({scope}) must hold from 1 to {MOST_SLIDES} slides of {slide}; change one of the two"
            ));
        }
        if named > MOST_NAMED {
            return Err(format!("monitor.named is too large; write at most {MOST_NAMED}"));
        }
        Ok(Self { sampling: Sampling { step, deviation, scope, slide, stopwatch: fine_stopwatch }, named })
    }
}
