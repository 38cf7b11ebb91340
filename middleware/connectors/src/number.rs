//! Numbers as people write them.

use eventloom_model::{DecimalMark, Metric};

use crate::typography::MINUSES;

/// What a lone mark before exactly three digits means, as in `1,234`. Other spellings are unambiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Decimal,
    Thousands,
    Unsettled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Notation {
    /// A decimal point and no grouping, as in JSON.
    #[default]
    Plain,
    Local {
        comma: Mark,
        point: Mark,
    },
}

/// The decimal marks that some cells show beyond doubt.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    comma: bool,
    point: bool,
}

const AMBIGUOUS: &str = "has a point or comma that may separate decimals or thousands, and the file \
     does not show which; set the service's `decimal_mark` to `point` or `comma`";
pub(crate) const UNSETTLED: Notation = Notation::Local { comma: Mark::Unsettled, point: Mark::Unsettled };
/// Marks that only ever group digits.
const SPACERS: [char; 6] = [' ', '\u{A0}', '\u{2009}', '\u{202F}', '\'', '’'];

impl Notation {
    /// For a value of a service that states its mark. Only the column's own numbers count for more.
    pub(crate) fn stated(self, mark: DecimalMark, text: &str) -> Self {
        match self {
            Self::Local { comma: Mark::Thousands, .. } | Self::Local { point: Mark::Thousands, .. } => self,
            // A point in JSON is always a decimal point.
            Self::Plain if !text.contains(',') => self,
            _ => UNSETTLED.settled(mark),
        }
    }

    /// Applies a decimal mark only where the notation is still ambiguous.
    pub(crate) fn settled(self, mark: DecimalMark) -> Self {
        let Self::Local { comma, point } = self else { return self };
        let settle = |meaning, own| match meaning {
            Mark::Unsettled if own == mark => Mark::Decimal,
            Mark::Unsettled => Mark::Thousands,
            known => known,
        };
        Self::Local { comma: settle(comma, DecimalMark::Comma), point: settle(point, DecimalMark::Point) }
    }
}

impl Evidence {
    pub(crate) fn note(&mut self, cell: &str) {
        let cell = cell.trim_end_matches('%').trim_end();
        if let Some(at) = cell.rfind([',', '.'])
            && matches!(general(cell, UNSETTLED), Ok(Some(_)))
        {
            let mark = &cell[at..=at];
            // A mark that is repeated groups thousands, which leaves the other one for decimals.
            let comma = (mark == ",") != cell[..at].contains(mark);
            *(if comma { &mut self.comma } else { &mut self.point }) = true;
        }
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self { comma: self.comma || other.comma, point: self.point || other.point }
    }

    /// The notation of a column with this evidence. Only a column's own cells make a mark mean thousands.
    pub(crate) fn notation(self, file: Self, semicolons: bool) -> Notation {
        let (comma, point) = match (self.comma, self.point) {
            (true, false) => (Mark::Decimal, Mark::Thousands),
            (false, true) => (Mark::Thousands, Mark::Decimal),
            // Spreadsheets separate by semicolons where the comma is taken by decimals.
            _ if (file.comma || semicolons) && !file.point => (Mark::Decimal, Mark::Unsettled),
            _ => (Mark::Unsettled, Mark::Decimal),
        };
        Notation::Local { comma, point }
    }
}

/// A finite number, nothing if the text is no number, or why it cannot be told.
#[inline]
pub(crate) fn parse(text: &str, notation: Notation) -> Result<Option<f64>, &'static str> {
    quick(text, notation).map_or_else(|| general(text, notation), |number| Ok(Some(number)))
}

/// Up to 15 digits and a power of ten are both exact, so their quotient is correctly rounded.
#[inline]
fn quick(text: &str, notation: Notation) -> Option<f64> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if digits.len() > 15 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut whole, mut decimals) = (0i64, 0);
    for (at, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => whole = whole * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = digits.len() - at - 1,
            _ => return None,
        }
    }
    if decimals == 3 && matches!(notation, Notation::Local { point, .. } if point != Mark::Decimal) {
        return None;
    }
    let size = if decimals == 0 { whole as f64 } else { whole as f64 / 10i64.pow(decimals as u32) as f64 };
    Some(if digits.len() < text.len() { -size } else { size })
}

fn general(text: &str, notation: Notation) -> Result<Option<f64>, &'static str> {
    let finite = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    let unsigned = text.strip_prefix(MINUSES);
    let Notation::Local { comma, point } = notation else {
        let size = unsigned.filter(|size| !size.starts_with(['-', '+']));
        return Ok(size.map_or_else(|| finite(text), |size| Some(-finite(size)?)));
    };
    let body = unsigned.or(text.strip_prefix('+')).unwrap_or(text);
    if !body.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',') {
        return Ok(None);
    }
    let decimal_at = match body.rfind([',', '.']) {
        None => None,
        Some(at) => {
            let mark = char::from(body.as_bytes()[at]);
            let meaning = if mark == ',' { comma } else { point };
            match (is_grouped(body, mark), body[..at].contains(mark), meaning) {
                (false, ..) | (true, false, Mark::Decimal) => Some(at),
                (true, false, Mark::Unsettled) => return Err(AMBIGUOUS),
                // Among decimal points, 192.168.100.200 is an address.
                (true, true, _) if mark == '.' && comma != Mark::Decimal => return Ok(None),
                (true, ..) => None,
            }
        }
    };
    let (whole, fraction) = decimal_at.map_or((body, None), |at| (&body[..at], Some(&body[at + 1..])));
    let mut plain = String::from(if unsigned.is_some() { "-" } else { "" });
    match whole.chars().find(|c| SPACERS.contains(c) || matches!(c, ',' | '.')) {
        Some(mark) if is_grouped(whole, mark) && !body[whole.len()..].starts_with(mark) => {
            plain.extend(whole.split(mark));
        }
        Some(_) => return Ok(None),
        None => plain.push_str(whole),
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Ok(finite(&plain))
}

/// Whether the text is a whole number with `mark` between its thousands.
fn is_grouped(text: &str, mark: char) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = text.split(mark);
    groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

/// A metric's value, or what is wrong with the text.
pub(crate) fn figure(metric: Metric, text: &str, notation: Notation) -> Result<f64, String> {
    let number = match text.strip_suffix('%').filter(|_| metric.is_probability()) {
        // No percentage has thousands. Moving the exponent keeps 99.9% equal to 0.999.
        Some(share) => format!("{}e-2", share.trim_end().replace(',', ".")).parse().ok(),
        None => parse(text, notation)?,
    };
    metric
        .check(number.unwrap_or(f64::NAN))
        .map_err(|range| format!("is not a valid {}; give {range}", metric.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_path_agrees_with_the_general_one() {
        let marks = [Mark::Decimal, Mark::Thousands, Mark::Unsettled];
        let notations = marks.map(|point| Notation::Local { comma: Mark::Unsettled, point });
        let (mut state, mut taken) = (1u64, 0);
        let mut next = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % below
        };
        for _ in 0..50_000 {
            let text: String =
                (0..next(18)).map(|_| char::from(b"01234567890123456789..-,e"[next(25)])).collect();
            for notation in notations.into_iter().chain([Notation::Plain]) {
                if let Some(number) = quick(&text, notation) {
                    let slow = general(&text, notation).map(|found| found.map(f64::to_bits));
                    assert_eq!(slow, Ok(Some(number.to_bits())), "{text}");
                    taken += 1;
                }
            }
        }
        assert!(taken > 20_000);
    }
}
