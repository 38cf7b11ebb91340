//! Robust linear regression, which tolerates outliers.

use super::median;

/// Tukey's constant, at which the fit is 95% as efficient as least squares on normal errors.
const BISQUARE: f64 = 4.685;
/// The standard deviation of normal errors, for a median absolute error of 1.
const NORMAL_SCALE: f64 = 1.4826;
const ITERATIONS: usize = 8;

/// `y = slope * x + intercept`
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    pub slope: f64,
    pub intercept: f64,
}

impl Line {
    pub const IDENTITY: Self = Self { slope: 1.0, intercept: 0.0 };

    /// Theil's estimate, refined by least squares with Tukey's bisquare weights. None if the line is horizontal or
    /// vertical.
    pub fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let mut line = Self::theil(points)?;
        for _ in 0..ITERATIONS {
            let limit = BISQUARE * line.error(points);
            let weight = |point: &(f64, f64)| (1.0 - (line.residual(point) / limit).powi(2)).max(0.0).powi(2);
            let Some(better) = Self::least_squares(points, weight) else { break };
            line = better;
        }
        Some(line).filter(Self::is_sound)
    }

    pub fn at(&self, x: f64) -> f64 {
        self.slope * x + self.intercept
    }

    /// The standard deviation of its errors, excluding outliers.
    pub fn error(&self, points: &[(f64, f64)]) -> f64 {
        NORMAL_SCALE * median(&mut Vec::from_iter(points.iter().map(|point| self.residual(point).abs())))
    }

    fn residual(&self, (x, y): &(f64, f64)) -> f64 {
        y - self.at(*x)
    }

    fn is_sound(&self) -> bool {
        self.slope.is_normal() && self.intercept.is_finite()
    }

    /// The median slope from each point in the lower half of the x to its counterpart in the upper half.
    fn theil(points: &[(f64, f64)]) -> Option<Self> {
        let mut sorted = points.to_vec();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (lower, upper) = sorted.split_at(sorted.len().div_ceil(2));
        let slopes = lower.iter().zip(upper).map(|(a, b)| (b.1 - a.1) / (b.0 - a.0));
        let mut slopes: Vec<_> = slopes.filter(|slope| slope.is_finite()).collect();
        let slope = (!slopes.is_empty()).then(|| median(&mut slopes))?;
        let intercept = median(&mut Vec::from_iter(points.iter().map(|(x, y)| y - slope * x)));
        Some(Self { slope, intercept })
    }

    fn least_squares(points: &[(f64, f64)], weight: impl Fn(&(f64, f64)) -> f64) -> Option<Self> {
        let Moments { mean_x, mean_y, xx, xy, .. } = Moments::of(points, weight);
        Some(Self { slope: xy / xx, intercept: mean_y - xy / xx * mean_x }).filter(Self::is_sound)
    }
}

/// The means of weighted points, and the sums of their centred products.
struct Moments {
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Moments {
    fn of(points: &[(f64, f64)], weight: impl Fn(&(f64, f64)) -> f64) -> Self {
        let weights: Vec<_> = points.iter().map(weight).collect();
        let sum = |term: &dyn Fn(f64, f64) -> f64| {
            let weighted = points.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
            weighted.map(|((x, y), weight)| weight * term(*x, *y)).sum::<f64>()
        };
        let total = sum(&|_, _| 1.0);
        let (mean_x, mean_y) = (sum(&|x, _| x) / total, sum(&|_, y| y) / total);
        Self {
            mean_x,
            mean_y,
            xx: sum(&|x, _| (x - mean_x).powi(2)),
            xy: sum(&|x, y| (x - mean_x) * (y - mean_y)),
            yy: sum(&|_, y| (y - mean_y).powi(2)),
        }
    }
}

/// Spearman's rank correlation. Zero if either value is constant.
pub(super) fn correlation(points: &[(f64, f64)]) -> f64 {
    let ranks = |value: fn(&(f64, f64)) -> f64| {
        let mut sorted: Vec<_> = points.iter().map(value).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        // Equal values share the mean of their ranks.
        let rank =
            move |own| sorted.partition_point(|one| *one < own) + sorted.partition_point(|one| *one <= own);
        points.iter().map(value).map(rank).map(|rank| rank as f64)
    };
    let Moments { xx, xy, yy, .. } =
        Moments::of(&Vec::from_iter(ranks(|one| one.0).zip(ranks(|one| one.1))), |_| 1.0);
    if xx * yy > 0.0 { xy / (xx * yy).sqrt() } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wild_points_do_not_move_the_line() {
        let noisy = |x: i32| (f64::from(x), 2.0 * f64::from(x) - 30.0 + f64::from(x * 7 % 5 - 2) / 4.0);
        let mut points: Vec<_> = (0..100).map(noisy).collect();
        points.extend((0..8).flat_map(|n| [(5_000.0, f64::from(n)), (f64::from(n), 900.0)]));
        let line = Line::fit(&points).unwrap();
        assert!((line.slope - 2.0).abs() < 0.01 && (line.intercept + 30.0).abs() < 0.3, "{line:?}");
    }

    #[test]
    fn a_constant_has_no_line_and_no_correlation() {
        let points: Vec<_> = (0..30).map(|n| (7.0, f64::from(n))).collect();
        assert_eq!((Line::fit(&points), correlation(&points)), (None, 0.0));
    }

    #[test]
    fn correlation_goes_by_ranks() {
        let points = [(1.0, 1.0), (2.0, 3.0), (3.0, 2.0), (4.0, 1e9), (5.0, 1e10)];
        assert!((correlation(&points) - 0.9).abs() < 1e-12);
    }
}
