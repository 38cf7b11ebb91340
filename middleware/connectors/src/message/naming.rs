//! Finds the service for a sensor id given by a standard format.

use super::{Envelope, Mapping};
use crate::Router;
use crate::bindings::Aspect;
use crate::row::Flaw;
use crate::spelling::{composed, shown};
use crate::tree::Node;

#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    pub router: &'a Router,
    pub mapping: &'a Mapping,
    pub envelope: &'a Envelope,
}

impl Naming<'_> {
    /// Whether a mapping names the service, whatever the format calls the sensor.
    pub(super) fn ignores_id(&self) -> bool {
        let uses_id = |name| name == "id" && self.envelope.variable(name).is_none();
        self.mapping.service.as_ref().is_some_and(|template| !template.fields().any(uses_id))
    }

    /// What the mapping makes of `id`. Its template may also use the members of `record`.
    pub(super) fn renamed(&self, id: &str, record: Option<&Node>) -> Result<String, Flaw> {
        let Some(template) = &self.mapping.service else { return Ok(id.to_owned()) };
        template.fill(|name| {
            let own = if name == "id" { Some(id) } else { record.and_then(|record| record.text_of(name)) };
            self.envelope.variable(name).or(own).ok_or_else(|| {
                let reason =
                    format!("`{{{name}}}` has no value in this format; use {{id}}, or a part of the topic");
                Flaw::new("no service", reason)
            })
        })
    }

    /// The service for `id`, or else the one whose whole id is `last_part`. Such a service stands for the
    /// first id that ends so, and for no other.
    pub(super) fn service(&self, id: &str, last_part: &str, record: Option<&Node>) -> Result<String, Flaw> {
        let whole = self.renamed(id, record)?;
        if self.router.find(&whole).is_some() {
            return Ok(whole);
        }
        let short = self.renamed(last_part, record)?;
        let Some(route) = self.router.route(&short).ok().filter(|route| *route.name == *composed(&short))
        else {
            return Ok(whole);
        };
        self.router.bindings().bind(&route.name, Aspect::Iri, id).map(|()| short).map_err(|first| {
            let reason = format!(
                "`{}` is not registered, and the service `{}` is already used for `{}`; register each under \
                 its full id",
                shown(id),
                shown(&route.name),
                shown(&first)
            );
            Flaw::unrouted(reason)
        })
    }
}
