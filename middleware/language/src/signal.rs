//! Signals, and the ways to point at features.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_model::{Area, Feature, Name, Place, Point, Selection, Signal};

use crate::cursor::{Cursor, Parsed};
use crate::translation::Obstacle;
use crate::{hint, limits, name, quantity, sparql};

const FORM: &str = "write a signal as property@feature with no spaces, as in speed@ring";
const POINT_FORM: &str = "write a point as (latitude, longitude), as in (56.15, 10.2)";

/// What the parts of one pattern have in common.
#[derive(Default)]
pub struct Scope {
    /// That of `for each`, if there is one.
    pub variable: Option<Name>,
    pub is_used: bool,
    /// The first part that `engine sparql` cannot translate. That clause comes after the pattern.
    pub obstacle: Option<(Range<usize>, Obstacle)>,
    pub labels: BTreeSet<Name>,
    /// How many sets and places there have been.
    pub searches: usize,
}

impl Scope {
    pub fn note(&mut self, span: Range<usize>, obstacle: Option<Obstacle>) {
        self.obstacle = self.obstacle.take().or(Some(span).zip(obstacle));
    }
}

/// Parses a signal of a single feature.
pub fn signal(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Signal> {
    let start = cursor.position();
    let signal = signal_or_set(cursor, scope)?;
    if matches!(signal.feature, Feature::Among(_)) {
        let remedy = "aggregate it, as in avg(speed@[each in Road] over 5m), or use `for each`";
        return Err(cursor.refuse(start, "a set of features can only be read by an aggregate", remedy));
    }
    Ok(signal)
}

pub fn signal_or_set(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Signal> {
    let property = name::name(cursor, "a signal", FORM)?;
    if !cursor.is_adjacent() || !cursor.eat("@") || !cursor.is_adjacent() {
        return Err(cursor.expected("`@` and a feature straight after the property", FORM));
    }
    Ok(Signal { property, feature: feature(cursor, scope)?, unit: None })
}

pub fn feature(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Feature> {
    let (start, feature) = (cursor.position(), any_feature(cursor, scope)?);
    scope.searches += usize::from(matches!(feature, Feature::At { .. } | Feature::Among(_)));
    if scope.searches > limits::SEARCHES {
        let cause = format!("the pattern has more than {} places and sets", limits::SEARCHES);
        return Err(cursor.refuse(start, cause, "name the features, or use `for each`"));
    }
    Ok(feature)
}

fn any_feature(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Feature> {
    if cursor.sees("$") {
        return variable(cursor, scope).map(Feature::Variable);
    }
    if cursor.sees("(") {
        return Ok(Feature::At { place: place(cursor)?, metres: None });
    }
    if cursor.eat("[") {
        const SET: &str = "write [each in CLASS within 50 m of (56.15, 10.2), (56.16, 10.2) either way matching { ... }], \
             with any of these tests in that order";
        cursor.expect("each", SET)?;
        let selection = selection(cursor, "feature")?;
        cursor.expect("]", SET)?;
        return Ok(Feature::Among(Box::new(selection)));
    }
    if cursor.called().is_some() && cursor.eat("nearest") {
        const NEAREST: &str = "write nearest((56.15, 10.2), 50 m)";
        cursor.expect("(", NEAREST)?;
        let place = place(cursor)?;
        cursor.expect(",", NEAREST)?;
        let metres = Some(quantity::distance(cursor)?);
        cursor.expect(")", NEAREST)?;
        return Ok(Feature::At { place, metres });
    }
    if cursor.called().is_some() && cursor.eat("stream") {
        const STREAM: &str = "name a request or a service, as in total@stream(busy-roads)";
        cursor.expect("(", STREAM)?;
        let stream = name::name(cursor, "a stream", STREAM)?;
        cursor.expect(")", STREAM)?;
        return Ok(Feature::Stream(stream));
    }
    name::name(cursor, "a feature", FORM).map(Feature::Named)
}

fn variable(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Name> {
    let start = cursor.position();
    let variable = name::variable(cursor)?;
    let remedy = match &scope.variable {
        Some(declared) if *declared == variable => {
            scope.is_used = true;
            return Ok(variable);
        }
        Some(declared) => format!("did you mean `${declared}`?"),
        None => "name a feature or, in a request, declare it: detect NAME for each $variable: ...".into(),
    };
    Err(cursor.refuse(start, format!("{} is not declared", hint::shown(&format!("${variable}"))), &remedy))
}

/// Parses a selection of features. `variable` is the one that names the features in a SPARQL pattern.
pub fn selection(cursor: &mut Cursor, variable: &str) -> Parsed<Selection> {
    let mut selection = Selection::default();
    if cursor.eat("in") {
        selection.class = Some(name::name(cursor, "a class", "name a class, as in `in RoadSegment`")?);
    }
    if cursor.eat("within") {
        let metres = quantity::distance(cursor)?;
        cursor.expect("of", "write `within 50 m of (56.15, 10.2)`")?;
        let mut path = vec![point(cursor)?];
        while cursor.eat(",") {
            if path.len() == limits::POINTS {
                let cause = format!("the route has more than {} points", limits::POINTS);
                return Err(cursor.refuse_next(cause, "keep only those at which it turns"));
            }
            path.push(point(cursor)?);
        }
        let either_way = cursor.eat("either");
        if either_way {
            cursor.expect("way", "write `either way` after the route's last point")?;
        }
        // A circle has no direction, so the words add nothing to it.
        selection.area = Some(Area { either_way: either_way && path.len() > 1, path, metres });
    }
    if cursor.eat("matching") {
        selection.matching = Some(sparql::group(cursor, variable)?);
    }
    Ok(selection)
}

fn place(cursor: &mut Cursor) -> Parsed<Box<Place>> {
    let start = point(cursor)?;
    let end = cursor.eat("to").then(|| point(cursor)).transpose()?;
    Ok(Box::new(Place { start, end }))
}

fn point(cursor: &mut Cursor) -> Parsed<Point> {
    cursor.expect("(", POINT_FORM)?;
    let latitude = degrees(cursor, "latitude", 90.0)?;
    cursor.expect(",", POINT_FORM)?;
    let longitude = degrees(cursor, "longitude", 180.0)?;
    cursor.expect(")", POINT_FORM)?;
    Ok(Point::new(latitude, longitude))
}

fn degrees(cursor: &mut Cursor, what: &str, most: f64) -> Parsed<f64> {
    let start = cursor.position();
    let degrees = quantity::number(cursor, POINT_FORM)?;
    if degrees.abs() > most {
        return Err(cursor.refuse(start, format!("a {what} lies from -{most} to {most}"), POINT_FORM));
    }
    Ok(degrees)
}
