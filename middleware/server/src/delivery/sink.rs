//! A connection to a subscription's destination, which sends calls in the destination's form.

use std::sync::Arc;

use eventloom_model::fingerprint;
use tokio::sync::Mutex;

use super::alert::{Alert, Links};
use super::digest::Digest;
use super::email::Mailer;
use super::encoder::{Envelope, Message};
use super::mqtt::Mqtt;
use super::nats::Nats;
use super::pagerduty::Incidents;
use super::schedule::Call;
use super::webhook::Webhook;
use super::{alertmanager, chat};
use crate::outbound::{Failure, patiently};
use crate::{lock, wall_clock};

const JSON: &str = "application/json";

/// A permanently refused message, and the reason.
pub(super) type Refusal = (Arc<Message>, String);

pub(super) enum Sink {
    /// A webhook. With an envelope, each body is an array of entries in that envelope.
    Webhook(Webhook, Option<Envelope>),
    Slack(Webhook, Links),
    Teams(Webhook, Links),
    Alertmanager(Webhook, Links),
    PagerDuty(PagerDuty),
    Email(Box<Mailer>, Links),
    Mqtt(Mutex<Mqtt>),
    Nats(Mutex<Nats>),
}

pub(super) struct PagerDuty {
    pub webhook: Webhook,
    pub links: Links,
    pub routing_key: String,
    pub incidents: Arc<std::sync::Mutex<Incidents>>,
}

fn call_id(call: &Call) -> String {
    let ids: Vec<_> = call.iter().map(|one| &*one.id).collect();
    format!("{:032x}", fingerprint(ids.join(" ").as_bytes()))
}

impl Sink {
    /// Sends a call, and returns the messages that were permanently refused. The others were accepted.
    pub async fn send(&self, call: &Call) -> Result<Vec<Refusal>, Failure> {
        if let Self::PagerDuty(pagerduty) = self {
            return pagerduty.send(call).await;
        }
        let mut refusals: Vec<_> =
            call.iter().filter_map(|one| Some((one.clone(), one.flaw.clone()?))).collect();
        let mut parts = vec![Call::from_iter(call.iter().filter(|one| one.flaw.is_none()).cloned())];
        while let Some(mut part) = parts.pop().filter(|part| !part.is_empty()) {
            match self.send_whole(&part).await {
                Ok(()) => {}
                Err(failure) if !failure.is_final => return Err(failure),
                // Bisect the batch to find the entry that the receiver rejects.
                Err(_) if part.len() > 1 && matches!(self, Self::Webhook(..) | Self::Alertmanager(..)) => {
                    let later = part.split_off(part.len() / 2);
                    parts.extend([later, part]);
                }
                Err(failure) => refusals.extend(part.into_iter().map(|one| (one, failure.why.clone()))),
            }
        }
        Ok(refusals)
    }

    async fn send_whole(&self, call: &Call) -> Result<(), Failure> {
        let digest = |links| Digest::of(Alert::of_call(call, links), links);
        let (webhook, body) = match self {
            Self::Webhook(webhook, None) => {
                return webhook.post(&call[0].id, call[0].media_type, call[0].body.clone()).await;
            }
            Self::Webhook(webhook, Some(envelope)) => {
                let bodies: Vec<_> = call.iter().map(|one| &*one.body).collect();
                return webhook
                    .post(&call_id(call), envelope.media_type(true), format!("[{}]", bodies.join(",")))
                    .await;
            }
            Self::Slack(webhook, links) => (webhook, chat::slack(&digest(links))),
            Self::Teams(webhook, links) => (webhook, chat::teams(&digest(links))),
            Self::Alertmanager(webhook, links) => {
                (webhook, alertmanager::body(Alert::of_call(call, links), wall_clock()))
            }
            Self::Email(mailer, links) => return mailer.send(&call_id(call), &digest(links)).await,
            Self::Nats(nats) => return patiently(nats.lock().await.send(&call[0])).await,
            Self::Mqtt(mqtt) => return Ok(patiently(mqtt.lock().await.send(call)).await?),
            Self::PagerDuty(_) => unreachable!("its calls are sent in steps"),
        };
        webhook.post(&call_id(call), JSON, body.to_string()).await
    }
}

impl PagerDuty {
    async fn send(&self, call: &Call) -> Result<Vec<Refusal>, Failure> {
        let alerts = call.iter().map(|one| &*one.id).zip(Alert::of_call(call, &self.links)).collect();
        let (steps, mut refusals) = (lock(&self.incidents).plan(alerts, &self.links), Vec::new());
        for mut step in steps {
            let messages: Call = step.messages.iter().map(|at| call[*at].clone()).collect();
            let outcome = match step.event.take() {
                Some(mut event) => {
                    event["routing_key"] = self.routing_key.as_str().into();
                    self.webhook.post(&call_id(&messages), JSON, event.to_string()).await
                }
                None => Ok(()),
            };
            match outcome {
                Ok(()) => lock(&self.incidents).note(step, messages.iter().map(|one| one.id.clone())),
                Err(failure) if failure.is_final => {
                    refusals.extend(messages.into_iter().map(|one| (one, failure.why.clone())))
                }
                Err(failure) => return Err(failure),
            }
        }
        lock(&self.incidents).end_call();
        Ok(refusals)
    }
}
