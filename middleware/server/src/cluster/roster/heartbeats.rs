//! Sending this process's heartbeats, and hearing everyone's.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::{SUBJECT, Shared, State};
use crate::cluster::report::Heartbeat;

impl Shared {
    pub(super) async fn keep_beating(self: Arc<Self>) {
        while !self.state().own.has_left {
            self.beat().await;
            _ = timeout(self.interval(), self.urgent.notified()).await;
        }
    }

    pub(super) async fn beat(&self) {
        let beat = {
            let State { own, attendance, table, failed, reported } = &mut *self.state();
            let is_stalled = !own.report.partitions.is_empty() && reported.elapsed() > self.lease;
            own.stalled_ms = if is_stalled { reported.elapsed().as_millis() as u64 } else { 0 };
            own.revision = table.revision;
            own.is_hindered = failed.is_some_and(|(time, _)| time.elapsed() < self.lease);
            if attendance.hear(Instant::now(), own.clone()) {
                self.dirty.notify_one();
            }
            own.clone()
        };
        // While disconnected, the client would queue the heartbeat and send it stale.
        if self.broker.is_connected() {
            let bytes = beat.encode(self.broker.largest()).into();
            _ = timeout(self.interval(), self.broker.publish(SUBJECT, bytes)).await;
        }
    }

    pub(super) async fn keep_listening(self: Arc<Self>) {
        loop {
            if let Ok(mut messages) = self.broker.subscribe(SUBJECT).await {
                self.urgent.notify_one();
                while let Some(message) = messages.next().await {
                    match serde_json::from_slice::<Heartbeat>(&message.payload) {
                        Ok(beat) if !beat.session.is_empty() => self.hear(beat),
                        _ => tracing::warn!("a malformed heartbeat was ignored"),
                    }
                }
            }
            sleep(self.interval()).await;
        }
    }

    fn hear(&self, beat: Heartbeat) {
        let State { attendance, table, .. } = &mut *self.state();
        if beat.session == self.session {
            attendance.hear_echo(Instant::now());
            return self.dirty.notify_one();
        }
        if attendance.member(&beat.session).is_none() {
            self.urgent.notify_one();
        }
        let is_ahead = beat.revision > table.revision;
        if attendance.hear(Instant::now(), beat) || is_ahead {
            self.dirty.notify_one();
        }
    }
}
