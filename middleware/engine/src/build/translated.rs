//! Building the operators of `engine sparql`.

use eventloom_model::{
    Circuit, Condition, Duration, Feed, Operand, Operation, Operator as Kind, Role, ServiceId, Shape,
};

use super::Builder;
use crate::graph::Engine;
use crate::operators::{Joining, Operator, Testing, Translated, Waiting, Work};
use crate::prefilter::Screen;
use crate::recall::Need;

/// Keeps a translated operator from being shared with the equivalent native one.
const MARK: &str = "sparql";

impl<'c> Builder<'_, 'c> {
    pub(super) fn translated_condition(
        &mut self,
        condition: &'c Condition,
        feeds: &'c [Feed],
        need: Need,
    ) -> usize {
        let taps =
            feeds.iter().map(|feed| self.signal(Shape::of(&(MARK, condition.shape(), feed)), feed, need));
        let (taps, services): (Vec<_>, _) = (taps.collect(), feeds.iter().map(|feed| feed.service).collect());
        if let [feed @ Feed { others: None, .. }] = feeds {
            self.engine.vertices[taps[0]].screen = Screen::of(condition, feed, self.engine.prefilter);
        }
        self.stage(condition, &taps, |engine| {
            Work::Testing(Box::new(Testing::new(
                engine.evaluator.as_deref(),
                condition,
                services,
                &mut engine.words,
            )))
        })
    }

    /// A query tries every row of events, so a `seq` with no `where` is joined one step at a time.
    pub(super) fn translated_join(
        &mut self,
        operation: &Operation<Circuit>,
        operands: &[Operand<Circuit>],
        inputs: &[usize],
    ) -> usize {
        let is_stepwise = operation.operator == Kind::Seq && operation.filter.is_none();
        let (mut parts, mut sources) = (Vec::new(), Vec::new());
        for (position, (operand, input)) in operands.iter().zip(inputs).enumerate() {
            parts.push((operand.role, Some(&operand.pattern)));
            sources.push(*input);
            if position + 1 == operands.len()
                || (is_stepwise && position > 0 && operand.role == Role::Present)
            {
                let roles: Vec<_> = parts.iter().map(|(role, _)| *role).collect();
                let settings = (operation.operator, roles, operation.within, &operation.filter);
                let joined = self.stage(&settings, &sources, |engine| {
                    Work::Joining(Joining::new(engine.evaluator.as_deref(), operation, &parts))
                });
                (parts, sources) = (vec![(Role::Present, None)], vec![joined]);
            }
        }
        sources[0]
    }

    pub(super) fn translated_absence(
        &mut self,
        duration: Duration,
        within: Option<Duration>,
        silent: Vec<ServiceId>,
        inputs: &[usize],
    ) -> usize {
        self.stage(&("absence", duration, within), inputs, |engine| {
            Work::Waiting(Waiting::new(engine.evaluator.as_deref(), duration, within, silent))
        })
    }

    fn stage(
        &mut self,
        settings: &impl std::hash::Hash,
        inputs: &[usize],
        make: impl FnOnce(&mut Engine) -> Work,
    ) -> usize {
        self.operator(&(MARK, settings), inputs, |engine| {
            Operator::Translated(Box::new(Translated { work: make(engine), failures: Vec::new() }))
        })
    }
}
