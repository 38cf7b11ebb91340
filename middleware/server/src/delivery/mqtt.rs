//! Publishing to MQTT, at QoS 1.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::encoder::Message;
use crate::brokers::mqtt::{self, Client, Session};
use crate::config::Broker;

pub(super) struct Mqtt {
    client: Client,
    topic: String,
    /// Runs the connection until its first error, which it returns.
    connection: JoinSet<String>,
}

impl Mqtt {
    /// Creates the client. It never reconnects by itself: the cursor decides what to resend, not the MQTT session.
    pub fn new(broker: &Broker, topic: &str, client_id: Option<String>) -> Result<Self, String> {
        let client_id = client_id.unwrap_or_else(mqtt::random_id);
        let (client, mut events) = mqtt::open(broker, &client_id, Session::Clean)?;
        let mut connection = JoinSet::new();
        connection.spawn(async move {
            loop {
                if let Err(why) = events.next().await {
                    return why;
                }
            }
        });
        Ok(Self { client, topic: topic.to_owned(), connection })
    }

    pub async fn send(&mut self, messages: &[Arc<Message>]) -> Result<(), String> {
        let publish = |one: &Arc<Message>| self.client.publish(&self.topic, one.body.clone(), one.media_type);
        let receipts: Vec<_> = messages.iter().map(publish).collect();
        let verdict = async {
            for receipt in receipts {
                if let Err(why) = receipt.await? {
                    return Some(Err(why));
                }
            }
            Some(Ok(()))
        };
        tokio::select! {
            biased;
            Some(verdict) = verdict => verdict,
            ended = self.connection.join_next() => Err(ended.and_then(Result::ok).unwrap_or_default()),
        }
    }
}
