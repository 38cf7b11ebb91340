//! The contents of one atomic write, and their encoding in the log.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU64;

use eventloom_history::Logged;
use eventloom_history::record::{self, Fields, Writer};
use eventloom_model::{Reading, Timestamp, Timing, Value, Values};

// The kinds of record. Like the tags of values below, these numbers are the stored format.
pub(crate) const COMMIT: u8 = 1;
const ARRIVAL: u8 = 2;
const READING: u8 = 3;
const GIVEN: u8 = 4;
const DELETED: u8 = 5;
const PUT: u8 = 6;
const APPEND: u8 = 7;
const CLEAR: u8 = 8;
const HEAD: u8 = 9;
const INTERLEAVING: u8 = 10;

// The flags of a reading.
const ACCEPTED: u64 = 1;
const UNCERTAIN_TIME: u64 = 2;

/// Facts and changes that are stored atomically.
#[derive(Default)]
pub struct Batch {
    pub(crate) facts: Vec<u8>,
    /// Each change, with whether it is discarded if the write fails.
    pub(crate) changes: Vec<(Change, bool)>,
}

/// A record that is kept in arrival order, for as long as readings are retained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact<'a> {
    /// The arrival time of the readings that follow.
    Arrival(Timestamp),
    /// Only in a cluster: for each reading that follows, how many of other partitions came just before it.
    Interleaving(&'a [u64]),
    Reading(Logged<'a>),
    /// Marks an emitted match. It follows the match's readings, so it is kept while they could produce the match again.
    Given(Given<'a>),
    /// A request was deleted. Earlier matches do not belong to any later request of this name.
    Deleted {
        request: &'a str,
    },
}

/// The mark of a match or a correction that has been emitted, as the `number`th of its request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Given<'a> {
    pub request: &'a str,
    pub key: Option<&'a str>,
    pub end: Timestamp,
    pub number: u64,
    /// For a query, which row of that instant it was.
    pub row: u64,
    /// Both are zero in a mark that format 1 has written.
    pub revision: u32,
    pub digest: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// With no text, deletes the document.
    Put { table: String, key: String, text: Option<String> },
    /// The entry gets the stream's next cursor.
    Append { stream: String, time: Timestamp, text: String },
    /// Its cursors start again from 1.
    Clear { stream: String },
}

/// A database operation that a log record encodes.
pub(crate) enum Step {
    Change(Change),
    /// The stream's last cursor is at least this. So the loss of an entry moves no later commit's cursors.
    Head {
        stream: String,
        last: u64,
    },
}

impl Batch {
    /// Encodes the changes for the log, between the heads of their streams. `last` returns a stream's last cursor.
    pub(crate) fn write_changes(&self, out: &mut Vec<u8>, last: impl Fn(&str) -> u64) {
        let mut heads = BTreeMap::new();
        for (change, _) in &self.changes {
            match change {
                Change::Append { stream, .. } => {
                    *heads.entry(stream).or_insert_with(|| {
                        let last = last(stream);
                        Step::write_head(out, stream, last);
                        last
                    }) += 1;
                }
                Change::Clear { stream } => _ = heads.insert(stream, 0),
                Change::Put { .. } => {}
            }
            change.write(out);
        }
        for (stream, last) in heads.into_iter().filter(|(_, last)| *last > 0) {
            Step::write_head(out, stream, last);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.facts.is_empty() && self.changes.is_empty()
    }

    pub fn count_changes(&self) -> usize {
        self.changes.len()
    }

    #[inline]
    pub fn note(&mut self, fact: Fact) {
        fact.write(&mut self.facts);
    }

    /// Adds a change that has already been made in memory. It stays in the batch until it has been stored.
    pub fn change(&mut self, change: Change) {
        self.changes.push((change, false));
    }

    /// Adds a change that takes effect only if this attempt to commit succeeds.
    pub fn propose(&mut self, change: Change) {
        self.changes.push((change, true));
    }

    /// The facts, encoded for the log.
    pub fn facts(&self) -> &[u8] {
        &self.facts
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().map(|(change, _)| change)
    }

    /// Returns the encoded facts and the changes.
    pub fn into_parts(self) -> (Vec<u8>, Vec<Change>) {
        (self.facts, self.changes.into_iter().map(|(change, _)| change).collect())
    }

    /// Returns the batch to retry after this one has failed, with a later batch appended.
    pub fn retry_with(mut self, mut later: Self) -> Self {
        self.changes.retain(|(_, proposed)| !proposed);
        self.changes.append(&mut later.changes);
        self.facts.append(&mut later.facts);
        self
    }
}

impl Fact<'_> {
    /// The reverse of [`read_facts`](crate::read_facts).
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Arrival(time) => record::write(out, ARRIVAL, |to| _ = to.number(time.0 as u64)),
            Self::Interleaving(counts) => {
                record::write(out, INTERLEAVING, |to| counts.iter().for_each(|count| _ = to.number(*count)));
            }
            Self::Reading(logged) => record::write(out, READING, |to| write_reading(&logged, to)),
            Self::Given(Given { request, key, end, number, row, revision, digest }) => {
                record::write(out, GIVEN, |to| {
                    to.text(request).optional(key).number(end.0 as u64).number(number);
                    to.number(row).number(revision.into()).number(digest.into());
                })
            }
            Self::Deleted { request } => record::write(out, DELETED, |to| _ = to.text(request)),
        }
    }
}

#[inline]
fn write_reading(logged: &Logged, to: &mut Writer) {
    let Reading { start, time, timing, id, values } = logged.reading;
    let flags = match (logged.accepted, timing) {
        (false, _) => 0,
        (true, Timing::Uncertain) => ACCEPTED | UNCERTAIN_TIME,
        (true, _) => ACCEPTED,
    };
    to.text(logged.service).number(u64::from(logged.naming) << 32 | u64::from(logged.shape)).number(flags);
    to.number(time.0 as u64).number(time.0.wrapping_sub(start.0) as u64);
    to.number(id.map_or(0, NonZeroU64::get)).number(values.len() as u64);
    for value in values {
        match value {
            Value::Unknown => to.number(0),
            Value::Bool(false) => to.number(1),
            Value::Bool(true) => to.number(2),
            Value::Number(number) => to.number(3).word(number.0.to_bits()),
            Value::Text(text) => to.number(4).text(text),
        };
    }
    logged.places.iter().for_each(|place| _ = to.number(*place));
}

fn given(mut from: Fields) -> io::Result<Given> {
    let (request, key, end, number) =
        (from.text()?, from.optional()?, Timestamp(from.number()? as i64), from.number()?);
    let mut more = || (!from.0.is_empty()).then(|| from.number()).transpose();
    let (row, revision, digest) = (more()?, more()?, more()?);
    let (revision, digest) = revision.zip(digest).unwrap_or_default();
    Ok(Given {
        request,
        key,
        end,
        number,
        row: row.unwrap_or(0),
        revision: revision as u32,
        digest: digest as u32,
    })
}

/// Reads facts, and owns what they borrow.
pub(crate) struct FactReader {
    reading: Reading,
    places: Vec<u64>,
}

impl FactReader {
    pub fn new() -> Self {
        Self { reading: Reading::at(Timestamp::MIN, []), places: Vec::new() }
    }

    /// Decodes a fact. None for a record of another kind.
    pub fn read<'a>(&'a mut self, body: &'a [u8]) -> io::Result<Option<Fact<'a>>> {
        let mut from = Fields(body);
        Ok(Some(match from.byte()? {
            ARRIVAL => Fact::Arrival(Timestamp(from.number()? as i64)),
            INTERLEAVING => Fact::Interleaving(read_numbers(from, &mut self.places)?),
            READING => Fact::Reading(self.logged(from)?),
            GIVEN => Fact::Given(given(from)?),
            DELETED => Fact::Deleted { request: from.text()? },
            _ => return Ok(None),
        }))
    }

    fn logged<'a>(&'a mut self, mut from: Fields<'a>) -> io::Result<Logged<'a>> {
        let (service, layout, flags) = (from.text()?, from.number()?, from.number()?);
        let (shape, naming) = (layout as u32, (layout >> 32) as u32);
        let accepted = flags & ACCEPTED != 0;
        let timing = if accepted && flags & UNCERTAIN_TIME != 0 { Timing::Uncertain } else { Timing::Stated };
        let time = Timestamp(from.number()? as i64);
        let start = Timestamp(time.0.wrapping_sub(from.number()? as i64));
        let (id, mut values) = (NonZeroU64::new(from.number()?), Values::new());
        for _ in 0..from.number()? {
            values.push(match from.number()? {
                0 => Value::Unknown,
                1 => Value::Bool(false),
                2 => Value::Bool(true),
                3 => Value::number(f64::from_bits(from.word()?)),
                4 => Value::text(from.text()?),
                _ => return Err(Fields::malformed()),
            });
        }
        self.reading = Reading { start, time, timing, id, values };
        let places = read_numbers(from, &mut self.places)?;
        Ok(Logged { service, shape, naming, accepted, reading: &self.reading, places })
    }
}

/// Reads the rest of a record as numbers.
fn read_numbers<'a>(mut from: Fields, numbers: &'a mut Vec<u64>) -> io::Result<&'a [u64]> {
    numbers.clear();
    while !from.0.is_empty() {
        numbers.push(from.number()?);
    }
    Ok(numbers)
}

impl Change {
    /// The reverse of [`Self::write`], for any number of changes.
    pub fn read_all(mut bytes: &[u8]) -> io::Result<Vec<Self>> {
        let (mut changes, mut body) = (Vec::new(), Vec::new());
        while !bytes.is_empty() {
            record::read(&mut bytes, &mut body)?;
            changes.extend(Self::read(&body)?);
        }
        Ok(changes)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Put { table, key, text } => {
                record::write(out, PUT, |to| _ = to.text(table).text(key).optional(text.as_deref()));
            }
            Self::Append { stream, time, text } => {
                record::write(out, APPEND, |to| _ = to.text(stream).number(time.0 as u64).text(text));
            }
            Self::Clear { stream } => record::write(out, CLEAR, |to| _ = to.text(stream)),
        }
    }

    /// None for a record of another kind.
    pub(crate) fn read(body: &[u8]) -> io::Result<Option<Self>> {
        let mut from = Fields(body);
        Ok(Some(match from.byte()? {
            PUT => Self::Put {
                table: from.text()?.into(),
                key: from.text()?.into(),
                text: from.optional()?.map(Into::into),
            },
            APPEND => Self::Append {
                stream: from.text()?.into(),
                time: Timestamp(from.number()? as i64),
                text: from.text()?.into(),
            },
            CLEAR => Self::Clear { stream: from.text()?.into() },
            _ => return Ok(None),
        }))
    }
}

impl Step {
    pub fn write_head(out: &mut Vec<u8>, stream: &str, last: u64) {
        record::write(out, HEAD, |to| _ = to.text(stream).number(last));
    }

    /// None for a record of another kind.
    pub fn read(body: &[u8]) -> io::Result<Option<Self>> {
        let mut from = Fields(body);
        if from.byte()? == HEAD {
            return Ok(Some(Self::Head { stream: from.text()?.into(), last: from.number()? }));
        }
        Ok(Change::read(body)?.map(Self::Change))
    }
}

/// Guesses what a damaged record held.
pub(crate) fn guess_content(body: &[u8]) -> Option<String> {
    const LONGEST_NAME: usize = 200;
    let mut from = Fields(body);
    let kind = from.byte().ok()?;
    let mut name = || from.text().ok().filter(|name| name.len() <= LONGEST_NAME);
    Some(match kind {
        ARRIVAL => "the arrival time of some readings".to_owned(),
        READING => format!("a reading of the service {:?}", name()?),
        GIVEN => format!("the mark of a match of the request {:?}", name()?),
        PUT => format!("a change to the {:?} document {:?}", name()?, name().unwrap_or("?")),
        APPEND => format!("an entry of the stream {:?}", name()?),
        _ => return None,
    })
}
