//! What a simple service observes, and the facts about those features.

use eventloom_model::{BadInput, Name, Observed, Place, Point, Unit, Validity};

use super::node::{Content, Entries, Node};
use super::{Notes, formulas};
use crate::spelling::{nearest, shown};

const KEYS: [&str; 15] = [
    "property",
    "field",
    "formula",
    "unit",
    "range",
    "fault_values",
    "stuck",
    "tolerance",
    "calibrate",
    "subclass_of",
    "equivalent_to",
    "feature",
    "class",
    "location",
    "same_as",
];
const MAX_PROPERTIES: usize = 1_000;

/// Sorted by property and feature.
pub(super) fn observed(
    observes: &Node,
    feature: &Name,
    notes: &mut Notes,
) -> Result<Vec<Observed>, BadInput> {
    let (items, keyed) = match &observes.content {
        Content::Map(items) => (&items[..], true),
        _ => (observes.items(), false),
    };
    if !(1..=MAX_PROPERTIES).contains(&items.len()) {
        let complaint = format!("has {} properties", items.len());
        return Err(observes.bad(&complaint, &format!("give from 1 to {MAX_PROPERTIES} for one service")));
    }
    let mut found = Vec::new();
    for item in items {
        let key = Node {
            key: observes.key.clone(),
            line: item.line,
            content: Content::Text(item.key.clone(), Default::default()),
        };
        let key = keyed.then(|| key.name()).transpose()?;
        let one = match (&item.content, key) {
            (Content::Map(_), key) => detailed(item, key, feature, notes)?,
            (Content::Null, Some(property)) => Observed::new(&property, feature),
            (_, Some(property)) => {
                Observed { field: Some(item.name()?), ..Observed::new(&property, feature) }
            }
            (_, None) => Observed::new(&item.name()?, feature),
        };
        found.push((one, item.line));
    }
    found.sort_by(|(a, _), (b, _)| (&a.property, &a.feature).cmp(&(&b.property, &b.feature)));
    found.dedup_by(|(a, _), (b, _)| a == b);
    for [(a, _), (b, line)] in found.array_windows() {
        if (&a.property, &a.feature) == (&b.property, &b.feature) {
            let (property, feature) = (shown(&a.property), shown(&a.feature));
            let cause = format!("`{property}` of `{feature}` is described twice, and differently");
            return Err(BadInput::new(cause, "remove one, or give each service its own id").on_line(*line));
        }
    }
    Ok(found.into_iter().map(|(one, _)| one).collect())
}

fn detailed(node: &Node, key: Option<Name>, feature: &Name, notes: &mut Notes) -> Result<Observed, BadInput> {
    // In a map the key names the property.
    let entries = node.entries(&KEYS[usize::from(key.is_some())..], notes)?;
    let property = (key.or(entries.read("property", Node::name)?))
        .ok_or_else(|| node.bad("names no property", "add its name under `property`"))?;
    let feature = entries.read("feature", Node::name)?.unwrap_or_else(|| feature.clone());
    note_feature(&feature, &entries, notes)?;
    let pairs = |key| entries.names(key).map(|names| names.into_iter().map(|name| (property.clone(), name)));
    notes.vocabulary.subclasses.extend(pairs("subclass_of")?);
    notes.vocabulary.equivalent.extend(pairs("equivalent_to")?);
    let (field, unit) = (entries.read("field", Node::name)?, entries.read("unit", |node| unit(node, notes))?);
    let formula = entries.read("formula", formulas::formula)?;
    if field.is_some() && formula.is_some() {
        return Err(node.bad("has both `field` and `formula`", "keep one: a formula names its own fields"));
    }
    let calibrate = entries.read("calibrate", Node::flag)?.unwrap_or_default();
    Ok(Observed { property, feature, field, formula, unit, validity: validity(&entries)?, calibrate })
}

fn unit(node: &Node, notes: &mut Notes) -> Result<Unit, BadInput> {
    let name = node.name()?;
    if Unit::known(&name).is_none() {
        let hint = nearest(&name, Unit::spellings()).map(|near| format!("; did you mean `{near}`?"));
        let warning =
            format!("unit `{}` is unknown and cannot be converted{}", shown(&name), hint.unwrap_or_default());
        notes.warn(node.line, warning);
    }
    Ok(Unit::new(&name))
}

fn validity(entries: &Entries) -> Result<Validity, BadInput> {
    let (min, max) = entries.read("range", range)?.unwrap_or_default();
    let (mut faults, mut fault_words) = (Vec::new(), Vec::new());
    for fault in entries.get("fault_values").map_or(&[][..], Node::items) {
        match fault.number() {
            Ok(number) => faults.push(number),
            Err(_) if Validity::is_word(fault.scalar()?.0) => fault_words.push(fault.name()?),
            Err(bad) => return Err(bad),
        }
    }
    fault_words.sort();
    fault_words.dedup();
    faults.sort_by(f64::total_cmp);
    faults.dedup();
    let tolerance = entries.read("tolerance", |node| match node.number()? {
        tolerance @ 0.0.. => Ok(tolerance),
        _ => Err(node.bad("is negative", "give the largest difference that still counts as agreement")),
    })?;
    Ok(Validity { min, max, faults, fault_words, stuck: entries.read("stuck", Node::duration)?, tolerance })
}

fn range(node: &Node) -> Result<(Option<f64>, Option<f64>), BadInput> {
    let [min, max] = node.items() else {
        return Err(node.bad("is not a range", "write [min, max], with null for an open end"));
    };
    let end = |end: &Node| (!matches!(end.content, Content::Null)).then(|| end.number()).transpose();
    match (end(min)?, end(max)?) {
        (Some(low), Some(high)) if low > high => {
            Err(min.bad(&format!("is above the maximum, {high}"), "swap them"))
        }
        ends => Ok(ends),
    }
}

/// Records `class`, `location` and `same_as`.
pub(super) fn note_feature(feature: &Name, entries: &Entries, notes: &mut Notes) -> Result<(), BadInput> {
    notes.vocabulary.same.extend(entries.names("same_as")?.into_iter().map(|other| (feature.clone(), other)));
    for class in entries.names("class")? {
        notes.vocabulary.features.entry(feature.clone()).or_default().classes.insert(class);
    }
    if let Some(node) = entries.get("location") {
        let place = place(node, notes)?;
        let before = notes.vocabulary.features.entry(feature.clone()).or_default().place.replace(place);
        if before.is_some_and(|before| !before.is_same(place)) {
            notes.warn(
                node.line,
                format!("feature `{}` has several locations; the last one is used", shown(feature)),
            );
        }
    }
    Ok(())
}

fn place(node: &Node, notes: &mut Notes) -> Result<Place, BadInput> {
    Ok(match node.items() {
        [start, end] if matches!(start.content, Content::List(_) | Content::Map(_)) => {
            Place { start: point(start, notes)?, end: Some(point(end, notes)?) }
        }
        _ => Place { start: point(node, notes)?, end: None },
    })
}

fn point(node: &Node, notes: &mut Notes) -> Result<Point, BadInput> {
    let pair = match (&node.content, node.items()) {
        (Content::Map(_), _) => {
            let entries = node.entries(&["lat", "lon", "latitude", "longitude", "lng"], notes)?;
            let any = |keys: &[&str]| keys.iter().find_map(|key| entries.get(key));
            any(&["lat", "latitude"]).zip(any(&["lon", "longitude", "lng"]))
        }
        (_, [latitude, longitude]) => Some((latitude, longitude)),
        _ => None,
    };
    let (latitude, longitude) = pair.ok_or_else(|| {
        node.bad(
            "is not a location",
            "give both latitude and longitude: [lat, lon], or two such pairs for a segment",
        )
    })?;
    let degrees =
        |node: &Node, most: f64| match node.number()? {
            degrees if degrees.abs() <= most => Ok(degrees),
            _ => Err(node
                .bad(&format!("is not from -{most} to {most}"), "give WGS 84 degrees, the latitude first")),
        };
    Ok(Point::new(degrees(latitude, 90.0)?, degrees(longitude, 180.0)?))
}
