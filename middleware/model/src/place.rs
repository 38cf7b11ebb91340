//! Where features are, and ways to choose among them.

use crate::route::Route;
use crate::{Name, Number};

const METRES_PER_DEGREE: f64 = 6_371_008.8 * std::f64::consts::PI / 180.0;

/// WGS 84 degrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub latitude: Number,
    pub longitude: Number,
}

/// A point, or a directed segment such as one side of a road.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub start: Point,
    pub end: Option<Point>,
}

/// Everything within `metres` of a path. A path of one point makes a circle, and a longer one a route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Area {
    pub path: Vec<Point>,
    pub metres: Number,
    /// Whether a route also holds the segments that do not run its way. False for a circle.
    pub either_way: bool,
}

/// The features that pass every test given. With none given, all features.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selection {
    pub class: Option<Name>,
    pub area: Option<Area>,
    /// A SPARQL group pattern, without its braces. Its variable of the request's `for each`, or
    /// `?feature` in a set of features, names the features.
    pub matching: Option<Name>,
}

impl Point {
    /// Coordinates that differ by no more than this are one place.
    pub const TOLERANCE: f64 = 1.001e-9;

    pub fn new(latitude: f64, longitude: f64) -> Self {
        Self { latitude: latitude.into(), longitude: longitude.into() }
    }

    pub(crate) fn is_same(self, other: Self) -> bool {
        (self.latitude - other.latitude).abs() <= Self::TOLERANCE
            && (self.longitude - other.longitude).abs() <= Self::TOLERANCE
    }

    /// The great-circle distance.
    pub fn metres_to(self, other: Self) -> f64 {
        let half = |degrees: Number| (degrees.to_radians() / 2.0).sin().powi(2);
        let cosines = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let haversine =
            half(self.latitude - other.latitude) + cosines * half(self.longitude - other.longitude);
        (2.0 * haversine.sqrt().min(1.0).asin()).to_degrees() * METRES_PER_DEGREE
    }

    /// The metres east and north from here to `other`, on a flat map, which is exact enough for a city.
    pub(crate) fn offset_to(self, other: Self) -> [f64; 2] {
        let east = self.degrees_east_to(other) * self.latitude.to_radians().cos();
        [east, other.latitude.0 - self.latitude.0].map(|degrees| degrees * METRES_PER_DEGREE)
    }

    fn degrees_east_to(self, other: Self) -> f64 {
        (other.longitude.0 - self.longitude.0 + 540.0).rem_euclid(360.0) - 180.0
    }

    /// The point of a segment that is nearest to this one, and how far along it that lies, from 0 to 1.
    pub(crate) fn project(self, from: Self, to: Self) -> (Self, f64) {
        let squeeze = self.latitude.to_radians().cos();
        let east = |p: Self| from.degrees_east_to(p);
        let north = |p: Self| p.latitude.0 - from.latitude.0;
        let dot = |a: Self, b: Self| east(a) * east(b) * squeeze * squeeze + north(a) * north(b);
        let share = if dot(to, to) > 0.0 { (dot(self, to) / dot(to, to)).clamp(0.0, 1.0) } else { 0.0 };
        (Self::new(from.latitude.0 + share * north(to), from.longitude.0 + share * east(to)), share)
    }

    fn metres_to_segment(self, from: Self, to: Self) -> f64 {
        self.metres_to(self.project(from, to).0)
    }
}

impl Place {
    pub fn is_same(self, other: Self) -> bool {
        self.start.is_same(other.start)
            && match (self.end, other.end) {
                (Some(a), Some(b)) => a.is_same(b),
                (a, b) => a.is_none() && b.is_none(),
            }
    }

    /// Between two segments, the larger of the distances between their starts and between their
    /// ends, so that the other side of a road is not near.
    pub fn metres_to(self, other: Self) -> f64 {
        match (self.end, other.end) {
            (Some(a), Some(b)) => self.start.metres_to(other.start).max(a.metres_to(b)),
            (Some(end), None) => other.start.metres_to_segment(self.start, end),
            (None, end) => self.start.metres_to_segment(other.start, end.unwrap_or(other.start)),
        }
    }
}

impl Area {
    /// A circle holds what touches it. A route holds a point that is near it, and a segment that is near
    /// it at both ends and, unless `either_way` is set, runs its way.
    pub fn holds(&self, place: Place) -> bool {
        if let [centre] = self.path[..] {
            return place.metres_to(Place { start: centre, end: None }) <= self.metres.0;
        }
        let on_route = |point: Point| {
            self.path.windows(2).any(|leg| point.metres_to_segment(leg[0], leg[1]) <= self.metres.0)
        };
        if !on_route(place.start) || !place.end.is_none_or(on_route) {
            return false;
        }
        match place.end {
            Some(end) if !self.either_way && !end.is_same(place.start) => {
                Route::new(&self.path, self.metres.0).is_none_or(|route| route.leads(place.start, end))
            }
            _ => true,
        }
    }
}
