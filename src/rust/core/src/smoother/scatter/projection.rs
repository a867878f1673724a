//! Least-squares projection on the polynomials over the distinct x.
//!
//! Uses the orthogonal polynomials of the knots, p_(j+1) = (t - a_j) p_j - b_j p_(j-1) (Forsythe
//! 1957), in t = (x - origin) times the scale. Costs O(n m^2).

use crate::linalg::vector::sum_pairs;
use crate::smoother::MAX_ORDER;
use nalgebra::DMatrix;

const BLOCK: usize = 128;

pub struct Projection {
    origin: f64,
    scale: f64,
    /// a_j and b_j
    recurrence: Vec<(f64, f64)>,
    /// The sum of squares of each p_j.
    pub norms: Vec<f64>,
    /// Column j holds the coefficients of p_j in raw powers of x.
    pub powers: DMatrix<f64>,
}

impl Projection {
    pub fn new(times: &[f64], order: usize, scale: f64) -> Self {
        let mut projection = Self {
            origin: times[0],
            scale,
            recurrence: Vec::with_capacity(order),
            norms: Vec::with_capacity(order),
            powers: DMatrix::identity(order, order),
        };
        for degree in 0..order {
            let (mut norm, mut moment) = (0.0, 0.0);
            projection.by_block(times, |first, j, values| {
                if j == degree {
                    norm += sum_pairs(values, values, |p, _| p * p);
                }
                if j == degree && degree + 1 < order {
                    let origin = times[0];
                    moment += sum_pairs(values, &times[first..], |p, x| p * p * (x - origin));
                }
            });
            let ratio = projection.norms.last().map_or(0.0, |last| norm / last);
            projection.norms.push(norm);
            if degree + 1 < order {
                let centre = scale * moment / norm;
                projection.recurrence.push((centre, ratio));
                let powers = &mut projection.powers;
                for i in 0..=degree + 1 {
                    let shifted = i.checked_sub(1).map_or(0.0, |i| powers[(i, degree)]);
                    powers[(i, degree + 1)] = scale * shifted
                        - (scale * times[0] + centre) * powers[(i, degree)]
                        - ratio * powers[(i, degree.saturating_sub(1))];
                }
            }
        }
        projection
    }

    /// Visits the values of each polynomial known so far, with the first row of the block and the
    /// degree. They are zero at all but the first of tied rows.
    #[inline(always)]
    fn by_block(&self, times: &[f64], mut visit: impl FnMut(usize, usize, &[f64])) {
        let (mut first_buffer, mut second_buffer) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (first, block) in (0..).step_by(BLOCK).zip(times.chunks(BLOCK)) {
            let mut current = &mut first_buffer[..block.len()];
            let mut previous = &mut second_buffer[..block.len()];
            current[0] = f64::from(u8::from(first == 0 || times[first - 1] < block[0]));
            for (value, (from, to)) in current[1..].iter_mut().zip(block.iter().zip(&block[1..])) {
                *value = if from < to { 1.0 } else { 0.0 };
            }
            visit(first, 0, current);
            for (j, &(centre, ratio)) in self.recurrence.iter().enumerate() {
                for ((next, value), time) in previous.iter_mut().zip(current.iter()).zip(block) {
                    *next = ((time - self.origin) * self.scale - centre) * value - ratio * *next;
                }
                std::mem::swap(&mut current, &mut previous);
                visit(first, j + 1, current);
            }
        }
    }

    /// The coefficients of the p_j for a curve's values at the rows.
    pub fn project(&self, times: &[f64], curve: &[f64]) -> [f64; MAX_ORDER] {
        let mut coefficients = [0.0; MAX_ORDER];
        self.by_block(times, |first, j, values| {
            coefficients[j] +=
                sum_pairs(values, &curve[first..], |p, value| p * value) / self.norms[j];
        });
        coefficients
    }

    /// The weight in each coefficient of the curve's value at a knot.
    pub fn shares(&self, time: f64, shares: &mut [f64]) {
        let (t, mut current, mut previous) = ((time - self.origin) * self.scale, 1.0, 0.0);
        shares[0] = 1.0 / self.norms[0];
        for (j, &(centre, ratio)) in self.recurrence.iter().enumerate() {
            (current, previous) = ((t - centre) * current - ratio * previous, current);
            shares[j + 1] = current / self.norms[j + 1];
        }
    }

    /// The mean of t over the knots, if the order is above one.
    pub fn centre(&self) -> f64 {
        self.recurrence[0].0
    }
}
