//! Derived properties: working out a service's formulas for one row.

use std::collections::BTreeMap;

use eventloom_model::{Input, Reading, ServiceId, Validity, Value};

use crate::Router;
use crate::records::{NESTED_PREFIX, Record};
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::{listed, shown};

/// The maximum number of warnings about formulas that gave no value.
const MAX_WARNINGS: usize = 20;

/// Where the inputs of a service's formulas are, in one layout.
#[derive(Default)]
pub(crate) struct Workings {
    /// For each formula to work out: its place among the route's, and the position of each input that is a field.
    steps: Vec<(usize, Vec<Option<usize>>)>,
}

impl Workings {
    /// `values` has the position of each column's field. That of a derived column is kept only if the row
    /// brings the value ready-made. `is_taken` tells the positions that have another role.
    pub(crate) fn locate(
        record: &Record,
        route: &Route,
        values: &mut [Option<usize>],
        is_taken: impl Fn(usize) -> bool,
    ) -> Result<Self, Flaw> {
        let position = |input: &Input| match input {
            Input::Field(name) => record.position(name),
            _ => Ok(None),
        };
        let fields = route.derivations.iter().map(|one| one.inputs.iter().map(position).collect());
        let fields: Vec<Vec<_>> = fields.collect::<Result<_, _>>()?;
        let is_free =
            |at: &usize| !is_taken(*at) && !fields.iter().flatten().any(|field| *field == Some(*at));
        let (mut workings, mut is_there) =
            (Self::default(), values.iter().map(Option::is_some).collect::<Vec<_>>());
        for (step, (derivation, fields)) in route.derivations.iter().zip(&fields).enumerate() {
            let column = derivation.column;
            let found = derivation.inputs.iter().zip(fields).filter_map(|(input, field)| match input {
                Input::Constant(_) => None,
                Input::Column(other) => Some(is_there[*other]),
                Input::Field(_) => Some(field.is_some()),
            });
            let found: Vec<_> = found.collect();
            // Our own readings, sent again, have it there.
            let nested = record.position(&format!("{NESTED_PREFIX}{}", route.columns[column]))?;
            values[column] =
                nested.filter(is_free).or(values[column].filter(|at| is_free(at) && found.contains(&false)));
            is_there[column] = values[column].is_some() || found.contains(&true);
            if values[column].is_none() && is_there[column] {
                workings.steps.push((step, fields.clone()));
            }
        }
        Ok(workings)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(crate) fn reads(&self, at: usize) -> bool {
        self.steps.iter().any(|(_, fields)| fields.contains(&Some(at)))
    }

    /// Fills in the derived columns. `read` gives the value of the field at a position.
    pub(crate) fn derive(
        &self,
        route: &Route,
        values: &mut [Value],
        read: impl Fn(usize) -> Result<Value, Flaw>,
    ) -> Result<(), Flaw> {
        let mut variables = Vec::new();
        for (step, fields) in &self.steps {
            let (derivation, mut has_a_value) = (&route.derivations[*step], false);
            variables.clear();
            for (input, field) in derivation.inputs.iter().zip(fields) {
                let value = match input {
                    Input::Constant(value) => value.clone(),
                    Input::Column(other) => valid(&values[*other], &route.observed[*other].validity),
                    Input::Field(_) => field.map(&read).transpose()?.unwrap_or_default(),
                };
                has_a_value |= value.is_known() && !matches!(input, Input::Constant(_));
                variables.push(value);
            }
            if has_a_value {
                values[derivation.column] = derivation.formula.value(&variables);
            }
        }
        Ok(())
    }
}

/// Discards an invalid input, so that a formula cannot turn a broken sensor's number into a plausible one.
fn valid(value: &Value, validity: &Validity) -> Value {
    let is_fault = validity.is_fault_value(value)
        || value.as_number().is_some_and(|number| validity.is_out_of_range(number));
    if is_fault { Value::Unknown } else { value.clone() }
}

/// Finds the formulas that never give a value, as one with a misspelt name does.
#[derive(Default)]
pub struct IdleFormulas {
    /// For each service that has had a reading, whether each of its formulas has given a value.
    used: BTreeMap<ServiceId, Vec<bool>>,
}

impl IdleFormulas {
    #[inline]
    pub fn note(&mut self, router: &Router, service: ServiceId, reading: &Reading) {
        let Some(route) = router.deriving(service) else { return };
        let used = self.used.entry(service).or_insert_with(|| vec![false; route.derivations.len()]);
        for (used, derivation) in used.iter_mut().zip(&route.derivations) {
            *used |= reading.values[derivation.column].is_known();
        }
    }

    pub fn warnings(&self, router: &Router) -> Vec<String> {
        let routes = self.used.iter().filter_map(|(service, used)| Some((router.deriving(*service)?, used)));
        let idle = routes.flat_map(|(route, used)| {
            route.derivations.iter().zip(used).filter(|(_, used)| !**used).map(move |(one, _)| (route, one))
        });
        let warnings = idle.take(MAX_WARNINGS).map(|(route, derivation)| {
            let fields = derivation.inputs.iter().filter_map(|input| match input {
                Input::Constant(_) => None,
                Input::Column(other) => Some(&route.columns[*other]),
                Input::Field(name) => Some(name),
            });
            format!(
                "service `{}`: the formula of `{}` gave no value; it reads {} from the row, \
                 so check their spelling, and add any that is a constant to the service's `constants`",
                shown(eventloom_model::local_name(&route.name)),
                shown(&route.columns[derivation.column]),
                listed(fields),
            )
        });
        warnings.collect()
    }
}
