//! A peer as an operator defines it.

use std::ops::RangeInclusive;

use eventloom_model::{BadInput, Duration};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::wildcard;

const TIMEOUTS: RangeInclusive<Duration> = Duration::seconds(1)..=Duration::seconds(300);
const USUAL_TIMEOUT: Duration = Duration::seconds(5);
const MOST_NAMES: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
#[schema(as = PeerDefinition)]
pub(crate) struct Definition {
    /// The peer's URL, on an allowed host. Omit it for a peer that has a section in the configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The names of the requests to import. A name may end in `*`.
    pub import: Vec<String>,
    /// Whether this server's instances may be forwarded to the peer, with their readings.
    pub forward: bool,
    /// How long the peer may be silent before it counts as down.
    timeout: String,
}

impl Default for Definition {
    fn default() -> Self {
        Self { url: None, import: vec!["*".into()], forward: false, timeout: USUAL_TIMEOUT.to_string() }
    }
}

impl Definition {
    pub fn from_json(json: Value) -> Result<Self, BadInput> {
        const REMEDY: &str = r#"write {"url": ADDRESS}, or {} for a peer that has a [peers.NAME] section"#;
        if !json.is_object() {
            return Err(BadInput::new("a peer is one object", REMEDY));
        }
        let definition: Self = serde_json::from_value(json)
            .map_err(|error| BadInput::new(format!("in the peer: {error}"), REMEDY))?;
        check_names(&definition.import)?;
        match eventloom_language::parse_duration(&definition.timeout) {
            Ok(timeout) if TIMEOUTS.contains(&timeout) => Ok(definition),
            _ => Err(BadInput::new("`timeout` is not a duration from 1s to 5m", "write it like 5s")),
        }
    }

    pub fn timeout(&self) -> Duration {
        eventloom_language::parse_duration(&self.timeout).unwrap_or(USUAL_TIMEOUT)
    }
}

pub(super) fn check_names(names: &[String]) -> Result<(), BadInput> {
    if names.len() <= MOST_NAMES && names.iter().all(|name| wildcard::is_valid(name)) {
        Ok(())
    } else {
        Err(BadInput::new(
            "`import` is not a list of requests' names",
            format!("give up to {MOST_NAMES}, each of which may end in *"),
        ))
    }
}
