//! Converts values from the unit that an input states to the service's unit.

use eventloom_model::{Conversion, Unit};

use crate::Router;
use crate::bindings::Aspect;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::shown;

/// A unit as an input spells it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stated {
    pub spelling: String,
    pub certainty: Certainty,
}

/// How sure it is that a text is the value's unit. That decides what happens if it does not convert.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Certainty {
    /// The value is set aside.
    Certain,
    /// The value is set aside, unless the service's unit is unknown and so may be the same.
    Likely,
    /// It is taken for no unit, as in the heading `Voltage (A)`.
    Possible,
}

impl Stated {
    pub(crate) fn certain(spelling: &str) -> Self {
        Self { spelling: spelling.to_owned(), certainty: Certainty::Certain }
    }

    /// A known spelling that stands where other things may stand too.
    pub(crate) fn noted(spelling: &str) -> Self {
        let is_initials = spelling.len() < 3 && spelling.bytes().all(|byte| byte.is_ascii_uppercase());
        // `Rain (day)` and `Cars (count)` say how the value was summed up.
        let is_word = ["s", "count"].iter().any(|unit| Unit::new(unit).conversion_from(spelling).is_some());
        let is_doubtful =
            is_initials || is_word || (spelling.len() < 2 && spelling != "%") || spelling == "in";
        let certainty = if is_doubtful { Certainty::Possible } else { Certainty::Likely };
        Self { spelling: spelling.to_owned(), certainty }
    }

    /// The conversion for the service's field of this name. `column` is None for one that only formulas read.
    /// If the service declares no unit there, the first that was stated counts.
    pub(crate) fn conversion(
        &self,
        router: &Router,
        route: &Route,
        field: &str,
        column: Option<usize>,
    ) -> Result<Conversion, Flaw> {
        let (target, whose, remedy) = match column.and_then(|at| route.observed.get(at)?.unit.clone()) {
            Some(declared) => (declared, "the service's", "correct the unit on one side, or in a mapping"),
            None => match router.bindings().bind(&route.name, Aspect::Unit(field), &self.spelling) {
                Ok(()) => return Ok(Conversion::NONE),
                Err(first) => {
                    (Unit::new(&first), "its earlier readings'", "give the property a `unit` in the service")
                }
            },
        };
        let is_ignored = || match self.certainty {
            Certainty::Certain => false,
            Certainty::Likely => !Unit::is_spelling(target.code()),
            Certainty::Possible => true,
        };
        let conversion = target.conversion_from(&self.spelling);
        conversion.or_else(|| is_ignored().then_some(Conversion::NONE)).ok_or_else(|| {
            let (field, stated, target) = (shown(field), shown(&self.spelling), shown(target.code()));
            let reason =
                format!("field `{field}`: `{stated}` does not convert to {whose} `{target}`; {remedy}");
            Flaw::new("wrong unit", reason)
        })
    }
}

/// `value * scale + offset` is in `unit`.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub scale: f64,
    pub offset: f64,
    pub unit: Option<Stated>,
}

impl Default for Scaling {
    fn default() -> Self {
        Self::of(None)
    }
}

impl Scaling {
    pub(crate) fn of(unit: Option<&str>) -> Self {
        Self { scale: 1.0, offset: 0.0, unit: unit.map(Stated::certain) }
    }

    pub(crate) fn changes_numbers(&self) -> bool {
        (self.scale, self.offset) != (1.0, 0.0)
    }

    pub(crate) fn apply(&self, value: f64) -> f64 {
        if self.changes_numbers() { tidy(value * self.scale, self.offset) } else { value }
    }
}

/// The sum to 14 digits of its larger term, so that 3 tenths are 0.3 and do not pass `> 0.3`.
pub(crate) fn tidy(a: f64, b: f64) -> f64 {
    let decimals = 13.0 - a.abs().max(b.abs()).log10().floor();
    format!("{:.*}", decimals.clamp(0.0, 320.0) as usize, a + b).parse().unwrap_or(a + b)
}
