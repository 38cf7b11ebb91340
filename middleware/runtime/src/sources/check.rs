//! What one column's values must be.

use eventloom_model::{Observed, Timestamp, Validity, Value};

/// What one column's values must be.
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
}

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
        let limited = has_range || validity.stuck.is_some() || !validity.faults.is_empty();
        let limits = limited.then(|| Box::new(Limits { validity: validity.clone(), unchanged: None }));
        Self { declared_numeric: has_range || observed.unit.is_some(), limits, ..Self::default() }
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
            return Some(format!("{value} is no number"));
        }
        self.limits.as_mut()?.fault(value.as_number()?, time)
    }
}

impl Limits {
    fn fault(&mut self, value: f64, time: Timestamp) -> Option<String> {
        let validity = &self.validity;
        if validity.faults.contains(&value) {
            return Some(format!("{value} is a declared fault value"));
        }
        if validity.min.is_some_and(|min| value < min) || validity.max.is_some_and(|max| value > max) {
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
