//! Holding a replay's matches back until nothing can correct them.

use std::collections::VecDeque;

use eventloom_model::Timestamp;

use crate::node::Node;
use crate::output::{Match, Output};
use crate::status::Status;

/// A failure shows only some periods later, and the takeover may then correct the matches in between. This buffer
/// returns a replay's outputs in their order, with each match once, in its final revision.
#[derive(Default)]
pub struct FinalMatches {
    /// Each with the time until which it waits.
    outputs: VecDeque<(Timestamp, Output)>,
}

impl FinalMatches {
    /// Takes the node's outputs.
    #[inline]
    pub fn take_from(&mut self, node: &mut Node) {
        while let Some(output) = node.poll_output() {
            self.push(output, node.status());
        }
    }

    #[inline]
    fn push(&mut self, output: Output, status: Status) {
        let Output::Match(found) = output else { return self.outputs.push_back((Timestamp::MIN, output)) };
        let is_same =
            |(_, other): &(_, Output)| matches!(other, Output::Match(other) if is_same_match(other, &found));
        let earlier = (found.revision > 1).then(|| self.outputs.iter().rposition(is_same)).flatten();
        let revision = match earlier.and_then(|place| self.outputs.remove(place)) {
            Some((_, Output::Match(earlier))) => earlier.revision,
            _ => found.revision,
        };
        // A match that was been withdrawn before anybody saw it keeps its place, in case it comes back.
        let until = found.end + status.longest_doubt(&found);
        self.outputs.push_back((until, Output::Match(Match { revision, ..found })));
    }

    /// Returns the next output that is final. With `Timestamp::MAX`, it drains all that is left.
    #[inline]
    pub fn pop(&mut self, now: Timestamp) -> Option<Output> {
        loop {
            match self.outputs.pop_front_if(|(until, _)| *until <= now)?.1 {
                Output::Match(found) if found.is_withdrawn() && found.revision == 1 => {}
                output => return Some(output),
            }
        }
    }
}

fn is_same_match(a: &Match, b: &Match) -> bool {
    (a.end, a.row, &a.request, &a.key) == (b.end, b.row, &b.request, &b.key)
}
