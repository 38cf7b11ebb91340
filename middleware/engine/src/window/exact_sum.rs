//! A sum with no rounding error, so that taking a number out again leaves no trace of it.
//!
//! The value is kept as floats that do not overlap (Shewchuk, "Adaptive Precision Floating-Point
//! Arithmetic", 1997). Sensor data need one to three of them. An aggregate therefore depends only on
//! the readings in its window, and not on how long it has been running.

use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub(crate) struct ExactSum {
    /// Not zero, and in order of magnitude.
    parts: SmallVec<[f64; 4]>,
}

/// The rounded sum, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_share = sum - a;
    (sum, (a - (sum - b_share)) + (b - b_share))
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, number: f64) {
        // Whole numbers, the usual case, add up without loss.
        if let [only] = self.parts.as_mut_slice() {
            let (sum, lost) = two_sum(*only, number);
            if lost == 0.0 && sum != 0.0 {
                *only = sum;
                return;
            }
        }
        self.grow(number);
    }

    fn grow(&mut self, mut carry: f64) {
        let parts = self.parts.as_mut_slice();
        let mut kept = 0;
        for index in 0..parts.len() {
            let (sum, lost) = two_sum(carry, parts[index]);
            carry = sum;
            if lost != 0.0 {
                parts[kept] = lost;
                kept += 1;
            }
        }
        self.parts.truncate(kept);
        if carry != 0.0 {
            self.parts.push(carry);
        }
    }

    pub fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        self.add(a.mul_add(b, -product));
        self.add(product);
    }

    /// `count * products - a * b`: the covariance of two series, times their count squared.
    pub fn spread(count: f64, products: &Self, a: &Self, b: &Self) -> f64 {
        let mut result = Self::default();
        products.parts.iter().for_each(|part| result.add_product(count, *part));
        for left in &a.parts {
            b.parts.iter().for_each(|right| result.add_product(-left, *right));
        }
        result.value()
    }

    /// The sum, correctly rounded.
    #[inline]
    pub fn value(&self) -> f64 {
        let mut rest = self.parts.iter().rev();
        let mut total = rest.next().copied().unwrap_or(0.0);
        while let Some(part) = rest.next() {
            let (sum, lost) = two_sum(total, *part);
            total = sum;
            if lost != 0.0 {
                // Exactly halfway between two floats: the smaller parts say which way to go.
                let halfway = (total + 2.0 * lost) - total == 2.0 * lost;
                let beyond = rest.next().is_some_and(|smaller| (*smaller < 0.0) == (lost < 0.0));
                return if halfway && beyond { total + 2.0 * lost } else { total };
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::ExactSum;

    fn sum(numbers: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        numbers.iter().for_each(|number| sum.add(*number));
        sum.value()
    }

    #[test]
    fn a_number_that_is_taken_out_leaves_no_trace() {
        assert_eq!(sum(&[1e17, 0.1, 0.2, -1e17, -0.2]), 0.1);
    }

    #[test]
    fn the_value_is_correctly_rounded() {
        assert_eq!(sum(&[0.1; 10]), 1.0);
        assert_eq!(sum(&[1e-16, 1.0, 1e16]), 1e16 + 2.0);
    }
}
