//! Whether an event can complete a match. Most cannot, and those wait in the inbox without waking anything.

use eventloom_model::{Duration, Role, Timestamp};
use smallvec::SmallVec;

/// Up to this many operands, scanning them all is quicker than caching.
const FEW: usize = 8;

/// For an operator that needs an event of every operand within a window.
#[derive(Default)]
pub(crate) struct Gate {
    window: Duration,
    /// By operand, when its latest event ended. `MAX` for a `no`, which a match does not need.
    /// Empty for an operator that every event concerns.
    newest: SmallVec<[Timestamp; 4]>,
    wide: Option<Box<Memo>>,
}

/// Spares a wide operator from looking at every operand for each event.
struct Memo {
    /// No operand's latest event is older.
    oldest: Timestamp,
    /// The operand that last kept the gate shut.
    laggard: usize,
}

impl Gate {
    pub fn new(roles: &[Role], window: Duration) -> Self {
        let start = |role: &Role| if *role == Role::Present { Timestamp::MIN } else { Timestamp::MAX };
        let wide = (roles.len() > FEW).then(|| Box::new(Memo { oldest: Timestamp::MIN, laggard: 0 }));
        Self { window, newest: roles.iter().map(start).collect(), wide }
    }

    /// Records an event, and returns whether a match is now possible. The last of a match's events to arrive finds all
    /// the others recorded, and so opens the gate.
    #[inline]
    pub fn opens(&mut self, port: usize, end: Timestamp) -> bool {
        let newest = self.newest.as_mut_slice();
        let Some(own) = newest.get_mut(port) else { return true };
        if *own == Timestamp::MAX {
            return false;
        }
        *own = end.max(*own);
        let earliest = end - self.window;
        match &mut self.wide {
            Some(memo) => memo.are_all_since(newest, earliest),
            None => newest.iter().all(|time| *time >= earliest),
        }
    }
}

impl Memo {
    fn are_all_since(&mut self, newest: &[Timestamp], earliest: Timestamp) -> bool {
        if self.oldest >= earliest {
            return true;
        }
        match (self.laggard..newest.len()).chain(0..self.laggard).find(|port| newest[*port] < earliest) {
            Some(port) => self.laggard = port,
            None => self.oldest = newest.iter().copied().min().unwrap_or(earliest),
        }
        self.oldest >= earliest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_gate_opens_just_when_a_look_at_every_operand_would() {
        let roles = [[Role::Present; 10].as_slice(), &[Role::Absent, Role::Present]].concat();
        let (mut wide, mut opened) = (Gate::new(&roles, Duration(40)), 0);
        let mut plain = Gate { wide: None, ..Gate::new(&roles, Duration(40)) };
        for step in 0..10_000_u64 {
            let dice = eventloom_model::fingerprint(&step.to_le_bytes());
            let (port, end) = (dice as usize % roles.len(), Timestamp((step + (dice as u64 >> 60)) as i64));
            let opens = plain.opens(port, end);
            assert_eq!(wide.opens(port, end), opens, "step {step}");
            opened += usize::from(opens);
        }
        assert!((1_000..9_000).contains(&opened), "{opened}");
    }
}
