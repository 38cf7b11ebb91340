//! A condition on the values of other requests' matches.

use eventloom_model::{Feed, Timestamp};

use crate::detector::Detector;
use crate::event::{Arrival, Event, Trace, Witness, Word, Words};

pub(crate) struct Relay {
    pub detector: Detector,
    /// By operand, with its signal's name.
    pub feeds: Vec<(Feed, Word)>,
}

impl Relay {
    /// A match is a reading at its end, and the rows of one window are readings of one instant.
    #[inline(never)]
    pub fn step(&mut self, now: Timestamp, arrivals: &[Arrival], words: &Words, out: &mut Vec<Event>) {
        let (mut readings, mut silences) = (Vec::new(), Vec::new());
        for Arrival { port, event } in arrivals {
            let (feed, signal) = &self.feeds[*port];
            if let (None, Trace::Reading(witness)) = (&feed.through, &event.trace) {
                readings.push((*port, witness.clone()));
                continue;
            }
            let found = words.spell_out(event);
            let own = found.values.into_iter().find(|(name, _)| *name == feed.signal.property);
            readings.extend(own.filter(|(_, value)| value.is_known()).map(|(_, value)| {
                (*port, Witness { signal: *signal, service: feed.service, time: now, value, label: None })
            }));
            for silence in found.silences {
                silences.extend((!silences.contains(&silence)).then_some(silence));
            }
        }
        let given = out.len();
        let together = if self.feeds.len() == 1 { 1 } else { usize::MAX };
        readings.chunks(together).for_each(|step| self.detector.take(now, step, out));
        // An event that depends on a match waits for as long as that match does.
        for event in out[given..].iter_mut().filter(|_| !silences.is_empty()) {
            let silences = silences.iter().copied().map(Trace::Silence);
            event.trace = Trace::Joined(std::iter::once(event.trace.clone()).chain(silences).collect());
        }
        self.detector.fire(now, out);
    }
}
