//! Finds the initial match of an alarm request whose condition already holds when it starts.

use eventloom_engine::{Detection, Engine, Lane};
use eventloom_model::{Circuit, Condition, Duration, EngineKind, Feed, Operator, Pattern, Signal, Timestamp};

use super::lineage::Lineages;
use super::recall::recall;
use crate::context::Context;

/// The end of an instance's latest match from before it started, if the condition has been true ever since.
pub(super) fn standing_match(cx: &Context, id: usize) -> Option<Timestamp> {
    let past = Past { cx, id, present: cx.instances[id].started };
    past.of_pattern(&cx.instances[id].last_epoch().brief.pattern)
}

struct Past<'a> {
    cx: &'a Context,
    id: usize,
    present: Timestamp,
}

impl Past<'_> {
    fn of_pattern(&self, pattern: &Pattern) -> Option<Timestamp> {
        match pattern {
            Pattern::Condition(one) if one.expr.is_test() && one.closing_window().is_none() => {
                self.of_condition(one)
            }
            Pattern::Operation(any) if any.operator == Operator::Any && any.filter.is_none() => {
                any.present().filter_map(|operand| self.of_pattern(operand)).max()
            }
            _ => None,
        }
    }

    fn of_condition(&self, condition: &Condition) -> Option<Timestamp> {
        let all = self.cx.instances[self.id].last_epoch().circuit.feeds();
        let own =
            |signal: &Signal| all.iter().find(|feed| feed.signal == *signal).map(|feed| Feed::clone(feed));
        let feeds: Vec<_> = condition.signals().into_iter().map(own).collect::<Option<_>>()?;
        // The last reading that can have started a match by now.
        let latest_start = self.present - condition.hold.unwrap_or_default();
        let last = |feed: &Feed| {
            self.cx.sources[feed.service].log().columns[feed.column].last_before(latest_start.next())
        };
        let from = feeds.iter().map(last).max().filter(|from| *from != Timestamp::MIN)?;
        let found = self.last_match(Circuit::Condition(condition.clone(), feeds.clone()), from)?;
        let length = self.present - found.start;
        let throughout = Circuit::Condition(Condition { hold: Some(length), ..condition.clone() }, feeds);
        (length == Duration::ZERO || self.last_match(throughout, self.present).is_some()).then_some(found.end)
    }

    /// The last of the matches that end between an instant and the present.
    fn last_match(&self, circuit: Circuit, from: Timestamp) -> Option<Detection> {
        let (cx, instance) = (self.cx, &self.cx.instances[self.id]);
        let lineages = Lineages::new(&cx.catalog, &cx.sources, instance);
        let lineage =
            |feed: &Feed| lineages.of(instance.epochs.len() - 1, feed, Timestamp::MIN..Timestamp::MAX);
        let (mut engine, mut found) = (Engine::default(), Vec::new());
        let outlet = engine.open(&circuit, EngineKind::Native, (0, Lane::SHARED), from, |wanted| {
            recall(&cx.sources, lineage, wanted)
        });
        engine.drain(&outlet, self.present, &mut found).ok()?;
        found.pop().filter(|last| last.end >= from)
    }
}
