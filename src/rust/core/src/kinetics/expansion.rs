//! One series' likelihood to second order about its conditional mode, and its Laplace integral.
//!
//! With residuals `e`, log-determinants `L` and random rates `m + S u`, the mode minimises
//!
//! ```text
//! g(u) = |e|^2 / sigma^2 + L + |u|^2,
//! ```
//!
//! and the series adds `g + log|I + S J'J S / sigma^2|` to the deviance, where `J` is the Jacobian
//! of `e`. The expansion gives that sum at nearby parameters with no further solution of the
//! equation, and with the right gradient, since it knows how `J` drifts as the mode moves.

use super::newton::Point;
use nalgebra::{DMatrix, DVector};

/// The parameters of the population, as a series needs them.
pub struct PopulationPrior<'a> {
    pub point: &'a [f64],
    /// The positions that a series' likelihood depends on, the random rates first.
    pub local: &'a [usize],
    pub spreads: Vec<f64>,
    pub variance: f64,
    /// An expansion this close to the mode will do. It gives the deviance to about the square.
    pub near: f64,
    pub lambda: &'a (dyn Fn(&[f64], f64) -> f64 + Sync),
}

#[derive(Clone)]
pub struct Quadratic {
    pub value: f64,
    pub slope: DVector<f64>,
    /// Half the Hessian.
    pub bend: DMatrix<f64>,
}

#[derive(Clone)]
pub struct Expansion {
    pub centre: Point,
    pub squares: Quadratic,
    pub determinant: Quadratic,
    /// The columns of `J` for the random rates.
    pub jacobian: DMatrix<f64>,
    /// `J'J`
    pub information: DMatrix<f64>,
    /// The gradient of the Laplace determinant through `J`.
    pub drift: DVector<f64>,
}

/// Working space, which holds `u` after `Expansion::deviance`.
pub struct Mode {
    pub standard: Vec<f64>,
    /// From the centre of the expansion to the mode.
    pub shift: Vec<f64>,
    factor: Vec<f64>,
}

impl Mode {
    pub fn new(prior: &PopulationPrior) -> Self {
        let random = prior.spreads.len();
        Self {
            standard: vec![0.0; random],
            shift: vec![0.0; prior.local.len()],
            factor: vec![0.0; random * random],
        }
    }
}

/// Factors `I + S A S` as `L D L'`, and gives its determinant if it is positive definite.
#[inline(always)]
fn factor(spreads: &[f64], l: &mut [f64], entry: impl Fn(usize, usize) -> f64) -> Option<f64> {
    let (size, mut determinant) = (spreads.len(), 1.0);
    for i in 0..size {
        for j in 0..i + 1 {
            let mut left = f64::from(i == j) + spreads[i] * spreads[j] * entry(i, j);
            for k in 0..j {
                left -= l[i * size + k] * l[j * size + k] * l[k * size + k];
            }
            l[i * size + j] = if i == j { left } else { left / l[j * size + j] };
        }
        determinant *= Some(l[i * size + i]).filter(|pivot| *pivot > 1e-3)?;
    }
    Some(determinant)
}

#[inline(always)]
fn solve(l: &[f64], u: &mut [f64]) {
    let size = u.len();
    for i in 0..size {
        for k in 0..i {
            u[i] -= l[i * size + k] * u[k];
        }
    }
    for i in (0..size).rev() {
        u[i] /= l[i * size + i];
        for k in i + 1..size {
            u[i] -= l[k * size + i] * u[k];
        }
    }
}

impl PopulationPrior<'_> {
    pub fn at(&self, expected: &[f64], standard: &[f64]) -> Point {
        let mut point = expected.to_vec();
        for ((&at, spread), u) in self.local.iter().zip(&self.spreads).zip(standard) {
            point[at] += spread * u;
        }
        point
    }
}

impl Expansion {
    /// The series' part of the deviance, where its typical parameters are `expected`. Without
    /// `curvature` the residuals are taken as linear, which gives the expected information.
    pub fn deviance(
        &self,
        prior: &PopulationPrior,
        expected: &[f64],
        curvature: bool,
        mode: &mut Mode,
    ) -> f64 {
        // Literal sizes let the compiler unroll the loops of the usual models.
        match (prior.local.len(), prior.spreads.len()) {
            (2, 2) => self.sized((2, 2), prior, expected, curvature, mode),
            (3, 3) => self.sized((3, 3), prior, expected, curvature, mode),
            sizes => self.sized(sizes, prior, expected, curvature, mode),
        }
    }

    #[inline(always)]
    fn sized(
        &self,
        (size, random): (usize, usize),
        prior: &PopulationPrior,
        expected: &[f64],
        curvature: bool,
        mode: &mut Mode,
    ) -> f64 {
        let (precision, spreads, area) =
            (1.0 / prior.variance, &prior.spreads[..random], size * size);
        let [information, squares, others] = [
            &self.information,
            &self.squares.bend,
            &self.determinant.bend,
        ]
        .map(|m| &m.as_slice()[..area]);
        let (l, shift, u) = (
            &mut mode.factor[..random * random],
            &mut mode.shift[..size],
            &mut mode.standard[..random],
        );
        let linear = |i: usize, j: usize| information[i + size * j] * precision;
        let full = |i: usize, j: usize| squares[i + size * j] * precision + others[i + size * j];
        let Some(determinant) = factor(spreads, l, linear) else {
            return f64::INFINITY;
        };
        let curved = curvature && factor(spreads, l, full).is_some();
        if curvature && !curved {
            factor(spreads, l, linear);
        }
        let slope = |i: usize| self.squares.slope[i] * precision + self.determinant.slope[i];
        let pull = |shift: &[f64], i: usize| {
            let mut sum = 0.0;
            for (j, shift) in shift.iter().enumerate() {
                sum += shift * if curved { full(i, j) } else { linear(i, j) };
            }
            sum
        };
        for i in 0..size {
            shift[i] = expected[prior.local[i]] - self.centre[prior.local[i]];
        }
        for i in 0..random {
            u[i] = -spreads[i] * (0.5 * slope(i) + pull(shift, i));
        }
        solve(l, u);
        let mut total = self.squares.value * precision + self.determinant.value + determinant.ln();
        for i in 0..random {
            shift[i] += spreads[i] * u[i];
            total += u[i] * u[i];
        }
        for i in 0..size {
            total += shift[i] * (slope(i) + self.drift[i] + pull(shift, i));
        }
        total
    }

    /// The covariance of the random rates given the series' data and the population.
    pub fn conditional(&self, prior: &PopulationPrior) -> DMatrix<f64> {
        let (size, spreads) = (prior.spreads.len(), &prior.spreads);
        let (mut l, mut inverse) = (vec![0.0; size * size], DMatrix::zeros(size, size));
        if factor(spreads, &mut l, |i, j| {
            self.information[(i, j)] / prior.variance
        })
        .is_some()
        {
            for (j, column) in inverse
                .as_mut_slice()
                .chunks_exact_mut(size.max(1))
                .enumerate()
            {
                column[j] = spreads[j];
                solve(&l, column);
                column
                    .iter_mut()
                    .zip(spreads)
                    .for_each(|(value, spread)| *value *= spread);
            }
        }
        inverse
    }

    /// What the random rates add to the leverage of each row.
    pub fn leverages(&self, prior: &PopulationPrior) -> DVector<f64> {
        let random = &self.jacobian;
        (random * self.conditional(prior))
            .component_mul(random)
            .column_sum()
            / prior.variance
    }
}
