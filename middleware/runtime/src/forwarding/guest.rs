//! Another server's instance, as its host runs it: one circuit and its logs, apart from the host's own node.

use eventloom_engine::{Engine, Lane, Lookback, Outlet, Spoiled};
use eventloom_model::{
    Circuit, Conversion, Duration, EngineKind, Feed, Operand, Operation, Pattern, Reading, ServiceId, Signal,
    Timestamp, Value,
};

use super::shipment::numbered;
use crate::evaluation::lineage::Lineage;
use crate::evaluation::recall::recall;
use crate::evaluation::remote::Answer;
use crate::instances::away::Opening;
use crate::sources::SourceTable;
use crate::sources::log::Retention;
use crate::sources::source::Source;

/// Beyond its windows, this many values of each signal are kept for late readings, however old they are.
const KEPT_FOR_LATENESS: usize = 1_024;

pub struct Guest {
    engine: Engine,
    circuit: Circuit,
    lookback: Lookback,
    /// By signal.
    sources: SourceTable,
    outlet: Option<Outlet>,
    watermark: Timestamp,
}

/// Errors are worded to follow "as".
impl Guest {
    pub fn new(Opening { pattern, from, pasts }: Opening) -> Result<Self, &'static str> {
        let (pattern, signals) = (pattern.canonical(), (0..pasts.len()).map(numbered).collect::<Vec<_>>());
        let circuit = wired(&pattern, &signals)
            .ok_or("a signal of its pattern was sent to the peer without its history")?;
        let (lookback, watermark) = (Lookback::of(&pattern), from.previous());
        let retention =
            Retention { lookback, lateness: Duration::MAX, most: KEPT_FOR_LATENESS, pinned: Timestamp::MIN };
        let sources = SourceTable::new(
            pasts
                .into_iter()
                .map(|(past, lifetime)| Source::with_past(past, lifetime, retention, watermark))
                .collect(),
        );
        let mut guest =
            Self { engine: Engine::default(), circuit, lookback, sources, outlet: None, watermark };
        guest.open(from).map_err(|_| "the log does not yet reach back far enough")?;
        Ok(guest)
    }

    /// Runs a shipment. After an error, the guest must be discarded.
    pub fn take(
        &mut self,
        readings: Vec<(u32, Timestamp, Value)>,
        through: Timestamp,
    ) -> Result<Answer, &'static str> {
        for (signal, time, value) in readings {
            if signal as usize >= self.sources.len() {
                return Err("the peer got a reading for a signal that is not in its pattern");
            }
            let source = &mut self.sources[ServiceId(signal)];
            let reading = Reading::at(time, [value]);
            self.engine.handle_reading(ServiceId(signal), &reading);
            source.pin(self.lookback.since(self.watermark));
            source.append_unchecked(reading);
        }
        // The instance's own server corrects the instants that have been answered.
        let (unanswered, mut detections) = (self.watermark.next(), Vec::new());
        self.watermark = self.watermark.max(through);
        while let Some(outlet) = &self.outlet {
            let Err(Spoiled(time)) = self.engine.drain(outlet, self.watermark, &mut detections) else {
                break;
            };
            self.open(time.clamp(unanswered, self.watermark.next()))?;
        }
        while self.engine.poll_woken().is_some() {}
        let due = self.outlet.as_ref().map_or(Timestamp::MAX, |outlet| self.engine.due(outlet));
        Ok(Answer { detections, due })
    }

    /// How many values it holds.
    pub fn size(&self) -> usize {
        self.sources.iter().map(|source| source.log().columns[0].entries.len()).sum()
    }

    fn open(&mut self, from: Timestamp) -> Result<(), &'static str> {
        let mut whole = self.sources.iter().map(|source| source.log().whole_since(self.lookback.readings));
        if whole.any(|whole| whole > self.lookback.since(from)) {
            return Err("a reading came too late for its peer to correct the matches");
        }
        let outlet = self.engine.open(&self.circuit, EngineKind::Native, (0, Lane::SHARED), from, |wanted| {
            recall(&self.sources, |_| Lineage::default(), wanted)
        });
        self.outlet.replace(outlet).into_iter().for_each(|old| self.engine.close(old));
        Ok(())
    }
}

/// Builds the circuit in which each signal is the only column of the service with that number.
fn wired(pattern: &Pattern, signals: &[Signal]) -> Option<Circuit> {
    let feed = |signal: &Signal| {
        let service = ServiceId(signals.binary_search(signal).ok()? as u32);
        Some(Feed::new(signal.clone(), service, 0, Conversion::NONE))
    };
    Some(match pattern {
        Pattern::Condition(condition) => Circuit::Condition(
            condition.clone(),
            condition.signals().into_iter().map(feed).collect::<Option<_>>()?,
        ),
        Pattern::Operation(Operation { operator, operands, within, filter }) => {
            let operand = |one: &Operand<Pattern>| {
                Some(Operand { role: one.role, pattern: wired(&one.pattern, signals)? })
            };
            let operands = operands.iter().map(operand).collect::<Option<_>>()?;
            Circuit::Operation(Operation {
                operator: *operator,
                operands,
                within: *within,
                filter: filter.clone(),
            })
        }
    })
}
