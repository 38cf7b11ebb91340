//! Reads the configuration file, and applies overrides from the environment.
//!
//! No error quotes the text: a secret may have been put there by mistake.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use eventloom_connectors::straighten;
use eventloom_model::BadInput;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Config;

const PREFIX: &str = "EVENTLOOM_";
/// The sections that hold one table for each name. Their keys are single words, or among `COMPOUND_KEYS`.
const NAMED: [&str; 6] = ["tokens", "brokers", "peers", "signing", "secrets", "smtp"];
const COMPOUND_KEYS: [&str; 2] = ["client_id", "queue_size"];
/// A variable that overrides one of these holds the secret itself.
const SECRET_KEYS: [&str; 3] = ["secret", "password", "token"];

struct Override<'a> {
    variable: &'a str,
    path: Vec<String>,
    /// The possible interpretations of the variable, which has no type. They are tried from the last to the first.
    readings: Vec<DeValue<'a>>,
    first_error: Option<BadInput>,
}

impl Config {
    /// Loads the configuration. With no file, the environment overrides the defaults.
    pub fn load(file: Option<&Path>) -> Result<Self, BadInput> {
        let in_file = |error: BadInput| match file {
            Some(file) if error.file.is_none() => error.in_file(file.display()),
            _ => error,
        };
        let bytes = file.map(std::fs::read).transpose().map_err(|error| {
            in_file(BadInput::new(format!("cannot be opened: {error}"), "check the path and its permissions"))
        })?;
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let variables: BTreeMap<_, _> =
            std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        let overrides = variables.iter().filter_map(|(name, value)| Override::new(name, value)).collect();
        let bytes = bytes.unwrap_or_default();
        let config = eventloom_text::decode(&bytes).and_then(|text| {
            // Only invalid TOML goes through `straighten`, so valid multi-line strings are left alone.
            let text = if DeTable::parse(&text).is_ok() { text.clone() } else { straighten(&text) };
            parse(&text, overrides)
        });
        config.and_then(|config| crate::caller::check(&config.tokens).map(|()| config)).map_err(in_file)
    }
}

/// Parses the text with its overrides. Each override gets a position past the end of the text, which identifies its
/// errors.
fn parse(text: &str, mut overrides: Vec<Override>) -> Result<Config, BadInput> {
    let on_line = |error: &toml::de::Error, remedy| BadInput {
        line: error
            .span()
            .map(|span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1),
        ..complaint(error.message(), remedy)
    };
    let written =
        DeTable::parse(text).map_err(|error| on_line(&error, "correct the TOML; text needs quotes"))?;
    loop {
        let mut table = written.clone();
        for (at, one) in overrides.iter().enumerate() {
            let value = one.readings.last().expect("the last reading is never dropped");
            insert(table.get_mut(), &one.path, value.clone(), text.len() + 1 + at);
        }
        let error = match Config::deserialize(Deserializer::from(table)) {
            Ok(config) => return Ok(config),
            Err(error) => error,
        };
        let remedy = "correct it; docs/operations.md lists every key";
        let at = error.span().and_then(|span| span.start.checked_sub(text.len() + 1));
        let Some(one) = at.and_then(|at| overrides.get_mut(at)) else { return Err(on_line(&error, remedy)) };
        let first = one.first_error.get_or_insert_with(|| complaint(error.message(), remedy));
        if one.readings.len() == 1 {
            return Err(first.clone().in_file(one.variable));
        }
        one.readings.pop();
    }
}

/// Our own messages are worded "cause; remedy".
fn complaint(message: &str, remedy: &str) -> BadInput {
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| match expected {
        "a sequence" => "a list",
        "f64" => "a number",
        "usize" => "a whole number",
        "a nonzero u32" => "a whole number above 0",
        _ if expected == "a map" || expected.starts_with("struct ") => "a [section]",
        _ => expected,
    });
    match (message.split_once("; "), expected) {
        (_, Some(expected)) if message.starts_with("invalid ") || message.starts_with("unknown variant") => {
            BadInput::new("this is not a value that the key takes", format!("write {expected}"))
        }
        (_, Some(expected)) if message.starts_with("unknown field") => {
            let key = message.split('`').nth(1).unwrap_or_default();
            BadInput::new(format!("there is no key `{key}` here"), format!("write {expected}"))
        }
        (Some((cause, remedy)), _) => BadInput::new(cause, remedy),
        _ => BadInput::new(message.replace("missing field", "this section lacks the key"), remedy),
    }
}

fn insert<'a>(table: &mut DeTable<'a>, path: &[String], value: DeValue<'a>, place: usize) {
    let Some((first, rest)) = path.split_first() else { return };
    let key = Spanned::new(place..place, first.clone().into());
    if rest.is_empty() {
        table.insert(key, placed(value, place));
        return;
    }
    // A variable's name has no hyphens and no lower case.
    let written = table.keys().find(|key| key.get_ref().to_lowercase().replace('-', "_") == *first).cloned();
    let empty = || Spanned::new(place..place, DeValue::Table(DeTable::new()));
    if let DeValue::Table(inner) = table.entry(written.unwrap_or(key)).or_insert_with(empty).get_mut() {
        insert(inner, rest, value, place);
    }
}

fn placed(value: DeValue<'_>, place: usize) -> Spanned<DeValue<'_>> {
    let inner = |value| placed(Spanned::into_inner(value), place);
    let value = match value {
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(inner).collect()),
        other => other,
    };
    Spanned::new(place..place, value)
}

impl<'a> Override<'a> {
    /// Parses an environment variable. None if it names no section, like those for the client commands and Kubernetes.
    fn new(variable: &'a str, text: &'a str) -> Option<Self> {
        let name = variable.strip_prefix(PREFIX)?.to_lowercase();
        let (section, key) = name.split_once('_').filter(|(section, _)| is_section(section))?;
        let compound =
            COMPOUND_KEYS.iter().find_map(|last| Some((key.strip_suffix(last)?.strip_suffix('_')?, *last)));
        let path = match compound.or(key.rsplit_once('_')).filter(|_| NAMED.contains(&section)) {
            Some((entry, key)) => vec![section, entry, key],
            None => vec![section, key],
        };
        let string = |text: &str| DeValue::String(text.to_owned().into());
        let readings = if path.last().is_some_and(|key| SECRET_KEYS.contains(key)) {
            let mut origin = DeTable::new();
            origin.insert(Spanned::new(0..0, "env".into()), Spanned::new(0..0, string(variable)));
            vec![DeValue::Table(origin)]
        } else {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            let list = DeValue::Array(items.map(|item| Spanned::new(0..0, string(item))).collect());
            let typed = DeValue::parse(text).ok().map(Spanned::into_inner);
            [list, string(text)].into_iter().chain(typed).collect()
        };
        let path = path.into_iter().map(str::to_owned).collect();
        Some(Self { variable, path, readings, first_error: None })
    }
}

fn is_section(name: &str) -> bool {
    let probe = toml::from_str::<Config>(&format!("[\"{}\"]", name.replace(['"', '\\'], "")));
    !probe.is_err_and(|error| error.message().starts_with("unknown field"))
}
