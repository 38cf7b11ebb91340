//! The filters and tests that a template may use. None can make a value much larger than the output may be.

use minijinja::{Environment, Error, ErrorKind, Value, filters, tests};

use super::{LONGEST_OUTPUT, too_long};

pub(super) const FILTERS: [&str; 18] = [
    "abs",
    "capitalize",
    "default",
    "first",
    "float",
    "format",
    "int",
    "items",
    "join",
    "last",
    "length",
    "lower",
    "replace",
    "round",
    "title",
    "tojson",
    "trim",
    "upper",
];
pub(super) const TESTS: [&str; 5] = ["defined", "none", "number", "string", "undefined"];

pub(super) fn add_to(environment: &mut Environment) {
    environment.add_filter("abs", filters::abs);
    environment.add_filter("capitalize", filters::capitalize);
    environment.add_filter("default", filters::default);
    environment.add_filter("first", filters::first);
    environment.add_filter("float", filters::float);
    environment.add_filter("format", filters::format);
    environment.add_filter("int", filters::int);
    environment.add_filter("items", filters::items);
    environment.add_filter("join", join);
    environment.add_filter("last", filters::last);
    environment.add_filter("length", filters::length);
    environment.add_filter("lower", filters::lower);
    environment.add_filter("replace", replace);
    environment.add_filter("round", filters::round);
    environment.add_filter("title", filters::title);
    environment.add_filter("tojson", to_json);
    environment.add_filter("trim", filters::trim);
    environment.add_filter("upper", filters::upper);
    environment.add_test("defined", tests::is_defined);
    environment.add_test("none", tests::is_none);
    environment.add_test("number", tests::is_number);
    environment.add_test("string", tests::is_string);
    environment.add_test("undefined", tests::is_undefined);
}

fn require_room(bytes: usize) -> Result<(), Error> {
    if bytes > LONGEST_OUTPUT { Err(Error::new(ErrorKind::InvalidOperation, too_long())) } else { Ok(()) }
}

pub(super) fn json(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn to_json(value: &Value) -> Result<Value, Error> {
    let text = json(value);
    require_room(text.len()).map(|()| Value::from_safe_string(text))
}

fn join(items: &Value, between: Option<&str>) -> Result<String, Error> {
    let (items, between) =
        (Vec::from_iter(items.try_iter()?.map(|item| item.to_string())), between.unwrap_or_default());
    require_room(items.iter().map(|item| item.len() + between.len()).sum()).map(|()| items.join(between))
}

fn replace(text: &str, old: &str, new: &str) -> Result<String, Error> {
    require_room(text.len() + text.matches(old).count() * new.len()).map(|()| text.replace(old, new))
}
