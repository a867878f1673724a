//! Transitions of `dx = M x dt + b dW` with constant `M`, over a gap `g`:
//!
//! ```text
//! matrix  X(g) = exp(M g)
//! noise   R(g) = integral from 0 to g of exp(M s) b b' exp(M's) ds
//! ```
//!
//! Both are summed as power series over a short step, which is then doubled by `X(2g) = X X` and
//! `R(2g) = R + X R X'`. Nothing depends on eigenvectors or on the units of the states, and each
//! entry keeps its own relative accuracy, however small it is. Matrices are stored by column.
//!
//! With `m` states, the coefficients cost O(m^4) once. A gap then costs O(m^2) per term, and O(m^3)
//! per doubling.

use crate::error::{Error, Result};
use nalgebra::{DMatrix, DVector};

/// The series is summed only where `rate * |gap|` is at most this.
const SHORT: f64 = 0.5;
/// Terms past the first non-zero one that a step of length `SHORT` needs.
const MOST_TERMS: usize = 19;

#[derive(Debug, Clone, PartialEq)]
pub struct Transition {
    pub matrix: DMatrix<f64>,
    pub noise: DMatrix<f64>,
}

impl Transition {
    /// This transition followed by `next`.
    pub fn then(&self, next: &Self) -> Self {
        Self {
            matrix: &next.matrix * &self.matrix,
            noise: &next.matrix * &self.noise * next.matrix.transpose() + &next.noise,
        }
    }
}

/// The transition over one gap. For a negative gap the integral runs backwards, so `-noise` is the
/// covariance of the earlier state given the later one.
pub fn transition(m: &DMatrix<f64>, b: &DVector<f64>, gap: f64) -> Result<Transition> {
    Flow::new(m, b, gap)?.transition(gap)
}

pub(super) fn finite(all: Vec<f64>) -> Result<Vec<f64>> {
    match all
        .iter()
        .fold(true, |so_far, value| so_far & value.is_finite())
    {
        true => Ok(all),
        false => Err(Error::Numerical(
            "The solution of the differential equation overflows between two times.".into(),
        )),
    }
}

/// The power series of one system, shared by any number of gaps.
#[derive(Debug, Clone)]
pub struct Flow {
    size: usize,
    /// Two with the noise, and one without.
    parts: usize,
    rate: f64,
    /// The longest step that the series covers.
    longest: f64,
    /// The series is in powers of `gap / unit`. A power of two, so its choice changes no result.
    unit: f64,
    /// For each power, the coefficients of the matrix and then those of the noise.
    coefficients: Vec<f64>,
}

impl Flow {
    /// `reach` is the rough size of the longest gap; a longer one only costs more doublings.
    pub fn new(m: &DMatrix<f64>, b: &DVector<f64>, reach: f64) -> Result<Self> {
        if b.is_empty() || m.shape() != (b.len(), b.len()) {
            return Err(Error::input(
                "The system matrix must be square, with one row per element of the forcing.",
            ));
        }
        Self::summed(m, b.as_slice(), reach)
    }

    /// With no `b` there is no noise, and `transitions` gives the matrices alone.
    pub(super) fn summed(m: &DMatrix<f64>, b: &[f64], reach: f64) -> Result<Self> {
        let (size, parts) = (m.nrows(), if b.is_empty() { 1 } else { 2 });
        if !m.iter().chain(b).chain([&reach]).all(|v| v.is_finite()) {
            return Err(Error::input("The system and its times must be finite."));
        }
        let rate = rate_bound(m);
        let reach = if reach == 0.0 { 1.0 } else { reach.abs() };
        let longest = reach.min(SHORT / rate);
        let unit = longest.log2().floor().exp2();
        let terms = parts * size + terms_needed(longest * rate);
        let (step, area) = (m.as_slice(), size * size);
        let mut coefficients = vec![0.0; terms * parts * area];
        for i in 0..size {
            coefficients[i + size * i] = 1.0;
        }
        // X' = M X and R' = M R + R M' + b b'.
        for power in 1..terms {
            let (last, next) =
                coefficients[(power - 1) * parts * area..].split_at_mut(parts * area);
            let product = |of: &[f64], i: usize, j: usize| {
                let terms = (0..size).map(|k| step[i + size * k] * unit * of[k + size * j]);
                terms.sum::<f64>()
            };
            let (share, noise) = (1.0 / power as f64, &last[area..]);
            for j in 0..size {
                for i in 0..size {
                    next[i + size * j] = product(last, i, j) * share;
                    if parts == 2 {
                        next[area + i + size * j] = match power {
                            1 => b[i] * b[j] * unit,
                            _ => (product(noise, i, j) + product(noise, j, i)) * share,
                        };
                    }
                }
            }
        }
        Ok(Self {
            size,
            parts,
            rate,
            longest,
            unit,
            coefficients,
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn transition(&self, gap: f64) -> Result<Transition> {
        let size = self.size;
        let both = self.transitions(&[gap])?;
        let (matrix, noise) = both.split_at(size * size);
        Ok(Transition {
            matrix: DMatrix::from_column_slice(size, size, matrix),
            noise: DMatrix::from_column_slice(size, size, noise),
        })
    }

    /// For each gap in turn, the matrix and then the noise: `2 m^2` numbers a gap.
    pub fn transitions(&self, gaps: &[f64]) -> Result<Vec<f64>> {
        let mut all = vec![0.0; gaps.len() * self.parts * self.size * self.size];
        // A literal size lets the compiler unroll the loops of small systems.
        match (self.size, self.parts) {
            (1, 2) => self.fill(1, 2, gaps, &mut all),
            (2, 2) => self.fill(2, 2, gaps, &mut all),
            (3, 1) => self.fill(3, 1, gaps, &mut all),
            (3, 2) => self.fill(3, 2, gaps, &mut all),
            (4, 1) => self.fill(4, 1, gaps, &mut all),
            (size, parts) => self.fill(size, parts, gaps, &mut all),
        }
        finite(all)
    }

    #[inline(always)]
    fn fill(&self, size: usize, parts: usize, gaps: &[f64], all: &mut [f64]) {
        let area = size * size;
        let mut scratch = vec![0.0; area + size];
        let (product, excess) = scratch.split_at_mut(area);
        for (k, &gap) in gaps.iter().enumerate() {
            let (done, both) = all[..(k + 1) * parts * area].split_at_mut(k * parts * area);
            if k > 0 && gap == gaps[k - 1] {
                both.copy_from_slice(&done[(k - 1) * parts * area..]);
                continue;
            }
            let (mut step, mut doublings) = (gap, 0);
            while step.abs() > self.longest && step.is_finite() {
                step *= 0.5;
                doublings += 1;
            }
            // An entry of the noise may start as late as the power 2m - 1.
            let terms = parts * size + terms_needed(step.abs() * self.rate);
            let fraction = step / self.unit;
            let series =
                self.coefficients[parts * area..terms * parts * area].chunks_exact(parts * area);
            for term in series.rev() {
                for (sum, coefficient) in both.iter_mut().zip(term) {
                    *sum = (*sum + coefficient) * fraction;
                }
            }
            let (matrix, noise) = both.split_at_mut(area);
            for i in 0..size {
                excess[i] = matrix[i + size * i];
                matrix[i + size * i] += 1.0;
            }
            for _ in 0..doublings {
                if parts == 2 {
                    double_noise(size, matrix, noise, product);
                }
                square(size, matrix, excess, product);
            }
        }
    }
}

/// A count `k` for which `(2 length)^(k + 1) / (k + 1)!` is below rounding.
fn terms_needed(length: f64) -> usize {
    const ENOUGH: [(f64, usize); 5] = [(5e-5, 3), (1e-3, 5), (6e-3, 7), (0.03, 9), (0.15, 13)];
    let enough = ENOUGH.iter().find(|entry| length <= entry.0);
    enough.map_or(MOST_TERMS, |entry| entry.1)
}

/// `R + X R X'`.
#[inline(always)]
fn double_noise(size: usize, matrix: &[f64], noise: &mut [f64], product: &mut [f64]) {
    for j in 0..size {
        for i in 0..size {
            let terms = (0..size).map(|k| matrix[i + size * k] * noise[k + size * j]);
            product[i + size * j] = terms.sum();
        }
    }
    for j in 0..size {
        for i in 0..=j {
            let terms = (0..size).map(|k| product[i + size * k] * matrix[j + size * k]);
            noise[i + size * j] += terms.sum::<f64>();
            noise[j + size * i] = noise[i + size * j];
        }
    }
}

/// `X X`. `excess` is the diagonal less one, in which a slow state of a stiff system keeps the
/// digits that repeated squaring of a number near one would lose.
#[inline(always)]
fn square(size: usize, matrix: &mut [f64], excess: &mut [f64], product: &mut [f64]) {
    for j in 0..size {
        for i in 0..size {
            let through = |k: usize| matrix[i + size * k] * matrix[k + size * j];
            product[i + size * j] = if i == j {
                let loops: f64 = (0..size).filter(|&k| k != i).map(through).sum();
                excess[i] = excess[i] * (2.0 + excess[i]) + loops;
                if excess[i].abs() < 0.5 {
                    1.0 + excess[i]
                } else {
                    through(i) + loops
                }
            } else {
                (0..size).map(through).sum()
            };
        }
    }
    matrix.copy_from_slice(product);
}

/// A bound on the norm of `M` in the best units for its states: the largest geometric mean of
/// `|M|` round a cycle (Karp 1978), times the most entries in a row.
pub(super) fn rate_bound(m: &DMatrix<f64>) -> f64 {
    let size = m.nrows();
    let logs = m.map(|entry| entry.abs().ln());
    // Entry (i, k) is the heaviest walk of k steps that ends at state i.
    let mut walks = DMatrix::<f64>::zeros(size, size + 1);
    for k in 1..=size {
        for i in 0..size {
            let arrivals = (0..size).map(|j| logs[(i, j)] + walks[(j, k - 1)]);
            walks[(i, k)] = arrivals.fold(f64::NEG_INFINITY, f64::max);
        }
    }
    let cycle_mean = |i: usize| {
        let means = (0..size).map(|k| (walks[(i, size)] - walks[(i, k)]) / (size - k) as f64);
        means.fold(f64::INFINITY, f64::min)
    };
    let heaviest = (0..size).map(cycle_mean).fold(f64::NEG_INFINITY, f64::max);
    let entries = m
        .row_iter()
        .map(|row| row.iter().filter(|v| **v != 0.0).count());
    heaviest.exp() * entries.max().unwrap_or(0) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    fn pair(rows: [f64; 4], b: [f64; 2], gap: f64) -> Result<Transition> {
        let m = DMatrix::from_row_slice(2, 2, &rows);
        transition(&m, &DVector::from_row_slice(&b), gap)
    }

    fn assert_close(found: f64, truth: f64) {
        assert_relative_eq!(found, truth, epsilon = 0.0, max_relative = 1e-12);
    }

    #[test]
    fn integrated_brownian_motion_has_its_closed_form_at_any_gap() {
        let factorial = |k: usize| (1..=k).product::<usize>() as f64;
        let m = DMatrix::from_fn(5, 5, |i, j| f64::from(j == i + 1));
        for gap in [1e-12, 0.3, -2.0, 1e9] {
            let step = transition(&m, &DVector::from_fn(5, |i, _| f64::from(i == 4)), gap).unwrap();
            assert_close(step.matrix[(0, 4)], gap.powi(4) / 24.0);
            for (i, j) in [(0, 0), (0, 4), (2, 3), (4, 4)] {
                let power = (9 - i - j) as i32;
                let divisor = f64::from(power) * factorial(4 - i) * factorial(4 - j);
                assert_close(step.noise[(i, j)], gap.powi(power) / divisor);
            }
        }
    }

    #[test]
    fn a_stiff_chain_keeps_its_slow_and_its_vanishing_entries() {
        let (fast, gap) = (1e9, 40.0_f64);
        let step = pair([-fast, 0.0, fast, -1.0], [1.0, 0.0], gap).unwrap();
        assert_close(step.matrix[(1, 1)], (-gap).exp());
        assert_close(step.matrix[(1, 0)], (-gap).exp() * fast / (fast - 1.0));
        assert_close(step.noise[(0, 0)], 0.5 / fast);
        assert_close(step.noise[(1, 1)], 0.5 * fast / (fast + 1.0));
    }

    #[test]
    fn equal_rates_and_growth_need_no_eigenvectors() {
        for rate in [-1.5_f64, 2.0] {
            let step = pair([rate, 0.0, 1.0, rate], [1.0, 0.0], 7.0).unwrap();
            assert_close(step.matrix[(1, 0)], 7.0 * (7.0 * rate).exp());
            assert_close(step.noise[(0, 0)], (14.0 * rate).exp_m1() / (2.0 * rate));
        }
    }

    #[test]
    fn an_oscillator_is_as_accurate_in_any_units() {
        for w in [1e-9_f64, 1.0, 1e9] {
            for angle in [0.4_f64, -20.0] {
                let step = pair([0.0, 1.0, -w * w, 0.0], [0.0, 1.0], angle / w).unwrap();
                assert_close(step.matrix[(0, 0)], angle.cos());
                assert_close(step.matrix[(0, 1)], angle.sin() / w);
                let integral = angle / 2.0 - (2.0 * angle).sin() / 4.0;
                assert_close(step.noise[(0, 0)], integral / w.powi(3));
            }
        }
    }

    #[test]
    fn overflow_is_an_error() {
        assert!(pair([1e300, 0.0, 0.0, 0.0], [1.0, 0.0], 1e300).is_err());
    }
}
