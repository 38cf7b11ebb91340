//! Taking a topic apart by a template such as `acme/{device}/up`.

use eventloom_model::BadInput;

use crate::IdTemplate;
use crate::spelling::shown;

#[derive(Clone, Debug)]
pub(super) struct TopicTemplate {
    text: String,
    template: IdTemplate,
}

/// Whether a topic matches a pattern, in which `*` stands for any text.
pub(super) fn is_like(topic: &str, pattern: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return topic == pattern };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let inside = topic.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inside
        .and_then(|inside| middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

impl TopicTemplate {
    pub(super) fn parse(text: &str) -> Result<Self, BadInput> {
        let template = IdTemplate::named("topic template", text)?;
        let bad = |cause| {
            Err(BadInput::new(
                format!("the topic template `{}` {cause}", shown(text)),
                "write it like acme/{device}/up",
            ))
        };
        if text.split(['/', '.']).any(|level| ["+", "#", "*", ">"].contains(&level)) {
            return bad("has a wildcard where it needs a name in braces");
        }
        if template.parts.iter().skip(1).any(|(before, _)| before.is_empty()) {
            return bad("has no separator between two names");
        }
        Ok(Self { text: text.to_owned(), template })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.template.fields().any(|field| field == name)
    }

    /// A name takes the text up to what follows it in the template. If the topic has more levels than the
    /// template, the last name that is `in_service` takes them, since a device's name may hold a `/`.
    pub(super) fn variables(
        &self,
        topic: Option<&str>,
        in_service: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, String)>, BadInput> {
        let Some(topic) = topic else {
            let cause = format!("the mapping needs a topic like `{}`", shown(&self.text));
            return Err(BadInput::new(cause, "give it as `topic`"));
        };
        self.split(topic, self.template.parts.iter().rposition(|(_, name)| in_service(name))).ok_or_else(
            || {
                let cause = format!(
                    "the topic `{}` does not match the mapping's `{}`",
                    shown(topic),
                    shown(&self.text)
                );
                BadInput::new(cause, "correct the mapping, or narrow the subscription")
            },
        )
    }

    fn split(&self, topic: &str, long: Option<usize>) -> Option<Vec<(String, String)>> {
        let (parts, mut variables) = (&self.template.parts, Vec::new());
        let surplus = topic.matches('/').count().checked_sub(self.text.matches('/').count())?;
        let mut rest = topic.strip_suffix(&self.template.tail)?;
        for (at, (before, name)) in parts.iter().enumerate() {
            rest = rest.strip_prefix(before)?;
            let slashes = if long == Some(at) { surplus } else { 0 };
            let skipped = rest.match_indices('/').take(slashes).last().map_or(0, |(at, _)| at + 1);
            let next = parts.get(at + 1).map(|(next, _)| rest[skipped..].find(next));
            let value;
            (value, rest) = rest.split_at(next.map_or(Some(rest.len()), |found| Some(skipped + found?))?);
            if value.is_empty() || value.matches('/').count() != slashes {
                return None;
            }
            variables.push((name.clone(), value.to_owned()));
        }
        rest.is_empty().then_some(variables)
    }
}
