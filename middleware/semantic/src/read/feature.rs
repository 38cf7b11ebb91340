//! Features of interest: their names, classes and places.

use eventloom_model::{FeatureFacts, Name, Place, Point};

use super::{Flaw, value};
use crate::walk::Node;

/// One that has neither an IRI nor an `el:name` goes by its label, or else by its place.
pub fn feature_name(node: &Node) -> Option<Name> {
    let label = || node.all("rdfs:label").filter_map(|label| label.name()).min();
    let name = node.name().or_else(label).or_else(|| Some(place(node).ok()??.to_string().into()));
    name.filter(|name| !name.is_empty())
}

/// The classes that say what sort of property or feature a node is, sorted by name.
pub fn specific_classes<'a>(node: &Node<'a>) -> Vec<(Name, Node<'a>)> {
    let is_general =
        |key: &str| ["el:", "rdf:", "rdfs:", "owl:"].iter().any(|prefix| key.starts_with(prefix));
    let classes = node.all("rdf:type").filter(|class| class.key().is_some_and(|key| !is_general(&key)));
    let mut named: Vec<_> = classes.filter_map(|class| Some((class.name()?, class))).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    named
}

pub fn read(node: &Node) -> Result<FeatureFacts, Flaw> {
    let typed = specific_classes(node).into_iter().map(|(name, _)| Ok(name));
    let named = node
        .all("el:class")
        .map(|class| value::name(&class).map_err(|form| node.misfit("el:class", &class, form)));
    Ok(FeatureFacts { classes: typed.chain(named).collect::<Result<_, _>>()?, place: place(node)? })
}

pub fn place(node: &Node) -> Result<Option<Place>, Flaw> {
    let located = |key| -> Result<Option<Place>, Flaw> {
        let mut places = Vec::new();
        for location in node.all(key) {
            places.extend(own_place(&location)?);
        }
        places.sort();
        match places[..] {
            [first, .., last] if !first.is_same(last) => {
                let cause = format!("{node} is both at {first} and at {last}");
                Err(Flaw::new(cause, format!("keep one {}", node.spelling(key))))
            }
            _ => Ok(places.first().copied()),
        }
    };
    if let Some(place) = own_place(node)? {
        return Ok(Some(place));
    }
    match (located("sao:beginsAtLocation")?, located("sao:endsAtLocation")?) {
        (Some(first), last) => Ok(Some(segment(first.start, last.map(|last| last.start)))),
        (None, Some(_)) => Err(no_start(node)),
        (None, None) => located("geo:location"),
    }
}

fn no_start(node: &Node) -> Flaw {
    Flaw::new(format!("{node} has an end but no start"), "give the coordinates of its start")
}

/// One dialect writes a point as a segment of no length, and must match the other's point.
fn segment(start: Point, end: Option<Point>) -> Place {
    Place { start, end: end.filter(|end| *end != start) }
}

fn own_place(node: &Node) -> Result<Option<Place>, Flaw> {
    let end = point(node, "el:endLatitude", "el:endLongitude")?;
    match point(node, "geo:lat", "geo:long")? {
        Some(start) if node.spelling("el:endLatitude") == "el:endLatitude" => Ok(Some(Place { start, end })),
        Some(start) => Ok(Some(segment(start, end))),
        None if end.is_some() => Err(no_start(node)),
        None => {
            let Some(shape) = node.one("gsp:asWKT")? else { return Ok(None) };
            let place = shape.text().and_then(well_known_text);
            if place.is_none() {
                node.warn("a gsp:asWKT that is not a POINT or LINESTRING in WGS 84 gives no location".into());
            }
            Ok(place)
        }
    }
}

fn point(node: &Node, latitude: &str, longitude: &str) -> Result<Option<Point>, Flaw> {
    let degrees = |key, limit: f64, form| {
        node.get(key, |value| value::number(value).ok().filter(|d| d.abs() <= limit).ok_or(form))
    };
    let north = degrees(latitude, 90.0, "degrees from -90 to 90, such as 56.15")?;
    let east = degrees(longitude, 180.0, "degrees from -180 to 180, such as 10.2")?;
    match (north, east) {
        (Some(north), Some(east)) => Ok(Some(Point::new(north, east))),
        (None, None) => Ok(None),
        _ => Err(Flaw::new(
            format!("{node} has only one of its two coordinates"),
            format!("give {latitude} and {longitude}"),
        )),
    }
}

/// Longitude comes first, except under EPSG 4326.
fn well_known_text(text: &str) -> Option<Place> {
    let (system, shape) = text.split_once('>').unwrap_or(("CRS84", text));
    let latitude_first = system.ends_with("/4326");
    let (kind, points) = shape.trim().strip_suffix(')')?.split_once('(')?;
    let point = |text: &str| {
        let mut numbers = text.split_whitespace().map(|number| number.parse::<f64>().ok());
        let (a, b) = (numbers.next()??, numbers.next()??);
        let (north, east) = if latitude_first { (a, b) } else { (b, a) };
        (north.abs() <= 90.0 && east.abs() <= 180.0).then(|| Point::new(north, east))
    };
    let points: Vec<Point> = points.split(',').map(point).collect::<Option<_>>()?;
    match (kind.split_whitespace().next()?.to_ascii_uppercase().as_str(), &points[..]) {
        _ if !latitude_first && !system.ends_with("CRS84") => None,
        ("POINT", &[start]) => Some(Place { start, end: None }),
        ("LINESTRING", &[start, .., end]) => Some(segment(start, Some(end))),
        _ => None,
    }
}
