//! NGSI-LD notifications and entities, normalized, concise or as key-values.

use std::collections::BTreeMap;

use super::sample::{Field, Sample, time_of};
use super::{Envelope, MAX_NAME, Outcome, Reader};
use crate::row::Flaw;
use crate::tree::Node;

/// The attributes in which data models keep the time of a whole entity.
const TIMES: [&str; 3] = ["dateObserved", "observationDateTime", "TimeInstant"];

pub(super) fn samples(document: &Node, reader: &Reader, envelope: &Envelope) -> Vec<Outcome> {
    let data = document.member("data").filter(|_| document.text_of("type") == Some("Notification"));
    let notified = document.text_of("notifiedAt");
    let of_entity = |entity: &Node| match entity_samples(entity, notified, reader, envelope) {
        Ok(samples) => samples,
        Err(flaw) => vec![Err((entity.line, flaw))],
    };
    data.unwrap_or(document).items().iter().flat_map(of_entity).collect()
}

/// A notification repeats the attributes that have not changed. Each is a reading of its own, so that
/// those are found to be duplicates.
fn entity_samples(
    entity: &Node,
    notified: Option<&str>,
    reader: &Reader,
    envelope: &Envelope,
) -> Result<Vec<Outcome>, Flaw> {
    let id = entity.text_of("id").filter(|id| id.len() <= MAX_NAME).ok_or_else(|| {
        Flaw::new("no service", format!("the entity has no `id` of up to {MAX_NAME} bytes; give it one"))
    })?;
    let mut service = reader.renamed(id, envelope)?;
    let short = id.rsplit(':').next().unwrap_or(id);
    if reader.router.find(&service).is_none() {
        let other = reader.renamed(short, envelope)?;
        service = if reader.router.find(&other).is_some() { other } else { service };
    }
    let own_time = TIMES.iter().find_map(|key| Some((*key, value(entity.member(key)?).value()?.0)));
    let sample = |time: Option<(&str, &str)>, line, fields, derived| {
        let time = time.map(|(key, text)| time_of(key, text, &service, reader.router)).transpose();
        Ok(Sample {
            line,
            service: service.clone(),
            time: time.map_err(|flaw| (line, flaw))?,
            fields,
            derived,
            ..Sample::default()
        })
    };
    let attributes =
        entity.members().iter().filter(|member| !["id", "type", "@context"].contains(&member.key.as_str()));
    let fields = attributes.map(|attribute| {
        let instances = attribute.items();
        let default =
            instances.iter().find(|one| one.member("value").is_some() && one.member("datasetId").is_none());
        let instance = default.unwrap_or(match instances {
            [only] => only,
            _ => attribute,
        });
        (instance, Field::new(&attribute.key, value(instance), instance.text_of("unitCode")))
    });
    let route = reader.router.route(&service).ok();
    let (mapped, others): (Vec<_>, Vec<_>) = fields.partition(|(_, field)| {
        route.is_some_and(|route| field.column(route).is_some() || field.input(route).is_some())
    });
    let time = |instance: &'_ Node| {
        let observed = instance.text_of("observedAt").map(|text| ("observedAt", text.to_owned()));
        let others = own_time.or(instance.text_of("modifiedAt").map(|text| ("modifiedAt", text)));
        observed.or(others
            .or(notified.map(|text| ("notifiedAt", text)))
            .map(|(key, text)| (key, text.to_owned())))
    };
    if mapped.is_empty() {
        // Its reason lists what the entity has.
        return Ok(vec![sample(
            None,
            entity.line,
            others.into_iter().map(|(_, field)| field).collect(),
            None,
        )]);
    }
    let route = route.expect("only a route maps a field");
    // Each attribute is a reading of its own, and what formulas make of those of one time is another.
    let (mut samples, mut instants) = (Vec::new(), BTreeMap::<_, (usize, Vec<Field>)>::new());
    let timed = |time: &Option<(&str, String)>, line, fields, derived| {
        sample(time.as_ref().map(|(key, text)| (*key, text.as_str())), line, fields, Some(derived))
    };
    for (instance, field) in mapped {
        let time = time(instance);
        if field.column(route).is_some_and(|column| !route.is_derived(column)) {
            samples.push(timed(&time, instance.line, vec![field.clone()], false));
        }
        if !route.derivations.is_empty() {
            instants.entry(time).or_insert((instance.line, Vec::new())).1.push(field);
        }
    }
    samples.extend(instants.into_iter().map(|(time, (line, fields))| timed(&time, line, fields, true)));
    Ok(samples)
}

fn value(attribute: &Node) -> &Node {
    let value = attribute.member("value").or(attribute.member("object")).unwrap_or(attribute);
    value.member("@value").unwrap_or(value)
}
