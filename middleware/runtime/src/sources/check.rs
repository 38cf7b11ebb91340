//! Validation of one column's values.

use std::collections::VecDeque;

use eventloom_model::{Observed, Timestamp, Validity, Value};

use super::compared::Outvote;
use crate::comparison::calibration::Fits;

/// The validation rules and state of one column.
#[derive(Clone, Default)]
pub(crate) struct Check {
    /// Whether its description says that it holds numbers.
    declared_numeric: bool,
    /// Whether some request calculates with it.
    pub calculated: bool,
    /// Whether some request compares it with text.
    pub worded: bool,
    /// Whether its latest value could not be true.
    pub faulty: bool,
    /// In how many of the service's readings in a row it had a value, when it last had one.
    pub streak: u8,
    /// Since when it has been missing from them.
    pub missing: Option<Timestamp>,
    limits: Option<Box<Limits>>,
    adjustments: Option<Box<Adjustments>>,
}

/// What comparisons with its equivalents have made of a column's past values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Adjustments {
    pub fits: Fits,
    /// Oldest first.
    pub outvotes: VecDeque<Outvote>,
}

static NO_ADJUSTMENTS: Adjustments = Adjustments { fits: Fits(Vec::new()), outvotes: VecDeque::new() };

#[derive(Clone)]
struct Limits {
    validity: Validity,
    /// The present value, and since when it has had it.
    unchanged: Option<(f64, Timestamp)>,
}

impl Check {
    pub fn new(observed: &Observed) -> Self {
        let validity = &observed.validity;
        let has_range = validity.min.is_some() || validity.max.is_some();
        let limited = has_range
            || validity.stuck.is_some()
            || !validity.faults.is_empty()
            || !validity.fault_words.is_empty();
        let limits = limited.then(|| Box::new(Limits { validity: validity.clone(), unchanged: None }));
        Self {
            declared_numeric: has_range || observed.unit.is_some() || observed.calibrate,
            limits,
            ..Self::default()
        }
    }

    /// Updates the rules after the column's description has been edited.
    pub fn redescribe(&mut self, observed: &Observed) {
        let Self { faulty, calculated, worded, .. } = *self;
        *self =
            Self { faulty, calculated, worded, adjustments: self.adjustments.take(), ..Self::new(observed) };
    }

    #[inline]
    pub fn adjustments(&self) -> &Adjustments {
        self.adjustments.as_deref().unwrap_or(&NO_ADJUSTMENTS)
    }

    pub fn restore(&mut self, adjustments: Adjustments) {
        self.adjustments = (adjustments != NO_ADJUSTMENTS).then(|| adjustments.into());
    }

    #[inline]
    pub fn fits(&self) -> &Fits {
        &self.adjustments().fits
    }

    pub fn fits_mut(&mut self) -> &mut Fits {
        &mut self.adjustments.get_or_insert_default().fits
    }

    pub fn outvotes_mut(&mut self) -> &mut VecDeque<Outvote> {
        &mut self.adjustments.get_or_insert_default().outvotes
    }

    pub fn is_outvoted_at(&self, time: Timestamp) -> bool {
        self.adjustments().outvotes.iter().any(|outvote| outvote.times.contains(&time))
    }

    /// Corrects a valid value by the calibration of its time.
    #[inline]
    pub fn calibrate(&self, value: &mut Value, time: Timestamp) {
        if let Some(adjustments) = &self.adjustments {
            adjustments.fits.correct(time, value);
        }
    }

    #[inline]
    pub fn needs_number(&self) -> bool {
        (self.declared_numeric || self.calculated) && !self.worded
    }

    /// Where a number is needed, true and false are 1 and 0, and a very long integer is rounded.
    #[inline]
    pub fn coerce(&self, value: &mut Value) {
        let number = match value {
            Value::Bool(truth) if self.needs_number() => Some(f64::from(*truth)),
            Value::Text(text) if self.needs_number() => text.parse::<i128>().ok().map(|whole| whole as f64),
            _ => None,
        };
        number.into_iter().for_each(|number| *value = Value::number(number));
    }

    #[inline]
    pub fn refuses(&self, value: &Value) -> bool {
        matches!(value, Value::Text(_)) && self.needs_number()
    }

    /// Why the value shows that the sensor is broken, if it does.
    #[inline]
    pub fn fault(&mut self, value: &Value, time: Timestamp) -> Option<String> {
        if self.refuses(value) {
            return Some(format!("{value} is not a number"));
        }
        self.limits.as_mut()?.fault(value, time)
    }
}

impl Limits {
    fn fault(&mut self, value: &Value, time: Timestamp) -> Option<String> {
        let validity = &self.validity;
        if validity.is_fault_value(value) {
            return Some(format!("{value} is a declared fault value"));
        }
        let value = value.as_number()?;
        if validity.is_out_of_range(value) {
            return Some(format!("{value} is outside its declared range"));
        }
        match self.unchanged {
            Some((same, since)) if same == value => validity
                .stuck
                .filter(|limit| time - since >= *limit)
                .map(|_| format!("it is stuck at {value} since {since}")),
            Some((_, since)) if time < since => None,
            _ => {
                self.unchanged = Some((value, time));
                None
            }
        }
    }
}
