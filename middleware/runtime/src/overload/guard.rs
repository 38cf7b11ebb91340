//! Which readings must not be shed, because leaving them out could cause a false match.
//!
//! Most patterns only lose matches when they lose readings. A `no`, a `for` and most aggregates can gain some.

use eventloom_engine::Test;
use eventloom_model::{Circuit, Conversion, Expr, Lifetime, ServiceId, Value};

use crate::instances::Instance;
use crate::instances::sensitivity::{Keep, keep, visit};

/// How some instances use one stream, and so which of its readings they need.
#[derive(Default)]
pub(super) struct Guard {
    uses: Vec<Use>,
    /// Whether they use its readings in a way that no test foresees: in a window, or as a complex service's matches.
    pub is_opaque: bool,
    /// Whether it is a complex service of which every match is needed.
    keeps_matches: bool,
    /// How many readings in a row may be missing before a `for` is broken by that, and how many are.
    most_missing: Option<i64>,
    missing: i64,
}

struct Use {
    expr: Expr,
    column: usize,
    conversion: Conversion,
    /// None if it depends on other readings.
    test: Option<Test>,
    keep: Keep,
    /// Whether a `for` may be running.
    is_armed: bool,
}

impl Guard {
    pub fn add(&mut self, instance: &Instance, stream: ServiceId, lifetime: Option<Lifetime>) {
        visit(instance, &mut |leaf, is_strict| match leaf {
            Circuit::Condition(condition, feeds) => {
                for feed in feeds.iter().filter(|feed| feed.service == stream && feed.through.is_none()) {
                    let (expr, column, conversion) = (&condition.expr, feed.column, feed.conversion);
                    let (test, keep) = (Test::of(expr), keep(condition, is_strict));
                    self.is_opaque |= test.is_none();
                    if let Some(Lifetime { limit, period }) = lifetime.filter(|_| keep == Keep::Breaking) {
                        // One period is left for jitter.
                        self.most_missing = Some(limit.0 / period.0 - 2);
                    }
                    if !self.uses.iter().any(|one| (&one.expr, one.column, one.keep) == (expr, column, keep))
                    {
                        self.uses.push(Use {
                            expr: expr.clone(),
                            column,
                            conversion,
                            test,
                            keep,
                            is_armed: true,
                        });
                    }
                }
            }
            Circuit::Member(member) if member.service == stream => {
                (self.is_opaque, self.keeps_matches) = (true, self.keeps_matches || is_strict);
            }
            _ => {}
        });
    }

    pub fn keeps_all(&self) -> bool {
        self.keeps_matches || self.uses.iter().any(|one| one.keep == Keep::All)
    }

    /// The column by whose values readings are told apart.
    pub fn column(&self) -> Option<usize> {
        self.uses.first().map(|one| one.column).filter(|_| !self.is_opaque)
    }

    /// The tests that these values pass, one bit each.
    pub fn passed(&self, values: &[Value]) -> u64 {
        let passing = self.uses.iter().enumerate().filter(|(_, one)| one.passes(values) == Some(true));
        passing.fold(0, |bits, (place, _)| bits | 1 << (place % 64))
    }

    /// Whether a reading must be kept. Call it for every reading. One that is not the stream's newest may fall inside
    /// any `for`.
    #[inline]
    pub fn needs(&mut self, values: &[Value], is_newest: bool) -> bool {
        let mut is_needed = self.keeps_matches;
        for one in self.uses.iter_mut().filter(|one| one.keep != Keep::None) {
            let Some(passes) = one.passes(values) else { continue };
            is_needed |= match one.keep {
                Keep::Passing => passes,
                Keep::Breaking if passes => {
                    one.is_armed && self.most_missing.is_some_and(|most| self.missing >= most)
                }
                Keep::Breaking => one.is_armed || !is_newest,
                _ => true,
            };
            one.is_armed = passes || (one.is_armed && !is_newest);
        }
        is_needed
    }

    /// Records whether a reading was shed.
    #[inline]
    pub fn note(&mut self, is_shed: bool) {
        self.missing = if is_shed { self.missing + 1 } else { 0 };
    }
}

impl Use {
    /// Whether a reading passes the test. None if it has no value for it.
    #[inline]
    fn passes(&self, values: &[Value]) -> Option<bool> {
        let value = values.get(self.column).filter(|value| value.is_known())?;
        let converted = value.as_number().map(|number| Value::number(self.conversion.apply(number)));
        Some(self.test.as_ref().is_some_and(|test| test.holds(converted.as_ref().unwrap_or(value))))
    }
}
