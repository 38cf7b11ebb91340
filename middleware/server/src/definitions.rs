//! What mappings, sources, subscriptions and peers share: each is a JSON object that is put under a name.

use std::collections::BTreeMap;

use eventloom_model::BadInput;
use serde_json::Value;

/// The most definitions of one kind.
const MOST: usize = 1_000;
const LARGEST_DEFINITION: usize = 64 << 10;

/// Parses a definition from the body of a call.
pub(crate) fn document(body: &[u8]) -> Result<Value, BadInput> {
    if body.len() > LARGEST_DEFINITION {
        return Err(BadInput::new(
            format!("the definition is larger than {LARGEST_DEFINITION} bytes"),
            "split it",
        ));
    }
    let text = eventloom_text::decode(body)?;
    serde_json::from_str(&eventloom_connectors::straighten(&text)).map_err(|error| {
        BadInput::new(
            format!("this is not valid JSON: {error}"),
            "send one object, with keys and text in double quotes",
        )
    })
}

pub(crate) fn check_name<T>(name: &str, others: &BTreeMap<String, T>) -> Result<(), BadInput> {
    if name.len() > 64 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return Err(BadInput::new(
            "this is not a valid name",
            "use up to 64 letters, digits, dots, hyphens and underscores",
        ));
    }
    if others.len() < MOST || others.contains_key(name) {
        Ok(())
    } else {
        Err(BadInput::new(format!("there are already {MOST}, which is the limit"), "delete one"))
    }
}
