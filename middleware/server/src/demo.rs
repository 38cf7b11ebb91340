//! The interface between a demo and the server. The city itself is in the command-line program.

use eventloom_model::{BadInput, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::wire::Time;

pub struct Demo {
    /// The server's clock is frozen at this time until [`LocalClient::hold_clock`](crate::LocalClient::hold_clock)
    /// moves it.
    pub begins: Timestamp,
    /// Carries out the action, if there is one.
    pub controls: Box<dyn Fn(Option<Action>) -> Result<Scene, BadInput> + Send + Sync>,
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "lowercase", deny_unknown_fields)]
#[schema(as = DemoAction)]
pub enum Action {
    Degrade { service: String },
    Kill { service: String },
    Revive { service: String },
    Burst,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DemoScene)]
pub struct Scene {
    pub about: String,
    pub faults: Vec<Affliction>,
    #[schema(required)]
    pub burst_until: Option<Time>,
    /// Requests that work in this city.
    pub examples: Vec<Example>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DemoFaultKind)]
pub enum Fault {
    Degraded,
    Dead,
    /// The sensor sends its fault value.
    Broken,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DemoFault)]
pub struct Affliction {
    pub service: String,
    pub fault: Fault,
    /// Null if it lasts until the service is revived.
    #[schema(required)]
    pub until: Option<Time>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = DemoExample)]
pub struct Example {
    pub title: String,
    pub text: String,
}
