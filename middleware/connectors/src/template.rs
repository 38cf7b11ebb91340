//! Service ids, names and times that are put together from a row's fields.

use eventloom_model::BadInput;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdTemplate {
    /// Each field, after the text that precedes it.
    pub(crate) parts: Vec<(String, String)>,
    pub(crate) tail: String,
}

impl IdTemplate {
    /// Parses text with field names in braces, such as `traffic-{REPORT_ID}`. With none, every row has one service.
    pub fn parse(template: &str) -> Result<Self, BadInput> {
        Self::named("service-id template", template)
    }

    /// `what` is its name in messages.
    pub(crate) fn named(what: &str, template: &str) -> Result<Self, BadInput> {
        let bad = |cause: &str| {
            let cause = format!("the {what} `{}` {cause}", crate::spelling::shown(template));
            BadInput::new(cause, "put each field's name in braces, as in traffic-{REPORT_ID}")
        };
        let (mut parts, mut rest) = (Vec::new(), template.trim());
        if rest.is_empty() {
            return Err(bad("is empty"));
        }
        while let Some(at) = rest.find(['{', '}']) {
            let field = rest[at..].strip_prefix('{').and_then(|inside| inside.split_once('}'));
            let (field, after) = field
                .filter(|(field, _)| !field.contains('{'))
                .ok_or_else(|| bad("has an unmatched brace"))?;
            if field.trim().is_empty() {
                return Err(bad("has braces with no field in them"));
            }
            parts.push((rest[..at].to_owned(), field.trim().to_owned()));
            rest = after;
        }
        Ok(Self { parts, tail: rest.to_owned() })
    }

    /// The field `service`, as it is.
    pub(crate) fn plain() -> Self {
        Self { parts: vec![(String::new(), "service".to_owned())], tail: String::new() }
    }

    /// The text of a template that has these fields with spaces between them.
    pub(crate) fn joining<'a>(fields: impl Iterator<Item = &'a str>) -> String {
        fields.map(|field| format!("{{{field}}}")).collect::<Vec<_>>().join(" ")
    }

    /// The field, if the template is nothing else.
    pub(crate) fn lone_field(&self) -> Option<&str> {
        match &self.parts[..] {
            [(before, field)] if before.is_empty() && self.tail.is_empty() => Some(field),
            _ => None,
        }
    }

    pub(crate) fn fill<S: AsRef<str>, E>(
        &self,
        mut value: impl FnMut(&str) -> Result<S, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for (before, field) in &self.parts {
            text.extend([before, value(field)?.as_ref()]);
        }
        Ok(text + &self.tail)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, field)| field.as_str())
    }
}
