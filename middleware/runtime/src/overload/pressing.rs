//! Back-pressure in a cluster: a worker finds it needed, a gateway refuses, and the workers hear of that.

use eventloom_model::{Duration, ServiceId, Timestamp};

use super::escalation::Slot;
use crate::node::Node;

/// A worker is overloaded for so long after its controller last had to hold readings back.
const AFTERMATH: Duration = Duration::seconds(1);

impl Node {
    /// The streams that the gateways should refuse for now.
    pub fn pressed_streams(&mut self) -> Vec<ServiceId> {
        self.review_policies();
        let mut pressed = std::mem::take(&mut self.overload.pressed);
        pressed.retain(|id, until| *until > self.now || self.is_overflowing(*id));
        self.overload.pressed = pressed;
        self.overload.pressed.keys().copied().collect()
    }

    /// It grows at once when a stream is newly pressed.
    pub fn pressed_count(&self) -> usize {
        self.overload.pressed.len()
    }

    /// Whether its input outruns the capacity that it allows itself, which may be well short of all its time.
    pub fn is_overloaded(&self) -> bool {
        let mut escalations = self.overload.escalations.iter();
        escalations.any(|(key, one)| key.1 == Slot::Gate && self.now < one.needed + AFTERMATH)
    }

    /// Counts readings that this gateway has refused.
    pub fn count_refused(&mut self, now: Timestamp, readings: impl Iterator<Item = ServiceId>) {
        self.make_room_for_streams();
        for id in readings {
            let counts = &mut self.overload.counts[id.index()];
            (counts.received, counts.refused) = (counts.received + 1, counts.refused + 1);
            self.handle_arrivals(now, id, 1);
        }
    }

    /// A gateway has refused these services' readings, each from that time on, or else from its next.
    pub fn handle_refusal(
        &mut self,
        now: Timestamp,
        refused: &[(ServiceId, Option<Timestamp>)],
        pause: Duration,
    ) {
        self.move_to(now);
        for &(id, oldest) in refused {
            self.note_refusal(id, oldest.unwrap_or(self.sources[id.index()].latest.next()), pause);
        }
        self.hold_readers(refused.iter().map(|one| one.0));
    }

    /// Readings of these services may be waiting at a gateway that has stalled. Call it before the clock moves on
    /// to `now`. Up to `until` their silence proves no absence, and is not held against them.
    pub fn handle_stall(&mut self, now: Timestamp, services: &[ServiceId], until: Timestamp) {
        // One that had been given up before must not keep its stand-ins' readers waiting.
        let live = services.iter().copied().filter(|id| !self.sources[id.index()].health.silent);
        let live: Vec<_> = live.collect();
        for &id in &live {
            let source = &mut self.sources[id.index()];
            if source.latest != Timestamp::MIN {
                source.excused = source.excused.max(source.latest + (now - source.health.heard));
            }
            // The silence before the stall was real, so no clock is set back.
            let mut reached = source.latest;
            for reader in &source.readers {
                reached = reached.max(self.instances[*reader].clock.watermark(self.now));
            }
            self.await_stalled(id, reached.next(), until);
        }
        self.hold_readers(live.into_iter());
    }
}
