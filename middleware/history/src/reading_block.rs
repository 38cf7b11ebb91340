//! A block of readings: runs of one source each, as columns. The order of the columns, the flags and the tags
//! are the stored format.

use std::io;
use std::num::NonZeroU64;

use eventloom_model::{Timestamp, Timing, Value};

use crate::Selection;
use crate::columns::{ColumnReader, ColumnWriter, Integers};
use crate::reading_set::{Header, ReadingSet, Row};
use crate::record::Fields;

// The flags of a reading.
const ACCEPTED: u64 = 1;
const ARRIVAL_TIME: u64 = 2;
const UNCERTAIN_TIME: u64 = 4;

// The tags of values.
const UNKNOWN: u64 = 0;
const FALSE: u64 = 1;
const TRUE: u64 = 2;
const TEXT: u64 = 3;
const FLOAT: u64 = 4;
/// Plus the number of decimal places. Sensors send decimals, and as integers those differ in few bits.
const DECIMAL: u64 = 5;
const POWERS_OF_TEN: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

/// The values and places at one index of the readings that have so many.
#[derive(Default)]
struct ValueColumn<'a> {
    tags: Vec<u64>,
    decimals: Vec<u64>,
    floats: Vec<u64>,
    texts: Vec<&'a [u8]>,
    places: Vec<u64>,
    /// The decimal places of the last number. Keeping to them keeps the differences small.
    scale: usize,
}

struct ValueReader {
    tags: Integers,
    decimals: Integers,
    floats: Integers,
    texts: std::vec::IntoIter<Value>,
    places: Integers,
}

fn from_decimal(digits: u64, power: f64) -> f64 {
    digits as i64 as f64 / power
}

/// Converts a number to a scaled integer. None unless it converts back to the same bits.
fn to_decimal(number: f64, scale: usize) -> Option<u64> {
    let digits = (number * POWERS_OF_TEN[scale]).round() as i64 as u64;
    (from_decimal(digits, POWERS_OF_TEN[scale]).to_bits() == number.to_bits()).then_some(digits)
}

impl<'a> ValueColumn<'a> {
    fn add(&mut self, value: &'a Value) {
        let tag = match value {
            Value::Unknown => UNKNOWN,
            Value::Bool(false) => FALSE,
            Value::Bool(true) => TRUE,
            Value::Text(text) => {
                self.texts.push(text.as_bytes());
                TEXT
            }
            Value::Number(number) => self.add_number(number.0),
        };
        self.tags.push(tag);
    }

    fn add_number(&mut self, number: f64) -> u64 {
        for scale in std::iter::once(self.scale).chain(0..POWERS_OF_TEN.len()) {
            if let Some(digits) = to_decimal(number, scale) {
                self.scale = scale;
                self.decimals.push(digits);
                return DECIMAL + scale as u64;
            }
        }
        self.floats.push(number.to_bits());
        FLOAT
    }

    fn write(self, to: &mut ColumnWriter) -> io::Result<()> {
        for integers in [self.tags, self.decimals, self.floats, self.places] {
            to.integers(integers)?;
        }
        to.strings(&self.texts)
    }
}

impl ValueReader {
    fn read(from: &mut ColumnReader) -> io::Result<Self> {
        let (tags, decimals, floats) = (from.integers()?, from.integers()?, from.integers()?);
        let places = from.integers()?;
        let texts: Vec<_> = from.strings()?.texts()?.into_iter().map(Value::text).collect();
        Ok(Self { tags, decimals, floats, texts: texts.into_iter(), places })
    }

    #[inline]
    fn next(&mut self) -> io::Result<Value> {
        Ok(match self.tags.next()? {
            UNKNOWN => Value::Unknown,
            FALSE => Value::Bool(false),
            TRUE => Value::Bool(true),
            TEXT => self.texts.next().ok_or_else(Fields::malformed)?,
            FLOAT => Value::number(f64::from_bits(self.floats.next()?)),
            tag => {
                let power = POWERS_OF_TEN.get((tag - DECIMAL) as usize).ok_or_else(Fields::malformed)?;
                Value::number(from_decimal(self.decimals.next()?, *power))
            }
        })
    }
}

fn flags(header: &Header) -> u64 {
    let timing = match header.timing {
        Timing::Stated => 0,
        Timing::Arrival => ARRIVAL_TIME,
        Timing::Uncertain => UNCERTAIN_TIME,
    };
    timing | if header.accepted { ACCEPTED } else { 0 }
}

fn timing(flags: u64) -> Timing {
    match flags & !ACCEPTED {
        ARRIVAL_TIME => Timing::Arrival,
        UNCERTAIN_TIME => Timing::Uncertain,
        _ => Timing::Stated,
    }
}

/// Encodes rows, which must be sorted by source.
pub(crate) fn encode(set: &ReadingSet, rows: &[&Row], to: &mut ColumnWriter) -> io::Result<()> {
    let runs: Vec<_> = rows.chunk_by(|a, b| a.source == b.source).collect();
    to.strings(&runs.iter().map(|run| set.source(run[0]).as_bytes()).collect::<Vec<_>>())?;
    to.integers(runs.iter().map(|run| run.len() as u64))?;
    let headers: Vec<Header> = rows.iter().map(|row| row.header).collect();
    let fields: [fn(&Header) -> u64; 7] = [
        |one| one.cursor,
        |one| one.time.0 as u64,
        |one| one.arrival.0 as u64,
        |one| one.time.0.wrapping_sub(one.start.0) as u64,
        |one| one.id.map_or(0, NonZeroU64::get),
        |one| u64::from(one.naming) << 32 | u64::from(one.shape),
        flags,
    ];
    for field in fields {
        to.integers(headers.iter().map(field))?;
    }
    to.integers(rows.iter().map(|row| set.values(row).len() as u64))?;
    to.integers(rows.iter().map(|row| set.places(row).len() as u64))?;
    let width = rows.iter().map(|row| set.values(row).len().max(set.places(row).len())).max().unwrap_or(0);
    let mut columns: Vec<_> = (0..width).map(|_| ValueColumn::default()).collect();
    for run in runs {
        for column in columns.iter_mut().take(set.values(run[0]).len()) {
            column.scale = 0;
        }
        for row in run {
            for (column, value) in columns.iter_mut().zip(set.values(row)) {
                column.add(value);
            }
            for (column, place) in columns.iter_mut().zip(set.places(row)) {
                column.places.push(*place);
            }
        }
    }
    to.number(width as u64);
    columns.into_iter().try_for_each(|column| column.write(to))
}

/// Adds the selected readings of the wanted sources to a set.
pub(crate) fn decode(
    block: &[u8],
    is_wanted: impl Fn(&str) -> bool,
    selection: &Selection,
    set: &mut ReadingSet,
) -> io::Result<()> {
    let mut from = ColumnReader::new(block)?;
    let names = from.strings()?;
    let sources: Vec<_> =
        names.texts()?.into_iter().map(|name| is_wanted(name).then(|| set.add_source(name))).collect();
    let Some(last_wanted) = sources.iter().rposition(Option::is_some) else { return Ok(()) };
    let mut run_lengths = from.integers()?;
    let (mut cursors, mut times, mut arrivals) = (from.integers()?, from.integers()?, from.integers()?);
    let (mut durations, mut ids, mut layouts) = (from.integers()?, from.integers()?, from.integers()?);
    let (mut flags, mut value_counts, mut place_counts) =
        (from.integers()?, from.integers()?, from.integers()?);
    let width = from.number()?;
    let mut columns = (0..width).map(|_| ValueReader::read(&mut from)).collect::<io::Result<Vec<_>>>()?;
    let (mut values, mut places) = (Vec::new(), Vec::new());
    for source in &sources[..=last_wanted] {
        for _ in 0..run_lengths.next()? {
            let (time, layout, flags) = (times.next()? as i64, layouts.next()?, flags.next()?);
            let header = Header {
                cursor: cursors.next()?,
                arrival: Timestamp(arrivals.next()? as i64),
                start: Timestamp(time.wrapping_sub(durations.next()? as i64)),
                time: Timestamp(time),
                id: NonZeroU64::new(ids.next()?),
                shape: layout as u32,
                naming: (layout >> 32) as u32,
                accepted: flags & ACCEPTED != 0,
                timing: timing(flags),
            };
            values.clear();
            for column in columns.iter_mut().take(value_counts.next()? as usize) {
                values.push(column.next()?);
            }
            places.clear();
            for column in columns.iter_mut().take(place_counts.next()? as usize) {
                places.push(column.places.next()?);
            }
            if let Some(source) = source.filter(|_| selection.contains(header.cursor, header.time)) {
                set.add_row(source, header, &values, &places);
            }
        }
    }
    Ok(())
}
