//! Working out whether the broker has messages queued for us, which MQTT does not say.
//!
//! A broker sends QoS 1 messages until a fixed number, its *window*, await their acknowledgement, and queues
//! the rest. It also handles requests in order. So when it answers a probe, the messages received so far, less
//! those acknowledged before the probe, are exactly those in flight. If they are fewer than have ever been in
//! flight, the window has room, and the queue is empty.

use std::time::{Duration, Instant};

use crate::inputs::received::Delivery;

/// While the queue is empty, a probe follows this many acknowledgements. Otherwise it follows any.
const PROBE_EVERY: u64 = 100;
/// Fewer messages in flight are no sign of a full window. Mosquitto's is 20.
const SMALLEST_WINDOW: u64 = 10;
/// After this long with no acknowledgement, what the broker has queued meanwhile is of unknown age.
const STALL: Duration = Duration::from_secs(1);
/// A broker may begin to send a session's queue this long after it has confirmed the subscription.
pub(super) const GRACE: Duration = Duration::from_millis(200);

/// What a probe has shown.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Findings {
    /// The stale messages have all come.
    pub has_caught_up: bool,
    /// So many messages have come without a break that the queue may have been full. Reported once for each such run.
    pub may_have_overflowed: bool,
}

pub(super) struct BrokerQueue {
    capacity: u64,
    state: Delivery,
    received: u64,
    acknowledged: u64,
    /// The most that were ever in flight.
    window: u64,
    /// How many had been acknowledged when the latest probe was sent.
    probed: u64,
    is_probing: bool,
    /// How many had been received when the queue was last seen to be empty.
    emptied: u64,
    /// How many probes since then have found exactly the window in flight.
    times_full: u32,
    has_overflowed: bool,
    /// When the broker last got an acknowledgement, or began to wait for one.
    progressed: Instant,
    grace_ends: Option<Instant>,
}

impl BrokerQueue {
    /// For a new connection, whose subscription is its first probe. The broker queues up to `capacity` messages.
    pub fn new(capacity: u32, is_resumed: bool, now: Instant) -> Self {
        Self {
            capacity: capacity.into(),
            state: if is_resumed { Delivery::Stale } else { Delivery::Live },
            received: 0,
            acknowledged: 0,
            window: 0,
            probed: 0,
            is_probing: true,
            emptied: 0,
            times_full: 0,
            has_overflowed: false,
            progressed: now,
            grace_ends: None,
        }
    }

    /// Records that the subscription is confirmed. True if the session's queue may yet begin, within [`GRACE`]. Follow
    /// it with [`Self::handle_answer`].
    pub fn handle_subscribed(&mut self, now: Instant) -> bool {
        self.grace_ends = (self.state == Delivery::Stale && self.received == 0).then_some(now + GRACE);
        self.grace_ends.is_some()
    }

    /// Counts a QoS 1 message.
    pub fn handle_message(&mut self, now: Instant, is_retained: bool) -> Delivery {
        if !is_retained && self.grace_ends.take().is_some_and(|end| now < end) {
            self.state = Delivery::Stale;
        }
        if self.received == self.acknowledged {
            self.progressed = now;
        }
        self.received += 1;
        self.state
    }

    /// How a QoS 0 message has come. It passes the queue, unless the broker kept it while we were away.
    pub fn unacknowledged_delivery(&self) -> Delivery {
        if self.state == Delivery::Stale && self.window == 0 { Delivery::Stale } else { Delivery::Live }
    }

    pub fn handle_acknowledgement(&mut self, now: Instant) {
        if now - self.progressed > STALL && self.received - self.acknowledged >= SMALLEST_WINDOW {
            self.state = Delivery::Stale;
        }
        (self.acknowledged, self.progressed) = (self.acknowledged + 1, now);
    }

    /// True if a probe is to be sent now.
    pub fn poll_probe(&mut self) -> bool {
        let interval = if self.state == Delivery::Live { PROBE_EVERY } else { 1 };
        let is_due = !self.is_probing && self.acknowledged >= self.probed + interval;
        self.is_probing |= is_due;
        is_due
    }

    pub fn handle_probe_sent(&mut self) {
        self.probed = self.acknowledged;
    }

    pub fn handle_answer(&mut self) -> Findings {
        let (in_flight, run) = (self.received - self.probed, self.received - self.emptied);
        let was_stale = self.state == Delivery::Stale;
        let is_full = in_flight > 0 && in_flight >= self.window;
        self.times_full += u32::from(in_flight == self.window && in_flight >= SMALLEST_WINDOW);
        (self.window, self.is_probing) = (self.window.max(in_flight), false);
        // While we are connected, the window holds some of the run.
        let is_long = (was_stale && self.emptied == 0 && run >= self.capacity)
            || (self.times_full > 1 && run >= self.capacity + self.window);
        let may_have_overflowed = is_long && !std::mem::replace(&mut self.has_overflowed, true);
        if !is_full {
            (self.state, self.emptied) = (Delivery::Live, self.received);
            (self.times_full, self.has_overflowed) = (0, false);
        } else if !was_stale && in_flight >= SMALLEST_WINDOW {
            self.state = Delivery::Delayed;
        }
        Findings { has_caught_up: was_stale && !is_full, may_have_overflowed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: u32 = 1_000;

    /// A broker that answers at once, and a client that acknowledges all that it has in each round.
    struct Rig {
        queue: BrokerQueue,
        now: Instant,
        window: u64,
        waiting: u64,
        in_flight: u64,
        deliveries: Vec<Delivery>,
        overflows: usize,
    }

    impl Rig {
        fn connect(window: u64, waiting: u64) -> Self {
            let now = Instant::now();
            let queue = BrokerQueue::new(CAPACITY, true, now);
            let mut rig =
                Self { queue, now, window, waiting, in_flight: 0, deliveries: Vec::new(), overflows: 0 };
            rig.publish(0);
            rig.queue.handle_subscribed(now);
            rig.answer();
            rig
        }

        fn publish(&mut self, count: u64) {
            self.waiting += count;
            while self.waiting > 0 && self.in_flight < self.window {
                (self.waiting, self.in_flight) = (self.waiting - 1, self.in_flight + 1);
                self.deliveries.push(self.queue.handle_message(self.now, false));
            }
        }

        fn answer(&mut self) {
            self.overflows += usize::from(self.queue.handle_answer().may_have_overflowed);
        }

        fn round(&mut self) {
            for _ in 0..std::mem::take(&mut self.in_flight) {
                self.queue.handle_acknowledgement(self.now);
            }
            self.publish(0);
            if self.queue.poll_probe() {
                self.queue.handle_probe_sent();
                self.answer();
            }
        }

        fn drain(&mut self) {
            while self.in_flight > 0 {
                self.round();
            }
        }

        fn stale(&self) -> usize {
            self.deliveries.iter().filter(|delivery| **delivery == Delivery::Stale).count()
        }
    }

    #[test]
    fn exactly_the_queued_messages_are_stale_and_only_a_full_queue_is_reported() {
        for (window, waiting) in [(20, 0), (20, 1), (20, 20), (20, 999), (1, 5), (20, 1_000), (4_096, 1_000)]
        {
            let mut rig = Rig::connect(window, waiting);
            rig.drain();
            rig.now += GRACE;
            rig.publish(1);
            assert_eq!((rig.stale(), rig.overflows), (waiting as usize, usize::from(waiting == 1_000)));
        }
    }

    #[test]
    fn traffic_that_never_pauses_does_not_keep_messages_stale() {
        let mut rig = Rig::connect(20, 100);
        for _ in 0..1_000 {
            rig.waiting += 7;
            rig.round();
        }
        assert!((100..200).contains(&rig.stale()), "{}", rig.stale());
        assert_eq!(rig.overflows, 0);
    }

    #[test]
    fn a_burst_is_reported_only_if_the_window_and_the_queue_cannot_hold_it() {
        for (window, burst, overflows) in [(20, 100, 0), (20, 800, 0), (20, 1_020, 5), (4_096, 3_000, 0)] {
            let mut rig = Rig::connect(window, 0);
            rig.now += GRACE;
            for _ in 0..5 {
                rig.publish(burst);
                rig.drain();
            }
            assert_eq!((rig.stale(), rig.overflows), (0, overflows), "{burst}");
        }
    }

    #[test]
    fn what_is_queued_during_a_stall_or_sent_just_after_the_subscription_is_stale() {
        let mut rig = Rig::connect(20, 0);
        rig.publish(30);
        rig.drain();
        assert_eq!(rig.stale(), 30);
        rig.publish(50);
        rig.now += STALL * 2;
        rig.drain();
        assert_eq!(rig.stale(), 60);
    }
}
