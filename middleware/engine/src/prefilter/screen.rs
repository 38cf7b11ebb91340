//! One condition's pre-filter: a selector that judges each reading alone and, for `for`, a stack.

use std::borrow::Cow;

use eventloom_model::{Code, Condition, Conversion, Feed, Reading, Scalar, ServiceId, Timestamp, Value};

use super::stack::Stack;
use super::{Ledger, Prefilter};
use crate::test::Test;

pub(crate) struct Screen {
    selector: Code,
    column: usize,
    conversion: Conversion,
    stack: Option<Stack>,
}

pub(super) enum Verdict {
    Dropped,
    /// The stack must be handed over before the instant `until` closes.
    Stacked {
        until: Timestamp,
    },
    Passed,
    /// The stack goes first.
    PassedWithStack,
    /// The filter has passed its time, and may have dropped what the reading needs.
    Late,
}

impl Screen {
    /// Creates a condition's pre-filter. None if the condition looks at earlier readings, as it needs them all.
    pub fn of(condition: &Condition, feed: &Feed, prefilter: Prefilter) -> Option<Box<Self>> {
        (prefilter != Prefilter::Off && Test::is_possible(&condition.expr)).then(|| {
            Box::new(Self {
                selector: Code::compile(&condition.expr, &mut |_| 0),
                column: feed.column,
                conversion: feed.conversion,
                stack: condition.hold.map(|duration| Stack::new(duration, prefilter == Prefilter::Sampled)),
            })
        })
    }

    #[inline]
    pub(super) fn judge(&mut self, service: ServiceId, reading: &Reading, ledger: &mut Ledger) -> Verdict {
        let value = match reading.values.get(self.column) {
            None | Some(Value::Unknown) => return Verdict::Dropped,
            Some(Value::Number(number)) if !self.conversion.is_none() => {
                Cow::Owned(Value::number(self.conversion.apply(number.0)))
            }
            Some(value) => Cow::Borrowed(value),
        };
        let holds = self.selector.holds(&|_| Scalar::of(&value));
        match &mut self.stack {
            Some(stack) => stack.judge(service, (reading.time, &value), holds, ledger),
            None if holds => Verdict::Passed,
            None => Verdict::Dropped,
        }
    }

    /// Thins out the past that a new operator is warmed with.
    pub fn sift(&mut self, readings: &mut Vec<(ServiceId, Reading)>) {
        let holds = |reading: &Reading| {
            reading.values.last().is_some_and(|value| self.selector.holds(&|_| Scalar::of(value)))
        };
        match &mut self.stack {
            Some(stack) => stack.sift(readings, holds),
            None => readings.retain(|(_, reading)| holds(reading)),
        }
    }

    /// When the oldest reading in its stack would make a match.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        self.stack.as_ref().map_or(Timestamp::MAX, Stack::timer)
    }

    /// Notes that no reading up to `time` can be taken any more.
    pub fn pass(&mut self, time: Timestamp) {
        self.stack.iter_mut().for_each(|stack| stack.pass(time));
    }

    /// Stops stacking the present run. False if nothing is stacked.
    pub(super) fn give_way(&mut self) -> bool {
        self.stack.as_mut().is_some_and(Stack::give_way)
    }

    /// Empties the stack, oldest first. Its values are converted.
    pub fn release(&mut self, ledger: &mut Ledger, take: impl FnMut(Timestamp, Value)) {
        if let Some(stack) = &mut self.stack {
            stack.release(ledger, take);
        }
    }
}
