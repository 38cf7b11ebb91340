//! Which keys the schemas of the OpenAPI document allow in a JSON value.

use serde_json::Value;

use super::openapi;

/// The plain schemas that a value may fit, with references, `oneOf` and `allOf` resolved.
pub(super) struct Schema(Vec<&'static Value>);

pub(super) struct UnknownKey<'a> {
    pub key: &'a str,
    /// The keys and indexes that lead to the object which holds it.
    pub path: Vec<String>,
    /// The keys that this object may have.
    pub known: Vec<&'static str>,
}

impl Schema {
    pub fn of(schema: &'static Value) -> Self {
        Self::any_of([schema])
    }

    fn any_of(schemas: impl IntoIterator<Item = &'static Value>) -> Self {
        let mut plain = Vec::new();
        for schema in schemas {
            let target = schema["$ref"].as_str().and_then(|path| openapi::whole().pointer(&path[1..]));
            let parts = ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array());
            let inner: Vec<_> = parts.flatten().chain(target).collect();
            if !inner.is_empty() {
                plain.extend(Self::any_of(inner).0);
            } else if schema.is_object() {
                plain.push(schema);
            }
        }
        Self(plain)
    }

    /// The keys that it names.
    pub fn keys(&self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        for key in self.0.iter().filter_map(|one| one["properties"].as_object()).flat_map(|all| all.keys()) {
            if !keys.contains(&key.as_str()) {
                keys.push(key);
            }
        }
        keys
    }

    /// The schema of the value under a key.
    pub fn member(&self, key: &str) -> Self {
        Self::any_of(
            self.0.iter().map(|one| one["properties"].get(key).unwrap_or(&one["additionalProperties"])),
        )
    }

    /// The schema of an array's items.
    pub fn items(&self) -> Self {
        Self::any_of(self.0.iter().map(|one| &one["items"]))
    }

    /// The first key that it does not allow, at any depth. A value of the wrong type has none.
    pub fn find_unknown<'a>(&self, value: &'a Value) -> Option<UnknownKey<'a>> {
        let under = |step: String, mut found: UnknownKey<'a>| {
            found.path.insert(0, step);
            found
        };
        match value {
            Value::Array(items) if items.iter().any(|item| item.is_array() || item.is_object()) => {
                let schema = self.items();
                let mut numbered = items.iter().enumerate();
                numbered.find_map(|(at, item)| {
                    schema.find_unknown(item).map(|found| under(at.to_string(), found))
                })
            }
            Value::Object(members) => {
                let schema = self.variants_for(value);
                let is_map = schema.0.iter().any(|one| one["additionalProperties"].is_object());
                let known = schema.keys();
                members.iter().find_map(|(key, member)| {
                    if is_map || known.is_empty() || known.contains(&key.as_str()) {
                        schema.member(key).find_unknown(member).map(|found| under(key.clone(), found))
                    } else {
                        Some(UnknownKey { key, path: Vec::new(), known: known.clone() })
                    }
                })
            }
            _ => None,
        }
    }

    /// The alternatives whose tag an object has, or all if it has the tag of none.
    fn variants_for(&self, object: &Value) -> Self {
        let has_tag = |variant: &&Value| {
            let mut properties = variant["properties"].as_object().into_iter().flatten();
            properties.any(|(key, property)| {
                property["enum"]
                    .as_array()
                    .is_some_and(|tags| matches!(&tags[..], [tag] if *tag == object[key]))
            })
        };
        let tagged: Vec<_> = self.0.iter().copied().filter(has_tag).collect();
        Self(if tagged.is_empty() { self.0.clone() } else { tagged })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Schema, openapi};

    #[test]
    fn a_tag_chooses_the_keys_of_its_variant() {
        let schema = Schema::of(&openapi::whole()["components"]["schemas"]["DemoAction"]);
        let unknown = |action| {
            let body = json!({"action": action, "service": "radar"});
            schema.find_unknown(&body).map(|found| found.key.to_owned())
        };
        assert_eq!(["kill", "burst", "other"].map(unknown), [None, Some("service".into()), None]);
    }
}
