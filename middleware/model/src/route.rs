//! Whether a directed segment runs the way of a route.

use crate::Point;

/// The cosine of 60°. A segment at a wider angle to the route crosses it.
const LEAST_COSINE: f64 = 0.5;
/// How many times longer than the straight line between its ends a road may be. Winding city roads
/// reach 2.5, and the way around three sides of a block is 3.
const MOST_DETOUR: f64 = 2.6;

/// A path of two distinct points or more, and how far from it a point may lie.
pub(crate) struct Route {
    points: Vec<Point>,
    metres: f64,
}

/// A place at which the route comes closest to a point. One that doubles back or loops has several.
struct Approach {
    nearest: Point,
    /// The number of the leg that it lies on.
    leg: usize,
    /// In metres from the route's start.
    along: f64,
}

impl Route {
    /// None if all the points are one, so that it has no direction.
    pub fn new(path: &[Point], metres: f64) -> Option<Self> {
        let mut points = path.to_vec();
        points.dedup_by(|a, b| a.is_same(*b));
        (points.len() > 1).then_some(Self { points, metres })
    }

    /// Whether it passes `start` and then `end`, as a road between the two would.
    pub fn leads(&self, start: Point, end: Point) -> bool {
        let Some(forward) = self.shortest_stretch(start, end) else { return false };
        // A loop also leads from each road's end back to its start, but the long way round.
        let backward = self.shortest_stretch(end, start).unwrap_or(f64::INFINITY);
        forward <= backward.min(MOST_DETOUR * start.metres_to(end)) + 2.0 * self.metres
    }

    /// The length of the shortest part of the route that goes from near `start` to near `end`, in their direction.
    fn shortest_stretch(&self, start: Point, end: Point) -> Option<f64> {
        let arrivals = self.approaches(end);
        let stretch = |from: Approach| {
            let later = &arrivals[arrivals.partition_point(|to| to.along < from.along)..];
            // At a sharp bend the first may lie on the wrong leg.
            let mut aligned =
                later.iter().take(2).filter(|to| is_aligned(self.heading(&from, to), start.offset_to(end)));
            aligned.next().map(|to| to.along - from.along)
        };
        self.approaches(start).into_iter().filter_map(stretch).min_by(f64::total_cmp)
    }

    fn heading(&self, from: &Approach, to: &Approach) -> [f64; 2] {
        if from.leg == to.leg {
            self.points[from.leg].offset_to(self.points[from.leg + 1])
        } else {
            from.nearest.offset_to(to.nearest)
        }
    }

    /// The local minima of the distance from `point` that are near enough, in the route's order.
    fn approaches(&self, point: Point) -> Vec<Approach> {
        let projected: Vec<_> = self.points.windows(2).map(|leg| point.project(leg[0], leg[1])).collect();
        let (mut found, mut travelled) = (Vec::new(), 0.0);
        for (leg, &(nearest, share)) in projected.iter().enumerate() {
            let length = self.points[leg].metres_to(self.points[leg + 1]);
            let was_nearing = share > 0.0 || leg == 0;
            let then_recedes = share < 1.0 || projected.get(leg + 1).is_none_or(|next| next.1 == 0.0);
            if was_nearing && then_recedes && point.metres_to(nearest) <= self.metres {
                found.push(Approach { nearest, leg, along: travelled + share * length });
            }
            travelled += length;
        }
        found
    }
}

fn is_aligned([a_east, a_north]: [f64; 2], [b_east, b_north]: [f64; 2]) -> bool {
    a_east * b_east + a_north * b_north > LEAST_COSINE * a_east.hypot(a_north) * b_east.hypot(b_north)
}

#[cfg(test)]
mod tests {
    use crate::{Area, Place, Point};

    /// Metres east and north of a place on the equator.
    type Spot = (i32, i32);

    fn point((east, north): Spot) -> Point {
        Point::new(f64::from(north) / 111_195.0, f64::from(east) / 111_195.0)
    }

    /// Whether a route that is 50 m wide to each side holds the segment, and whether it holds its reverse.
    fn holds(path: &[Spot], start: Spot, end: Spot) -> [bool; 2] {
        let path = path.iter().copied().map(point).collect();
        let area = Area { path, metres: 50.0.into(), either_way: false };
        [(start, end), (end, start)].map(|(a, b)| area.holds(Place { start: point(a), end: Some(point(b)) }))
    }

    const FORWARD: [bool; 2] = [true, false];
    const BOTH: [bool; 2] = [true, true];
    const NEITHER: [bool; 2] = [false, false];

    #[test]
    fn a_straight_route_holds_its_own_direction_however_it_is_sampled() {
        let dense: Vec<Spot> = (0..=100).flat_map(|step| [(0, step * 10); 2]).collect();
        for path in [&[(0, 0), (0, 1000)][..], &dense] {
            assert_eq!(holds(path, (0, 0), (0, 1000)), FORWARD);
            assert_eq!(holds(path, (20, 503), (22, 518)), FORWARD, "shorter than the route is wide");
            assert_eq!(holds(path, (0, -30), (0, 1030)), FORWARD, "past both ends");
            assert_eq!(holds(path, (0, 1010), (0, 1040)), FORWARD, "just beyond the end");
            assert_eq!(holds(path, (0, 500), (0, 1100)), NEITHER, "it goes on");
            assert_eq!(holds(path, (-30, 495), (30, 505)), NEITHER, "a short cross street");
            assert_eq!(holds(path, (10, 500), (10, 500)), BOTH, "it has no direction");
        }
    }

    #[test]
    fn a_bend_is_followed() {
        let path = [(0, 0), (0, 1000), (1000, 1000), (1000, 200)];
        assert_eq!(holds(&path, (0, 0), (0, 1000)), FORWARD);
        assert_eq!(holds(&path, (1000, 1000), (1000, 200)), FORWARD, "against the first leg");
        assert_eq!(holds(&path, (0, 500), (500, 1000)), FORWARD, "around the corner");
        assert_eq!(holds(&path, (5, 990), (10, 995)), FORWARD, "inside the corner");
        assert_eq!(holds(&path, (20, 970), (600, 1000)), FORWARD, "from inside the corner");
        assert_eq!(holds(&path, (0, 400), (1000, 400)), FORWARD, "a road that winds");
        assert_eq!(holds(&[(0, 0), (0, 1000), (300, 1000), (300, 0)], (0, 500), (300, 500)), NEITHER);
    }

    #[test]
    fn a_route_that_doubles_back_holds_both_directions_where_it_does() {
        let path = [(0, 0), (0, 1000), (0, 500)];
        assert_eq!(holds(&path, (0, 500), (0, 1000)), BOTH);
        assert_eq!(holds(&path, (0, 600), (0, 700)), BOTH);
        assert_eq!(holds(&path, (0, 960), (0, 990)), BOTH);
        assert_eq!(holds(&path, (0, 0), (0, 400)), FORWARD);
        assert_eq!(holds(&path, (0, 0), (0, 1000)), FORWARD);
    }

    #[test]
    fn a_loop_does_not_hold_the_other_way_round() {
        let square = [(0, 0), (0, 1000), (1000, 1000), (1000, 0), (0, 0)];
        let triangle = [(0, 0), (1000, 1000), (1000, 0), (0, 0)];
        for path in [&square[..], &triangle] {
            for leg in path.windows(2) {
                assert_eq!(holds(path, leg[0], leg[1]), FORWARD, "{leg:?}");
            }
        }
    }

    #[test]
    fn a_route_may_cross_the_antimeridian() {
        let ends = [Point::new(-16.8, 179.99), Point::new(-16.8, -179.99)];
        let area = Area { path: ends.into(), metres: 50.0.into(), either_way: false };
        assert!(area.holds(Place { start: ends[0], end: Some(ends[1]) }));
        assert!(!area.holds(Place { start: ends[1], end: Some(ends[0]) }));
    }
}
