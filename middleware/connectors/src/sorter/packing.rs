//! A reading without its time, as a few bytes: a run of tagged parts.

use std::num::NonZeroU64;

use eventloom_model::{Reading, Timestamp, Value};

const END: u8 = 0;
const START: u8 = 1;
const ID: u8 = 2;
const UNKNOWN: u8 = 3;
const FALSE: u8 = 4;
const TRUE: u8 = 5;
const NUMBER: u8 = 6;
/// A number that `f32` holds exactly, as counts and whole speeds are.
const SHORT_NUMBER: u8 = 7;
const TEXT: u8 = 8;

#[inline]
pub(super) fn pack(reading: &Reading, out: &mut Vec<u8>) {
    fn put<const N: usize>(out: &mut Vec<u8>, tag: u8, bytes: [u8; N]) {
        out.push(tag);
        out.extend_from_slice(&bytes);
    }
    if reading.start != reading.time {
        put(out, START, reading.start.0.to_le_bytes());
    }
    if let Some(id) = reading.id {
        put(out, ID, id.get().to_le_bytes());
    }
    for value in &reading.values {
        match value {
            Value::Unknown => out.push(UNKNOWN),
            Value::Bool(value) => out.push(if *value { TRUE } else { FALSE }),
            Value::Number(number) if f64::from(number.0 as f32) == number.0 => {
                put(out, SHORT_NUMBER, (number.0 as f32).to_le_bytes());
            }
            Value::Number(number) => put(out, NUMBER, number.0.to_le_bytes()),
            Value::Text(text) => {
                put(out, TEXT, text.len().to_le_bytes());
                out.extend_from_slice(text.as_bytes());
            }
        }
    }
    out.push(END);
}

/// Takes one reading off the front of `bytes`.
#[inline]
pub(super) fn unpack(time: Timestamp, bytes: &mut &[u8]) -> Option<Reading> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let mut reading = Reading::at(time, []);
    loop {
        match *bytes.split_off_first()? {
            END => return Some(reading),
            START => reading.start = Timestamp(i64::from_le_bytes(take(bytes)?)),
            ID => reading.id = NonZeroU64::new(u64::from_le_bytes(take(bytes)?)),
            UNKNOWN => reading.values.push(Value::Unknown),
            tag @ (FALSE | TRUE) => reading.values.push(Value::Bool(tag == TRUE)),
            NUMBER => reading.values.push(Value::number(f64::from_le_bytes(take(bytes)?))),
            SHORT_NUMBER => reading.values.push(Value::number(f32::from_le_bytes(take(bytes)?).into())),
            TEXT => {
                let length = usize::from_le_bytes(take(bytes)?);
                reading.values.push(Value::text(std::str::from_utf8(bytes.split_off(..length)?).ok()?));
            }
            _ => return None,
        }
    }
}

#[inline]
pub(super) fn put_count(count: u64, out: &mut Vec<u8>) {
    leb128::write::unsigned(out, count).expect("a vector takes any bytes");
}

#[inline]
pub(super) fn take_count(bytes: &mut &[u8]) -> Option<u64> {
    leb128::read::unsigned(bytes).ok()
}
