//! Time in which the node could take no readings. It is nobody else's fault, and proves no absence.

use eventloom_engine::Silence;
use eventloom_model::{Duration, ServiceId, Timestamp};

use crate::node::Node;

/// A sender that backs off tries again within about as long as it has been failing. So the node waits
/// for as long as it was away, within these limits.
const LEAST_PATIENCE: Duration = Duration::seconds(2);
const MOST_PATIENCE: Duration = Duration::seconds(60);
/// A driver that watches for stalls calls well within this, so a longer gap between its calls is one.
pub const LONGEST_GAP: Duration = Duration(500);

impl Node {
    /// Call it before all else that is handed in at `now`. If the process has stalled since the last call, the
    /// clocks that wait for readings have stood still for that long.
    ///
    /// Unlike an outage it only postpones, so that frequent stalls never hide a dead sensor.
    #[inline]
    pub fn handle_wakeup(&mut self, now: Timestamp) {
        let stall = now - (self.now + LONGEST_GAP);
        if stall > Duration::ZERO {
            self.postpone_deadlines(stall);
        }
    }

    fn postpone_deadlines(&mut self, stall: Duration) {
        let (resumed, is_patient) = (self.now + stall + LONGEST_GAP, self.now < self.patient_until);
        if is_patient {
            self.patient_until = self.patient_until + stall;
        } else {
            self.stalling_since = Some(resumed);
        }
        // Or stalls that keep coming would hold an absence back for ever.
        if self.stalling_since.is_some_and(|since| resumed - since < MOST_PATIENCE) {
            self.patient_until = self.patient_until.max(resumed + stall.min(LEAST_PATIENCE));
        }
        self.now = self.now + stall;
        for source in self.sources.iter_mut().filter(|source| !source.health.silent) {
            if source.latest != Timestamp::MIN {
                source.excused = source.last_word() + stall + LONGEST_GAP;
            }
            source.health.heard = source.health.heard + stall;
        }
        self.instances.iter_mut().for_each(|instance| instance.clock.postpone(stall));
    }

    /// Goes on at `now`, having been handed nothing since its own time. Every clock stood still meanwhile.
    pub fn handle_outage(&mut self, now: Timestamp) {
        let (stopped, now) = (self.now, now.max(self.now));
        self.excuse_sources(now, now - stopped);
        for id in self.all_instances() {
            let instance = &mut self.instances[id];
            let reached = instance.clock.watermark(stopped);
            instance.clock.resume(reached, now);
            self.make_ready(id);
        }
    }

    /// Every source gets three periods from now, and the gap in its readings is not measured.
    pub(crate) fn excuse_sources(&mut self, now: Timestamp, outage: Duration) {
        (self.now, self.stalling_since) = (now, None);
        self.patient_until = self.patient_until.max(now + outage.clamp(LEAST_PATIENCE, MOST_PATIENCE));
        for id in (0..self.sources.len() as u32).map(ServiceId) {
            let source = &mut self.sources[id.index()];
            if source.latest != Timestamp::MIN && !source.health.silent {
                source.excused = source.last_word() + (now - source.health.heard);
            }
            // A link that was lost before is still lost.
            source.health.cut_off =
                Some(now).filter(|_| source.health.is_cut_off()).or(source.health.cut_off);
            source.health.heard = now;
            self.set_alarm(id);
        }
    }

    /// Whether a reading that was sent during an outage may yet break this silence. After a stall the waiting
    /// connections are read in any order, so a later reading proves nothing.
    #[inline]
    pub(crate) fn awaits_backlog(&self, silence: Silence) -> bool {
        self.now < self.patient_until
            && (self.stalling_since.is_some()
                || self.sources[silence.service.index()].latest < silence.through)
    }
}
