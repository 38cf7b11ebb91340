//! A subscription's `template`: a user-defined message body.

use eventloom_language::{Escape, Template};
use eventloom_model::{BadInput, Unit};
use serde_json::Value;

use super::alert::Links;

/// The names that a template can use in addition to a filter's fields.
const MORE_NAMES: [&str; 6] = ["id", "values", "units", "evidence", "link", "test"];

pub(super) struct BodyTemplate {
    template: Template,
    escape: Escape,
    links: Links,
}

impl BodyTemplate {
    /// Parses a template. Without a `media_type`, the body is JSON if `example` renders as JSON, and else plain text.
    pub fn parse(
        text: &str,
        media_type: Option<&str>,
        example: &Value,
        links: Links,
    ) -> Result<Self, BadInput> {
        let with =
            |escape| Ok(Self { template: Template::parse(text, escape)?, escape, links: links.clone() });
        match media_type.map(str::to_ascii_lowercase) {
            Some(kind) if kind.contains("json") => with(Escape::Json),
            Some(kind) if kind.contains("xml") || kind.contains("html") => with(Escape::Markup),
            Some(kind) if kind.contains("urlencoded") => with(Escape::Form),
            Some(_) => with(Escape::Prose),
            None => {
                let json = with(Escape::Json)?;
                let is_json = |body: String| {
                    body.trim_start().starts_with('{') || serde_json::from_str::<Vec<Value>>(&body).is_ok()
                };
                let looks_so = text
                    .trim_start()
                    .strip_prefix('{')
                    .is_some_and(|rest| rest.trim_start().starts_with('"'));
                if looks_so || json.fill(example.clone()).is_ok_and(is_json) {
                    Ok(json)
                } else {
                    with(Escape::Prose)
                }
            }
        }
    }

    /// Refuses a name that the stream's entries never have, and a template that fails on the example.
    pub fn check(&self, fields: &[String], example: &Value) -> Result<(), BadInput> {
        let roots = fields.iter().map(|field| field.split('.').next().unwrap_or_default());
        let mut known: Vec<_> = roots.chain(MORE_NAMES).collect();
        known.sort_unstable();
        known.dedup();
        if let Some(name) = self.template.names().into_iter().find(|name| !known.contains(&name.as_str())) {
            let cause = format!(
                "the template reads `{name}`, which the entries of {} do not have",
                self.links.stream
            );
            return Err(BadInput::new(
                cause,
                format!("write a label as values.{name}, or use one of {}", known.join(", ")),
            ));
        }
        // The labels of later requests are not known, and the example has none of them.
        if fields.iter().any(|field| field == "values.*") && self.template.names().contains("values") {
            return Ok(());
        }
        let remedy =
            r#"put text between quotes, as in {"text": "{{ summary }}"}, or write {{ summary | tojson }}"#;
        self.render(example.clone()).map(drop).map_err(|why| BadInput::new(why, remedy))
    }

    pub fn media_type(&self) -> &'static str {
        if self.escape == Escape::Json { "application/json" } else { "text/plain; charset=utf-8" }
    }

    /// Renders the body for an entry. The error is a message for the user.
    pub fn render(&self, entry: Value) -> Result<String, String> {
        let body = self.fill(entry).map_err(|why| format!("the template has failed: {why}"))?;
        match serde_json::from_str::<serde::de::IgnoredAny>(&body) {
            Err(error) if self.escape == Escape::Json => {
                Err(format!("the template does not give JSON: {error}"))
            }
            _ => Ok(body),
        }
    }

    fn fill(&self, mut entry: Value) -> Result<String, String> {
        entry["link"] = self.links.of(&entry).into();
        for unit in entry
            .get_mut("units")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|units| units.values_mut())
        {
            *unit = Unit::new(unit.as_str().unwrap_or_default()).symbol().into();
        }
        self.template.render(&entry)
    }
}
