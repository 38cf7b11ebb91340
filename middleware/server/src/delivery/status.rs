//! How a subscription is doing.

use serde::Serialize;
use utoipa::ToSchema;

use super::lag::LONGEST_WAIT;
use super::task::TOLERATED;
use super::{Running, Subscription};
use crate::Stream;
use crate::wire::Time;

#[derive(Serialize, ToSchema)]
pub(crate) struct SubscriptionStatus {
    pub name: String,
    #[serde(flatten)]
    pub subscription: Subscription,
    pub live: SubscriptionLive,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct SubscriptionLive {
    pub status: DeliveryState,
    cursor: String,
    pub backlog: u64,
    missed: u64,
    /// How many entries its receiver has permanently refused. They are kept for a retry.
    pub refused: usize,
    failures: u32,
    #[schema(required)]
    last_error: Option<DeliveryError>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeliveryState {
    Ok,
    Lagging,
    Failing,
    Paused,
    NoStream,
}

#[derive(Serialize, ToSchema)]
struct DeliveryError {
    time: Time,
    detail: String,
}

/// The description of a subscription whose status is `lagging`.
pub(super) fn lagging() -> String {
    format!(
        "entries wait over {} s to be sent, because they arrive faster than the receiver accepts them; \
         speed up the receiver, add a `filter`, or for a webhook set `batch`",
        LONGEST_WAIT.as_secs()
    )
}

impl SubscriptionStatus {
    pub(super) fn of(running: &Running, are_outputs_on: bool) -> Self {
        let (progress, endpoint) = (running.progress(), &running.endpoint);
        let stream = &endpoint.subscription.stream;
        let unread = endpoint.server.streams.latest(stream).map(|latest| match stream {
            // To count them would mean reading the log of all services.
            Stream::Readings(_) => 0,
            _ => latest.saturating_sub(progress.read),
        });
        let status = match unread {
            _ if !are_outputs_on => DeliveryState::Paused,
            None => DeliveryState::NoStream,
            _ if progress.failures > 0 => DeliveryState::Failing,
            _ if running.lag.is_lagging() => DeliveryState::Lagging,
            _ => DeliveryState::Ok,
        };
        let live = SubscriptionLive {
            status,
            cursor: progress.cursor.to_string(),
            backlog: unread.map_or(0, |unread| unread + progress.waiting as u64),
            missed: progress.missed,
            refused: endpoint.refused.count(),
            failures: progress.failures,
            last_error: progress.last_error.map(|(time, detail)| DeliveryError { time: time.into(), detail }),
        };
        Self { name: endpoint.name.clone(), subscription: endpoint.subscription.clone(), live }
    }
}

impl SubscriptionLive {
    /// Whether its failures are persistent, rather than transient.
    pub fn keeps_failing(&self) -> bool {
        self.failures >= TOLERATED
    }

    /// What prevents delivery. None if the subscription itself has no problem.
    pub fn trouble(&self) -> Option<String> {
        match self.status {
            DeliveryState::Ok | DeliveryState::Paused => None,
            DeliveryState::Lagging => Some(lagging()),
            DeliveryState::NoStream => Some("its stream no longer exists".to_owned()),
            DeliveryState::Failing => self.last_error.as_ref().map(|error| error.detail.clone()),
        }
    }
}
