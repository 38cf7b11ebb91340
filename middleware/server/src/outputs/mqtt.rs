//! Publishing to MQTT, at QoS 1.

use rumqttc::{AsyncClient, PublishOptions};
use tokio::task::JoinSet;

use super::lens::Message;
use crate::config::Broker;

pub(super) struct Mqtt {
    client: AsyncClient,
    topic: String,
    /// Runs the connection until its first error, which it returns.
    connection: JoinSet<String>,
}

impl Mqtt {
    /// It never connects again by itself: the cursor says what to repeat, and not the client's session.
    pub fn new(broker: &Broker, topic: &str, window: usize) -> Result<Self, String> {
        // The broker would end another connection with the same id. It need not take more than 23 bytes.
        let mut nonce = [0; 8];
        aws_lc_rs::rand::fill(&mut nonce).map_err(|error| error.to_string())?;
        let options = broker.mqtt_options(&format!("evloom{:016x}", u64::from_le_bytes(nonce)))?;
        let (client, mut events) = AsyncClient::builder(options).capacity(window).build();
        let mut connection = JoinSet::new();
        connection.spawn(async move {
            loop {
                if let Err(error) = events.poll().await {
                    return error.to_string();
                }
            }
        });
        Ok(Self { client, topic: topic.to_owned(), connection })
    }

    pub async fn send(&mut self, messages: &[Message]) -> Result<(), String> {
        let acknowledged = async {
            let mut receipts = Vec::new();
            for Message { body, .. } in messages {
                let options = PublishOptions::at_least_once();
                receipts
                    .push(self.client.publish_tracked(self.topic.clone(), body.clone(), options).await.ok()?);
            }
            for receipt in receipts {
                receipt.wait_completion_async().await.ok()?;
            }
            Some(())
        };
        tokio::select! {
            biased;
            Some(()) = acknowledged => Ok(()),
            ended = self.connection.join_next() => Err(ended.and_then(Result::ok).unwrap_or_default()),
        }
    }
}
