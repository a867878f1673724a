//! Linear conditions under which a piecewise polynomial is nowhere negative, on the whole line.
//!
//! A polynomial lies above the least of its Bernstein coefficients on an interval. Up to degree
//! one that is exact. Otherwise the interval is cut into parts, and the gap closes as the square of
//! their length. Beyond the breaks, the coefficients in the distance from the end must be positive.

use crate::linalg::sparse::SparseRows;

/// Intervals have enough parts to cut the whole range into so many, within these limits.
const RESOLUTION: usize = 700;
const PARTS: (usize, usize) = (12, 64);

/// The pieces between `breaks`, with one more beyond each end. Each is given by its Taylor
/// coefficients in `(x - centre) / span`.
pub struct Pieces<'a> {
    breaks: &'a [f64],
    pub centres: Vec<f64>,
    pub span: f64,
}

/// The coefficients of the product of `1 + a t` over the `arguments`.
fn symmetric_sums(arguments: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sums = vec![1.0];
    for argument in arguments {
        sums.push(0.0);
        (1..sums.len())
            .rev()
            .for_each(|k| sums[k] += argument * sums[k - 1]);
    }
    sums
}

fn binomials(count: usize) -> Vec<f64> {
    symmetric_sums(std::iter::repeat_n(1.0, count))
}

impl<'a> Pieces<'a> {
    pub fn new(breaks: &'a [f64]) -> Self {
        let (low, high) = (breaks[0], breaks[breaks.len() - 1]);
        let span = high - low;
        let mut centres = vec![low - span / 16.0];
        centres.extend(
            breaks
                .windows(2)
                .map(|two| two[0] + 0.5 * (two[1] - two[0])),
        );
        centres.push(high + span / 16.0);
        Self {
            breaks,
            centres,
            span,
        }
    }

    fn offset(&self, piece: usize, position: usize) -> f64 {
        (self.breaks[position] - self.centres[piece]) / self.span
    }

    /// In order along the line. The columns are `degree + 1` coefficients for each piece in turn.
    pub fn nonnegative(&self, degree: usize) -> SparseRows {
        let (size, last) = (degree + 1, self.breaks.len());
        let mut rows = SparseRows::new(size * self.centres.len());
        let beyond = |rows: &mut SparseRows, piece: usize, end: f64| {
            for power in 0..size {
                let outward = (-end.signum()).powi(power as i32);
                rows.push_row((power..size).map(|j| {
                    let shifted = binomials(j)[power] * end.powi((j - power) as i32);
                    (piece * size + j, outward * shifted)
                }));
            }
        };
        beyond(&mut rows, 0, self.offset(0, 0));
        let parts = (RESOLUTION / (last - 1)).clamp(PARTS.0, PARTS.1);
        let (parts, counts) = (if degree < 2 { 1 } else { parts }, binomials(degree));
        for piece in 1..last {
            let (from, to) = (self.offset(piece, piece - 1), self.offset(piece, piece));
            let at = |part: usize| from + (to - from) * part as f64 / parts as f64;
            for part in 0..parts {
                // Where two parts meet, the coefficient is between its neighbours.
                for i in usize::from(part > 0)..degree + usize::from(part + 1 == parts) {
                    let blossom = (0..degree).map(|k| at(part + usize::from(k < i)));
                    let weights = symmetric_sums(blossom).into_iter().zip(&counts);
                    rows.push_row((piece * size..).zip(weights.map(|(sum, count)| sum / count)));
                }
            }
        }
        beyond(&mut rows, last, self.offset(last, last - 1));
        rows
    }

    /// For pieces that are constant: no step is downwards.
    pub fn rising_steps(&self) -> SparseRows {
        let mut rows = SparseRows::new(self.centres.len());
        (1..self.centres.len()).for_each(|piece| rows.push_row([(piece - 1, -1.0), (piece, 1.0)]));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The least condition on `height + (x - 0.3)^2`.
    fn least(height: f64) -> f64 {
        let pieces = Pieces::new(&[0.0, 1.0]);
        let taylor = |x: &f64| [height + (x - 0.3).powi(2), 2.0 * (x - 0.3), 1.0];
        let coefficients: Vec<f64> = pieces.centres.iter().flat_map(taylor).collect();
        let values = pieces.nonnegative(2).times(&coefficients);
        values.into_iter().fold(f64::INFINITY, f64::min)
    }

    #[test]
    fn conditions_are_sufficient_and_nearly_necessary() {
        assert!(least(-1e-9) < 0.0);
        assert!(least(0.25 / (PARTS.1 * PARTS.1) as f64) >= 0.0);
    }
}
