//! NGSI-LD and NGSI v2: notifications and entities, normalized, concise, temporal or as key-values.

use std::collections::BTreeMap;

use super::MAX_NAME;
use super::naming::Naming;
use super::sample::{Field, Outcome, Sample, time_of};
use crate::Router;
use crate::bindings::Aspect;
use crate::records::Record;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::shown;
use crate::time::TimeColumn;
use crate::tree::Node;
use eventloom_model::Timestamp;

/// The attributes in which data models keep the time of a whole entity.
const ENTITY_TIMES: [&str; 3] = ["dateObserved", "observationDateTime", "TimeInstant"];
/// Where an attribute keeps when it was observed, and when it was stored. NGSI v2 has them in `metadata`.
const OBSERVED: [&str; 4] = ["observedAt", "TimeInstant", "timestamp", "dateObserved"];
const MODIFIED: [&str; 2] = ["modifiedAt", "dateModified"];
/// The value of an attribute that was deleted.
const NULL: &str = "urn:ngsi-ld:null";
/// The terms by which JSON-LD is known to hold RDF observations.
const SOSA_TERMS: [&str; 6] =
    ["@graph", "madeBySensor", "madeObservation", "hasSimpleResult", "hasResult", "hasMember"];

/// Whether an object is a notification, a batch or an entity. `is_named` says that a mapping or an envelope
/// gives the service, so that a flat row may just happen to have `id` and `type`.
pub(super) fn is_document(object: &Node, is_named: bool) -> bool {
    let document = unwrapped(object);
    if entities(document).is_some() {
        return true;
    }
    let (Some(id), Some(_)) = (document.text_of("id"), document.member("type")) else { return false };
    let is_normalized = |member: &Node| {
        let first = member.items().first().unwrap_or(member);
        first.member("type").is_some()
            && (first.member("value").is_some() || first.member("values").is_some())
    };
    let is_sosa = |member: &Node| SOSA_TERMS.iter().any(|term| member.key.ends_with(term));
    // Our RDF parser could not use a remote context anyway.
    let is_remote = |context: &Node| context.items().iter().any(|item| item.value().is_some());
    !document.members().iter().any(is_sosa)
        && (id.starts_with("urn:ngsi-ld:")
            || document.members().iter().any(is_normalized)
            || document.member("@context").map_or(!is_named, is_remote))
}

/// On MQTT, NGSI-LD puts a notification under `body`, beside what HTTP would have in headers.
fn unwrapped(object: &Node) -> &Node {
    object.member("body").filter(|_| object.member("metadata").is_some()).unwrap_or(object)
}

fn entities(document: &Node) -> Option<&Node> {
    let is_notification =
        document.text_of("type") == Some("Notification") || document.member("subscriptionId").is_some();
    let batch = || document.member("entities").filter(|_| document.member("actionType").is_some());
    document.member("data").filter(|_| is_notification).or_else(batch)
}

pub(super) fn samples(document: &Node, naming: Naming) -> Vec<Outcome> {
    let document = unwrapped(document);
    let notified = document.text_of("notifiedAt").map(|text| ("notifiedAt", text));
    let of_entity = |node: &Node| {
        entity_samples(node, notified, naming).unwrap_or_else(|flaw| vec![Err((node.line, flaw))])
    };
    entities(document).unwrap_or(document).items().iter().flat_map(of_entity).collect()
}

/// A key, and the time that stands under it.
type Keyed<'a> = (&'static str, &'a str);

/// One value of an attribute.
struct Instance<'a> {
    /// What holds its unit, its `datasetId` and its times.
    holder: &'a Node,
    value: &'a Node,
    /// In the simplified temporal form, the time that stands beside the value.
    time: Option<&'a str>,
}

impl<'a> Instance<'a> {
    fn all(attribute: &'a Node) -> Vec<Self> {
        let is_holder = |item: &Node| item.member("value").is_some() || item.member("values").is_some();
        let holders = match attribute.items() {
            items if items.iter().any(is_holder) => items,
            _ => std::slice::from_ref(attribute),
        };
        let of_holder = |holder: &'a Node| match holder.member("values") {
            Some(pairs) => Vec::from_iter(pairs.items().iter().map(|pair| match pair.items() {
                [value, time] => Self { holder, value, time: time.value().map(|(text, _)| text) },
                _ => Self { holder, value: pairs, time: None },
            })),
            None => vec![Self { holder, value: value(holder), time: None }],
        };
        holders.iter().flat_map(of_holder).collect()
    }

    fn detail(&self, key: &str) -> Option<&'a str> {
        let found = self.holder.member(key).or_else(|| self.holder.member("metadata")?.member(key))?;
        Some(value(found).value()?.0).filter(|text| !text.is_empty())
    }

    fn first_of(&self, keys: &[&'static str]) -> Option<Keyed<'a>> {
        keys.iter().find_map(|key| Some((*key, self.detail(key)?)))
    }

    /// Its name is its `datasetId` if the service has a field of that name, and else the attribute's.
    fn field(&self, attribute: &str, route: Option<&Route>) -> Field {
        let unit = ["unitCode", "unit", "unitText"].into_iter().find_map(|key| self.detail(key));
        let is_field = |id: &&str| route.is_some_and(|route| route.columns.iter().any(|one| **one == **id));
        let mut field =
            Field::new(self.detail("datasetId").filter(is_field).unwrap_or(attribute), self.value, unit);
        if field.text.as_deref() == Some(NULL) {
            field.text = Some(String::new());
        }
        field
    }
}

fn value(attribute: &Node) -> &Node {
    let value = attribute.member("value").or(attribute.member("object")).unwrap_or(attribute);
    value.member("@value").unwrap_or(value)
}

/// A notification repeats the attributes that have not changed. Each is a reading of its own, so that
/// those are found to be duplicates.
fn entity_samples(entity: &Node, notified: Option<Keyed>, naming: Naming) -> Result<Vec<Outcome>, Flaw> {
    let id = entity.text_of("id").filter(|id| id.len() <= MAX_NAME).ok_or_else(|| {
        Flaw::new("no service", format!("the entity has no `id` of up to {MAX_NAME} bytes; give it one"))
    })?;
    let service = naming.service(id, id.rsplit(':').next().unwrap_or(id), Some(entity))?;
    let sample = |line, time, fields, derived| Sample {
        line,
        service: service.clone(),
        time,
        fields,
        derived,
        ..Sample::default()
    };
    let attributes =
        entity.members().iter().filter(|member| !["id", "type", "@context"].contains(&member.key.as_str()));
    let route = naming.router.route(&service).ok();
    let read: Vec<_> = route.map_or(Vec::new(), |route| {
        attributes.clone().flat_map(|attribute| instances_read(attribute, route, naming.router)).collect()
    });
    let Some(route) = route.filter(|_| !read.is_empty()) else {
        // Its reason names the service, or lists what the entity has.
        let fields = attributes.map(|attribute| Field::new(&attribute.key, value(attribute), None));
        return Ok(vec![Ok(sample(entity.line, None, fields.collect(), None))]);
    };
    let own_time = entity_time(entity, route);
    let time = |instance: &Instance| {
        let parse = |time: Option<Keyed>| time.map(|(key, text)| time_of(key, text, Some(route))).transpose();
        match parse(instance.time.map(|text| ("values", text)).or(instance.first_of(&OBSERVED)))? {
            None if matches!(own_time, Ok(None)) => {
                let of_entity =
                    || MODIFIED.iter().find_map(|key| Some((*key, value(entity.member(key)?).value()?.0)));
                parse(instance.first_of(&MODIFIED).or_else(of_entity).or(notified))
            }
            None => own_time.clone(),
            observed => Ok(observed),
        }
    };
    // What formulas make of the attributes of one time is another reading.
    let (mut samples, mut instants) = (Vec::new(), BTreeMap::<_, (usize, Vec<Field>)>::new());
    for (instance, field) in read {
        let line = instance.value.line;
        let (time, field) = match field.and_then(|field| Ok((time(&instance)?, field))) {
            Ok(found) => found,
            Err(flaw) => {
                samples.push(Err((line, flaw)));
                continue;
            }
        };
        if field.column(route).is_some_and(|column| !route.is_derived(column)) {
            samples.push(Ok(sample(line, time, vec![field.clone()], Some(false))));
        }
        if !route.derivations.is_empty() {
            instants.entry(time).or_insert((line, Vec::new())).1.push(field);
        }
    }
    samples.extend(
        instants.into_iter().map(|(time, (line, fields))| Ok(sample(line, time, fields, Some(true)))),
    );
    Ok(samples)
}

/// The instances of an attribute that the service reads, each as a field or as the reason why it is none.
fn instances_read<'a>(
    attribute: &'a Node,
    route: &Route,
    router: &Router,
) -> Vec<(Instance<'a>, Result<Field, Flaw>)> {
    let instances = Instance::all(attribute);
    let has_default = instances.iter().any(|instance| instance.detail("datasetId").is_none());
    let read = |instance: Instance<'a>| {
        let field =
            Some(instance.field(&attribute.key, Some(route))).filter(|field| field.is_read_by(route))?;
        let series = Aspect::Series(&attribute.key);
        let outcome = match instance.detail("datasetId") {
            Some(dataset) if dataset == field.name => Ok(field),
            Some(_) if has_default => return None,
            Some(dataset) => {
                router.bindings().bind(&route.name, series, dataset).map(|()| field).map_err(|_| {
                    let (name, dataset) = (shown(&attribute.key), shown(dataset));
                    let reason = format!(
                        "`{name}` has come from another dataset before, and now comes from `{dataset}`; \
                     to read this one, give its datasetId as a property's `field`"
                    );
                    Flaw::new("wrong series", reason)
                })
            }
            None => {
                router.bindings().rebind(&route.name, series, "");
                Ok(field)
            }
        };
        Some((instance, outcome))
    };
    instances.into_iter().filter_map(read).collect()
}

/// The time of the whole entity: that of a data model, or else in the service's own time field.
fn entity_time(entity: &Node, route: &Route) -> Result<Option<Timestamp>, Flaw> {
    let text = |member: &Node| Some(value(member).value()?.0.to_owned()).filter(|text| !text.is_empty());
    if let Some((key, text)) = ENTITY_TIMES.iter().find_map(|key| Some((key, text(entity.member(key)?)?))) {
        // `dateObserved` may be an interval, which stands for its end.
        let end =
            text.split_once('/').filter(|(start, _)| start.contains('T')).map_or(&*text, |(_, end)| end);
        return time_of(key, end, Some(route)).map(Some);
    }
    let mut record = Record::default();
    for member in entity.members() {
        record.push(&member.key, text(member).as_deref().or(Some("")), Default::default());
    }
    let column = TimeColumn::find(&record, route, &|_| false)?;
    column.map_or(Ok(None), |column| column.read(&record, &route.times, &|_| false))
}
