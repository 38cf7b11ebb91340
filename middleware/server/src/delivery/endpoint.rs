//! One subscription's receiver: connecting to it, testing it, and resending the entries that it has refused.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use eventloom_model::BadInput;
use eventloom_runtime::Transition;
use serde::Serialize;
use tokio::task::block_in_place;
use utoipa::ToSchema;

use super::alert::Links;
use super::body::BodyTemplate;
use super::destination::{Destination, Pacing};
use super::encoder::{Body, EntryEncoder, Envelope};
use super::example::example;
use super::mqtt::Mqtt;
use super::nats::Nats;
use super::pagerduty::Incidents;
use super::refused::Refused;
use super::schedule::Call;
use super::sink::{PagerDuty, Sink};
use super::subscription::{Format, Setting, Subscription};
use super::webhook::Webhook;
use crate::brokers::{BrokerUser, Brokers};
use crate::config::Protocol;
use crate::outbound::patiently;
use crate::views::{Streams, active_alarms};
use crate::worker::Driver;
use crate::{Config, wall_clock, wire};

/// A resend starts no new call after this long, so that its caller gets a reply.
const LONGEST_RESEND: Duration = Duration::from_secs(20);

/// What all subscriptions of a server share.
pub(super) struct Surroundings {
    pub driver: Arc<Driver>,
    pub streams: Arc<Streams>,
    pub brokers: Arc<Brokers>,
    pub config: Arc<Config>,
}

pub(crate) struct Endpoint {
    pub(super) name: String,
    /// A random id that distinguishes its messages from those of any other subscription of this name, on any server.
    pub(super) instance: u64,
    pub(super) subscription: Subscription,
    pub(super) server: Arc<Surroundings>,
    pub(super) incidents: Arc<Mutex<Incidents>>,
    pub(super) refused: Arc<Refused>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Resent {
    /// How many entries this resend has delivered.
    accepted: usize,
    /// How many refused entries remain.
    left: usize,
    /// Why the last one was not accepted.
    #[schema(required)]
    detail: Option<String>,
}

impl Surroundings {
    fn links(&self, subscription: &Subscription) -> Links {
        Links {
            base: self.config.server.public_url.clone().unwrap_or_default(),
            stream: subscription.stream.clone(),
        }
    }

    /// Builds a subscription's encoder. `fields` are those of its stream.
    pub fn encoder(&self, subscription: &Subscription, fields: &[String]) -> Result<EntryEncoder, BadInput> {
        let Subscription { stream, filter, format, template, headers, .. } = subscription;
        let media_type = headers.iter().find_map(|(name, value)| match value {
            Setting::Text(text) if name.eq_ignore_ascii_case("content-type") => Some(&**text),
            _ => None,
        });
        let body = match template {
            _ if format.is_worded() => Body::Worded,
            Some(text) => {
                let example = example(stream, fields, wall_clock());
                Body::Template(
                    BodyTemplate::parse(text, media_type, &example, self.links(subscription))?.into(),
                )
            }
            None => Body::Entry,
        };
        let encoder = EntryEncoder::new(stream.clone(), filter.as_deref(), envelope(*format))?;
        Ok(encoder.for_subscriber(body, subscription.severities()?))
    }

    /// Refuses a subscription that could not work, if its stream has these fields. It reads the disk.
    pub fn check(&self, name: &str, subscription: &Subscription, fields: &[String]) -> Result<(), BadInput> {
        Destination::of(subscription, &self.config, &self.brokers)?;
        let encoder = self.encoder(subscription, fields)?;
        encoder.check(fields)?;
        if let Some(template) = encoder.template() {
            template.check(fields, &example(&subscription.stream, fields, wall_clock()))?;
        }
        self.brokers
            .client_id(subscription.broker.as_deref(), &BrokerUser::Subscription(name.to_owned()))
            .map(drop)
    }
}

fn envelope(format: Format) -> Envelope {
    if format == Format::CloudEvents { Envelope::CloudEvents } else { Envelope::Json }
}

impl Endpoint {
    /// Builds the subscription's encoder. Blocks.
    pub(super) fn encoder(&self) -> Result<EntryEncoder, BadInput> {
        self.server.encoder(&self.subscription, &self.server.streams.fields(&self.subscription.stream))
    }

    pub(super) async fn connect(&self) -> Result<(Sink, Pacing), String> {
        let (Self { subscription, server, .. }, user) = (self, BrokerUser::Subscription(self.name.clone()));
        let ((destination, pacing), client_id) = block_in_place(|| {
            let client_id = server.brokers.client_id(subscription.broker.as_deref(), &user)?;
            Ok((Destination::of(subscription, &server.config, &server.brokers)?, client_id))
        })
        .map_err(|error: BadInput| error.to_string())?;
        let links = server.links(subscription);
        let sink = match destination {
            Destination::Email(mailer) => Sink::Email(mailer.into(), links),
            Destination::Broker { broker, topic, .. } if broker.protocol == Protocol::Mqtt => {
                Sink::Mqtt(Mqtt::new(&broker, &topic, client_id)?.into())
            }
            Destination::Broker { broker, topic, jetstream } => {
                let sender = format!("{}\0{}", self.name, self.instance);
                Sink::Nats(patiently(Nats::connect(&broker, &topic, jetstream, sender)).await?.into())
            }
            Destination::Webhook(address, routing_key) => {
                let webhook = Webhook::new(address, &server.config.outbound)?;
                match subscription.format {
                    Format::Slack => Sink::Slack(webhook, links),
                    Format::Teams => Sink::Teams(webhook, links),
                    Format::Alertmanager => Sink::Alertmanager(webhook, links),
                    Format::PagerDuty => Sink::PagerDuty(PagerDuty {
                        webhook,
                        links,
                        routing_key,
                        incidents: self.incidents.clone(),
                    }),
                    format => Sink::Webhook(webhook, subscription.batch.map(|_| envelope(format))),
                }
            }
        };
        Ok((sink, pacing))
    }

    /// The active alarms that the subscription selects, each as if just raised. Blocks.
    pub(super) fn active(&self, encoder: &EntryEncoder) -> Call {
        let alarms = active_alarms(&self.server.driver, &self.subscription.stream);
        let entries = alarms.iter().filter_map(|alarm| wire::transition(&alarm.after(Transition::Raised)));
        entries.filter_map(|entry| encoder.message(0, &entry.to_string().into())).map(Arc::new).collect()
    }

    /// Sends a generated entry, ignoring the filter. The error is a message for the user.
    pub async fn test(&self) -> Result<(), String> {
        let message = block_in_place(|| {
            let stream = &self.subscription.stream;
            let entry = example(stream, &self.server.streams.fields(stream), wall_clock());
            let encoder = self.encoder().map_err(|error| error.to_string())?;
            encoder
                .unfiltered(crate::random(), entry.to_string().into())
                .ok_or_else(|| "the test entry produces no message".to_owned())
        })?;
        let refusals =
            self.connect().await?.0.send(&vec![message.into()]).await.map_err(|failure| failure.why)?;
        refusals.into_iter().next().map_or(Ok(()), |(_, why)| Err(why))
    }

    /// Reads the refused entries. Blocks.
    pub fn refused_entries(&self) -> Vec<super::RefusedEntry> {
        self.refused.entries()
    }

    /// Drops the refused entries, or the one with this id. It blocks.
    pub fn discard(&self, id: Option<&str>) -> Result<(), crate::Unstored> {
        let entries = self.refused.entries();
        self.refused
            .remove(entries.iter().map(|entry| &*entry.id).filter(|own| id.is_none_or(|id| id == *own)))
    }

    /// Sends the refused entries again, or the one with this id, and drops those that are accepted.
    pub async fn resend(&self, id: Option<&str>) -> Resent {
        let before = self.refused.count();
        let detail = self.send_refused(id).await.unwrap_or_else(Some);
        let left = self.refused.count();
        Resent { accepted: before.saturating_sub(left), left, detail }
    }

    /// Sends refused entries again, and returns the reason for the last refusal.
    async fn send_refused(&self, id: Option<&str>) -> Result<Option<String>, String> {
        let (began, messages) = (Instant::now(), block_in_place(|| self.refused_messages(id))?);
        let ((sink, pacing), mut reason) = (self.connect().await?, None);
        for call in messages.chunks(pacing.batch).take_while(|_| began.elapsed() < LONGEST_RESEND) {
            let refusals = sink.send(&call.to_vec()).await.map_err(|failure| failure.why)?;
            let again: HashSet<_> = refusals.iter().map(|(message, _)| &*message.id).collect();
            let accepted = call.iter().map(|message| &*message.id).filter(|id| !again.contains(id));
            let stored =
                block_in_place(|| self.refused.remove(accepted).and_then(|()| self.refused.add(&refusals)));
            stored.map_err(|error| error.to_string())?;
            reason = refusals.last().map(|(_, why)| why.clone()).or(reason);
        }
        Ok(reason)
    }

    fn refused_messages(&self, id: Option<&str>) -> Result<Call, String> {
        let (encoder, stream) =
            (self.encoder().map_err(|error| error.to_string())?, &self.subscription.stream);
        let keeps_state = stream.has_alarms() && self.subscription.format.is_worded();
        let active = active_alarms(&self.server.driver, stream);
        let active: HashSet<_> = active.iter().map(crate::durability::alarms::key).collect();
        let entries = self.refused.entries().into_iter().filter(|entry| id.is_none_or(|id| id == entry.id));
        let messages = entries.filter_map(|mut refused| {
            let entry = &mut refused.entry;
            // The alarm's clearing may already have been delivered, and it would then stay open at the receiver.
            if keeps_state
                && entry["cleared"].is_null()
                && !entry["alarm"].as_str().is_some_and(|id| active.contains(id))
            {
                (entry["type"], entry["state"]) = ("cleared".into(), "cleared".into());
                entry["cleared"] = serde_json::json!({"cause": "earlier", "time": wall_clock().to_string()});
            }
            encoder.unfiltered(refused.cursor, entry.to_string().into()).map(Arc::new)
        });
        Ok(messages.collect())
    }
}
