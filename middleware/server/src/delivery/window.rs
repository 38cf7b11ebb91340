//! How many calls a receiver gets at once.

use std::time::Duration;

/// A reply may take twice the fastest time plus this margin before calls count as queueing at the receiver.
const JITTER: Duration = Duration::from_millis(20);

/// An adaptive concurrency limit. It grows while answers stay quick, so a receiver that serves one call at a
/// time is not flooded until its answers time out.
pub(super) struct Window {
    size: usize,
    largest: usize,
    quickest: Duration,
}

impl Window {
    pub fn new(largest: usize) -> Self {
        Self { size: 1, largest, quickest: Duration::MAX }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Adjusts the limit after a reply. `under_way` is the number of calls that were in flight, including this one.
    pub fn answered(&mut self, took: Duration, under_way: usize) {
        // With one call under way none was queueing, so a receiver that has become slower is measured anew.
        self.quickest = if self.size == 1 { took } else { self.quickest.min(took) };
        let is_queueing = took > self.quickest * 2 + JITTER;
        // A limit that is not reached says nothing of what the receiver can take.
        let size = if is_queueing { self.size - 1 } else { self.size.max(under_way + 1) };
        self.size = size.clamp(1, self.largest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_opens_for_a_parallel_receiver_and_stays_small_for_a_serial_one() {
        let (mut parallel, mut serial, mut idle) = (Window::new(64), Window::new(64), Window::new(64));
        for _ in 0..200 {
            parallel.answered(Duration::from_millis(500), parallel.size());
            idle.answered(Duration::from_millis(500), 1);
            serial.answered(Duration::from_millis(500) * serial.size() as u32, serial.size());
            assert!(serial.size() <= 3);
        }
        assert_eq!((parallel.size(), idle.size()), (64, 2));
    }
}
