//! `seq` with no `where`.
//!
//! Each step keeps the best partial matches that end with it. A partial match that starts no later
//! than an earlier one is never better, so when the next step is a plain condition just one is kept,
//! however long the window is.

use std::collections::VecDeque;

use eventloom_model::{Circuit, Duration, Operand, Role, ServiceId, Timestamp};

use crate::event::{Arrival, Event, Trace};

/// How the operands of a `seq` divide into steps and the `no`s between them.
pub(crate) struct Steps {
    /// By operand: its step or, for a `no`, the step before it.
    pub of_port: Vec<(Role, usize)>,
    pub list: Vec<Step>,
}

pub(crate) struct Step {
    pub port: usize,
    /// The longest that one of its events can be.
    pub span: Duration,
    /// The services behind the `no`s just before it.
    pub silent: Vec<ServiceId>,
}

pub(crate) struct Sequence {
    steps: Steps,
    window: Duration,
    /// For every step but the last, oldest first.
    partials: Vec<VecDeque<Partial>>,
}

struct Partial {
    event: Event,
    /// When a `no` first fired after it. The next step must start by then.
    blocked: Timestamp,
}

impl Steps {
    pub fn new(operands: &[Operand<Circuit>]) -> Self {
        let (mut steps, mut silent) = (Self { of_port: Vec::new(), list: Vec::new() }, Vec::new());
        for (port, operand) in operands.iter().enumerate() {
            match operand.role {
                Role::Present => {
                    steps.list.push(Step {
                        port,
                        span: operand.pattern.span(),
                        silent: std::mem::take(&mut silent),
                    });
                }
                _ => silent.extend(operand.pattern.sources()),
            }
            steps.of_port.push((operand.role, steps.list.len() - 1));
        }
        steps
    }
}

impl Sequence {
    pub fn new(steps: Steps, window: Duration) -> Self {
        let partials = steps.list.iter().skip(1).map(|_| VecDeque::new()).collect();
        Self { steps, window, partials }
    }

    /// Goes from the last operand to the first: a step then sees only what ended before now, and
    /// a `no` is noted before the step that it follows adds anything.
    #[inline]
    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>) -> Option<Event> {
        let mut complete = None;
        while let Some(Arrival { port, event }) = arrivals.pop() {
            let (role, step) = self.steps.of_port[port];
            if role != Role::Present {
                let open = self.partials[step].iter_mut().rev().take_while(|p| p.blocked == Timestamp::MAX);
                open.for_each(|partial| partial.blocked = now);
                continue;
            }
            let Some(event) = self.extend(step, event) else { continue };
            if step == self.partials.len() {
                complete = Some(event);
            } else {
                self.keep(step, event);
            }
        }
        complete
    }

    #[inline]
    fn extend(&self, step: usize, event: Event) -> Option<Event> {
        let earliest = event.end - self.window;
        if step == 0 {
            return (event.start >= earliest).then_some(event);
        }
        let partials = &self.partials[step - 1];
        let before = partials.get(partials.partition_point(|p| p.event.end < event.start).checked_sub(1)?)?;
        if before.blocked < event.start || before.event.start < earliest {
            return None;
        }
        let last = event.trace.with_silence(&self.steps.list[step].silent, event.start.previous());
        let trace = Trace::Joined([before.event.trace.clone(), last].into());
        Some(Event { start: before.event.start, end: event.end, trace })
    }

    #[inline]
    fn keep(&mut self, step: usize, event: Event) {
        let partials = &mut self.partials[step];
        if partials
            .back()
            .is_some_and(|last| last.blocked == Timestamp::MAX && last.event.start > event.start)
        {
            return;
        }
        // Events of the next step that are yet to come start after this.
        let horizon = event.end - self.steps.list[step + 1].span.min(self.window);
        partials.push_back(Partial { event, blocked: Timestamp::MAX });
        while partials.get(1).is_some_and(|second| second.event.end <= horizon) {
            partials.pop_front();
        }
    }
}
