//! What flows between operators, and what comes out of the graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, ServiceId, Timestamp, Unit, Value};
use rustc_hash::FxHashMap;

use crate::presence::{Change, Known};

/// A match of some part of a pattern.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub start: Timestamp,
    pub end: Timestamp,
    pub trace: Trace,
}

/// An event in an operator's inbox, with the operand that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub port: usize,
    pub event: Event,
}

/// Why an event happened. Most events never become part of a match, so this is cheap to make and
/// is only spelled out for those that do.
#[derive(Clone, Debug)]
pub(crate) enum Trace {
    Reading(Witness),
    Label(Word, Value),
    Silence(Silence),
    /// Only from a tap to its condition.
    Change(Change),
    Joined(Arc<[Trace]>),
    /// A reused request's match, with its labels that we keep, and our names for them.
    Renamed(Arc<(Renames, Trace)>),
    Row(Arc<RowTrace>),
}

/// One row of a query's answer.
#[derive(Debug)]
pub(crate) struct RowTrace {
    pub id: u64,
    pub values: Arc<[(Name, Value)]>,
    pub evidence: Trace,
}

pub(crate) type Renames = Arc<[(Word, Word)]>;

#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub signal: Word,
    pub service: ServiceId,
    pub time: Timestamp,
    pub value: Value,
    /// A label that has this very value.
    pub label: Option<Word>,
}

/// Records that a match depends on this service having sent nothing more up to this instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Silence {
    pub service: ServiceId,
    pub through: Timestamp,
}

/// A reading, or a complex service's match, that a match is based on.
#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub signal: Name,
    pub service: ServiceId,
    pub time: Timestamp,
    pub value: Value,
    /// The one that the value has been converted to.
    pub unit: Option<Unit>,
    /// For the engine's caller to add, where the value is not simply what the service has sent.
    pub provenance: Option<Box<Provenance>>,
}

/// How a value came about.
#[derive(Clone, Debug, PartialEq)]
pub enum Provenance {
    /// It is the calibrated value of this one, which the service has sent in its own unit.
    Calibrated(f64),
    /// It is the median of these services' current values.
    Combined(Vec<ServiceId>),
}

/// A match of a whole circuit.
#[derive(Clone, Debug, PartialEq)]
pub struct Detection {
    pub start: Timestamp,
    pub end: Timestamp,
    /// Tells a query's row from the others of its instant. Zero for a pattern's match.
    pub row: u64,
    pub values: Vec<(Name, Value)>,
    /// Oldest first.
    pub evidence: Vec<Evidence>,
    /// How many further readings the match is based on.
    pub evidence_omitted: u32,
    pub silences: Vec<Silence>,
}

/// Of each signal, a match's evidence has at most this many readings from its start, and as many from its end.
const EVIDENCE_AT_EACH_END: usize = 16;

impl Detection {
    fn cap_evidence(&mut self) {
        let mut totals = BTreeMap::<&str, (usize, usize)>::new();
        self.evidence.iter().for_each(|one| totals.entry(&one.signal).or_default().0 += 1);
        let is_kept = |one: &&Evidence| {
            totals.get_mut(&*one.signal).is_some_and(|(total, seen)| {
                *seen += 1;
                *seen <= EVIDENCE_AT_EACH_END || *total - *seen < EVIDENCE_AT_EACH_END
            })
        };
        let kept: Vec<_> = self.evidence.iter().filter(is_kept).cloned().collect();
        (self.evidence_omitted, self.evidence) = ((self.evidence.len() - kept.len()) as u32, kept);
    }
}

/// An interned name, so that events can be copied without reference counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(u32);

#[derive(Default)]
pub(crate) struct Words {
    /// That of a signal comes with its unit.
    names: Vec<(Name, Option<Unit>)>,
    numbers: FxHashMap<(Name, Option<Unit>), Word>,
    /// The ids of services, by number.
    pub services: Vec<Name>,
}

impl Words {
    pub fn word(&mut self, name: &str) -> Word {
        self.signal(name, None)
    }

    pub fn signal(&mut self, name: &str, unit: Option<Unit>) -> Word {
        *self.numbers.entry((name.into(), unit)).or_insert_with_key(|entry| {
            self.names.push(entry.clone());
            Word(self.names.len() as u32 - 1)
        })
    }

    pub fn service(&self, id: ServiceId) -> Name {
        self.services.get(id.index()).cloned().unwrap_or_default()
    }

    pub fn spell_out(&self, event: &Event) -> Detection {
        let (start, end) = (event.start, event.end);
        let (values, evidence, silences) = Default::default();
        let mut detection = Detection { start, end, row: 0, values, evidence, evidence_omitted: 0, silences };
        self.collect(&event.trace, &mut Vec::new(), &mut detection);
        if detection.evidence.len() > 1 {
            detection.evidence.sort_by(|a, b| (a.time, &a.signal).cmp(&(b.time, &b.signal)));
            detection.evidence.dedup();
        }
        if detection.evidence.len() > 2 * EVIDENCE_AT_EACH_END {
            detection.cap_evidence();
        }
        detection
    }

    fn collect<'a>(&self, trace: &'a Trace, renames: &mut Vec<&'a Renames>, into: &mut Detection) {
        match trace {
            Trace::Reading(Witness { signal, service, time, value, label }) => {
                let (signal, unit) = self.names[signal.0 as usize].clone();
                into.evidence.push(Evidence {
                    signal,
                    service: *service,
                    time: *time,
                    value: value.clone(),
                    unit,
                    provenance: None,
                });
                if let Some(word) = label {
                    self.label(*word, value, renames, into);
                }
            }
            Trace::Label(word, value) => self.label(*word, value, renames, into),
            Trace::Silence(silence) => into.silences.push(*silence),
            Trace::Change(_) => {}
            Trace::Joined(parts) => parts.iter().for_each(|part| self.collect(part, renames, into)),
            Trace::Row(row) => {
                (into.row, into.values) = (row.id, row.values.to_vec());
                self.collect(&row.evidence, renames, into);
            }
            Trace::Renamed(renamed) => {
                renames.push(&renamed.0);
                self.collect(&renamed.1, renames, into);
                renames.pop();
            }
        }
    }

    /// A later operand's value replaces an earlier one's. An unknown one does not, since a complex
    /// service cannot tell it from a label that its match lacks.
    fn label(&self, word: Word, value: &Value, renames: &[&Renames], into: &mut Detection) {
        if let Some((innermost, outer)) = renames.split_last() {
            let ours = innermost.iter().filter(|(theirs, _)| *theirs == word);
            return ours.for_each(|(_, ours)| self.label(*ours, value, outer, into));
        }
        let (name, _) = &self.names[word.0 as usize];
        match into.values.iter_mut().find(|(known, _)| known == name) {
            Some(entry) if value.is_known() => entry.1 = value.clone(),
            Some(_) => {}
            None => into.values.push((name.clone(), value.clone())),
        }
    }
}

impl Arrival {
    /// What a tap has passed on, with the number of its signal.
    pub fn into_reading(self) -> Option<(usize, Witness)> {
        match self.event.trace {
            Trace::Reading(witness) => Some((self.port, witness)),
            _ => None,
        }
    }
}

impl Trace {
    /// The value of a condition's label.
    pub fn label(&self) -> Option<&Value> {
        match self {
            Self::Reading(witness) => witness.label.map(|_| &witness.value),
            Self::Label(_, value) => Some(value),
            Self::Joined(parts) => parts.iter().find_map(Self::label),
            Self::Silence(_) | Self::Change(_) | Self::Renamed(_) | Self::Row(_) => None,
        }
    }

    /// Updates `known` with whether the signal has a value after this output of its tap.
    pub fn tell(&self, port: usize, known: &mut Known) {
        match self {
            Self::Reading(_) => _ = known.set(port, true),
            Self::Change(Change::Lapse(_)) => _ = known.set(port, false),
            _ => {}
        }
    }

    #[inline]
    pub fn with_label(self, word: Word, value: Value) -> Self {
        match self {
            Self::Reading(witness) if witness.value == value => {
                Self::Reading(Witness { label: Some(word), ..witness })
            }
            readings => Self::Joined([Self::Label(word, value), readings].into()),
        }
    }

    /// Adds that these services were silent up to an instant.
    pub fn with_silence(self, services: &[ServiceId], through: Timestamp) -> Self {
        if services.is_empty() {
            return self;
        }
        let silences = services.iter().map(|&service| Self::Silence(Silence { service, through }));
        Self::Joined(std::iter::once(self).chain(silences).collect())
    }
}
