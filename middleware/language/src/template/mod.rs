//! Text templates, for an alarm's summary and a message's body: a part of Jinja whose work is bounded.

mod filters;
mod limits;

use std::collections::BTreeSet;
use std::io;

use eventloom_model::BadInput;
use minijinja::value::{Serde, ValueKind};
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use limits::Factors;

const LONGEST_TEMPLATE: usize = 8 << 10;
const LONGEST_OUTPUT: usize = 64 << 10;
/// The work limit, in instructions of the template engine.
const FUEL: u64 = 20_000;
const NAME: &str = "template";

/// How a value is written, so that it stays text in the document around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// As it is, for a person: numbers are rounded, and a missing value shows as `?`.
    Prose,
    /// Text goes between the template's own quotes.
    Json,
    /// For HTML and XML.
    Markup,
    Form,
}

pub struct Template {
    environment: Environment<'static>,
    factors: Factors,
}

impl Template {
    pub fn parse(text: &str, escape: Escape) -> Result<Self, BadInput> {
        if text.len() > LONGEST_TEMPLATE {
            let cause = format!("the template is longer than {LONGEST_TEMPLATE} bytes");
            return Err(BadInput::new(cause, "shorten it"));
        }
        let factors = limits::check(text)?;
        let mut environment = Environment::empty();
        filters::add_to(&mut environment);
        environment.set_fuel(Some(FUEL));
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(move |out, _, value| Ok(out.write_str(&escape.write(value))?));
        environment.add_template_owned(NAME, text.to_owned()).map_err(|error| broken(&error))?;
        Ok(Self { environment, factors })
    }

    /// The variables that it reads.
    pub fn names(&self) -> BTreeSet<String> {
        let template = self.environment.get_template(NAME).expect("it was added under this name");
        template.undeclared_variables(false).into_iter().collect()
    }

    /// Renders the template. The error is a message for the user.
    pub fn render(&self, context: &serde_json::Value) -> Result<String, String> {
        self.factors.check(context)?;
        let template = self.environment.get_template(NAME).expect("it was added under this name");
        let mut out = Bounded::default();
        match template.render_captured_to(Serde(context), &mut out) {
            Ok(_) => Ok(String::from_utf8_lossy(&out.0).into_owned()),
            Err(error) if error.kind() == minijinja::ErrorKind::OutOfFuel => {
                Err(format!("it takes more than {FUEL} steps"))
            }
            Err(error) if error.kind() == minijinja::ErrorKind::WriteFailure => Err(too_long()),
            Err(error) => Err(in_words(&error)),
        }
    }
}

fn too_long() -> String {
    format!("it gives more than {LONGEST_OUTPUT} bytes")
}

fn in_words(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

fn broken(error: &minijinja::Error) -> BadInput {
    let remedy = "write values as {{ name }}, and conditions as {% if name > 0 %}…{% endif %}";
    BadInput::new(format!("the template cannot be read: {}", in_words(error)), remedy)
}

/// A number for a person: with three decimals at most, or four digits if it is small.
pub fn rounded(number: f64) -> String {
    let decimals = if number == 0.0 { 0.0 } else { (3.0 - number.abs().log10().floor()).clamp(3.0, 15.0) };
    let text = format!("{number:.*}", decimals as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl Escape {
    fn write(self, value: &Value) -> String {
        let text = match value.kind() {
            ValueKind::Undefined | ValueKind::None if self == Self::Prose => "?".to_owned(),
            ValueKind::Undefined | ValueKind::None => String::new(),
            ValueKind::Number if self == Self::Prose => {
                f64::try_from(value.clone()).map_or_else(|_| value.to_string(), rounded)
            }
            _ => value.as_str().map_or_else(|| filters::json(value), str::to_owned),
        };
        match self {
            Self::Json if value.kind() == ValueKind::String && !value.is_safe() => {
                let quoted = filters::json(value);
                quoted[1..quoted.len() - 1].to_owned()
            }
            Self::Prose | Self::Json => text,
            Self::Markup => minijinja::HtmlEscape(&text).to_string(),
            Self::Form => form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        }
    }
}

#[derive(Default)]
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LONGEST_OUTPUT {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
